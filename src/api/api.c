/* Who is calling, and which route they want. */
#include "api/private.h"
#include "base/clock.h"
#include "base/process.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <unistd.h>

#define PREFIX "/api/v1/"
#define NEMO "/v1/customization/"

/* Who may use a route. */
enum access {
    ADMINS,
    OWNER, /* of the workload, and admins */
    ANYONE,
    PUBLIC, /* even those without a token */
    JOBS_TOO =
        1 << 2 /* with their own tokens, and for a workload only if it is they or a descendant */
};

/* A path is under PREFIX unless it starts with NEMO. "*" stands for a name, and two of them for
 * NAMESPACE/NAME. The routes of one workload also take "project". */
static const struct route {
    unsigned access;
    enum evhttp_cmd_type method;
    const char *path;
    route_handler *handle;
    const char *parameters[16];
} routes[] = {
    {ANYONE,
     EVHTTP_REQ_GET,
     "workloads",
     route_list,
     {"unfinished", "name", "owner", "mine", "project", "parent", "brief", "summary", "after",
      "limit", "latest"}},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_POST, "workloads", route_submit, {"dry_run"}},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_GET, "workloads/*", route_show},
    {OWNER, EVHTTP_REQ_PATCH, "workloads/*", route_update, {"restart"}},
    {OWNER, EVHTTP_REQ_DELETE, "workloads/*", route_delete},
    {OWNER | JOBS_TOO, EVHTTP_REQ_POST, "workloads/*/cancel", route_cancel},
    {OWNER, EVHTTP_REQ_POST, "workloads/*/suspend", route_suspend},
    {OWNER, EVHTTP_REQ_POST, "workloads/*/resume", route_resume},
    {OWNER, EVHTTP_REQ_POST, "workloads/*/signal", route_signal},
    {OWNER, EVHTTP_REQ_POST, "workloads/*/attach", route_attach},
    {OWNER, EVHTTP_REQ_POST, "workloads/*/exec", route_exec},
    {OWNER | JOBS_TOO,
     EVHTTP_REQ_GET,
     "workloads/*/logs",
     route_logs,
     {"follow", "format", "attempt", "offset", "tail", "keep_up"}},
    {OWNER | JOBS_TOO, EVHTTP_REQ_GET, "workloads/*/watch", route_watch},
    {ANYONE, EVHTTP_REQ_GET, "workloads/*/usage", route_usage, {"attempt", "since"}},
    {OWNER, EVHTTP_REQ_GET, "workloads/*/manifests", route_manifests},
    {ANYONE, EVHTTP_REQ_GET, "workloads/*/advice", route_advice},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_PUT, "blobs/*", route_put_blob, {"size", "offset"}},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_GET, "blobs/*", route_get_blob, {"offset"}},
    {OWNER | JOBS_TOO, EVHTTP_REQ_GET, "workloads/*/tree", route_tree, {"since"}},
    {OWNER | JOBS_TOO, EVHTTP_REQ_GET, "workloads/*/progress", route_progress},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_POST, "progress", route_report_progress},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_PUT, "task/result", route_task_result},
    {ANYONE | JOBS_TOO, EVHTTP_REQ_GET, "task/ends", route_task_ends},
    {ANYONE, EVHTTP_REQ_GET, "projects", route_list_projects},
    {ADMINS, EVHTTP_REQ_POST, "projects", route_save_project, {"yes", "dry_run"}},
    {ANYONE, EVHTTP_REQ_GET, "projects/*", route_show_project},
    {ADMINS, EVHTTP_REQ_PATCH, "projects/*", route_save_project, {"yes", "dry_run"}},
    {ADMINS, EVHTTP_REQ_DELETE, "projects/*", route_delete_project},
    {ANYONE, EVHTTP_REQ_GET, "config-requests", route_list_config_requests, {"pending"}},
    {ANYONE, EVHTTP_REQ_POST, "config-requests", route_request_config},
    {ANYONE, EVHTTP_REQ_GET, "config-requests/*", route_show_config_request},
    {ADMINS, EVHTTP_REQ_POST, "config-requests/*/approve", route_approve_config_request},
    {ADMINS, EVHTTP_REQ_POST, "config-requests/*/decline", route_decline_config_request},
    {ANYONE, EVHTTP_REQ_POST, "config-requests/*/withdraw", route_withdraw_config_request},
    {ADMINS, EVHTTP_REQ_PATCH, "nodes/*", route_change_node, {"yes", "dry_run"}},
    {ANYONE,
     EVHTTP_REQ_GET,
     NEMO "targets",
     route_list_entries,
     {"page", "page_size", "sort", "filter[name]", "filter[namespace]", "filter[base_model]",
      "filter[enabled]", "filter[status]"}},
    {ADMINS, EVHTTP_REQ_POST, NEMO "targets", route_save_entry, {"dry_run"}},
    {ANYONE, EVHTTP_REQ_GET, NEMO "targets/*/*", route_show_entry},
    {ADMINS, EVHTTP_REQ_PATCH, NEMO "targets/*/*", route_save_entry, {"dry_run"}},
    {ADMINS, EVHTTP_REQ_PUT, NEMO "targets/*/*", route_save_entry, {"dry_run"}},
    {ADMINS, EVHTTP_REQ_DELETE, NEMO "targets/*/*", route_delete_entry},
    {ANYONE,
     EVHTTP_REQ_GET,
     NEMO "configs",
     route_list_entries,
     {"page", "page_size", "sort", "filter[name]", "filter[namespace]", "filter[training_type]",
      "filter[finetuning_type]", "filter[target_name]", "filter[target_base_model]",
      "filter[target_enabled]", "filter[enabled]"}},
    {ADMINS, EVHTTP_REQ_POST, NEMO "configs", route_save_entry, {"dry_run"}},
    {ANYONE, EVHTTP_REQ_GET, NEMO "configs/*/*", route_show_entry},
    {ADMINS, EVHTTP_REQ_PATCH, NEMO "configs/*/*", route_save_entry, {"dry_run"}},
    {ADMINS, EVHTTP_REQ_PUT, NEMO "configs/*/*", route_save_entry, {"dry_run"}},
    {ADMINS, EVHTTP_REQ_DELETE, NEMO "configs/*/*", route_delete_entry},
    {ANYONE,
     EVHTTP_REQ_GET,
     NEMO "jobs",
     route_list_jobs,
     {"page", "page_size", "sort", "filter[status]", "filter[namespace]", "filter[project]",
      "filter[base_model]", "filter[dataset]", "filter[training_type]", "filter[finetuning_type]",
      "filter[epochs]", "filter[batch_size]", "filter[log_every_n_steps]"}},
    {ANYONE, EVHTTP_REQ_POST, NEMO "jobs", route_create_job},
    {OWNER, EVHTTP_REQ_GET, NEMO "jobs/*", route_show_job},
    {OWNER, EVHTTP_REQ_GET, NEMO "jobs/*/status", route_job_status},
    {OWNER, EVHTTP_REQ_GET, NEMO "jobs/*/container-logs", route_job_logs},
    {OWNER, EVHTTP_REQ_POST, NEMO "jobs/*/cancel", route_cancel_job},
    {ANYONE, EVHTTP_REQ_GET, "cluster", route_cluster},
    {ANYONE, EVHTTP_REQ_GET, "top", route_top},
    {ANYONE, EVHTTP_REQ_GET, "overview", route_overview, {"node", "brief", "queue"}},
    {ANYONE,
     EVHTTP_REQ_GET,
     "search",
     route_search,
     {"q", "state", "type", "project", "owner", "mine", "parent", "top_level", "sort", "offset",
      "limit"}},
    {ANYONE, EVHTTP_REQ_GET, "changes", route_changes, {"after", "topics", "wait_ms"}},
    {ANYONE, EVHTTP_REQ_GET, "metrics", route_metrics, {"format"}},
    {ANYONE,
     EVHTTP_REQ_GET,
     "report",
     route_report,
     {"since", "until", "by", "project", "user", "name", "price"}},
    {ANYONE, EVHTTP_REQ_GET, "doctor", route_doctor},
    {ANYONE, EVHTTP_REQ_GET, "settings", route_settings},
    {ADMINS, EVHTTP_REQ_PATCH, "settings", route_change_settings},
    {ADMINS,
     EVHTTP_REQ_GET,
     "audit",
     route_audit,
     {"since", "until", "user", "action", "before", "limit"}},
    {ADMINS, EVHTTP_REQ_GET, "webhook", route_webhook},
    {ADMINS, EVHTTP_REQ_POST, "webhook/test", route_test_webhook},
    {ANYONE, EVHTTP_REQ_GET, "tokens", route_list_tokens},
    {ANYONE, EVHTTP_REQ_POST, "tokens", route_create_token},
    {ANYONE, EVHTTP_REQ_DELETE, "tokens/*", route_delete_token},
    {ANYONE, EVHTTP_REQ_POST, "sign-in-links", route_create_link},
    {PUBLIC, EVHTTP_REQ_POST, "sessions", route_sign_in},
    {ANYONE, EVHTTP_REQ_DELETE, "sessions/current", route_sign_out},
    {ANYONE, EVHTTP_REQ_GET, "openapi.json", route_openapi},
    {ANYONE, EVHTTP_REQ_GET, "server", route_server},
    {ADMINS, EVHTTP_REQ_POST, "server/backup", route_backup},
    {ADMINS, EVHTTP_REQ_POST, "server/stop", route_stop},
};

static const char *method_of(const struct route *route)
{
    return route->method == EVHTTP_REQ_GET     ? "GET"
           : route->method == EVHTTP_REQ_POST  ? "POST"
           : route->method == EVHTTP_REQ_PUT   ? "PUT"
           : route->method == EVHTTP_REQ_PATCH ? "PATCH"
                                               : "DELETE";
}

json_t *api_list_routes(void)
{
    static const char *const names[] = {
        [ADMINS] = "admins", [OWNER] = "owner", [ANYONE] = "anyone", [PUBLIC] = "public"};
    json_t *all = json_object();

    for (const struct route *route = routes; route < routes + ARRAY_LEN(routes); route++) {
        struct word key = word_format("%s %s%s", method_of(route),
                                      *route->path == '/' ? "" : PREFIX, route->path);
        json_t *query = json_object();

        for (size_t i = 0; i < ARRAY_LEN(route->parameters) && route->parameters[i]; i++)
            json_object_set_new(query, route->parameters[i], json_true());
        json_object_set_new(all, key.text,
                            json_pack("{so s{ss sb}}", "query", query, "rights", "x-access",
                                      names[route->access & ~JOBS_TOO], "x-job-token",
                                      route->access & JOBS_TOO));
    }
    return all;
}

static int authenticate(struct request *request, struct error *err)
{
    static const char scheme[] = "Bearer ";
    struct evhttp_connection *connection = evhttp_request_get_connection(request->http);
    const char *header = request_header(request, "Authorization");

    if (header && strncasecmp(header, scheme, strlen(scheme)) == 0)
        return control_identify(request->api->control,
                                header + strlen(scheme) + strspn(header + strlen(scheme), " "),
                                dashboard_account(request), &request->caller, err);
    if (request->entrance != ENTRANCE_SOCKET)
        return error_refuse(
            err, EKEYREJECTED,
            "this server needs a token: set GPUSLICE_TOKEN, or run `gpuslice login`. "
            "Over HTTP, send \"Authorization: Bearer TOKEN\".");
    return peer_identify(request->api,
                         bufferevent_getfd(evhttp_connection_get_bufferevent(connection)),
                         &request->caller, err);
}

static int admit(struct request *request, bool needs_token, struct error *err)
{
    if (dashboard_check_source(request, needs_token, err) < 0)
        return error_result(err);
    if (!needs_token)
        return 0;
    if (authenticate(request, err) < 0 ||
        rates_begin(request->api->rates, &request->caller, err) < 0)
        return error_result(err);
    request->is_charged = true;
    return 0;
}

static bool is_for_a_page(const struct request *request, const char *path)
{
    return request->entrance != ENTRANCE_SOCKET &&
           (evhttp_request_get_command(request->http) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)) &&
           path && !text_after(path, "/api/") && !text_after(path, "/v1/");
}

static bool names_workload(const struct route *route)
{
    return text_after(route->path, "workloads/*");
}

/* Copies what stands for each "*" to `reference`, with "/" between. */
static bool path_matches(const char *pattern, const char *path, struct buf *reference)
{
    buf_clear(reference);
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;

        if (length == 0)
            return false;
        if (*pattern == '*')
            buf_printf(reference, "%s%.*s", reference->length ? "/" : "", (int)length, path);
        path += length;
    }
    return !*path || text_equal(path, "/");
}

static int read_parameters(struct request *request, const struct route *route, struct error *err)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request->http));
    struct evkeyval *parameter;

    if (query && evhttp_parse_query_str(query, &request->parameters) < 0)
        return error_invalid(err, "the query must have the form name=value&name=value.");
    TAILQ_FOREACH(parameter, &request->parameters, next) {
        /* libevent decodes only the values, and clients send filter%5Bname%5D. */
        replace_string(&parameter->key, evhttp_uridecode(parameter->key, 1, NULL));

        struct suggestion suggestion = {.typed = parameter->key};

        for (size_t i = 0; i < ARRAY_LEN(route->parameters) && route->parameters[i]; i++)
            suggestion_offer(&suggestion, route->parameters[i]);
        if (names_workload(route))
            suggestion_offer(&suggestion, "project");
        if (!suggestion.best)
            return error_invalid(err, "unknown parameter \"%.100s\".", parameter->key);
        if (!text_equal(suggestion.best, parameter->key))
            return error_invalid(err, "unknown parameter \"%s\". Did you mean \"%s\"?",
                                 parameter->key, suggestion.best);
    }
    return 0;
}

/* The core tells of the rest. Here, so that a new route for admins cannot be forgotten. */
static void note_change(const struct request *request, const struct route *route)
{
    bool dry_run = false;
    struct error ignored;

    if (route->method == EVHTTP_REQ_GET ||
        request_flag(request, "dry_run", &dry_run, &ignored) < 0 || dry_run)
        return;
    if (route->access == ADMINS || text_after(route->path, "config-requests"))
        changes_note(request->api->changes, TOPIC_ADMIN);
    else if (names_workload(route))
        changes_note(request->api->changes, TOPIC_WORKLOADS);
}

static int serve(struct request *request, const struct route *route, const char *reference,
                 struct error *err)
{
    struct control *control = request->api->control;
    size_t length = 0;
    auto_free char *name = reference ? evhttp_uridecode(reference, 0, &length) : NULL;

    if (admit(request, route->access != PUBLIC, err) < 0)
        return error_result(err);
    if (name && strlen(name) != length)
        return error_invalid(err, "a name cannot hold a NUL.");
    if (request->caller.job_id && !(route->access & JOBS_TOO))
        return error_refuse(err, EACCES,
                            "a job's token is good only for its own children and blobs.");
    if (route->access == ADMINS && !request->caller.admin && request->caller.by_token)
        return error_refuse(err, EACCES,
                            "only an admin may do that, and this token is not an admin's.");
    if (route->access == ADMINS && !request->caller.admin)
        return error_refuse(err, EACCES, "only root and the members of the group %s may do that.",
                            request->api->identity.admin_group);
    if (read_parameters(request, route, err) < 0)
        return error_result(err);
    request->name = name;
    if (text_after(route->path, NEMO "jobs/*") &&
        control_find_tuning_job(control, name, &request->id, err) < 0)
        return error_result(err);
    if (names_workload(route) &&
        control_resolve(control, &request->caller,
                        evhttp_find_header(&request->parameters, "project"), name, &request->id,
                        err) < 0)
        return error_result(err);
    if (((route->access & ~JOBS_TOO) == OWNER ||
         (names_workload(route) && request->caller.job_id)) &&
        control_check_access(control, &request->caller, request->id, err) < 0)
        return error_result(err);
    if (audit_handle(request, text_after(route->path, NEMO) ?: route->path, route->handle, err) < 0)
        return error_result(err);
    note_change(request, route);
    return 0;
}

static int dispatch(struct request *request, struct error *err)
{
    const char *full_path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request->http));
    const char *path = full_path ? text_after(full_path, PREFIX) : NULL;
    auto_buf struct buf reference = {0}, allowed = {0};

    /* Where their clients look unless they are told otherwise. */
    if (text_equal(full_path, "/metrics") || text_equal(full_path, "/openapi.json"))
        path = full_path + 1;
    if (full_path && text_after(full_path, NEMO))
        path = full_path;
    else if (path && *path == '/')
        path = NULL;
    for (const struct route *route = routes; path && route < routes + ARRAY_LEN(routes); route++) {
        if (!path_matches(route->path, path, &reference))
            continue;
        if (route->method == evhttp_request_get_command(request->http))
            return serve(request, route, reference.data, err);
        buf_join(&allowed, ", ", method_of(route));
    }
    if (!path && is_for_a_page(request, full_path))
        return admit(request, false, err) < 0 ? error_result(err)
                                              : assets_serve(request, full_path, err);
    if (admit(request, true, err) < 0)
        return error_result(err);
    if (!allowed.length)
        return error_refuse(err, ENOENT,
                            "this server (gpuslice " GPUSLICE_VERSION ") has no route %.200s.",
                            full_path ? full_path : "");
    reply_header(request->http, "Allow", allowed.data);
    return error_refuse(err, EOPNOTSUPP, "this route takes %s.", allowed.data);
}

/* libevent leaves the body of such a request unread, and would take it for the next request. */
static bool may_leave_body(struct evhttp_request *http)
{
    const char *coding =
        evhttp_find_header(evhttp_request_get_input_headers(http), "Transfer-Encoding");

    return (coding && strcasecmp(coding, "chunked") != 0) ||
           !(evhttp_request_get_command(http) & (EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_PUT |
                                                 EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE));
}

static void answer(struct request request)
{
    struct evhttp_request *http = request.http;
    const char *simulate = request.api->identity.simulate;
    struct error err;

    control_follow_clock(request.api->control);
    TAILQ_INIT(&request.parameters);
    /* So that a client whose GPUSLICE_SIMULATE differs can say why it has no effect. */
    auto_free char *encoded = evhttp_uriencode(simulate ? simulate : "", -1, 0);

    reply_header(http, "Gpuslice-Simulate", encoded);
    if (may_leave_body(http))
        reply_header(http, "Connection", "close");
    if (connections_begin(request.api->connections, http, &err) < 0 || dispatch(&request, &err) < 0)
        reply_problem(&request, &err);
    if (request.is_charged)
        rates_end(request.api->rates, &request.caller);
    evhttp_clear_headers(&request.parameters);
    free(request.caller.name);
}

static void on_local_request(struct evhttp_request *http, void *api)
{
    answer((struct request){.api = api, .http = http});
}

static void on_remote_request(struct evhttp_request *http, void *api)
{
    answer((struct request){.api = api, .http = http, .entrance = ENTRANCE_PORT});
}

static void on_dashboard_request(struct evhttp_request *http, void *api)
{
    answer((struct request){.api = api, .http = http, .entrance = ENTRANCE_DASHBOARD});
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
    (void)fd, (void)what;
    evconnlistener_enable(listener);
}

/* Out of descriptors, the socket stays readable and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    log_line("cannot accept a connection: %s", strerror(errno));
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &(struct timeval){.tv_sec = 1});
}

static struct evhttp *serve_on(struct api *api, int taken_listener,
                               void (*on_request)(struct evhttp_request *, void *))
{
    struct evhttp *http = evhttp_new(api->loop);
    struct evconnlistener *acceptor = evconnlistener_new(
        api->loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, taken_listener);

    connections_watch(api->connections, http);
    evhttp_set_allowed_methods(http, UINT16_MAX);
    evhttp_set_gencb(http, on_request, api);
    evhttp_bind_listener(http, acceptor);
    evconnlistener_set_error_cb(acceptor, on_accept_error);
    return http;
}

struct api *api_new(struct event_base *loop, struct control *control, struct webhook *webhook,
                    int listener, struct api_identity identity)
{
    struct api *api = xcalloc(1, sizeof(*api));

    *api = (struct api){.loop = loop,
                        .control = control,
                        .connections = connections_new(control_settings(control)),
                        .rates = rates_new(control_settings(control)),
                        .webhook = webhook,
                        .identity = identity,
                        .user = process_user_name(geteuid()),
                        .started_ms = clock_wall_ms()};
    api->changes = changes_new(api);
    api->http = serve_on(api, listener, on_local_request);
    dashboard_reopen(api);
    return api;
}

void api_serve_remote(struct api *api, int taken_listener)
{
    api->remote_http = serve_on(api, taken_listener, on_remote_request);
}

void api_serve_dashboard(struct api *api, int taken_listener)
{
    if (api->dashboard_http)
        evhttp_free(api->dashboard_http);
    api->dashboard_http = serve_on(api, taken_listener, on_dashboard_request);
}

void api_free(struct api *api)
{
    if (!api)
        return;
    evhttp_free(api->http);
    if (api->remote_http)
        evhttp_free(api->remote_http);
    if (api->dashboard_http)
        evhttp_free(api->dashboard_http);
    changes_free(api->changes);
    connections_free(api->connections);
    rates_free(api->rates);
    free(api->user);
    free(api);
}
