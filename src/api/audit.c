/* The audit log. The router passes every request through here, so a new route cannot be forgotten.
 */
#include "api/private.h"
#include "base/clock.h"
#include "model/report.h"

#include <event2/buffer.h>
#include <inttypes.h>

#define DEFAULT_PAGE 100
#define MAX_PAGE 1000
#define MAX_GLOB_LENGTH 256
#define MAX_READ_BYTES MIB

struct audit {
    struct word subject, action;
};

/* An admin's own work is no admin's action. Nor are users' doings logged: they could push out the
 * rest. */
static bool is_logged(const struct request *request, const char *path)
{
    static const char *const own_work[] = {"workloads", "blobs/*", "jobs", "sessions/current"};
    bool dry_run = false;
    struct error ignored;

    if (!request->caller.admin)
        return false;
    if (evhttp_request_get_command(request->http) == EVHTTP_REQ_GET)
        return request->id && text_ends_with(path, "logs");
    for (size_t i = 0; i < ARRAY_LEN(own_work); i++)
        if (text_equal(path, own_work[i]))
            return false;
    return request_flag(request, "dry_run", &dry_run, &ignored) < 0 || !dry_run;
}

/* "project.update" for PATCH on a project, and "workload.cancel" for a workload's /cancel. */
static struct word action_of(const struct request *request, const char *path)
{
    enum evhttp_cmd_type method = evhttp_request_get_command(request->http);
    const char *last = strrchr(path, '/');
    int length = (int)strcspn(path, "/");

    if (path[length - 1] == 's' && !text_equal(path, "settings"))
        length--;
    return word_format("%.*s.%s", length, path,
                       last && last[1] != '*'        ? last + 1
                       : method == EVHTTP_REQ_POST   ? "create"
                       : method == EVHTTP_REQ_DELETE ? "delete"
                                                     : "update");
}

static struct word token_id_of(const struct request *request)
{
    const char *header =
        evhttp_find_header(evhttp_request_get_input_headers(request->http), "Authorization");

    return request->caller.by_token ? audit_subject(header) : word_format("%s", "");
}

static json_t *details_of(const struct request *request)
{
    auto_json json_t *body = NULL;
    struct error ignored;

    if (evbuffer_get_length(evhttp_request_get_input_buffer(request->http)) > MAX_READ_BYTES)
        return json_pack("{sb}", "truncated", true);
    return request_body(request, &body, &ignored) < 0 ? NULL : audit_details(body);
}

void audit_name_subject(struct audit *audit, const char *name)
{
    audit->subject = audit_subject(name);
}

void audit_name_action(struct audit *audit, const char *action)
{
    audit->action = word_format("%s", action);
}

void audit_see_reply(struct audit *audit, const json_t *reply)
{
    const char *name = json_text_at(reply, "name");

    if (*audit->subject.text)
        return;
    if (json_is_integer(json_at(reply, "id")))
        audit->subject = word_format("%" PRId64, json_int_at(reply, "id"));
    else
        audit->subject = audit_subject(*name ? name : json_text_at(reply, "id"));
}

int audit_handle(struct request *request, const char *path, route_handler *handle,
                 struct error *err)
{
    struct control *control = request->api->control;

    if (!is_logged(request, path))
        return handle(request, err);

    auto_free char *foreign =
        request->id ? control_name_if_foreign(control, &request->caller, request->id) : NULL;

    if (request->id && !foreign)
        return handle(request, err);

    /* All is read now: a handler may give the connection away, or delete the workload. */
    auto_json json_t *details = details_of(request);
    struct word token_id = token_id_of(request);
    struct audit audit = {audit_subject(foreign ?: request->name ?: json_text_at(details, "name")), action_of(request, path)};
    struct audit_entry entry = {.at_ms = clock_wall_ms(),
                                .user = request->caller.name,
                                .token_id = token_id.text,
                                .action = audit.action.text,
                                .subject = audit.subject.text,
                                .workload_id = request->id ? request->id : UNSET,
                                .outcome = "unknown"};

    /* First, so that no crash leaves an action without its entry. */
    control_audit(control, &entry);
    request->audit = &audit;

    int result = handle(request, err);

    request->audit = NULL;
    entry.outcome = result == 0 ? "done" : err->refused ? "refused" : "failed";
    /* What was not accepted may hold a secret under a mistyped key. */
    entry.details = result == 0 ? details : NULL;
    control_audit(control, &entry);
    return result;
}

void audit_also(const struct request *request, const char *action, const char *subject,
                const json_t *details)
{
    auto_json json_t *safe = audit_details(details);
    struct word token_id = token_id_of(request), name = audit_subject(subject);

    control_audit(request->api->control, &(struct audit_entry){.at_ms = clock_wall_ms(),
                                                               .user = request->caller.name,
                                                               .token_id = token_id.text,
                                                               .action = action,
                                                               .subject = name.text,
                                                               .workload_id = UNSET,
                                                               .outcome = "done",
                                                               .details = safe});
}

static int read_time(const struct request *request, const char *name, int64_t *ms,
                     struct error *err)
{
    const char *text = evhttp_find_header(&request->parameters, name);

    return text ? report_read_time(name, text, clock_wall_ms(), ms, err) : 0;
}

int route_audit(struct request *request, struct error *err)
{
    struct audit_query query = {.since_ms = UNSET,
                                .until_ms = UNSET,
                                .before_id = UNSET,
                                .user_glob = evhttp_find_header(&request->parameters, "user"),
                                .action_glob = evhttp_find_header(&request->parameters, "action"),
                                .limit = DEFAULT_PAGE};
    json_t *list;

    if (read_time(request, "since", &query.since_ms, err) < 0 ||
        read_time(request, "until", &query.until_ms, err) < 0 ||
        request_number(request, "before", &query.before_id, err) < 0 ||
        request_number(request, "limit", &query.limit, err) < 0)
        return error_result(err);
    if (query.limit < 1 || query.limit > MAX_PAGE)
        return error_invalid(err, "limit: a page has 1 to %d entries.", MAX_PAGE);
    if (strlen(query.user_glob ?: "") > MAX_GLOB_LENGTH ||
        strlen(query.action_glob ?: "") > MAX_GLOB_LENGTH)
        return error_invalid(err, "a pattern has at most %d characters.", MAX_GLOB_LENGTH);
    if (control_list_audit(request->api->control, &query, &list, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, list);
}
