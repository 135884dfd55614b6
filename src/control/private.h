/* What the files of the core share. */
#pragma once

#include "control/control.h"
#include "sched/scheduler.h"
#include "sizing/alerts.h"

/* An unfinished workload, or a finished one whose end is not yet committed. */
struct live {
    struct ticket ticket; /* first, so that it leads here */
    struct workload *workload;
    TAILQ_ENTRY(live) changed_link;
    bool changed;      /* it differs from the store */
    bool launch_due;   /* placed by the commit that is being made */
    bool stop_due;     /* preempted or found idle, as that commit says */
    bool awaits_turn;  /* as many of its array, or of its like among tasks, as may are let in */
    json_t *inherited; /* only until the first commit */
    bool concluded;    /* its end has been passed on to its array and its dependents */
    bool has_dependents;
    int64_t weight;            /* against its owner's limit */
    int64_t n_placed, at_once; /* of an array's members; the second is 0 for no limit */
    struct meter *meter; /* of its latest attempt, from the first reading until its end is stored */
    int64_t reports_paid_until_ms; /* for the limit on their rate, by the steady clock */
    /* Of a task. */
    bool blobs_due;     /* the next commit is to say that it uses them */
    bool rebook_due;    /* the executor is to hear of its bookings after that */
    int64_t n_children; /* that are unfinished. This and the rest are as of the latest settling */
    bool at_gate;       /* it is trying to make a context, and its GPUs are away */
    bool keeps_cards, keeps_host; /* from the queue, until it has them again */
    bool stays, is_stuck;         /* for deadlock.c */
    int64_t below_bytes;          /* the most memory that a descendant is known to ask for */

    struct alert_watch watch;
    json_t *alert_news; /* for the listener, after the next commit; or NULL */
};

struct control {
    struct store *store;
    struct blobs *blobs;
    struct executor *executor;
    struct cluster cluster;
    struct scheduler *scheduler;
    json_t *node_marks; /* the "labels" and "taints" that admins gave, by node */
    int64_t last_id;
    int64_t live_weight; /* of everybody together */
    struct settings settings;
    json_t *excluded_gpus;   /* UUIDs as keys */
    json_t *tokens, *guests; /* by id; and by name, the users who have no account here */
    json_t *codes;           /* for signing in, by their digests */
    int64_t dashboard_port;
    bool shared;              /* it is a system server */
    struct project *projects; /* by name */
    size_t n_projects;
    json_t *catalog[N_CATALOG_KINDS]; /* by NAMESPACE/NAME */
    json_t *config_requests;          /* by rising id */
    json_t *n_ended;                  /* since the server started, by project and state; or NULL */

    struct live **live; /* by rising id */
    size_t n_live;
    TAILQ_HEAD(, live) changed;
    bool room_grew;   /* since the latest round of decisions */
    bool holds_ended; /* some workloads that did not change may be free to start now */
    bool has_tasks;   /* it may have */
    struct event *settle_event, *gate_event;
    bool commits_failing;
    struct event *wake_event; /* for the first back-off or claim to end, which is at wake_ms */
    int64_t wake_ms;
    int64_t wall_at_boot_ms; /* of the clock that the live workloads' times are by */
    struct event *store_event, *sweep_event; /* of what has been measured */

    struct key_due {
        const struct caller *caller; /* NULL unless a submission with a key is being committed */
        const json_t *results;
    } key_due;
    bool tuning_due; /* the workload that is being submitted is a fine-tuning job */

    LIST_HEAD(, observer) observers;
    alert_listener *alert_listener;
    void *alert_context;
    void (*change_listener)(void *context, enum topic topic);
    void *change_context;
    void (*ready)(void *context); /* NULL once called */
    void *ready_context;
};

struct live *live_find(const struct control *control, int64_t id);

/* The place in the table of the first workload whose id is at least `id`. */
size_t live_position(const struct control *control, int64_t id);

/* Gives a workload that is borrowed from the table or, for a finished one, from `*loaded`. */
const struct workload *live_or_stored(struct control *control, int64_t id, struct workload **loaded,
                                      struct error *err);

/* Ends a workload that holds no resources. */
void live_cancel(struct control *control, struct live *live, const char *reason,
                 const char *message);

/* Has a running one stopped and queued again, with the next commit. */
void live_preempt(struct control *control, struct live *live, const char *message);

/* Takes a workload whose id is above all others. */
struct live *live_add(struct control *control, struct workload *taken);
void live_remove_last(struct control *control);
void live_remove_concluded(struct control *control);
void live_mark_changed(struct control *control, struct live *live);

/* Places what fits, commits that with every other change, and then launches and tells observers.
 * If the commit fails the placements are undone, and the other changes are tried again later. */
int control_settle(struct control *control, struct error *err);

/* Settles once the events at hand have been taken in, so that they share a commit. */
void control_settle_soon(struct control *control);

/* settings.c */
int control_load_settings(struct control *control, struct error *err);

/* projects.c */
int control_load_projects(struct control *control, struct error *err);
int control_find_project(const struct control *control, const char *name,
                         struct project **ret_project, struct error *err);

/* Gives a new spec its project and what that decides, or refuses it. */
int control_enter_project(const struct control *control, const struct caller *caller,
                          struct spec *spec, struct error *err);
int control_check_priority(const struct control *control, const struct spec *spec,
                           struct error *err);

/* policy.c. `stated` is the spec as it was read, and `spec` the checked one that is in its project.
 * This gives it what its config and the project's defaults say, or refuses what was stated. */
int control_give_resources(const struct control *control, const struct spec *stated,
                           struct spec *spec, struct error *err);

/* Refuses any resource value in `stated` if the project of `spec` takes configs only. */
int control_check_stated(const struct control *control, const struct spec *spec,
                         const struct spec *stated, struct error *err);
bool control_takes_configs_only(const struct control *control, const struct spec *spec);

/* Fills in what depends on the nodes, and refuses what could never run or is above a maximum. `had`
 * is what a workload has so far, or NULL for new resources. */
int control_admit_resources(const struct control *control, struct spec *spec,
                            const struct resources *had, struct error *err);

/* presets.c. Gives `spec` the resources of its config with those of `stated` laid over them, and
 * the config's image and command unless `stated` has its own. */
int presets_apply(const struct control *control, const struct spec *stated, struct spec *spec,
                  struct error *err);

/* Refuses an unknown name with the configs on offer. */
int presets_find(const struct control *control, const char *name, const json_t **ret_config,
                 struct error *err);

/* A sentence that lists the configs on offer. */
char *presets_offer(const struct control *control);

/* A config's name, as a user would type it. */
char *presets_name(const json_t *config);

/* A project's default config must exist, and then cannot be deleted. */
int presets_check_default(const struct control *control, const struct project *project,
                          struct error *err);
int presets_check_deletion(const struct control *control, const json_t *config, struct error *err);

/* config_requests.c */
int control_load_config_requests(struct control *control, struct error *err);

/* catalog.c. `reference` is NAMESPACE/NAME, or a NAME that is in the default namespace or in only
 * one. Entries are borrowed until the catalog changes. */
int control_load_catalog(struct control *control, struct error *err);
int control_find_entry(const struct control *control, enum catalog_kind kind, const char *reference,
                       const json_t **ret_entry, struct error *err);
const json_t *control_target_of(const struct control *control, const json_t *config); /* or NULL */

/* config_find_option and config_to_spec in one. It also refuses a target that is disabled. */
int control_config_to_spec(const struct control *control, const json_t *config,
                           const char *training_type, const char *finetuning_type,
                           struct spec *spec, struct error *err);

/* tokens.c */
int control_load_tokens(struct control *control, struct error *err);
char *token_new_for_job(int64_t id);
bool token_has_expired(const json_t *token);
int token_check_user(struct control *control, const char *name, struct error *err);

/* Gives a token its id and secret, and stores it. The result is what its user is shown. */
int token_issue(struct control *control, json_t *token, json_t **ret_shown, struct error *err);

/* With the sessions that it has led to. */
int token_remove(struct control *control, const char *id, struct error *err);

/* sessions.c */
int control_load_sessions(struct control *control, struct error *err);

/* keys.c. The first gives NULL for a key that is new. The second goes into every commit. */
int keys_recall(struct control *control, const struct caller *caller, json_t **ret_results,
                struct error *err);
int keys_save_due(struct control *control, struct error *err);
void keys_sweep(struct control *control);

/* tuning.c. Goes into every commit. */
int tuning_save_due(struct control *control, struct error *err);

/* nodes.c */
int control_load_nodes(struct control *control, struct error *err);

/* Applies what admins have said of the nodes, and tells the scheduler. */
void control_mark_nodes(struct control *control);

/* consent.c. Refuses a change that puts running workloads at risk, unless that has been agreed to.
 * `what` completes "This would ...". */
int control_ask_consent(const struct change_request *request, const json_t *affected,
                        const char *what, struct error *err);

/* queue.c: the scheduler's side of the table. */
void queue_sync(struct control *control, struct live *live);
void queue_decide(struct control *control);
void queue_undo(struct control *control, struct live *live);
void queue_recall_past(struct control *control);

/* names.c. The unfinished workload that has the name of a new one, or NULL. */
/* `earlier_id` is that of one of the same submission, which is not in the store yet, or 0. */
int control_find_namesake(struct control *control, const struct workload *workload,
                          int64_t earlier_id, const struct workload **ret_namesake,
                          struct error *err);

/* arrays.c. The members that are in the table, as a run of it. None for any other workload. */
struct members {
    struct live **first;
    size_t count;
};

struct members array_members(const struct control *control, const struct workload *array);
void array_add_members(struct control *control, struct live *array);
int64_t array_at_once(const struct workload *workload);
void array_count_placement(struct control *control, const struct workload *member, int sign);
void array_follow_members(struct control *control, struct live *array);
void array_note_end(struct control *control, const struct workload *member);
void array_describe(const struct control *control, const struct workload *array, json_t *document);

/* dependencies.c */
int dependencies_resolve(struct control *control, const struct caller *caller, struct live *live,
                         struct error *err);
void dependencies_note_end(struct control *control, const struct workload *ended);

/* holds.c: what keeps a pending workload out of the scheduler's queue. Returns the reason as one
 * word, or NULL. `message` may be NULL. */
const char *control_hold(const struct control *control, const struct live *live, int64_t now_ms,
                         struct buf *message);

/* Why a pending workload is not running. */
void control_explain_waiting(const struct control *control, const struct live *live,
                             json_t *document);

/* usage.c: what running workloads use. Closing stores what is still due. */
void usage_open(struct control *control, struct event_base *loop);
void usage_close(struct control *control);
void usage_on_host(void *context, int64_t id, const struct host_reading *reading);
void usage_on_gpus(void *context, int64_t id, const struct gpu_reading *readings, size_t count);
void usage_settle_up(struct control *control, struct live *live); /* before its bookings change */
void usage_note_end(struct control *control, struct live *live, const struct outcome *outcome);

/* The first goes into every commit of the workload, and the second follows that. */
int usage_save(struct control *control, const struct live *live, struct error *err);
void usage_note_saved(struct live *live);

/* Whether live->meter is that of an attempt that is placed now. */
bool usage_is_metered(const struct live *live);

/* Drops what the settings no longer keep. */
void usage_sweep(struct control *control);

/* All is UNSET for a workload that does not run. These take NULL for one that has finished. */
struct present_use usage_present(const struct control *control, const struct live *live);
void usage_describe(const struct control *control, const struct live *live, json_t *document);

/* alerts.c. The first has the alert committed, and the second then passes it on. */
void alerts_announce(struct control *control, struct live *live, const json_t *alert);
void alerts_tell_listener(struct control *control, struct live *live);

/* After each reading, and at the end of an attempt. */
void alerts_follow(struct control *control, struct live *live);
void alerts_note_end(struct control *control, struct live *live);

/* The shorter of its own and its project's, or UNSET. */
int64_t alerts_idle_timeout_ms(const struct control *control, const struct spec *spec);

/* metrics.c. Once for each workload. */
void metrics_note_end(struct control *control, const struct workload *workload);
/* sizing.c: --auto-size. The first changes a new workload's resources, and says how in `notes`. */
int sizing_at_submit(struct control *control, struct workload *workload, bool gpu_refused,
                     json_t *notes, struct error *err);

/* In place of outcome_apply, for a failure that more would cure. Returns false for any other end.
 */
bool sizing_end_attempt(struct control *control, struct workload *workload,
                        const struct outcome *outcome);

/* tasks.c. NULL for a workload that no unfinished task has called. */
struct live *task_parent(const struct control *control, const struct workload *workload);
bool task_descends(const struct control *control, const struct live *live, const struct live *from);

/* In the order of admission. The second gives the id of the workload that is this call, or 0. */
int task_join_parent(const struct control *control, const struct caller *caller,
                     struct workload *workload, struct error *err);
int task_find_same_call(struct control *control, const struct workload *workload, int64_t *ret_id,
                        struct error *err);
int task_admit(struct control *control, const struct caller *caller, struct live *live,
               struct error *err);
int task_save_blobs(struct control *control, const struct live *live, struct error *err);

/* Returns whether that has ended any. */
bool tasks_cancel_orphans(struct control *control);

/* waiting.c. The first comes before each round of decisions, and the second after each reading. */
void waiting_balance(struct control *control);
void waiting_note_reading(struct control *control, const struct live *live);
void waiting_on_timer(evutil_socket_t fd, short what, void *control);
void waiting_describe(const struct control *control, const struct live *live, json_t *document);

/* The cards that it has given back. The result borrows from the workload. */
struct member waiting_gpus_due(const struct live *live);

/* Once its bookings are released: its record is to show what it was placed with. */
void waiting_note_end(struct live *live);

/* nesting.c. After waiting_balance: sets awaits_turn of the tasks that call others. */
void nesting_give_turns(struct control *control);

/* deadlock.c. After waiting_balance: fails one task that can never start, if there is any. */
bool deadlock_break(struct control *control);

/* warnings.c: what the workload's owner should know. */
json_t *control_warnings(const struct control *control, const struct live *live);

void control_launch(struct control *control, const struct live *live);
void control_note_change(const struct control *control, enum topic topic);
void control_notify(struct control *control, int64_t id);
void control_tell_parent(struct control *control, const struct workload *ended);

/* rows.c */
json_t *control_to_row(const struct control *control, const struct caller *caller,
                       const struct workload *workload);

/* Adds the reason for waiting, which is worked out when it is asked for. */
json_t *control_to_json(const struct control *control, const struct workload *workload);

/* weight.c. The check is for a table that has the new workloads already. */
#define BYTES_PER_STRING 32
int64_t spec_text_bytes(const struct spec *spec);
int64_t weight_of(const struct spec *spec);
int weight_check(const struct control *control, uid_t uid, struct error *err);
