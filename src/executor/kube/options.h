/* What an admin says of how the cluster is used. docs/kubernetes.md describes the file. */
#pragma once

#include "base/json.h"

#define GPU_RESOURCE "nvidia.com/gpu"
#define MIG_RESOURCE_PREFIX "nvidia.com/mig-"
#define PRODUCT_LABEL "nvidia.com/gpu.product"
#define MEMORY_LABEL "nvidia.com/gpu.memory"

/* Nodes that an autoscaler makes when pods wait for them. */
struct pool {
    char *name;
    json_t *labels; /* by which its nodes are known */
    json_t *node;   /* one of them, in the form of digest_node */
    int64_t max_nodes;
};

/* Texts are NULL where there is none. */
struct kube_options {
    char *namespace, *helper_namespace;
    json_t *project_namespaces;
    char *image, *default_image;
    char *runtime_class, *device_prefix;
    char *server_url, *server_ca;
    struct strv host_paths;
    json_t *pod_template;
    int64_t node_patience_ms;
    struct pool *pools;
    size_t n_pools;
};

/* With a path of NULL, only the defaults. The result must be cleared even on failure. */
int kube_options_read(struct kube_options *options, const char *path, struct error *err);
void kube_options_clear(struct kube_options *options);

const char *kube_options_namespace(const struct kube_options *options, const char *project);

/* Those in which there may be jobs, once each. */
struct strv kube_options_namespaces(const struct kube_options *options);

/* The pool's place in the scheduler's list of nodes is "POOL#N", a name that no real node can have.
 */
char *pool_node_name(const struct pool *pool, int64_t number);
const struct pool *kube_options_pool_of(const struct kube_options *options, const char *node);

/* Whether `labels` has all of `wanted`. */
bool kube_labels_match(const json_t *labels, const json_t *wanted);
