#include "model/report.h"
#include "api/private.h"
#include "base/clock.h"

int route_report(struct request *request, struct error *err)
{
    const struct evkeyvalq *parameters = &request->parameters;
    struct report_query query = {.project_glob = evhttp_find_header(parameters, "project"),
                                 .user_glob = evhttp_find_header(parameters, "user"),
                                 .name_glob = evhttp_find_header(parameters, "name")};
    const struct evkeyval *parameter;
    json_t *report = NULL;

    TAILQ_FOREACH(parameter, parameters, next) {
        if (text_equal(parameter->key, "price") &&
            report_add_prices(&query, parameter->value, err) < 0)
            return error_result(err);
    }
    if (report_read_keys(&query, evhttp_find_header(parameters, "by"), err) < 0 ||
        report_read_period(&query, evhttp_find_header(parameters, "since"),
                           evhttp_find_header(parameters, "until"), clock_wall_ms(), err) < 0 ||
        control_report(request->api->control, &query, &report, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, report);
}
