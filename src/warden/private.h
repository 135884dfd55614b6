/* What the files of the warden share. */
#pragma once

#include "abi/warden.h"
#include "model/settings.h"
#include "warden/driver.h"
#include "warden/ledger.h"
#include "warden/loans.h"

#include <sys/queue.h>

/* A process on a card, as of the last sample. */
struct user {
    struct gpu_process process;
    int64_t job_id;        /* 0 for one that gpuslice did not start */
    int64_t orphaned_ms;   /* when its job ended with it still on the card, or 0 */
    bool cooperates;       /* it counts its memory in its job's ledger */
    bool leaving;          /* it did, and is exiting: it has lost its slot but not yet its memory */
    int n_ghost_sightings; /* in a row, with no such pid to be found */
    int64_t utilization;
};

/* Memory in use beyond our jobs' counts, on a card whose processes cannot be told apart. */
struct unexplained {
    int64_t mib;
    int64_t least_mib,
        least_before_mib; /* in the span that began at `since_ms`, and the one before */
    int64_t since_ms;
};

struct card {
    struct gpu gpu;
    nvmlDevice_t device;
    bool usable; /* it could be read when it was discovered */
    struct user *users;
    size_t n_users;
    int64_t free_mib;
    int64_t strangers_mib; /* held by living processes without a stake in it, a desktop included */
    struct unexplained unexplained;
    int64_t lent_until_ms; /* when a loan on it was last seen */
    bool pids_unknown;
    bool recalling; /* loans may be marked as recalled */
};

/* By `due_ms`, the job is to have borrowed no more than `loan_mib`. */
struct debt {
    int64_t loan_mib, due_ms;
};

/* A job's part of one card. */
struct stake {
    struct account account; /* first, so that it leads to the stake */
    struct job *job;
    struct card *card; /* NULL if that has gone */
    struct booking booking;
    size_t ledger_gpu;
    int64_t counted_mib; /* by its ledger, at the last sample */
    int64_t unseen_mib, last_unseen_mib, peak_mib;
    int64_t counted_peak_mib, true_peak_mib; /* these have what happened between samples too */
    int64_t utilization;
    int64_t lent_at_ms;
    struct debt first_debt, latest_debt;
};

struct job {
    TAILQ_ENTRY(job) link;
    int64_t id, attempt;
    int folder_fd, ledger_fd, listener;
    pid_t supervisor; /* 0 until it is known, and again once it has ended */
    int64_t mounts;   /* its container's mount namespace, or 0 */
    bool workspace;
    int reclaim_signal;
    struct stake stakes[MAX_GPUS_PER_MEMBER];
    size_t n_stakes;
    int n_offences; /* in consecutive samples */
    bool condemned;
    json_t *notes;
    int64_t n_notes;
    char *mig_error;
    int64_t mig_deadline_ms; /* while it waits for its instance */
};

/* A connection from one of a job's processes. */
struct caller {
    TAILQ_ENTRY(caller) link;
    struct job *job;
    int fd;
    struct warden_request request;
    bool waiting; /* for our answer */
    int n_needs;  /* it has been refused by the driver this often */
    int n_tries_with_room;
    int64_t deadline_ms;
};

struct warden {
    struct driver driver;
    struct settings settings;
    int home_fd;
    bool synced;
    bool foreign_namespace;
    struct card *cards;
    size_t n_cards;
    TAILQ_HEAD(, job) jobs;
    TAILQ_HEAD(, caller) callers;
    struct arbiter *arbiter;
    bool instances_in_doubt; /* nobody has watched them for a while */
    json_t *instances;       /* the MIG instances that we made; see partitions.c */
};

/* jobs.c */
struct job *job_find(const struct warden *warden, int64_t id);
void job_watch(struct warden *warden, const json_t *message, int folder_fd);
void job_forget(struct warden *warden, struct job *job);
void job_apply_settings(struct warden *warden, struct job *job);
void job_find_cards(const struct warden *warden, struct job *job);
void stake_write_loan(const struct stake *stake);
struct stake *job_stake(struct job *job, const struct card *card);
void job_note(struct job *job, const char *kind, bool ends, int64_t peak_mib, const char *format,
              ...) PRINTF_LIKE(5, 6);

/* processes.c */
struct job *job_owning(const struct warden *warden, pid_t pid);
void job_set_mounts(struct warden *warden, struct job *job, int64_t mounts);

/* To its processes on one card, or with NULL on all. */
void job_signal_gpu_processes(const struct warden *warden, struct job *job, const struct card *card,
                              int signal);

/* Kills its GPU processes at once, and has its supervisor stop the rest. */
void job_end(const struct warden *warden, struct job *job);

/* sample.c. With `asked`, memory that the job's ledger lacks is charged at once rather than when it
 * has been seen twice. */
void sample_card(struct warden *warden, struct card *card, bool asked);

/* load.c. The report is for the server, after each periodic sample of all the cards. */
void load_read_card(const struct warden *warden, struct card *card);
json_t *load_report(struct warden *warden);

/* police.c. Call after each periodic sample of all the cards. */
void police_jobs(struct warden *warden);

/* lending.c */
void lending_accept(struct warden *warden, struct job *job);
void lending_serve(struct warden *warden, struct caller *caller);
void lending_hang_up(struct warden *warden, struct caller *caller);

/* Returns whether anybody still waits, in which case it is to be called again soon. */
bool lending_advance(struct warden *warden);

/* partitions.c */
void partitions_load(struct warden *warden);
void partitions_discover(struct warden *warden, struct card *card);
void partitions_sample(struct warden *warden, struct card *card);

/* Destroys our instances whose jobs are gone, and makes those that jobs wait for. Returns whether
 * there is more to do. */
bool partitions_advance(struct warden *warden);

/* The UUID of the instance that we made for the job, or NULL. */
const char *partitions_instance_of(const struct warden *warden, const struct job *job);
