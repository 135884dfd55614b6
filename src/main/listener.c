#include "main/listener.h"

#include "abi/tls.h"
#include "base/process.h"
#include "base/sock.h"
#include "base/tcp.h"

#include <poll.h>
#include <unistd.h>

#define START_PATIENCE_MS 10000
#define RESTART_AFTER_S 1

struct listener {
    const struct home *home;
    char *certificate, *key; /* NULL without TLS */
    char *url;
    int tcp, plain, control;
    struct event *event; /* the end of the TLS process, or while there is none, a timer */
};

static void on_tls_gone(evutil_socket_t fd, short what, void *context);

static int start_tls(struct listener *self, struct error *err)
{
    char *arguments[] = {TLS_PROGRAM, "serve", self->certificate, self->key, HOME_TLS_SOCKET, NULL};
    auto_json json_t *answer = NULL;
    auto_close int control =
        process_spawn_part(arguments, (int[]){self->tcp, self->home->fd}, 2, err);

    if (control < 0)
        return control;
    poll(&(struct pollfd){control, POLLIN}, 1, START_PATIENCE_MS);
    if (sock_receive(control, &answer, NULL) < 0)
        return error_fail(err, ECHILD, TLS_PROGRAM " did not start. It needs OpenSSL's libraries.");
    if (json_at(answer, "error"))
        return error_invalid(err, "%s", json_text_at(answer, "error"));
    self->control = take_fd(&control);
    event_assign(self->event, event_get_base(self->event), self->control, EV_READ, on_tls_gone,
                 self);
    return event_add(self->event, NULL);
}

static void on_tls_gone(evutil_socket_t fd, short what, void *context)
{
    struct listener *self = context;
    struct error err = {.message = TLS_PROGRAM " has ended, and is started again"};

    (void)fd;
    fd_close(&self->control);
    if ((what & EV_TIMEOUT) && start_tls(self, &err) == 0)
        return;
    log_line("%s", err.message);
    evtimer_assign(self->event, event_get_base(self->event), on_tls_gone, self);
    event_add(self->event, &(struct timeval){.tv_sec = RESTART_AFTER_S});
}

/* Links are kept, since a renewal replaces what they point to. */
static char *absolute(const char *path)
{
    auto_free char *here = *path == '/' ? NULL : getcwd(NULL, 0);

    return here ? xasprintf("%s/%s", here, path) : xstrdup(path);
}

static int check_options(const struct server_options *options, struct error *err)
{
    if (!options->listen && (options->tls_certificate || options->tls_key || options->no_tls))
        return error_invalid(err, "--tls-cert, --tls-key and --no-tls need --listen.");
    if (!options->tls_certificate != !options->tls_key)
        return error_invalid(err, "--tls-cert and --tls-key go together.");
    if (options->tls_certificate && options->no_tls)
        return error_invalid(err, "--no-tls contradicts --tls-cert.");
    return 0;
}

static int open_port(struct listener *self, const struct server_options *options, struct error *err)
{
    struct tcp_address address;

    if (tcp_address_parse(options->listen, TCP_TO_LISTEN, &address, err) < 0)
        return error_prefix(err, "--listen %.300s: ", options->listen);
    if ((self->tcp = tcp_listen(&address, err)) < 0)
        return self->tcp;
    if (!options->tls_certificate && !options->no_tls && !tcp_is_on_loopback(self->tcp))
        return error_invalid(
            err,
            "--listen %.300s would carry tokens over the network in the clear. Add "
            "--tls-cert and --tls-key or, behind a proxy that has TLS, --no-tls.",
            options->listen);

    auto_free char *shown = tcp_address_format(&address);

    self->url = xasprintf("http%s://%s", options->tls_certificate ? "s" : "", shown);
    if (!options->tls_certificate) {
        self->plain = take_fd(&self->tcp);
        return 0;
    }
    self->certificate = absolute(options->tls_certificate);
    self->key = absolute(options->tls_key);
    if ((self->plain = sock_listen(self->home->fd, HOME_TLS_SOCKET, SOCK_STREAM)) < 0)
        return error_sys(err, -self->plain, "cannot listen on %.800s/" HOME_TLS_SOCKET,
                         self->home->path);
    return start_tls(self, err);
}

int listener_new(struct event_base *loop, const struct home *home,
                 const struct server_options *options, struct listener **ret_listener,
                 struct error *err)
{
    int result = check_options(options, err);

    if (result < 0 || !options->listen)
        return result;

    struct listener *self = xcalloc(1, sizeof(*self));

    *self = (struct listener){.home = home, .tcp = -1, .plain = -1, .control = -1};
    self->event = evtimer_new(loop, on_tls_gone, self);
    if (open_port(self, options, err) < 0) {
        listener_free(self);
        return error_result(err);
    }
    *ret_listener = self;
    return 0;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    if (listener->certificate)
        unlinkat(listener->home->fd, HOME_TLS_SOCKET, 0);
    event_free(listener->event);
    /* This frees the port at once, though the TLS process has yet to close its copy. */
    shutdown(listener->tcp, SHUT_RDWR);
    fd_close(&listener->tcp);
    fd_close(&listener->plain);
    fd_close(&listener->control);
    free(listener->certificate);
    free(listener->key);
    free(listener->url);
    free(listener);
}

int listener_take_socket(struct listener *listener)
{
    return take_fd(&listener->plain);
}

const char *listener_url(const struct listener *listener)
{
    return listener ? listener->url : NULL;
}
