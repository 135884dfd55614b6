/* The routes about the server and its machines. */
#include "api/private.h"
#include "base/clock.h"

#include <unistd.h>

static json_t *describe(const struct api *api)
{
    auto_json json_t *cluster = control_show_cluster(api->control);

    return json_pack("{sb si ss so sb so ss sb so sO}", "running", true, "pid", (int)getpid(),
                     "version", GPUSLICE_VERSION, "home", json_text(api->identity.home), "system",
                     api->identity.admin_group != NULL, "admin_group",
                     json_text(api->identity.admin_group), "started_at",
                     clock_format(api->started_ms).text, "simulated",
                     control_is_simulated(api->control), "simulate",
                     json_text(api->identity.simulate), "workloads", json_at(cluster, "workloads"));
}

int route_server(struct request *request, struct error *err)
{
    (void)err;

    json_t *server = describe(request->api);

    json_put(server, "kubernetes", json_boolean(control_is_on_cluster(request->api->control)));
    json_put(server, "listen", json_text(request->api->identity.url));
    json_put(server, "caller.user", json_text(request->caller.name));
    json_put(server, "caller.admin", json_boolean(request->caller.admin));
    json_put(server, "blobs",
             blobs_describe(control_blobs(request->api->control), request->caller.uid));
    return reply_json(request, HTTP_OK, server);
}

static void stop_loop(void *loop)
{
    event_base_loopexit(loop, NULL);
}

int route_stop(struct request *request, struct error *err)
{
    /* The connection closes when the reply is out, or the caller has gone. */
    reply_header(request->http, "Connection", "close");
    connections_on_close(request->api->connections, request->http, stop_loop, request->api->loop);
    return route_server(request, err);
}

int route_cluster(struct request *request, struct error *err)
{
    (void)err;
    control_refresh(request->api->control);
    return reply_json(request, HTTP_OK, control_show_cluster(request->api->control));
}

int route_doctor(struct request *request, struct error *err)
{
    (void)err;
    control_refresh(request->api->control);

    json_t *checks = control_examine(request->api->control);

    add_webhook_check(request, checks);
    return reply_json(request, HTTP_OK, checks);
}

int route_settings(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, HTTP_OK,
                      control_show_settings(request->api->control, &request->caller));
}

int route_change_settings(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;

    if (request_body(request, &body, err) < 0 ||
        control_change_settings(request->api->control, body, err) < 0)
        return error_result(err);
    webhook_set_url(request->api->webhook, control_settings(request->api->control)->alert_webhook);
    return route_settings(request, err);
}
