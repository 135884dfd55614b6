/* The routes under /workloads that answer at once. */
#include "api/private.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <signal.h>

#define DEFAULT_PAGE 500
#define MAX_PAGE 5000
#define MAX_GLOB_LENGTH 256

struct answer {
    struct evbuffer *text;
    int64_t last_id;
};

static void add_to_answer(json_t *workload, void *context)
{
    struct answer *answer = context;
    auto_free char *text = json_compact(workload);

    if (evbuffer_get_length(answer->text))
        evbuffer_add(answer->text, ",", 1);
    evbuffer_add(answer->text, text, strlen(text));
    answer->last_id = json_int_at(workload, "id");
}

int route_submit(struct request *request, struct error *err)
{
    struct answer answer = {evhttp_request_get_output_buffer(request->http)};
    auto_json json_t *body = NULL;
    bool dry_run = false;

    if (request_flag(request, "dry_run", &dry_run, err) < 0 ||
        request_submission(request, &body, err) < 0 ||
        control_submit(request->api->control, &request->caller, body, dry_run,
                       (struct viewer){add_to_answer, &answer}, err) < 0) {
        evbuffer_drain(answer.text, SIZE_MAX);
        return error_result(err);
    }
    if (json_is_array(body)) {
        evbuffer_prepend(answer.text, "[", 1);
        evbuffer_add(answer.text, "]", 1);
    } else if (!dry_run) {
        reply_header(request->http, "Location",
                     word_format("/api/v1/workloads/%" PRId64, answer.last_id).text);
    }
    return reply_written_json(request, dry_run ? HTTP_OK : HTTP_CREATED);
}

void request_hide_secrets(const struct request *request, json_t *workload)
{
    if (!request->caller.admin && json_int_at(workload, "uid") != request->caller.uid)
        workload_json_redact(workload);
}

static void link_next_page(const struct request *request, int64_t last_id)
{
    const struct evkeyval *parameter;
    auto_buf struct buf link = {0};

    buf_printf(&link, "</api/v1/workloads?after=%" PRId64, last_id);
    TAILQ_FOREACH(parameter, &request->parameters, next) {
        auto_free char *value = evhttp_uriencode(parameter->value, -1, 0);

        if (!text_equal(parameter->key, "after"))
            buf_printf(&link, "&%s=%s", parameter->key, value);
    }
    buf_puts(&link, ">; rel=\"next\"");
    reply_header(request->http, "Link", link.data);
}

static json_t *show_whole(const void *request, json_t *taken_workload)
{
    request_hide_secrets(request, taken_workload);
    return taken_workload;
}

/* A table needs a quarter of a workload, and most of a list's time goes on the text of the rest. */
static json_t *show_summary(const void *request, json_t *taken_workload)
{
    static const char *const fields[] = {
        "id",      "name",       "parent",     "owner",      "project",   "task",
        "members", "state",      "reason",     "message",    "exit_code", "over_quota",
        "alerts",  "resources",  "nodes",      "node",       "gpus",      "simulated",
        "url",     "created_at", "started_at", "finished_at"};
    auto_json json_t *whole = show_whole(request, taken_workload);
    json_t *summary = json_object();

    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        json_object_set_nocheck(summary, fields[i], json_object_get(whole, fields[i]));
    return summary;
}

int route_list(struct request *request, struct error *err)
{
    struct store_query query = {.name_glob = evhttp_find_header(&request->parameters, "name"),
                                .owner_glob = evhttp_find_header(&request->parameters, "owner"),
                                .project = evhttp_find_header(&request->parameters, "project"),
                                .limit = DEFAULT_PAGE};
    bool mine = false, summary = false, more = false;
    json_t *list;

    if (request_flag(request, "mine", &mine, err) < 0 ||
        request_flag(request, "latest", &query.latest, err) < 0 ||
        request_flag(request, "brief", &query.brief, err) < 0 ||
        request_flag(request, "summary", &summary, err) < 0 ||
        request_flag(request, "unfinished", &query.unfinished, err) < 0 ||
        request_number(request, "parent", &query.parent_id, err) < 0 ||
        request_number(request, "after", &query.after_id, err) < 0 ||
        request_number(request, "limit", &query.limit, err) < 0)
        return error_result(err);
    if (query.limit < 1 || query.limit > MAX_PAGE)
        return error_invalid(err, "limit: a page has 1 to %d workloads.", MAX_PAGE);
    if ((query.name_glob && strlen(query.name_glob) > MAX_GLOB_LENGTH) ||
        (query.owner_glob && strlen(query.owner_glob) > MAX_GLOB_LENGTH))
        return error_invalid(err, "a pattern has at most %d characters.", MAX_GLOB_LENGTH);
    if (mine)
        query.owner_glob = request->caller.name;
    if (control_list(request->api->control, &query, summary ? show_summary : show_whole, request,
                     &list, &more, err) < 0)
        return error_result(err);
    if (more)
        link_next_page(request, json_int_at(json_array_get(list, json_array_size(list) - 1), "id"));
    return reply_json(request, HTTP_OK, list);
}

int route_show(struct request *request, struct error *err)
{
    json_t *workload;

    control_sample(request->api->control, request->id);
    if (control_show(request->api->control, request->id, &workload, err) < 0)
        return error_result(err);
    request_hide_secrets(request, workload);
    return reply_json(request, HTTP_OK, workload);
}

int route_update(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;
    json_t *workload;
    bool restart = false;

    if (request_flag(request, "restart", &restart, err) < 0 ||
        request_body(request, &body, err) < 0 ||
        control_update(request->api->control, request->id, body, restart, &workload, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, workload);
}

int route_cancel(struct request *request, struct error *err)
{
    if (control_cancel(request->api->control, request->id, err) < 0)
        return error_result(err);
    return route_show(request, err);
}

int route_suspend(struct request *request, struct error *err)
{
    if (control_suspend(request->api->control, request->id, err) < 0)
        return error_result(err);
    return route_show(request, err);
}

int route_resume(struct request *request, struct error *err)
{
    if (control_resume(request->api->control, request->id, err) < 0)
        return error_result(err);
    return route_show(request, err);
}

int route_delete(struct request *request, struct error *err)
{
    if (control_delete(request->api->control, request->id, err) < 0)
        return error_result(err);
    evhttp_send_reply(request->http, HTTP_NOCONTENT, NULL, NULL);
    return 0;
}

int route_signal(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;

    if (request_body(request, &body, err) < 0)
        return error_result(err);

    int64_t signal = json_int_at(body, "signal");

    if (signal < 1 || signal >= NSIG)
        return error_invalid(err, "signal: expected a number from 1 to %d.", NSIG - 1);
    if (json_object_size(body) != 1)
        return error_invalid(err, "unknown field. There is only signal.");
    if (control_signal(request->api->control, request->id, (int)signal, err) < 0)
        return error_result(err);
    return route_show(request, err);
}

int route_manifests(struct request *request, struct error *err)
{
    json_t *manifests = NULL;

    if (control_export(request->api->control, request->id, &manifests, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, manifests);
}
