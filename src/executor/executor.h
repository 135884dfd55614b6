/* What runs attempts. Calls return at once, and their effects come back as events, never from
 * inside a call. Every call is about a workload's latest attempt, unless it names another. */
#pragma once

#include "model/cluster.h"
#include "model/outcome.h"
#include "model/settings.h"

struct executor_events {
    void *context;

    /* The first event, and again whenever the hardware changes. The receiver takes the nodes. */
    void (*nodes)(void *context, struct cluster taken);

    /* May be repeated. */
    void (*started)(void *context, int64_t id, int64_t pid, int64_t started_ms);

    /* What keeps the attempt from starting just yet, such as the pull of its image. */
    void (*progress)(void *context, int64_t id, const char *reason, const char *message);

    /* The MIG instance that was made for the attempt. */
    void (*partitioned)(void *context, int64_t id, const char *uuid);

    /* The attempt's recent alerts, in the workload's form. May be repeated. */
    void (*alerts)(void *context, int64_t id, const json_t *alerts);

    /* Every so often while it runs. The second has a reading for each of its GPUs. */
    void (*host_used)(void *context, int64_t id, const struct host_reading *reading);
    void (*gpus_used)(void *context, int64_t id, const struct gpu_reading *readings, size_t count);

    /* Once for each attempt that was launched or adopted, when none of its processes is left. */
    void (*ended)(void *context, int64_t id, const struct outcome *outcome);

    /* Answers await_output, and may also come without cause. */
    void (*output)(void *context, int64_t id);

    /* A question, which changes nothing. */
    bool (*is_unfinished)(void *context, int64_t id);
};

struct executor {
    const struct executor_calls *calls;
    char epoch[40]; /* changes when all running attempts are known to have died */

    /* Its attempts are pods, which keep what they have until they end. It lacks the calls for that,
     * and `sample`. */
    bool has_pods;
};

struct gpu_use {
    int64_t used_mib, peak_mib;
};

struct executor_calls {
    /* Before anything else, and again after each change. */
    void (*configure)(struct executor *executor, const struct settings *settings);

    /* Every attempt of an earlier server has been adopted or launched. */
    void (*resume)(struct executor *executor);

    /* Brings what is known of the GPUs up to date, waiting a moment at most. This call and the
     * next alone may deliver events before they return. */
    void (*refresh)(struct executor *executor);

    /* The same for the host's readings of one attempt, or with UNSET of all. */
    void (*sample)(struct executor *executor, int64_t id);

    /* Adapts a new spec to where it will run. May be NULL. */
    void (*complete)(struct executor *executor, struct spec *spec);

    /* Refuses a workload that this machine has no means to run. */
    int (*admit)(struct executor *executor, const struct workload *workload, struct error *err);

    /* Gives a running attempt the workload's present bookings and limits. Refuses a limit below its
     * use. */
    int (*resize)(struct executor *executor, const struct workload *workload, struct error *err);

    /* For a task that waits. Unless the attempt holds GPU memory or is about to, the first keeps it
     * from taking any, and returns true. The second says whether it is trying to. The third gives
     * it the workload's present bookings, and lets it through again if they have GPUs. */
    bool (*close_gate)(struct executor *executor, int64_t id);
    bool (*is_at_gate)(struct executor *executor, int64_t id);
    void (*rebook)(struct executor *executor, const struct workload *workload);

    /* By the job's own count, for one of its GPUs. Returns false if there is none to be had. */
    bool (*measure)(struct executor *executor, int64_t id, size_t gpu, struct gpu_use *ret_use);

    /* The attempt must be committed first. `inherited` may be NULL. */
    void (*launch)(struct executor *executor, const struct workload *workload, json_t *inherited);

    /* In place of a launch: the attempt ends without having started. */
    void (*abandon)(struct executor *executor, const struct workload *workload, const char *why);

    /* Picks up an attempt that an earlier server placed. Returns false if it is certain that the
     * attempt was never launched, and then does nothing. */
    bool (*adopt)(struct executor *executor, const struct workload *workload);

    void (*stop)(struct executor *executor, int64_t id);
    int (*signal)(struct executor *executor, int64_t id, int signal, struct error *err);

    /* Adds a line of ours to its log. */
    void (*note)(struct executor *executor, int64_t id, const char *text);

    /* Feeds the job from a copy of `fd`, which carries input frames. */
    int (*attach)(struct executor *executor, int64_t id, int fd, struct error *err);

    /* Runs a command beside the job, with frames to and from a copy of `fd`. */
    int (*exec)(struct executor *executor, int64_t id, json_t *request, int fd, struct error *err);

    /* Returns a descriptor of the folder with the attempt's log, or a negative errno: -ENOENT if it
     * has none. */
    int (*open_output)(struct executor *executor, int64_t id, size_t attempt);
    void (*await_output)(struct executor *executor, int64_t id, int64_t size);

    /* Removes what a finished workload's attempts left. */
    void (*discard)(struct executor *executor, const struct workload *workload);

    /* How each of its limits is held, as limits_means has it, and "devices". */
    json_t *(*means)(struct executor *executor, const struct workload *workload);

    /* Adds to a workload that is being shown, or corrects it. May be NULL. */
    void (*describe)(struct executor *executor, const struct workload *workload, json_t *document);

    /* The objects of Kubernetes that run it, or would. */
    json_t *(*export)(struct executor *executor, const struct workload *workload);

    /* Adds what the submitter should know. */
    void (*warn)(struct executor *executor, const struct workload *workload, json_t *warnings);

    /* Adds {"name", "status": "ok" | "warning" | "failed", "detail"} for `gpuslice doctor`. */
    void (*examine)(struct executor *executor, const struct cluster *cluster, json_t *checks);

    /* Leaves the attempts running. */
    void (*free)(struct executor *executor);
};
