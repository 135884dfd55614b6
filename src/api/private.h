/* What the routes share. */
#pragma once

#include "api/api.h"
#include "api/connections.h"
#include "api/rates.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

/* Call connections_on_close instead. */
#pragma GCC poison evhttp_connection_set_closecb

struct api {
    struct event_base *loop;
    struct evhttp *http, *remote_http, *dashboard_http; /* the last two may be NULL */
    int dashboard_port;                                 /* or 0 */
    bool knows_accounts;                                /* of those who connect to it */
    struct connections *connections;
    struct changes *changes;
    struct rates *rates;
    struct control *control;
    struct webhook *webhook;
    struct api_identity identity;
    char *user;
    int64_t started_ms;
};

enum entrance {
    ENTRANCE_SOCKET,
    ENTRANCE_PORT, /* that of --listen */
    ENTRANCE_DASHBOARD
};

struct request {
    struct api *api;
    struct evhttp_request *http;
    struct evkeyvalq parameters;
    struct caller caller;
    struct submit_key key;
    enum entrance entrance;
    bool is_charged;     /* to the caller's rate */
    const char *name;    /* what stands for "*" in the route */
    int64_t id;          /* of the workload that it names */
    struct audit *audit; /* or NULL if it is not logged */
};

#define HTTP_CREATED 201

/* A handler either replies and returns zero, or returns an error for the router to report. */
typedef int route_handler(struct request *request, struct error *err);

/* api.c. By "METHOD PATH", each route's "query" and "rights". */
json_t *api_list_routes(void);

/* In place of the dashboard's earlier port, if it had one. */
void api_serve_dashboard(struct api *api, int taken_listener);

/* assets.c. The check fails in a build without the dashboard. */
int assets_check(struct error *err);
int assets_serve(const struct request *request, const char *path, struct error *err);

/* dashboard.c. The port is opened again for as long as somebody is signed in. */
void dashboard_reopen(struct api *api);
route_handler route_create_link, route_sign_in, route_sign_out;

/* Refuses what a page of another site has sent. */
int dashboard_check_source(const struct request *request, bool needs_token, struct error *err);

/* The uid behind a request on the dashboard's port, or UNSET. */
int64_t dashboard_account(const struct request *request);

/* views.c. The choices are given with commas between, and each has its bit. None given is all. */
route_handler route_search, route_overview;
int request_choices(const struct request *request, const char *parameter,
                    const char *const *choices, int count, unsigned *ret_bits, struct error *err);

/* changes.c. It is freed after the servers, whose connections may be waiting. */
struct changes *changes_new(struct api *api);
void changes_free(struct changes *all);
void changes_note(void *changes, enum topic topic);
route_handler route_changes;

/* openapi/ */
route_handler route_openapi;

/* peer.c. The name in the result must be freed. */
int peer_identify(const struct api *api, int fd, struct caller *ret_caller, struct error *err);

/* request.c. An absent parameter leaves the value as it is. */
int request_flag(const struct request *request, const char *name, bool *value, struct error *err);
int request_number(const struct request *request, const char *name, int64_t *value,
                   struct error *err);
int request_body(const struct request *request, json_t **ret_body, struct error *err);
const char *request_header(const struct request *request, const char *name); /* or NULL */

/* For a caller who is not known yet. */
int request_small_body(const struct request *request, json_t **ret_body, struct error *err);

/* The body of a submission. With the header Idempotency-Key, it also gives the caller a key. */
int request_submission(struct request *request, json_t **ret_body, struct error *err);
void reply_header(struct evhttp_request *http, const char *name, const char *value);
int reply_json(const struct request *request, int status, json_t *taken);
int reply_written_json(const struct request *request, int status); /* in the output buffer */
void reply_problem(const struct request *request, const struct error *err);

/* For a reply whose connection has closed before its end. */
void reply_abandon(struct evhttp_request *http);

/* audit.c. Calls the handler of the route with that path, and logs it if it is an admin's action.
 * The reply tells what has been made. */
int audit_handle(struct request *request, const char *path, route_handler *handle,
                 struct error *err);
void audit_see_reply(struct audit *audit, const json_t *reply);
void audit_name_subject(struct audit *audit, const char *name);
void audit_name_action(struct audit *audit, const char *action);
route_handler route_audit;

/* Logs something more that an admin's request has done. */
void audit_also(const struct request *request, const char *action, const char *subject,
                const json_t *details);

/* config_requests.c */
route_handler route_list_config_requests, route_request_config, route_show_config_request,
    route_approve_config_request, route_decline_config_request, route_withdraw_config_request;

/* tokens.c */
route_handler route_list_tokens, route_create_token, route_delete_token;

/* tuning.c */
route_handler route_create_job, route_list_jobs, route_show_job, route_job_status, route_job_logs,
    route_cancel_job;

/* tasks.c */
route_handler route_task_result, route_task_ends, route_tree, route_report_progress, route_progress;

/* usage.c */
route_handler route_manifests, route_usage, route_advice, route_top;

/* workloads.c */
void request_hide_secrets(const struct request *request, json_t *workload);
route_handler route_submit, route_list, route_show, route_update, route_cancel, route_delete,
    route_signal, route_suspend, route_resume;

/* projects.c */
route_handler route_list_projects, route_show_project, route_save_project, route_delete_project,
    route_change_node;

/* catalog.c, for both targets and configs */
route_handler route_list_entries, route_show_entry, route_save_entry, route_delete_entry;

/* backup.c */
route_handler route_backup;

/* blobs.c */
route_handler route_put_blob, route_get_blob;

/* upgrade.c */
route_handler route_attach, route_exec;

/* webhook.c. The check is one of the doctor's, and only for admins. */
route_handler route_webhook, route_test_webhook;
void add_webhook_check(const struct request *request, json_t *checks);

/* stream.c */
route_handler route_logs, route_watch;

/* server.c */
route_handler route_server, route_stop, route_cluster, route_doctor, route_settings,
    route_change_settings;

/* metrics.c and report.c */
route_handler route_metrics, route_report;
