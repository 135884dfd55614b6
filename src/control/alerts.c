/* Alerts on what a running workload uses, and the suspending of idle ones. */
#include "control/private.h"

void alerts_announce(struct control *control, struct live *live, const json_t *alert)
{
    if (!live->alert_news)
        live->alert_news = json_array();
    json_array_append_new(live->alert_news, json_deep_copy(alert));
    live_mark_changed(control, live);
    control_settle_soon(control);
}

void alerts_tell_listener(struct control *control, struct live *live)
{
    auto_json json_t *news = take_ptr(&live->alert_news);

    for (size_t i = 0; i < json_array_size(news) && control->alert_listener; i++)
        control->alert_listener(control->alert_context, live->workload, json_array_get(news, i));
}
