/* The supervisor is the process around one attempt. It starts the job, owns its terminal, keeps its
 * output, ends its whole tree and records how it ended, with or without a server.
 *
 * A supervisor may outlive an upgrade, so all of this must stay compatible between releases.
 *
 * It is started ahead of need, and waits on SUPERVISOR_SERVER_FD for a message that carries the
 * descriptors of an attempt. Later servers connect to its control socket. There and here it takes
 * JSON objects with one key:
 *
 *     stop          SIGTERM, the grace period, SIGKILL
 *     signal: N     to the job's process group
 *     attach        with a descriptor that carries input frames
 *     exec: {...}   with a descriptor; see session.h
 *     await: SIZE   answer once, when the output has grown past SIZE
 *     resources     as in a spec: the job's CPU and memory from now on
 *     evict: TEXT   the machine needs the job's memory, as the text explains
 *     sample        send a reading now
 *     sample_interval_ms: N
 *     note: TEXT    a line for the job's log
 *
 * and sends {"started": true}, {"progress": TEXT}, {"output": true} and {"reading": {...}}. It
 * closes the socket by ending. */
#pragma once

#include "base/process.h"
#include "base/process_tree.h"
#include "model/outcome.h"
#include "model/settings.h"

#define SUPERVISOR_ROLE "_supervise"

/* In the attempt's folder. */
#define ATTEMPT_RECORD "record"
#define ATTEMPT_CONTROL "control"
#define ATTEMPT_SCRATCH "scratch"
#define ATTEMPT_JOB_FILE "job.json"
#define ATTEMPT_SERVER "server.sock"

/* Those that a supervisor removes once it has recorded the end, up to a NULL. ATTEMPT_CONTROL is
 * the last, so for as long as that is there, the supervisor has not finished. */
extern const char *const attempt_passing_files[];

#define SUPERVISOR_SERVER_FD PROCESS_FIRST_FD

enum supervisor_fd {
    SUPERVISOR_FOLDER_FD,
    SUPERVISOR_RECORD_FD, /* locked: the attempt lives as long as this lock is held */
    SUPERVISOR_LISTENER_FD,
    SUPERVISOR_PLAN_FD,
    SUPERVISOR_N_FDS
};

/* Where things are on this machine, and what it offers. */
struct attempt_setting {
    const char *folder, *parts;
    const char *simulation; /* or NULL */
    const struct settings *settings;
    json_t *survey;        /* from limits_survey */
    json_t *engine;        /* from engine_choose; NULL without an image */
    json_t *fenced_minors; /* of the cards that the job may not open; NULL if it is not fenced */
    uid_t uid;             /* that it runs as */
};

/* The content of SUPERVISOR_PLAN_FD for a workload's latest attempt, but for "members", which may
 * change until the launch. `inherited` may be NULL. */
json_t *supervisor_plan(const struct workload *workload, json_t *inherited,
                        const struct attempt_setting *setting);

/* For an attempt whose supervisor died: end and remove all that is left, and record it as lost. */
json_t *supervisor_plan_for_lost(const char *detail);

/* What the supervisor has written down so far. */
struct attempt_record {
    int64_t tag;   /* written before anything is made or started; 0 until then */
    int64_t owner; /* as in struct process_tree */
    int64_t supervisor;
    int64_t pid, started_ms; /* UNSET until it has been */
    int64_t mounts;          /* its container's mount namespace, or 0 */
    bool ended;
    struct outcome outcome;
};

/* A missing file reads as an empty record. */
struct attempt_record attempt_record_read(int folder_fd);

/* All of it, which also has the "enclosure" and "container" that a dead attempt leaves behind. */
NEVER_NULL json_t *attempt_record_document(int folder_fd);

/* The processes of an attempt that is running. */
static inline struct process_tree attempt_record_tree(const struct attempt_record *record)
{
    if (record->mounts)
        return (struct process_tree){.mounts = record->mounts};
    return (struct process_tree){.ancestor = (pid_t)max_i64(0, record->supervisor)};
}

/* Those of an attempt whose supervisor has died. */
static inline struct process_tree attempt_record_tagged(const struct attempt_record *record)
{
    return (struct process_tree){.tag = record->tag, .owner = (uid_t)record->owner};
}

/* Says whether the preload library in `parts` can be loaded. */
int supervisor_check_preload(const char *parts, struct error *err);

int supervisor_main(void);
