/* The queue: who starts, who waits, and who has to make room. It does no I/O and reads no clock,
 * and serves the server and the simulator alike. docs/scheduling.md has its rules.
 *
 * Its user keeps a ticket for each unfinished workload, and calls scheduler_sync after every change
 * to one. The scheduler books what it starts; its user releases that, and books what it adopts. */
#pragma once

#include "model/project.h"
#include "sched/packer.h"

#include <sys/queue.h>

struct scheduler;

enum ticket_place {
    TICKET_OUT,
    TICKET_WAITING,
    TICKET_CLAIMING, /* others have been told to make room for it */
    TICKET_RUNNING
};

/* How a ticket has fared since it began to wait. */
struct turn {
    int64_t passed_at; /* the serial of the first start from behind it, or 0 */
    bool counted;      /* it has been its user's oldest, which it first was at since_ms */
    int64_t since_ms, n_passed;
    bool behind_service; /* one of those in its held room may never end */
};

/* Starts zeroed but for the workload, and must not move. All but the first two fields are the
 * scheduler's. */
struct ticket {
    struct workload *workload;
    bool waits_for_others; /* it runs, but cannot end until others have run */

    enum ticket_place place;
    TAILQ_ENTRY(ticket) link; /* in its line, among the claims, or in one of its team's lists */
    struct user *user;
    struct line *line;
    struct amounts charge;
    bool covered, leaving; /* as it is counted */
    bool arrived, chosen;
    size_t number_in_line;
    struct turn turn;
    int64_t serial;      /* of its start, or 0 if that was another scheduler's doing */
    struct attempt room; /* what is held or claimed for it */
    int64_t claim_deadline_ms;
};

enum decision {
    DECISION_START,   /* it has a new attempt, which is booked, and is Starting */
    DECISION_PREEMPT, /* it has preempt_requested, and is to be stopped */
    DECISION_COVER,   /* it has come within its project's quota */
};

/* Must not call the scheduler. */
typedef void decision_handler(void *context, struct ticket *ticket, enum decision decision);

/* The cluster must outlive it, and its tickets must be withdrawn before it is freed. */
NEVER_NULL struct scheduler *scheduler_new(struct cluster *cluster, enum packing packing);
void scheduler_free(struct scheduler *scheduler);

/* After any change to the cluster other than a booking. */
void scheduler_note_nodes(struct scheduler *scheduler);
void scheduler_set_patience(struct scheduler *scheduler, int64_t patience_ms);

/* A project that is not among these has no quota and no rules. */
void scheduler_set_projects(struct scheduler *scheduler, const struct project *projects,
                            size_t count);

/* `may_start` is false for a pending workload that waits for something other than room. */
void scheduler_sync(struct scheduler *scheduler, struct ticket *ticket, bool may_start,
                    int64_t now_ms);
void scheduler_withdraw(struct scheduler *scheduler, struct ticket *ticket, int64_t now_ms);

/* For fairness after a restart: counts an attempt that has ended. */
void scheduler_note_past(struct scheduler *scheduler, const struct workload *workload,
                         const struct attempt *attempt, int64_t now_ms);

/* Makes every decision that is due. Returns when to be called again at the latest, or INT64_MAX. */
int64_t scheduler_decide(struct scheduler *scheduler, int64_t now_ms, decision_handler *handle,
                         void *context);

/* Books the room that is claimed, with a sign of 1, or releases it again, with -1. It is otherwise
 * on the books only during a round. */
void scheduler_count_claims(struct scheduler *scheduler, int sign);

/* For when their victims could not be told to stop. The claimants go back to their lines. */
void scheduler_drop_claims(struct scheduler *scheduler, int64_t now_ms);

/* For a running task that is to have something again: whether that is free, and keeping the queue
 * from it until all that is kept is dropped. */
bool scheduler_has_room(struct scheduler *scheduler, const struct member *more);
void scheduler_keep_room(struct scheduler *scheduler, const struct ticket *ticket,
                         const struct member *more);
void scheduler_drop_kept_room(struct scheduler *scheduler);

struct stayers {
    struct ticket **tickets;
    size_t count;
};

/* If nothing ran but these: whether a waiting ticket could start, or a running one have more. */
bool scheduler_fits_beside(const struct scheduler *scheduler, const struct ticket *ticket,
                           struct stayers stayers);
bool scheduler_has_room_beside(const struct scheduler *scheduler, const struct ticket *ticket,
                               struct member more, struct stayers stayers);

/* The most GPUs that a request, up to its limit, can come to on a node. */
int64_t scheduler_most_gpus(const struct scheduler *scheduler, const struct gpu_request *request);

/* Refuses a workload that its project would never let run. */
int scheduler_admit(struct scheduler *scheduler, const struct workload *workload,
                    struct error *err);

/* For a running workload whose bookings have been changed, before it is synced: refuses with -EBUSY
 * what its project has no room for, and otherwise takes within_quota away if it has outgrown that.
 */
int scheduler_admit_resize(const struct ticket *ticket, struct error *err);

/* The running workloads that would lose their protection under these projects. The caller frees the
 * list and, if it goes ahead, takes within_quota from each. */
struct ticket **scheduler_would_expose(struct scheduler *scheduler, const struct project *projects,
                                       size_t count, size_t *ret_count);

/* Whether a running workload can be stopped for being above its project's quota. */
bool scheduler_is_over_quota(const struct ticket *ticket);

/* Says so, and returns true, if the workload is above its quota or would be if it started now. */
bool scheduler_explain_exposure(struct scheduler *scheduler, const struct ticket *ticket,
                                struct buf *message);

/* Adds sentences with numbers, and returns the reason as one word. The ticket may be a new one. */
const char *scheduler_explain(struct scheduler *scheduler, const struct ticket *ticket,
                              struct buf *message);

/* For a ticket that no round has seen: if it would preempt others, or find its room held for them,
 * this says so as scheduler_explain does. Otherwise it returns NULL, and that one is right. */
const char *scheduler_forecast(struct scheduler *scheduler, const struct ticket *ticket,
                               int64_t now_ms, struct buf *message);

/* Adds "quota", "use", "fair_share", "borrowed", "waiting", "workloads" and "users". */
void scheduler_describe_project(struct scheduler *scheduler, const char *name, int64_t now_ms,
                                json_t *document);

/* All that the nodes have in service. */
struct amounts scheduler_capacity(const struct scheduler *scheduler);
