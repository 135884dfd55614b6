#include "api/private.h"

int route_list_tokens(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, HTTP_OK,
                      control_list_tokens(request->api->control, &request->caller));
}

int route_create_token(struct request *request, struct error *err)
{
    auto_json json_t *body = NULL;
    json_t *token;

    if (request_body(request, &body, err) < 0 ||
        control_create_token(request->api->control, &request->caller, body, &token, err) < 0)
        return error_result(err);
    reply_header(request->http, "Cache-Control", "no-store");
    return reply_json(request, HTTP_CREATED, token);
}

int route_delete_token(struct request *request, struct error *err)
{
    if (control_delete_token(request->api->control, &request->caller, request->name, err) < 0)
        return error_result(err);
    evhttp_send_reply(request->http, HTTP_NOCONTENT, NULL, NULL);
    return 0;
}
