/* A workload: its spec, its state, and its attempts to run. */
#pragma once

#include "abi/mig.h"
#include "model/port.h"
#include "model/spec.h"
#include "model/usage.h"

#include <sys/types.h>

enum workload_state {
    STATE_PENDING,
    STATE_STARTING,
    STATE_RUNNING,
    STATE_SUSPENDED,
    STATE_SUCCEEDED,
    STATE_FAILED,
    STATE_CANCELLED,
    N_STATES
};

/* A member's part of one GPU. */
struct booking {
    char uuid[LEDGER_UUID_SIZE];
    char model[64];
    int index;
    bool whole;
    int64_t request_mib, limit_mib, usable_mib;
    int64_t peak_mib; /* UNSET until measured */

    char mig_profile[MIG_NAME_SIZE]; /* "" unless this is a MIG instance */
    char mig_uuid[MIG_UUID_SIZE];    /* "" until the instance exists */
    int64_t mig_start;               /* where we make it, or UNSET for one that was there */
};

/* An attempt's part of one node. Its rank is its place in the attempt. */
struct member {
    char *node;
    int64_t cpu_millis, memory_bytes;
    struct booking *gpus;
    size_t n_gpus;
    int64_t disk_bytes; /* 0 without --disk */
    struct strv extended;
    struct port ports[MAX_PORTS];
    size_t n_ports;
    bool
        own_network; /* it is in a container, so only the `host` ends of its ports are the node's */
};

struct attempt {
    char epoch[40]; /* the executor's, when it was placed: a new one means that the machine reset */
    struct member *members;
    size_t n_members;
    int64_t placed_ms, started_ms, ended_ms;
    int64_t pid, exit_code, signal;
    char reason[32];
    struct usage usage;
};

/* How an array's members have ended so far. */
struct array_tally {
    int64_t n_members, n_succeeded, n_failed, n_cancelled;
    int64_t first_failed_index, exit_code;
    int64_t started_ms;
};

#define TASK_ORPHANED_MESSAGE "It was cancelled, since the task that called it has ended."

/* Zeroed in a workload that is no task. */
struct task {
    int64_t root_id;        /* of the first task of its run; 0 in that task */
    int64_t parent_attempt; /* the one that called it */
    struct strv result;     /* of its latest attempt: a blob, and then those that it refers to */
    bool is_final;          /* that result is a failure which another attempt would not cure */
    bool orphaned;
    struct attempt full; /* what it was placed with, while it has given some of that back */
};

/* Times are since 1970. Times, ids and statuses are UNSET where there is none. */
struct workload {
    int64_t id, parent_id;
    int64_t array_index;
    char *owner;
    uid_t uid;
    gid_t gid;
    char *series; /* the name that runs with a suffix share */
    struct spec spec;
    bool simulated;
    enum workload_state state;
    bool cancel_requested, restart_requested, suspend_requested;
    bool preempt_requested; /* `message` then says for whom */
    bool found_idle;        /* that is why it is being suspended */
    bool within_quota;      /* its attempt counts against the quota, which protects it */
    bool earned_turn;       /* its attempt started because it had waited too long */
    int64_t n_preemptions;
    json_t *asked;         /* with --auto-size, the resources that it was submitted with; or NULL */
    int64_t n_growths;     /* how often that has raised its GPU memory */
    bool follows_slice;    /* as the advice had it then */
    int64_t n_failures;    /* attempts that used up a retry */
    int64_t n_quick_ends;  /* of those, how many in a row did not run for long */
    int64_t not_before_ms; /* the end of its back-off */
    int64_t *awaited;      /* the workloads that have yet to succeed before it starts */
    size_t n_awaited;
    char *snapshot_dir; /* the copy of its code, or NULL */
    struct array_tally tally;
    struct task task;
    char *token; /* of its latest attempt, or NULL */
    char reason[32];
    char *message;
    int64_t created_ms, finished_ms;
    struct attempt *attempts;
    size_t n_attempts;
    json_t *progress; /* as progress_apply leaves it, or NULL */
    json_t *alerts;   /* a list of {"kind", "message", "at", "attempt"}, or NULL */
};

#define WORKLOAD_MAX_ALERTS 20

/* A service may fail and start again without end, and each attempt has a log. */
#define WORKLOAD_KEPT_LOGS 50

#define auto_workload __attribute__((cleanup(workload_cleanup)))

/* The top-level keys of workload_to_json that are not part of the spec. NULL-terminated. */
extern const char *const workload_status_keys[];

const char *workload_state_name(enum workload_state state);

/* Returns N_STATES for an unknown name. */
enum workload_state workload_state_named(const char *name);

static inline bool workload_state_is_final(enum workload_state state)
{
    return state >= STATE_SUCCEEDED && state < N_STATES;
}

/* An array never runs: its members do, which are the workloads with the ids that follow its own. */
static inline bool workload_is_array(const struct workload *workload)
{
    return workload->spec.array;
}

static inline bool workload_is_task(const struct workload *workload)
{
    return workload->spec.task.name;
}

/* The id of the array that it is a member of, or UNSET. */
static inline int64_t workload_array_id(const struct workload *workload)
{
    return workload->array_index == UNSET ? UNSET : workload->parent_id;
}

/* Whether the workload holds resources. */
static inline bool workload_is_placed(const struct workload *workload)
{
    return (workload->state == STATE_STARTING || workload->state == STATE_RUNNING) &&
           !workload_is_array(workload);
}

static inline bool workload_is_stopping(const struct workload *workload)
{
    return workload->cancel_requested || workload->restart_requested ||
           workload->suspend_requested || workload->preempt_requested;
}

/* The latest attempt, or NULL. */
static inline struct attempt *workload_attempt(const struct workload *workload)
{
    return workload->n_attempts ? &workload->attempts[workload->n_attempts - 1] : NULL;
}

/* Of the attempt that runs or has ended it, or of an array's first member. */
static inline int64_t workload_started_ms(const struct workload *workload)
{
    if (workload_is_array(workload))
        return workload->tally.started_ms;
    return workload->n_attempts && workload->state != STATE_PENDING &&
                   workload->state != STATE_SUSPENDED
               ? workload_attempt(workload)->started_ms
               : UNSET;
}

/* A pending workload with an empty spec. */
NEVER_NULL struct workload *workload_new(void);
void workload_free(struct workload *workload);

static inline void workload_cleanup(struct workload **workload)
{
    workload_free(*workload);
}

/* Aborts on a change that the table of transitions lacks. `reason` and `message` may be NULL. */
void workload_set_state(struct workload *workload, enum workload_state state, const char *reason,
                        const char *message);

/* Each does nothing if that is so already. The second returns whether it did anything. */
void workload_await(struct workload *workload, int64_t id);
bool workload_stop_awaiting(struct workload *workload, int64_t id);

/* `what_happened` starts the message. */
void workload_suspend(struct workload *workload, const char *what_happened);

/* An alert on a condition has a "state", and "resolved_at". One on an event has neither. */
static inline bool alert_is_firing(const json_t *alert)
{
    return text_equal(json_text_at(alert, "state"), "firing");
}

/* Keeps the latest few, and those that are firing. Returns false if it had this one already. */
bool workload_add_alert(struct workload *workload, json_t *alert);

/* Its part of the card, of ONE_GPU. */
int64_t booking_share(const struct booking *booking, const struct gpu_request *request);

/* The same for the job, in GPU_FRACTION. */
struct word booking_fraction(const struct booking *booking, const struct gpu_request *request);

/* The most that it held on any one GPU, or UNSET. */
int64_t attempt_gpu_peak_mib(const struct attempt *attempt);

NEVER_NULL struct attempt *workload_add_attempt(struct workload *workload);
void workload_drop_attempt(struct workload *workload);
void attempt_clear(struct attempt *attempt);
struct member member_copy(const struct member *member);
void member_clear(struct member *member);
void member_set_gpus(struct member *member, const struct booking *gpus, size_t count);
void task_forget_full(struct task *task);

json_t *workload_to_json(const struct workload *workload);
json_t *attempt_usage_to_json(const struct attempt *attempt, const struct present_use *now);

/* A workload in brief, for trees and for its parent. */
json_t *task_to_row(const struct workload *workload);

/* Leaves of a shown workload what other users may see. */
void workload_json_redact(json_t *document);

json_t *member_gpus_to_json(const struct member *member);
struct booking booking_from_json(const json_t *document);
json_t *attempt_members_to_json(const struct attempt *attempt);
void attempt_members_from_json(struct attempt *attempt, const json_t *members);
