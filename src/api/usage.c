/* The routes that show what workloads use. */
#include "api/private.h"

int route_usage(struct request *request, struct error *err)
{
    int64_t attempt = UNSET, since_ms = UNSET;
    json_t *curve;

    if (request_number(request, "attempt", &attempt, err) < 0 ||
        request_number(request, "since", &since_ms, err) < 0)
        return error_result(err);
    control_sample(request->api->control, request->id);
    if (control_show_curve(request->api->control, request->id, attempt, since_ms, &curve, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, curve);
}

int route_advice(struct request *request, struct error *err)
{
    json_t *advice;

    control_sample(request->api->control, request->id);
    if (control_advise(request->api->control, request->id, &advice, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, advice);
}

int route_top(struct request *request, struct error *err)
{
    struct control *control = request->api->control;

    (void)err;
    control_refresh(control);
    control_sample(control, UNSET);

    json_t *document = control_show_cluster(control), *running = control_list_placed(control);

    for (size_t i = 0; i < json_array_size(running); i++)
        request_hide_secrets(request, json_array_get(running, i));
    json_put(document, "running", running);
    return reply_json(request, HTTP_OK, document);
}
