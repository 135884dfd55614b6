/* The routes by which a job gives its result and progress and hears of its children, and their
 * views. */
#include "api/private.h"

#include <event2/buffer.h>

struct ends {
    struct observer observer; /* first, so that it leads here */
    struct evhttp_request *http;
};

static int need_task(const struct request *request, struct error *err)
{
    return request->caller.job_id
               ? 0
               : error_refuse(err, EACCES,
                              "this route is for a job, with the token in its GPUSLICE_JOB_TOKEN.");
}

int route_task_result(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;

    if (need_task(request, err) < 0 || request_body(request, &body, err) < 0 ||
        control_take_result(request->api->control, &request->caller, body, err) < 0)
        return error_result(err);
    evhttp_send_reply(request->http, HTTP_NOCONTENT, NULL, NULL);
    return 0;
}

int route_report_progress(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;

    if (need_task(request, err) < 0 || request_body(request, &body, err) < 0 ||
        control_take_progress(request->api->control, &request->caller, body, err) < 0)
        return error_result(err);
    evhttp_send_reply(request->http, HTTP_NOCONTENT, NULL, NULL);
    return 0;
}

int route_progress(struct request *request, struct error *err)
{
    json_t *document;

    if (control_show_progress(request->api->control, request->id, &document, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, document);
}

static void send_end(struct observer *observer, const struct workload *child)
{
    auto_json json_t *row = task_to_row(child);
    auto_free char *text = json_compact(row);
    struct evbuffer *chunk = evbuffer_new();

    evbuffer_add_printf(chunk, "%s\n", text);
    evhttp_send_reply_chunk(((struct ends *)observer)->http, chunk);
    evbuffer_free(chunk);
}

static void on_disconnect(void *context)
{
    struct ends *ends = context;

    reply_abandon(ends->http);
    control_unobserve(&ends->observer);
    free(ends);
}

int route_task_ends(struct request *request, struct error *err)
{
    if (need_task(request, err) < 0 ||
        connections_begin_stream(request->api->connections, request->http, request->caller.uid,
                                 err) < 0)
        return error_result(err);

    struct ends *ends = xcalloc(1, sizeof(*ends));

    *ends = (struct ends){{.id = request->caller.job_id, .child_ended = send_end}, request->http};
    control_observe(request->api->control, &ends->observer);
    connections_on_close(request->api->connections, ends->http, on_disconnect, ends);
    reply_header(ends->http, "Content-Type", "application/x-ndjson");
    evhttp_send_reply_start(ends->http, HTTP_OK, NULL);
    return 0;
}

int route_tree(struct request *request, struct error *err)
{
    int64_t since_ms = UNSET;
    json_t *tree;

    if (request_number(request, "since", &since_ms, err) < 0 ||
        control_show_tree(request->api->control, request->id, since_ms, &tree, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, tree);
}
