/* The routes under /config-requests. */
#include "api/private.h"

#include <event2/buffer.h>

int route_list_config_requests(struct request *request, struct error *err)
{
    bool pending = false;

    if (request_flag(request, "pending", &pending, err) < 0)
        return error_result(err);
    return reply_json(
        request, HTTP_OK,
        control_list_config_requests(request->api->control, &request->caller, pending));
}

int route_request_config(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;
    json_t *made = NULL;

    if (request_body(request, &body, err) < 0 ||
        control_request_config(request->api->control, &request->caller, body, &made, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_CREATED, made);
}

int route_show_config_request(struct request *request, struct error *err)
{
    json_t *shown = NULL;

    if (control_show_config_request(request->api->control, &request->caller, request->name, &shown,
                                    err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, shown);
}

static int close_request(struct request *request, enum request_verdict verdict, struct error *err)
{
    bool has_body = evbuffer_get_length(evhttp_request_get_input_buffer(request->http));
    auto_json json_t *body = has_body ? NULL : json_object();
    json_t *closed = NULL;

    if ((has_body && request_body(request, &body, err) < 0) ||
        control_close_config_request(request->api->control, &request->caller,
                                     &(struct request_answer){request->name, verdict, body},
                                     &closed, err) < 0)
        return error_result(err);
    if (verdict == REQUEST_APPROVED) {
        auto_free char *key = catalog_key(json_at(closed, "config"));

        audit_also(request, "config.create", key, json_at(closed, "config"));
    }
    return reply_json(request, HTTP_OK, closed);
}

int route_approve_config_request(struct request *request, struct error *err)
{
    return close_request(request, REQUEST_APPROVED, err);
}

int route_decline_config_request(struct request *request, struct error *err)
{
    return close_request(request, REQUEST_DECLINED, err);
}

int route_withdraw_config_request(struct request *request, struct error *err)
{
    return close_request(request, REQUEST_WITHDRAWN, err);
}
