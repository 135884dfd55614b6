/* Both ends of the socket to a sender: one order goes in, and one result comes back. The URL
 * travels that way because anybody can read a command line. */
#include "base/file.h"
#include "base/process.h"
#include "base/sock.h"
#include "webhook/post.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* libcurl's own timeout cannot interrupt every resolver. */
#define DEADLINE_S (SENDER_TIMEOUT_MS / 1000 + 5)

struct sender {
    int fd;
    int start_error; /* an errno value, or 0 */
    struct event *event;
    post_handler *done;
    void *context;
};

static json_t *result_to_json(const struct post_result *result)
{
    return json_pack("{si sI sI so so}", "verdict", (int)result->verdict, "status",
                     (json_int_t)result->status, "retry_after_ms",
                     (json_int_t)result->retry_after_ms, "cause", json_text(result->cause.text),
                     "detail", json_text(result->detail));
}

static struct post_result result_from_json(const json_t *document)
{
    struct post_result result = {.verdict = (enum post_verdict)json_int_at(document, "verdict"),
                                 .status = json_int_at(document, "status"),
                                 .retry_after_ms = json_int_at(document, "retry_after_ms"),
                                 .cause = word_format("%.120s", json_text_at(document, "cause"))};

    snprintf(result.detail, sizeof(result.detail), "%s", json_text_at(document, "detail"));
    return result;
}

char *post_result_explain(const struct post_result *result)
{
    return *result->detail ? xasprintf("%s (%s)", result->cause.text, result->detail)
                           : xasprintf("%s", result->cause.text);
}

static struct post_result read_result(const struct sender *sender)
{
    struct post_result failure = {.verdict = POST_FAILED};
    auto_json json_t *document = NULL;

    if (sender->start_error) {
        failure.cause = word_format("cannot start the sender: %s", strerror(sender->start_error));
        return failure;
    }

    int received = sock_receive(sender->fd, &document, NULL);

    if (received == 0)
        return result_from_json(document);
    failure.cause = word_format("%s", received == -EAGAIN
                                          ? "the receiver or a name server did not answer in time"
                                          : "the sender's process died");
    return failure;
}

void sender_finish(struct sender *sender, int patience_ms)
{
    if (!sender->start_error)
        poll(&(struct pollfd){sender->fd, POLLIN}, 1, patience_ms);

    struct post_result result = read_result(sender);
    post_handler *done = sender->done;
    void *context = sender->context;

    sender_free(sender);
    done(context, &result);
}

static void on_result(evutil_socket_t fd, short what, void *sender)
{
    (void)fd, (void)what;
    sender_finish(sender, 0);
}

/* Returns our end of the socket. */
static int spawn(const char *url, const json_t *body)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    auto_close int ours = ends[0], theirs = ends[1];
    int result = sock_send(ours, json_pack("{so sO*}", "url", json_text(url), "body", body), -1);

    if (result == 0)
        result = process_spawn_self((char *[]){"gpuslice", SENDER_ROLE, NULL}, environ, &theirs, 1);
    return result < 0 ? result : take_fd(&ours);
}

struct sender *sender_start(struct event_base *loop, const char *url, const json_t *body,
                            post_handler *done, void *context)
{
    struct sender *sender = xcalloc(1, sizeof(*sender));
    int fd = spawn(url, body);

    *sender = (struct sender){
        .fd = fd < 0 ? -1 : fd, .start_error = fd < 0 ? -fd : 0, .done = done, .context = context};
    sender->event = event_new(loop, sender->fd, fd < 0 ? 0 : EV_READ, on_result, sender);
    event_add(sender->event, &(struct timeval){.tv_sec = fd < 0 ? 0 : DEADLINE_S});
    return sender;
}

void sender_free(struct sender *sender)
{
    if (!sender)
        return;
    event_free(sender->event);
    fd_close(&sender->fd);
    free(sender);
}

/* SIGIO then ends this process, whatever it is waiting for, when the server hangs up or dies. A
 * late POST could otherwise overtake the next server's. */
static bool bind_to_server(int fd)
{
    return fcntl(fd, F_SETOWN, getpid()) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0 &&
           poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 0;
}

int sender_main(void)
{
    auto_json json_t *order = NULL;

    prctl(PR_SET_NAME, "gpuslice-post");
    file_close_from(PROCESS_FIRST_FD + 1);
    if (sock_receive(PROCESS_FIRST_FD, &order, NULL) < 0 || !bind_to_server(PROCESS_FIRST_FD))
        return EXIT_FAILURE;

    auto_free char *body = json_at(order, "body") ? json_compact(json_at(order, "body")) : NULL;
    struct post_result result = post_json(json_text_at(order, "url"), body);

    return sock_send(PROCESS_FIRST_FD, result_to_json(&result), -1) < 0 ? EXIT_FAILURE
                                                                        : EXIT_SUCCESS;
}
