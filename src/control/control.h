/* The server's core: requests and the executor's events come in; state changes are committed, and
 * only then acted on. */
#pragma once

#include "base/home.h"
#include "control/blobs/blobs.h"
#include "executor/executor.h"
#include "model/catalog/catalog.h"
#include "store/store.h"

#include <event2/event.h>
#include <sys/queue.h>

struct control;

/* Makes a submission safe to repeat: the repeat gets the workloads that the first one made. */
struct submit_key {
    const char *text;
    struct word digest;
    bool replayed; /* set by control_submit */
};

/* A repeat must have the same route and body, though its keys may come in another order. */
void submit_key_set(struct submit_key *key, const char *text, const char *route,
                    const json_t *body);

/* Who asks. */
struct caller {
    char *name;
    uid_t uid;
    gid_t gid;
    bool admin;
    bool by_token;
    int64_t job_id, run_id; /* 0 unless a job calls. The second is its first ancestor, or itself */
    struct submit_key *key; /* or NULL */
    json_t
        *inherit; /* for a session's workloads that state none, or NULL. It lasts for the request */
    bool by_session;   /* of the dashboard, which is a token too */
    char token_id[16]; /* of a user's token */
};

/* `ready` is called once, when the hardware is known and earlier attempts are picked up. Until then
 * only the first four functions here may be called. */
int control_new(struct event_base *loop, struct store *store, const struct home *home,
                void (*ready)(void *context), void *context, struct control **ret_control,
                struct error *err);
struct executor_events control_executor_events(struct control *control);
void control_set_executor(struct control *control, struct executor *executor);
void control_free(struct control *control);

struct blobs *control_blobs(const struct control *control);

/* Changing */

/* `document` is a workload as the API takes it, or a list of them, which is taken whole or not at
 * all. Each workload is then shown with its "warnings", one by one: together they would take ten
 * times the memory of their text. */
struct viewer {
    void (*see)(json_t *workload, void *context);
    void *context;
};

int control_submit(struct control *control, const struct caller *caller, const json_t *document,
                   bool dry_run, struct viewer viewer, struct error *err);

/* `document` has "resources", "config" or "priority". A running workload keeps running if there is
 * room where it is. If not, that is an error, unless `restart` allows it to be queued again. */
int control_update(struct control *control, int64_t id, const json_t *document, bool restart,
                   json_t **ret_workload, struct error *err);

/* As settings_read takes them, and "excluded_gpus": {UUID: true | false}. */
int control_change_settings(struct control *control, const json_t *document, struct error *err);
json_t *control_show_settings(const struct control *control, const struct caller *caller);

/* The URL, which is a secret, or "". */
const struct settings *control_settings(const struct control *control);

/* An admin's change, which may put running workloads at risk. */
struct change_request {
    const char *name;
    const json_t *document;
    bool agreed, dry_run;
};

/* Without a name, the document makes a new project. Without a document, the project is deleted. The
 * result is the project, with "warnings" and the workloads that are "exposed" to preemption. */
int control_change_project(struct control *control, const struct change_request *request,
                           json_t **ret_project, struct error *err);
int control_show_project(const struct control *control, const char *name, json_t **ret_project,
                         struct error *err);
json_t *control_list_projects(const struct control *control);

/* The document has "labels", in which null removes one, "add_taints" and "remove_taints". The
 * result is the node, with the workloads that are "exposed" by being stopped for a taint. */
int control_change_node(struct control *control, const struct change_request *request,
                        json_t **ret_node, struct error *err);

/* Without a name, the document makes a new target or config. With one it changes that, or
 * `replaces` it whole: the name is then NAMESPACE/NAME, and need not exist. */
struct catalog_change {
    enum catalog_kind kind;
    const char *name;
    const json_t *document;
    bool replaces, dry_run;
    struct {
        const char *kind, *name;
        const json_t *document;
    } along;               /* another document to store in the same commit, if it has a kind */
    bool created, changed; /* set by control_change_entry */
};

int control_change_entry(struct control *control, struct catalog_change *change, json_t **ret_entry,
                         struct error *err);
int control_delete_entry(struct control *control, enum catalog_kind kind, const char *reference,
                         json_t **ret_receipt, struct error *err);
int control_show_entry(const struct control *control, enum catalog_kind kind, const char *reference,
                       json_t **ret_entry, struct error *err);

/* The list leaves out "runnable" and "reason", which judging adds to a config and its options. */
json_t *control_list_entries(const struct control *control, enum catalog_kind kind);
void control_judge_config(const struct control *control, json_t *shown);

/* `body` has "config" and perhaps "reason". A user sees only their own requests, and an admin all.
 * A reference is a request's id, or the name of its config. */
int control_request_config(struct control *control, const struct caller *caller, const json_t *body,
                           json_t **ret_request, struct error *err);
json_t *control_list_config_requests(const struct control *control, const struct caller *caller,
                                     bool pending_only);
int control_show_config_request(const struct control *control, const struct caller *caller,
                                const char *reference, json_t **ret_request, struct error *err);

struct request_answer {
    const char *reference;
    enum request_verdict {
        REQUEST_APPROVED,
        REQUEST_DECLINED,
        REQUEST_WITHDRAWN
    } verdict;
    const json_t *body; /* perhaps with "message" and, for an approval, changes in "config" */
};

/* Approving makes the config. That and declining are for admins, which the caller checks. */
int control_close_config_request(struct control *control, const struct caller *caller,
                                 const struct request_answer *answer, json_t **ret_request,
                                 struct error *err);

/* These act on all of an array's members, and do nothing where there is nothing to do. */
int control_cancel(struct control *control, int64_t id, struct error *err);
int control_suspend(struct control *control, int64_t id, struct error *err);
int control_resume(struct control *control, int64_t id, struct error *err);

/* Only for a workload that has finished. */
int control_delete(struct control *control, int64_t id, struct error *err);

int control_signal(struct control *control, int64_t id, int signal, struct error *err);
int control_attach(struct control *control, int64_t id, int fd, struct error *err);

/* `request` has "command", "env" and "terminal", as in a spec. */
int control_exec(struct control *control, int64_t id, json_t *request, int fd, struct error *err);

/* Refuses a bad token with -EKEYREJECTED. The name in the result must be freed. `account` is the
 * uid that has sent it, or UNSET: a session serves only the one that signed in. */
int control_identify(struct control *control, const char *token, int64_t account,
                     struct caller *ret_caller, struct error *err);

/* `document` has any of "user", "admin", "expires" and "note". Only its result has the "token". */
int control_create_token(struct control *control, const struct caller *caller,
                         const json_t *document, json_t **ret_token, struct error *err);
int control_delete_token(struct control *control, const struct caller *caller, const char *id,
                         struct error *err);
json_t *control_list_tokens(const struct control *control, const struct caller *caller);

/* A code signs in once, as the caller. `document` may have "expires" and "environment". Unless
 * `account` is UNSET, no other uid may use the code. */
int control_create_code(struct control *control, const struct caller *caller,
                        const json_t *document, int64_t account, json_t **ret_code,
                        struct error *err);
int control_sign_in(struct control *control, const char *code, int64_t account,
                    json_t **ret_session, struct error *err);
bool control_has_sessions(const struct control *control);

/* The port that the dashboard had last, or UNSET. */
int64_t control_dashboard_port(const struct control *control);
int control_keep_dashboard_port(struct control *control, int port, struct error *err);

/* `document` has "blob", and perhaps "blobs" and "final". */
int control_take_result(struct control *control, const struct caller *caller,
                        const json_t *document, struct error *err);

/* Fine-tuning jobs, as NeMo's API has them. `wandb_key` may be NULL. An id is that of the workload.
 * The list has a summary of each job that the caller may see, with that "id" and its "status". */
int control_create_tuning_job(struct control *control, const struct caller *caller,
                              const json_t *document, const char *wandb_key, json_t **ret_job,
                              struct error *err);
int control_find_tuning_job(struct control *control, const char *name, int64_t *ret_id,
                            struct error *err);
int control_show_tuning_job(struct control *control, int64_t id, bool with_history,
                            json_t **ret_job, struct error *err);
int control_list_tuning_jobs(struct control *control, const struct caller *caller,
                             json_t **ret_summaries, struct error *err);

/* A job's report, or a list of them, which is stored whole or not at all. Too many give -EAGAIN. */
int control_take_progress(struct control *control, const struct caller *caller,
                          const json_t *reports, struct error *err);

/* The "latest" that it has reported, and the "history" of each metric. */
int control_show_progress(struct control *control, int64_t id, json_t **ret_document,
                          struct error *err);

/* Stores an entry of the audit log, or stores it anew. Failing that, the server's log gets it. */
void control_audit(struct control *control, struct audit_entry *entry);
int control_list_audit(struct control *control, const struct audit_query *query, json_t **ret_list,
                       struct error *err);

/* "OWNER/NAME" of another user's workload, and otherwise NULL. */
char *control_name_if_foreign(struct control *control, const struct caller *caller, int64_t id);

/* Looking */

/* Brings what is known of the GPUs up to date. */
void control_refresh(struct control *control);

/* Comes before anything that reads the time: the clock may have been set. */
void control_follow_clock(struct control *control);

/* The same for what one workload uses of the host, or with UNSET all. */
void control_sample(struct control *control, int64_t id);

/* `reference` is an id, a name or OWNER/NAME. `project` may be NULL. */
int control_resolve(struct control *control, const struct caller *caller, const char *project,
                    const char *reference, int64_t *ret_id, struct error *err);

/* Refuses a caller who is neither the workload's owner nor an admin, and a job that is neither the
 * workload nor its ancestor. */
int control_check_access(struct control *control, const struct caller *caller, int64_t id,
                         struct error *err);
int control_show(struct control *control, int64_t id, json_t **ret_workload, struct error *err);

/* Gives what a list is to show of a workload. */
typedef json_t *list_editor(const void *context, json_t *taken_workload);

/* A list that is large in bytes ends before the query's limit. `ret_more` says that it may go on.
 */
int control_list(struct control *control, const struct store_query *query, list_editor *edit,
                 const void *context, json_t **ret_list, bool *ret_more, struct error *err);
json_t *control_list_placed(const struct control *control);

/* An attempt's use over time, after that time. The latest attempt is UNSET. */
int control_show_curve(struct control *control, int64_t id, int64_t attempt, int64_t since_ms,
                       json_t **ret_document, struct error *err);

/* A list of the objects of Kubernetes that run it, or would. */
int control_export(struct control *control, int64_t id, json_t **ret_manifests, struct error *err);

/* From the runs of the workload's name. */
int control_advise(struct control *control, int64_t id, json_t **ret_advice, struct error *err);

/* The workload and its descendants, less those that had finished by that time, which may be UNSET.
 */
int control_show_tree(struct control *control, int64_t id, int64_t since_ms, json_t **ret_tree,
                      struct error *err);
json_t *control_show_cluster(const struct control *control);
int control_report(struct control *control, const struct report_query *query, json_t **ret_report,
                   struct error *err);

/* To the families of model/metrics.h. */
void control_add_metrics(const struct control *control, json_t *families);
json_t *control_examine(const struct control *control);
bool control_is_simulated(const struct control *control);
bool control_is_on_cluster(const struct control *control);

/* Commits what has been measured of running workloads, which otherwise waits up to a minute. */
int control_store_use(struct control *control, struct error *err);

/* Following */

/* What a page may show. The last is all that admins set, and requests for configs. */
enum topic {
    TOPIC_WORKLOADS,
    TOPIC_USAGE,
    TOPIC_CLUSTER,
    TOPIC_ADMIN,
    N_TOPICS
};

struct progress {
    enum workload_state state;
    size_t n_attempts;
    bool has_terminal; /* its input is one */
};

int control_progress(struct control *control, int64_t id, struct progress *ret_progress,
                     struct error *err);

/* As the executor's open_output and await_output. */
int control_open_output(struct control *control, int64_t id, size_t attempt);
void control_await_output(struct control *control, int64_t id, int64_t size);

/* Told when a workload's state or output may have changed. It may unobserve itself, but must change
 * nothing else. */
struct observer {
    LIST_ENTRY(observer) link;
    int64_t id;
    void (*notify)(struct observer *observer);
    void (*child_ended)(struct observer *observer,
                        const struct workload *child); /* either may be NULL */
};

void control_observe(struct control *control, struct observer *observer);
void control_unobserve(struct observer *observer);

/* Told of each alert that is new, or has been resolved, once that is committed. There is one
 * listener. It must change nothing of the workloads. */
typedef void alert_listener(void *context, const struct workload *workload, const json_t *alert);

void control_listen_to_alerts(struct control *control, alert_listener *listener, void *context);
