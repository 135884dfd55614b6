/* Reading requests and writing replies. */
#include "api/private.h"

#include <event2/buffer.h>

#define MAX_KEY_BYTES 255
#define MAX_BODY_VALUES 1000000
#define MAX_SMALL_BODY_BYTES 1024

const char *request_header(const struct request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request->http), name);
}

int request_flag(const struct request *request, const char *name, bool *value, struct error *err)
{
    const char *text = evhttp_find_header(&request->parameters, name);

    if (!text)
        return 0;
    *value = text_equal(text, "true") || text_equal(text, "True") || text_equal(text, "1");
    if (!*value && !text_equal(text, "false") && !text_equal(text, "False") &&
        !text_equal(text, "0"))
        return error_invalid(err, "%s: expected true or false.", name);
    return 0;
}

int request_number(const struct request *request, const char *name, int64_t *value,
                   struct error *err)
{
    const char *text = evhttp_find_header(&request->parameters, name);

    if (text && !text_to_count(text, value))
        return error_invalid(err, "%s: expected a whole number.", name);
    return 0;
}

/* Parsed, a value of three bytes can take a hundred times that, so they are counted first. */
static size_t count_values(const char *json, size_t length)
{
    size_t count = 0;
    bool quoted = false;

    for (size_t i = 0; i < length; i++) {
        if (json[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += json[i] == '\\';
        else
            count += json[i] == ',' || json[i] == '[' || json[i] == '{';
    }
    return count;
}

int request_body(const struct request *request, json_t **ret_body, struct error *err)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request->http);
    const char *text = (const char *)evbuffer_pullup(body, -1);
    size_t length = evbuffer_get_length(body);

    if (count_values(text, length) > MAX_BODY_VALUES)
        return error_refuse(err, EFBIG, "a body has at most %d values.", MAX_BODY_VALUES);
    return json_parse(text, length, ret_body, err);
}

int request_small_body(const struct request *request, json_t **ret_body, struct error *err)
{
    if (evbuffer_get_length(evhttp_request_get_input_buffer(request->http)) > MAX_SMALL_BODY_BYTES)
        return error_refuse(err, EFBIG, "this body has at most %d bytes.", MAX_SMALL_BODY_BYTES);
    return request_body(request, ret_body, err);
}

int request_submission(struct request *request, json_t **ret_body, struct error *err)
{
    const char *key = request_header(request, "Idempotency-Key");
    size_t length = 0;

    while (key && key[length] >= ' ' && key[length] <= '~')
        length++;
    if (key && (!length || key[length] || length > MAX_KEY_BYTES))
        return error_invalid(
            err, "Idempotency-Key: expected 1 to %d printable ASCII characters, such as a UUID.",
            MAX_KEY_BYTES);
    if (request_body(request, ret_body, err) < 0)
        return error_result(err);
    if (key) {
        submit_key_set(&request->key, key,
                       evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request->http)),
                       *ret_body);
        request->caller.key = &request->key;
    }
    return 0;
}

void reply_header(struct evhttp_request *http, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(http), name, value);
}

static void write_json(const struct request *request, json_t *taken)
{
    auto_free char *text = json_compact(taken);

    json_decref(taken);
    evbuffer_add(evhttp_request_get_output_buffer(request->http), text, strlen(text));
}

static void send_written(const struct request *request, int status, const char *type)
{
    struct evhttp_request *http = request->http;
    struct evbuffer *body = evhttp_request_get_output_buffer(http);

    evbuffer_add(body, "\n", 1);
    if (evhttp_request_get_command(http) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, SIZE_MAX);
    /* An answer that comes later, and has only its `http`, is a small one. */
    if (request->api)
        connections_hold_answer(request->api->connections, http);
    reply_header(http, "Content-Type", type);
    reply_header(http, "X-Content-Type-Options", "nosniff");
    evhttp_send_reply(http, status, NULL, NULL);
}

int reply_written_json(const struct request *request, int status)
{
    if (request->key.replayed)
        reply_header(request->http, "Idempotent-Replayed", "true");
    send_written(request, status, "application/json");
    return 0;
}

int reply_json(const struct request *request, int status, json_t *taken)
{
    if (request->audit)
        audit_see_reply(request->audit, taken);
    write_json(request, taken);
    return reply_written_json(request, status);
}

void reply_problem(const struct request *request, const struct error *err)
{
    static const struct problem {
        bool refused;
        int code, status;
        const char *title;
    } problems[] = {
        {true, EKEYREJECTED, 401, "Unauthorized"},
        {true, EACCES, 403, "Forbidden"},
        {true, ENOENT, 404, "Not Found"},
        {true, EOPNOTSUPP, 405, "Method Not Allowed"},
        {true, EEXIST, 409, "Conflict"},
        {true, EBUSY, 409, "Conflict"},
        {true, EFBIG, 413, "Content Too Large"},
        {true, ERANGE, 422, "Unprocessable Content"},
        {true, EAGAIN, 429, "Too Many Requests"},
        {true, 0, 400, "Bad Request"},
        {false, ENOSPC, 507, "Insufficient Storage"},
        {false, 0, 500, "Internal Server Error"},
    };
    const struct problem *problem = problems;

    while (problem->refused != err->refused || (problem->code && problem->code != err->code))
        problem++;
    if (problem->code == EKEYREJECTED)
        reply_header(request->http, "WWW-Authenticate", "Bearer");
    if (problem->code == EAGAIN)
        reply_header(request->http, "Retry-After", "1");
    if (!err->refused)
        log_line("%s", err->message);
    write_json(request,
               json_pack("{ss ss si so so* so*}", "type", "about:blank", "title", problem->title,
                         "status", problem->status, "detail", json_text(err->message), "field",
                         err->field[0] ? json_text(err->field) : NULL, "index",
                         err->index ? json_integer(err->index - 1) : NULL));
    send_written(request, problem->status, "application/problem+json");
}

/* libevent leaves an unfinished request to us, unless the whole server is being freed. */
void reply_abandon(struct evhttp_request *http)
{
    if (!evhttp_request_get_connection(http))
        evhttp_request_free(http);
}
