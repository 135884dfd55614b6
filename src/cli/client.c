#include "cli/client.h"

#include "base/clock.h"
#include "cli/output.h"
#include "model/simulation.h"

#include <event2/http.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#define PAGE_LENGTH 500
#define MAX_NAME_BYTES 1024
#define MAX_RETRIES 8
#define KEY_LENGTH 32
#define LAST_CHANCE_MS 3000
#define HTTP_TOO_MANY 429
#define PAUSE_MS 250
#define MAX_PAUSES 240

void client_close(struct client *client)
{
    remote_free(take_ptr(&client->remote));
    home_close(&client->home);
    replace_string(&client->simulate, NULL);
}

void exchange_close(struct exchange *exchange)
{
    fd_close(&exchange->fd);
    http_reply_clear(&exchange->reply);
}

static int server_gone(const struct client *client, struct error *err)
{
    if (client->remote && !client->remote->secure && !client->simulate)
        return error_fail(err, ECONNRESET,
                          "%.300s hung up without an answer. If it has TLS, use https://.",
                          client->remote->url);
    return error_fail(err, ECONNRESET, "the server went away before it had answered.");
}

static bool answers_in_time(const struct exchange *exchange)
{
    const struct client *client = exchange->client;
    struct pollfd polls[] = {{exchange->fd, POLLIN},
                             {client->impatience_fd ? client->impatience_fd : -1, POLLIN}};
    int64_t left_ms = client->deadline_ms ? client->deadline_ms - clock_steady_ms() : INT64_MAX;

    if (!client->deadline_ms && !client->impatience_fd)
        return true;
    poll(polls, ARRAY_LEN(polls), left_ms > INT32_MAX ? -1 : (int)max_i64(left_ms, 0));
    return poll(polls, 1, LAST_CHANCE_MS) != 0;
}

int exchange_read(struct exchange *exchange, struct error *err)
{
    if (!answers_in_time(exchange))
        return error_fail(err, ETIMEDOUT, "the server does not answer.");

    char bytes[65536];
    ssize_t length = TEMP_FAILURE_RETRY(read(exchange->fd, bytes, sizeof(bytes)));

    return length <= 0 ? server_gone(exchange->client, err)
                       : http_reply_feed(&exchange->reply, bytes, length, err);
}

static int read_all(struct exchange *exchange, struct error *err)
{
    while (exchange->reply.phase != HTTP_DONE)
        if (exchange_read(exchange, err) < 0)
            return error_result(err);
    return 0;
}

static int take_problem(struct exchange *exchange, struct error *err)
{
    const struct http_reply *reply = &exchange->reply;
    int code = reply->status == 404   ? ENOENT
               : reply->status == 409 ? EBUSY
               : reply->status == 403 ? EACCES
                                      : EINVAL;
    auto_json json_t *problem = NULL;

    if (read_all(exchange, err) < 0)
        return error_result(err);
    if (json_parse(reply->body.data, reply->body.length, &problem, err) < 0)
        error_set(err, reply->status < 500, code, "the server answered %.*s",
                  (int)strcspn(reply->head.data, "\n"), reply->head.data);
    else
        error_set(err, reply->status < 500, code, "%s", json_text_at(problem, "detail"));
    error_set_field(err, "%s", json_text_at(problem, "field"));
    err->index = (int)json_int_at(problem, "index") + 1;
    return error_result(err);
}

static bool same_simulation(const char *ours, const char *theirs)
{
    struct simulation a, b;
    struct error ignored;

    return text_equal(ours, theirs) ||
           (*theirs && simulation_parse(ours, &a, &ignored) == 0 &&
            simulation_parse(theirs, &b, &ignored) == 0 && a.fingerprint == b.fingerprint &&
            a.cpu_millis == b.cpu_millis && a.memory_bytes == b.memory_bytes);
}

static void compare_simulation(struct client *client, const struct http_reply *reply)
{
    auto_free char *header = http_reply_header(reply, "Gpuslice-Simulate");
    auto_free char *theirs = header ? evhttp_uridecode(header, 0, NULL) : NULL;
    const char *ours = getenv(SIMULATE_ENV);
    bool first = !client->simulate;

    if (!theirs)
        return;
    replace_string(&client->simulate, xstrdup(theirs));
    if (first && ours && *ours && !client->never_start && !client->remote &&
        !same_simulation(ours, theirs))
        output_note("warning: " SIMULATE_ENV "=%s has no effect, since the server is already "
                    "running with %s. To start it anew, run: gpuslice server stop",
                    ours, *theirs ? theirs : "this machine's own hardware");
}

static void send_request(const struct exchange *exchange, const char *method, const char *path,
                         const json_t *body)
{
    const struct remote *remote = exchange->client->remote;
    auto_free char *text = body ? json_compact(body) : NULL;
    auto_buf struct buf request = {0};

    buf_printf(&request, "%s %s%s%s HTTP/1.1\r\nHost: %s\r\nContent-Length: %zu\r\n", method,
               remote ? remote->prefix : "", *path == '/' ? "" : "/api/v1/", path,
               remote ? remote->host_header : "gpuslice", text ? strlen(text) : 0);
    if (remote && remote->token)
        buf_printf(&request, "Authorization: Bearer %s\r\n", remote->token);
    if (exchange->key)
        buf_printf(&request, "Idempotency-Key: %s\r\n", exchange->key);
    if (text)
        buf_puts(&request, "Content-Type: application/json\r\n");
    if (text_ends_with(path, "/attach") || text_ends_with(path, "/exec"))
        buf_puts(&request, "Connection: Upgrade\r\nUpgrade: gpuslice\r\n");
    buf_printf(&request, "\r\n%s", text ? text : "");
    /* A failure shows in the reply, which may also be an early refusal. */
    for (ssize_t sent = 0; request.length && sent >= 0; buf_drop(&request, max_i64(sent, 0)))
        sent = TEMP_FAILURE_RETRY(send(exchange->fd, request.data, request.length, MSG_NOSIGNAL));
}

static int ask(struct exchange *exchange, struct client *client, const char *method,
               const char *path, const json_t *body, struct error *err)
{
    exchange_close(exchange);
    exchange->client = client;
    exchange->fd = client_connect(client, err);
    if (exchange->fd < 0)
        return exchange->fd;
    send_request(exchange, method, path, body);
    while (exchange->reply.phase == HTTP_HEAD)
        if (exchange_read(exchange, err) < 0)
            return error_result(err);
    compare_simulation(client, &exchange->reply);
    return exchange->reply.status >= 300 ? take_problem(exchange, err) : 0;
}

/* False if the user's patience has run out. */
static bool pause_for_server(const struct client *client)
{
    struct pollfd impatience = {client->impatience_fd ? client->impatience_fd : -1, POLLIN};

    return poll(&impatience, 1, PAUSE_MS) == 0 &&
           (!client->deadline_ms || clock_steady_ms() < client->deadline_ms);
}

int exchange_start(struct exchange *exchange, struct client *client, const char *method,
                   const char *path, const json_t *body, struct error *err)
{
    int result, n_pauses = 0;

    do
        result = ask(exchange, client, method, path, body, err);
    while (result < 0 && exchange->reply.status == HTTP_TOO_MANY && n_pauses++ < MAX_PAUSES &&
           pause_for_server(client));
    return result;
}

bool client_should_retry(int result, int *n_failures)
{
    if (result != -ECONNRESET || *n_failures >= MAX_RETRIES)
        return false;
    usleep(5000 << (*n_failures)++);
    return true;
}

/* `ret_more`, which may be NULL, says whether the answer names a next page. */
static int call(struct client *client, const char *method, const char *path, const json_t *body,
                json_t **ret_result, bool *ret_more, struct error *err)
{
    auto_exchange struct exchange exchange = EXCHANGE_NONE;
    bool submits = body && text_equal(path, "workloads");
    struct word key = submits ? word_random_hex(KEY_LENGTH) : (struct word){""};
    int result, n_failures = 0;

    exchange.key = submits ? key.text : NULL;
    do {
        result = exchange_start(&exchange, client, method, path, body, err);
        if (result == 0)
            result = read_all(&exchange, err);
    } while (client_should_retry(result, &n_failures));
    /* Only an answer to the repeat says what became of the first try. */
    if (result < 0 && submits && n_failures && !err->refused)
        return error_fail(err, ECONNRESET, "%s To see whether it took the job: gpuslice list --all",
                          err->message);
    if (result == 0 && ret_result &&
        json_parse(exchange.reply.body.data, exchange.reply.body.length, ret_result, err) < 0)
        return error_fail(err, EPROTO, "the server sent %s", err->message);
    if (result == 0 && ret_more) {
        auto_free char *link = http_reply_header(&exchange.reply, "Link");

        *ret_more = link;
    }
    return result;
}

int client_call(struct client *client, const char *method, const char *path, const json_t *body,
                json_t **ret_result, struct error *err)
{
    return call(client, method, path, body, ret_result, NULL, err);
}

int client_get_text(struct client *client, const char *path, struct buf *text, struct error *err)
{
    auto_exchange struct exchange exchange = EXCHANGE_NONE;

    if (exchange_start(&exchange, client, "GET", path, NULL, err) < 0 ||
        read_all(&exchange, err) < 0)
        return error_result(err);
    buf_puts(text, buf_text(&exchange.reply.body));
    return 0;
}

struct word client_path(int64_t id, const char *action)
{
    return word_format("workloads/%" PRId64 "%s%s", id, action ? "/" : "", action ? action : "");
}

static void add_parameter(struct buf *path, const char *name, const char *value, size_t length)
{
    auto_free char *encoded = evhttp_uriencode(value, min_i64(length, MAX_NAME_BYTES), 0);

    buf_printf(path, "%s%s", name, encoded);
}

void client_add_parameter(struct buf *path, const char *name, const char *value)
{
    add_parameter(path, word_format("%c%s=", strchr(path->data, '?') ? '&' : '?', name).text, value,
                  strlen(value));
}

static int get_in_project(struct client *client, const char *project, const char *reference,
                          json_t **ret_workload, struct error *err)
{
    auto_buf struct buf path = {0};

    add_parameter(&path, "workloads/", reference, strlen(reference));
    if (project)
        add_parameter(&path, "?project=", project, strlen(project));
    return client_call(client, "GET", path.data, NULL, ret_workload, err);
}

int client_get_workload(struct client *client, const char *reference, json_t **ret_workload,
                        struct error *err)
{
    auto_free char *usual = client->project ? NULL : client_usual_project();
    int result = -ENOENT;

    if (!*reference)
        return error_invalid(err, "a name cannot be empty.");
    if (usual)
        result = get_in_project(client, usual, reference, ret_workload, err);
    if (result == -ENOENT)
        result = get_in_project(client, client->project, reference, ret_workload, err);
    return result;
}

static struct buf list_query(const struct client *client, const char *pattern, unsigned filters)
{
    const char *slash = pattern ? strchr(pattern, '/') : NULL, *name = slash ? slash + 1 : pattern;
    struct buf query = {0};

    buf_printf(&query, "unfinished=%d", !!(filters & LIST_UNFINISHED));
    if (filters & LIST_BRIEF)
        buf_puts(&query, "&brief=1");
    if (filters & LIST_SUMMARY)
        buf_puts(&query, "&summary=1");
    if (slash)
        add_parameter(&query, "&owner=", pattern, slash - pattern);
    else if (filters & LIST_MINE)
        buf_puts(&query, "&mine=1");
    if (name)
        add_parameter(&query, "&name=", name, strlen(name));
    if (client->project)
        add_parameter(&query, "&project=", client->project, strlen(client->project));
    return query;
}

int client_list_latest(struct client *client, const char *pattern, unsigned filters, int64_t count,
                       json_t **ret_list, struct error *err)
{
    auto_buf struct buf query = list_query(client, pattern, filters);
    auto_free char *path = xasprintf("workloads?latest=1&limit=%" PRId64 "&%s", count, query.data);

    return client_call(client, "GET", path, NULL, ret_list, err);
}

int client_list(struct client *client, const char *pattern, unsigned filters, json_t **ret_list,
                struct error *err)
{
    auto_buf struct buf query = list_query(client, pattern, filters);
    auto_json json_t *list = json_array();

    for (int64_t after = 0; after >= 0;) {
        auto_free char *path =
            xasprintf("workloads?after=%" PRId64 "&limit=%d&%s", after, PAGE_LENGTH, query.data);
        auto_json json_t *page = NULL;
        bool more = false;

        if (call(client, "GET", path, NULL, &page, &more, err) < 0)
            return error_result(err);
        json_array_extend(list, page);
        after = more ? json_int_at(json_array_get(page, json_array_size(page) - 1), "id") : UNSET;
    }
    *ret_list = take_ptr(&list);
    return 0;
}
