/* /metrics: the server's own figures, and then the core's. */
#include "model/metrics.h"
#include "api/private.h"

#include <event2/buffer.h>

static void add_server(const struct api *api, const struct subject *server)
{
    auto_subject struct subject build =
        subject_within(server, "", "version", GPUSLICE_VERSION, "simulated",
                       control_is_simulated(api->control) ? "true" : "false", NULL);

    metric_add(&build, "build_info", 1, IN_ONES,
               "The server's version, and whether its GPUs are simulated.");
    metric_add(server, "start_time_seconds", api->started_ms, IN_THOUSANDTHS,
               "When the server started, since 1970.");
}

/* Anybody may read these, so they say nothing of the receiver. */
static void add_webhook(const struct api *api, const struct subject *server)
{
    auto_json json_t *state = webhook_show(api->webhook);
    const char *outcome;
    json_t *count;

    metric_add(server, "webhook_failing",
               *json_text_at(state, "receiver") ? *json_text_at(state, "problem") != '\0' : UNSET,
               IN_ONES, "1 if the latest POST failed. Absent if no webhook is set.");
    metric_add(server, "webhook_waiting_messages", json_int_at(state, "waiting"), IN_ONES,
               "Alerts that wait to be posted.");
    metric_add(server, "webhook_failed_posts_total", json_int_at(state, "failed_posts"), IN_ONES,
               "POSTs that failed, including those that were tried again.");
    json_object_foreach(json_at(state, "messages"), outcome, count) {
        auto_subject struct subject self = subject_within(server, "", "outcome", outcome, NULL);

        metric_add(&self, "webhook_messages_total", json_integer_value(count), IN_ONES,
                   "Alerts that have left the outbox.");
    }
}

int route_metrics(struct request *request, struct error *err)
{
    const char *format = evhttp_find_header(&request->parameters, "format") ?: "text";
    auto_json json_t *families = json_object();
    const struct subject server = {families, ""};
    auto_buf struct buf text = {0};

    if (!text_equal(format, "text") && !text_equal(format, "json"))
        return error_invalid(err, "format: expected text or json.");
    control_refresh(request->api->control);
    add_server(request->api, &server);
    add_webhook(request->api, &server);
    control_add_metrics(request->api->control, families);
    if (text_equal(format, "json"))
        return reply_json(request, HTTP_OK, metrics_to_list(families));
    metrics_to_text(families, &text);
    evbuffer_add(evhttp_request_get_output_buffer(request->http), text.data, text.length);
    reply_header(request->http, "Content-Type", METRICS_CONTENT_TYPE);
    evhttp_send_reply(request->http, HTTP_OK, NULL, NULL);
    return 0;
}
