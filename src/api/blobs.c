/* The caller's blobs. Not even an admin is given another's. */
#include "api/private.h"

#define HTTP_ACCEPTED 202

/* If the caller has gone meanwhile, libevent frees the request here. */
static void on_put(void *http, const struct blob_receipt *receipt, const struct error *err)
{
    const struct request request = {.http = http};

    if (!receipt)
        reply_problem(&request, err);
    else if (receipt->state == BLOB_UNFINISHED)
        reply_json(&request, HTTP_ACCEPTED,
                   json_pack("{sI}", "received", (json_int_t)receipt->received_bytes));
    else
        reply_json(&request, receipt->state == BLOB_ADDED ? HTTP_CREATED : HTTP_OK,
                   json_pack("{ss sI}", "digest", receipt->digest, "size",
                             (json_int_t)receipt->received_bytes));
}

int route_put_blob(struct request *request, struct error *err)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request->http);
    struct blob_piece piece = {.uid = request->caller.uid,
                               .job_id = request->caller.job_id,
                               .run_id = request->caller.run_id,
                               .digest = request->name,
                               .total_bytes = (int64_t)evbuffer_get_length(body),
                               .bytes = body,
                               .answer = on_put,
                               .context = request->http};

    if (request_number(request, "size", &piece.total_bytes, err) < 0 ||
        request_number(request, "offset", &piece.offset, err) < 0)
        return error_result(err);
    blobs_put(control_blobs(request->api->control), &piece);
    return 0;
}

int route_get_blob(struct request *request, struct error *err)
{
    int64_t offset = 0;

    if (request_number(request, "offset", &offset, err) < 0 ||
        blobs_get(
            control_blobs(request->api->control),
            (struct blob){request->caller.uid, request->name, .run_id = request->caller.run_id},
            offset, evhttp_request_get_output_buffer(request->http), err) < 0)
        return error_result(err);
    reply_header(request->http, "Content-Type", "application/octet-stream");
    reply_header(request->http, "X-Content-Type-Options", "nosniff");
    evhttp_send_reply(request->http, HTTP_OK, NULL, NULL);
    return 0;
}
