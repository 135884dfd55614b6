/* How a browser gets in: the port on loopback, what it may ask from where, and signing in. */
#include "api/private.h"
#include "base/tcp.h"

#include <event2/bufferevent.h>

/* localhost may also mean ::1, where somebody else could listen. */
#define ADDRESS "127.0.0.1"

/* Below Kubernetes' node ports, and below those that outgoing connections take. */
#define FIRST_PORT 20000
#define N_PORTS 10000
#define N_TRIES 50

static int listen_on(struct api *api, int port, struct error *err)
{
    int fd = tcp_listen(&(struct tcp_address){ADDRESS, port}, err);

    if (fd < 0)
        return fd;
    api->knows_accounts = tcp_knows_peers(fd);
    api_serve_dashboard(api, fd);
    api->dashboard_port = port;
    log_line("the dashboard is at http://" ADDRESS ":%d", port);
    return 0;
}

void dashboard_reopen(struct api *api)
{
    struct error err;

    if (control_has_sessions(api->control) && control_dashboard_port(api->control) != UNSET &&
        listen_on(api, (int)control_dashboard_port(api->control), &err) < 0)
        log_line("the dashboard stays closed until the next `gpuslice ui`: %s", err.message);
}

/* At random, since a browser keeps one session for an address, whichever server is behind it. */
static int listen_anywhere(struct api *api, struct error *err)
{
    int64_t last = control_dashboard_port(api->control);
    int result = last == UNSET ? -EADDRINUSE : listen_on(api, (int)last, err);

    for (int i = 0; i < N_TRIES && result < 0; i++)
        result = listen_on(
            api, FIRST_PORT + (int)(strtol(word_random_hex(7).text, NULL, 16) % N_PORTS), err);
    return result;
}

static int move_port(const struct request *request, int64_t port, struct error *err)
{
    if (!request->caller.admin)
        return error_refuse(err, EACCES,
                            "port: only an admin may choose it, since all users share it.");
    /* The old port's connections close with it, and this request could be on one. */
    if (request->entrance != ENTRANCE_SOCKET)
        return error_invalid(err, "port: it can be chosen only on the server's machine.");
    if (listen_on(request->api, (int)port, err) < 0)
        return error_refuse(err, EBUSY, "%s", err->message);
    return 0;
}

static int open_port(const struct request *request, int64_t port, struct error *err)
{
    struct api *api = request->api;

    if (port != UNSET && port != api->dashboard_port) {
        if (move_port(request, port, err) < 0)
            return error_blame(err, "port");
    } else if (request->entrance == ENTRANCE_SOCKET && !api->dashboard_port) {
        if (listen_anywhere(api, err) < 0)
            return error_result(err);
    } else {
        return 0;
    }
    return control_keep_dashboard_port(api->control, api->dashboard_port, err);
}

static bool is_loopback_name(const char *host)
{
    struct tcp_address address;
    struct error ignored;

    return host && tcp_address_parse(host, 0, &address, &ignored) == 0 &&
           (text_equal(address.host, ADDRESS) || text_equal(address.host, "::1") ||
            strcasecmp(address.host, "localhost") == 0 ||
            text_ends_with(address.host, ".localhost"));
}

/* A proxy may have rewritten Host, but then the browser's own word stands. No page can forge it. */
static bool is_from_own_page(const struct request *request)
{
    const char *origin = request_header(request, "Origin"), *host = request_header(request, "Host");
    const char *site = request_header(request, "Sec-Fetch-Site");

    if (!origin || site)
        return !origin || text_equal(site, "same-origin");
    origin = text_after(origin, "https://") ?: text_after(origin, "http://");
    return origin && host && strcasecmp(origin, host) == 0;
}

int dashboard_check_source(const struct request *request, bool needs_token, struct error *err)
{
    /* Another site can point a name of its own at 127.0.0.1. Programs with a token may reach the
     * port of --listen by any name, as through a proxy. */
    bool by_loopback_names = request->entrance == ENTRANCE_DASHBOARD ||
                             (request->entrance == ENTRANCE_PORT && !needs_token &&
                              !request->api->identity.has_public_names);

    if (by_loopback_names && !is_loopback_name(request_header(request, "Host")))
        return error_refuse(err, EACCES,
                            "Host: the dashboard answers only to localhost and " ADDRESS
                            ". For other names, give the server --listen with --tls-cert or, "
                            "behind a proxy, with --no-tls.");
    if (!is_from_own_page(request))
        return error_refuse(err, EACCES, "Origin: another site's page may not use this server.");
    return 0;
}

int64_t dashboard_account(const struct request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request->http);

    return request->entrance == ENTRANCE_DASHBOARD
               ? tcp_peer_uid(bufferevent_getfd(evhttp_connection_get_bufferevent(connection)))
               : UNSET;
}

static int check_link_request(const json_t *body, struct error *err)
{
    const json_t *port = json_at(body, "port"), *own = json_at(body, "own_account");

    if (!json_is_object(body) || json_object_size(body) != (size_t) !!port + !!own +
                                                               !!json_at(body, "expires") +
                                                               !!json_at(body, "environment"))
        return error_invalid(err,
                             "a link has the fields port, own_account, expires and environment.");
    if (port && (json_int_at(body, "port") < 1 || json_int_at(body, "port") > UINT16_MAX))
        return error_invalid(err, "port: expected a number from 1 to 65535.");
    if (own && !json_is_boolean(own))
        return error_invalid(err, "own_account: expected true or false.");
    return 0;
}

int route_create_link(struct request *request, struct error *err)
{
    struct api *api = request->api;
    auto_json json_t *body = NULL, *link = NULL;
    bool is_local = request->entrance == ENTRANCE_SOCKET;

    if (request_body(request, &body, err) < 0 || check_link_request(body, err) < 0 ||
        assets_check(err) < 0 || open_port(request, json_int_at(body, "port"), err) < 0)
        return error_result(err);

    bool own_account = json_flag_at(body, "own_account") && is_local && !request->caller.by_token &&
                       api->knows_accounts;

    if (control_create_code(api->control, &request->caller, body,
                            own_account ? (int64_t)request->caller.uid : UNSET, &link, err) < 0)
        return error_result(err);
    json_put(link, "origin",
             is_local ? json_textf("http://" ADDRESS ":%d", api->dashboard_port) : json_null());
    reply_header(request->http, "Cache-Control", "no-store");
    return reply_json(request, HTTP_CREATED, take_ptr(&link));
}

int route_sign_in(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;
    json_t *session;

    if (request_small_body(request, &body, err) < 0)
        return error_result(err);
    if (!json_is_string(json_at(body, "code")) || json_object_size(body) != 1)
        return error_invalid(err, "expected {\"code\": \"...\"}, from a link of `gpuslice ui`.");
    if (control_sign_in(request->api->control, json_text_at(body, "code"),
                        dashboard_account(request), &session, err) < 0)
        return error_result(err);
    reply_header(request->http, "Cache-Control", "no-store");
    return reply_json(request, HTTP_CREATED, session);
}

int route_sign_out(struct request *request, struct error *err)
{
    if (!request->caller.by_session)
        return error_refuse(err, ENOENT,
                            "this request is not a session's. To revoke a token: gpuslice token "
                            "delete");
    if (control_delete_token(request->api->control, &request->caller, request->caller.token_id,
                             err) < 0)
        return error_result(err);
    evhttp_send_reply(request->http, HTTP_NOCONTENT, NULL, NULL);
    return 0;
}
