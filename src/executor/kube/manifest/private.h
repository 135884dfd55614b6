/* What the files of manifests share. */
#pragma once

#include "executor/kube/client/values.h"
#include "executor/kube/manifest/manifest.h"
#include "executor/kube/node/node.h"

#include <inttypes.h>

#define JOB_FILE_FOLDER POD_FOLDER "/job"
#define JOB_FILE_NAME "job.json"
#define DEVICES_VARIABLE "NVIDIA_VISIBLE_DEVICES"
#define KIT_VOLUME "gpuslice-kit"

/* One member's pod, as it is being made. */
struct draft {
    const struct site *site;
    const struct order *order;
    size_t rank;
    struct whereabouts where;
    json_t *pod, *main;
};

/* parts.c */
json_t *manifest_new(const struct site *site, const char *kind, const char *namespace,
                     const char *name, const char *role);
void manifest_add_pairs(json_t *object, const char *group, const struct strv *pairs);
void manifest_add_workload_labels(json_t *object, const struct order *order);
void manifest_label(json_t *object, const char *group, const char *key, json_t *taken);

/* Makes the list if it is missing. */
void manifest_append(json_t *object, const char *path, json_t *taken);

/* Kubernetes expands "$(NAME)" in commands and values, so this doubles each "$". */
json_t *manifest_literal(const char *text);

/* Replaces a variable of that name. NULL removes it. */
void manifest_set_variable(json_t *container, const char *name, const char *value);
void manifest_ask_for(json_t *container, const char *resource, json_t *taken);
void manifest_keep_from_autoscaler(json_t *pod);
json_t *manifest_bytes(int64_t bytes);

/* Small letters, digits and dashes, of at most 32 characters. */
struct word manifest_stem(const char *name);

/* Lays `ours` over a copy of the admin's template. */
json_t *manifest_over_template(const json_t *template, const json_t *ours);

/* placement.c. `node` may be a pool's, or NULL for any. */
void manifest_place(json_t *pod, const struct site *site, const struct resources *resources,
                    const char *node);
void manifest_use_gpu_runtime(json_t *pod, const struct site *site);
const json_t *manifest_node(const struct site *site, const char *node);

/* environment.c and volumes.c */
void draft_add_environment(const struct draft *draft);
int environment_check(const struct spec *spec, struct error *err);
void draft_add_volumes(const struct draft *draft);
int volumes_check(const struct kube_options *options, const struct spec *spec, struct error *err);
