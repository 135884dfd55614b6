/* What a user states about a workload. field.h describes each member once, for flags, JSON and
 * help alike. */
#pragma once

#include "base/json.h"
#include "model/resources.h"

#define SPEC_MAX_NAME_LENGTH 63
#define SPEC_DEFAULT_PROJECT "default"
#define SPEC_DEFAULT_GRACE_MS 10000
#define SPEC_DEFAULT_PRIORITY 50
#define SPEC_MAX_PRIORITY 100
#define SPEC_MAX_RETRIES 1000
#define SPEC_MAX_DEPENDENCIES 10000

/* On Kubernetes it travels in an annotation, and a pod's annotations hold 256 KiB in all. */
#define SPEC_MAX_JOB_FILE_KIB 200
#define SPEC_MAX_JOB_FILE_DEPTH 24

/* As an image: run on the host, even in a project that has a default image. */
#define SPEC_NO_IMAGE "none"

/* As a config: do without the project's default one. */
#define SPEC_NO_CONFIG "none"

enum workload_type {
    TYPE_TRAINING,
    TYPE_WORKSPACE,
    TYPE_INFERENCE
};

/* From SERVICE_NODE_PORT on, other machines can reach the ports. */
enum service_type {
    SERVICE_PORT_FORWARD,
    SERVICE_CLUSTER_IP,
    SERVICE_NODE_PORT,
    SERVICE_LOAD_BALANCER
};

enum gpu_request_type {
    GPU_BY_PORTION,
    GPU_BY_MEMORY,
    GPU_BY_MIG_PROFILE
};

/* Which of the job's streams are a terminal, and its first size. */
struct terminal {
    bool input, output, errors;
    int64_t rows, columns;
};

/* Opaque to the server, but for comparing. A workload with a `name` here is a task. */
struct call {
    char *name;
    char *key;       /* the same for the same call under one parent */
    char *cache_key; /* the same for any call that gives the same result */
    struct strv blobs;
};

struct spec {
    char *name, *project;
    int64_t type;
    struct strv command, env;
    char *shell_line; /* only sets the command */
    char *working_dir;
    char *job_file; /* JSON text, which the job finds in the file that GPUSLICE_JOB_FILE names */
    char *image;
    struct strv volumes, ports, after;
    struct strv secrets, labels;
    struct strv pod_annotations; /* KEY=VALUE, and only from its config */
    int64_t service_type;
    int64_t priority;
    int64_t retries, timeout_ms, idle_timeout_ms;
    int64_t alert_utilization_low, alert_memory_high; /* percentages */
    int64_t most_gpu_bytes, most_memory_bytes;        /* that auto_size may raise it to */
    char *array;
    int64_t grace_period_ms;
    int64_t reclaim_signal;
    /* What its resources were taken from. A name may hold a slash, so the option stands apart:
     * "TRAINING_TYPE/FINETUNING_TYPE", either of the two, or NULL if it has no more than one. */
    char *config, *config_option;
    struct resources resources;
    int64_t gpu_request_type; /* only checked against the rest */
    struct terminal terminal;
    struct call task;

    bool preemptible, never_preemptible;
    bool suffix, replace_entrypoint, snapshot, auto_size;
    bool interactive; /* only sets the type and the terminal */
    bool takes_input; /* a client will attach and feed stdin */
    bool separate_stderr;
    bool keep_up; /* a client will follow the output, and must miss none of it */
};

/* Whether errors name flags or JSON paths. */
enum spec_naming {
    SPEC_BY_FLAG,
    SPEC_BY_PATH
};

#define auto_spec __attribute__((cleanup(spec_clear)))

/* Nothing stated. */
struct spec spec_empty(void);
void spec_clear(struct spec *spec);

/* Checks the fields against each other, and fills in the defaults that need no knowledge of the
 * machine. */
int spec_check(struct spec *spec, enum spec_naming naming, struct error *err);

/* The same for its resources alone, naming flags. */
int spec_check_resources(struct spec *spec, struct error *err);

/* For a checked spec, once its project and that project's default image is known. */
int spec_check_what_runs(const struct spec *spec, struct error *err);

/* The copy must be cleared. */
struct spec spec_copy(const struct spec *spec);

static inline void spec_swap(struct spec *a, struct spec *b)
{
    struct spec held = *a;

    *a = *b;
    *b = held;
}

static inline void spec_swap_resources(struct spec *a, struct spec *b)
{
    struct resources held = a->resources;

    a->resources = b->resources;
    b->resources = held;
}

/* Whether it may run only within its project's quota. */
static inline bool spec_needs_quota(const struct spec *spec)
{
    return spec->type != TYPE_TRAINING || spec->never_preemptible;
}

/* The address on which the workload's ports listen. */
static inline const char *spec_listen_address(const struct spec *spec)
{
    return spec->service_type >= SERVICE_NODE_PORT ? "0.0.0.0" : "127.0.0.1";
}

/* Reads a document into an empty spec. `other_keys` is a NULL-terminated list of top-level keys
 * that are the caller's business; any other unknown key is an error. */
int spec_read(struct spec *spec, const json_t *document, const char *const *other_keys,
              struct error *err);

/* Changes the amounts that `change` states. A GPU request of another kind replaces the old. */
void resources_lay_over(struct resources *resources, const struct resources *change);

/* Does that to a copy of `spec`, and checks the result. The copy
 * must be cleared even on failure. */
int spec_with_resources(const struct spec *spec, const struct resources *change,
                        struct spec *ret_spec, struct error *err);

/* What was stated and nothing else: spec_read gives the same spec back. */
json_t *spec_to_json(const struct spec *spec);

/* Adds every field to a document, with the values that are in effect. */
void spec_show(const struct spec *spec, json_t *document);

/* The rules for the names of workloads and projects. */
int spec_check_name(const char *name, struct error *err);

/* A name for the runs of a command: "train" for `python train.py`. */
struct word spec_name_from_command(const struct strv *command);

/* That, or without a command, one from the image. */
struct word spec_default_name(const struct spec *spec);

static inline void spec_swap_annotations(struct spec *a, struct spec *b)
{
    struct strv of_a = a->pod_annotations;

    a->pod_annotations = b->pod_annotations;
    b->pod_annotations = of_a;
}
