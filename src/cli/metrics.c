/* `metrics`: printed, written for node_exporter, or served to Prometheus, which cannot reach a Unix
 * socket. */
#include "model/metrics.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/command.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_HEADER_BYTES (16 * 1024)
#define IDLE_TIMEOUT_S 120

/* With the client's last chance, this stays within Prometheus's usual timeout of 10 s. */
#define SERVER_PATIENCE_MS 5000

const struct option metrics_flags[] = {
    {0, "--listen", NULL, "[HOST:]PORT",
     "serve /metrics until interrupted (default host: 127.0.0.1)", .key = "listen"},
    {0, "--file", NULL, "FILE", "replace that file, for node_exporter's textfile collector",
     .key = "file"},
    {0},
};

/* A collector must not bring back a server that was stopped, least of all with its own environment.
 */
static int collect(struct buf *text, struct error *err)
{
    struct client client = {.never_start = true,
                            .deadline_ms = clock_steady_ms() + SERVER_PATIENCE_MS};
    int result = client_get_text(&client, "metrics", text, err);

    client_close(&client);
    return result;
}

/* Readable by all, as node_exporter has an account of its own. */
static int publish(const char *path, const struct buf *text, struct error *err)
{
    auto_free char *draft = xasprintf("%s.XXXXXX", path);
    struct stat present;

    if (stat(path, &present) == 0 && !S_ISREG(present.st_mode))
        return error_invalid(err, "--file %.800s: expected a regular file, such as gpuslice.prom.",
                             path);

    auto_close int fd = mkostemp(draft, O_CLOEXEC);
    int result = fd < 0 ? -errno : file_write_all(fd, buf_text(text), text->length);

    if (result == 0 && (fchmod(fd, 0644) < 0 || rename(draft, path) < 0))
        result = -errno;
    if (result < 0 && fd >= 0)
        unlink(draft);
    return result < 0 ? error_sys(err, -result, "cannot write %.800s", path) : 0;
}

/* Without a server the file is emptied, or its last figures would pass for the present ones. */
static int write_file(const char *path, struct error *err)
{
    auto_buf struct buf text = {0};
    int result = collect(&text, err);

    return publish(path, &text, err) < 0 ? error_result(err) : result;
}

static void on_request(struct evhttp_request *http, void *context)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    auto_buf struct buf text = {0};
    struct error err;
    int status = !text_equal(path, "/metrics") ? HTTP_NOTFOUND
                 : collect(&text, &err) < 0    ? HTTP_SERVUNAVAIL
                                               : HTTP_OK;

    (void)context;
    if (status != HTTP_OK)
        buf_printf(&text, "%s\n",
                   status == HTTP_NOTFOUND ? "There is only /metrics." : err.message);
    evhttp_add_header(evhttp_request_get_output_headers(http), "Content-Type",
                      METRICS_CONTENT_TYPE);
    evbuffer_add(evhttp_request_get_output_buffer(http), text.data, text.length);
    evhttp_send_reply(http, status, NULL, NULL);
}

static int serve(const char *typed, struct error *err)
{
    struct tcp_address address;

    if (tcp_address_parse(typed, TCP_TO_LISTEN, &address, err) < 0)
        return error_prefix(err, "--listen %.100s: ", typed);

    int fd = tcp_listen(&address, err);

    if (fd < 0)
        return fd;

    struct event_base *loop = event_base_new();
    struct evhttp *http = evhttp_new(loop);
    auto_free char *shown = tcp_address_format(&address);

    signal(SIGPIPE, SIG_IGN);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_timeout(http, IDLE_TIMEOUT_S);
    evhttp_set_gencb(http, on_request, NULL);
    evhttp_accept_socket(http, fd);
    output_note("serving http://%s/metrics", shown);
    event_base_dispatch(loop);
    error_set(err, false, errno, "cannot go on serving %s.", shown);
    evhttp_free(http);
    event_base_free(loop);
    return error_result(err);
}

int command_metrics(struct invocation *call, struct error *err)
{
    auto_free char *address = json_to_bytes(json_at(call->fields, "listen")),
                   *file = json_to_bytes(json_at(call->fields, "file"));
    auto_json json_t *families = NULL;
    auto_buf struct buf text = {0};

    if (!!address + !!file + (call->format != OUTPUT_TEXT) > 1)
        return error_invalid(err, "--listen, --file and --output exclude each other.");
    if (address)
        return serve(address, err);
    if (file)
        return write_file(file, err);
    if (call->format == OUTPUT_TEXT
            ? client_get_text(&call->client, "metrics", &text, err) < 0
            : client_call(&call->client, "GET", "metrics?format=json", NULL, &families, err) < 0)
        return error_result(err);
    if (!output_data(call->format, families))
        fputs(buf_text(&text), stdout);
    return EXIT_DONE;
}
