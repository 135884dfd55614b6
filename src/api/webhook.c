/* The alert webhook, as admins see it. */
#include "api/private.h"
#include "model/check.h"

#include <inttypes.h>

int route_webhook(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, HTTP_OK, webhook_show(request->api->webhook));
}

/* If the caller has gone meanwhile, libevent frees the request here. */
static void on_tested(void *http, json_t *taken_result)
{
    reply_json(&(struct request){.http = http}, HTTP_OK, taken_result);
}

int route_test_webhook(struct request *request, struct error *err)
{
    return webhook_test(request->api->webhook, request->caller.name,
                        control_is_simulated(request->api->control), on_tested, request->http, err);
}

void add_webhook_check(const struct request *request, json_t *checks)
{
    auto_json json_t *state = webhook_show(request->api->webhook);
    const char *name = "Alert webhook", *receiver = json_text_at(state, "receiver");
    int64_t waiting = json_int_at(state, "waiting");

    if (!request->caller.admin || !*receiver)
        return;
    if (*json_text_at(state, "problem"))
        check_add(checks, name, "warning",
                  "%s: %s. %" PRId64 " alert%s waiting. See: gpuslice webhook status", receiver,
                  json_text_at(state, "problem"), waiting, waiting == 1 ? " is" : "s are");
    else if (*json_text_at(state, "last_success_at"))
        check_add(checks, name, "ok", "%s took the latest message, at %s", receiver,
                  json_text_at(state, "last_success_at"));
    else
        check_add(checks, name, "ok", "%s has taken no message yet. Try: gpuslice webhook test",
                  receiver);
}
