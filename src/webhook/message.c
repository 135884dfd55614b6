#include "webhook/message.h"

#include "base/clock.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/utsname.h>

#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

/* Slack needs <!here> for that, but Mattermost and Discord take the plain words. */
static bool calls_everybody(const char *text)
{
    static const char *const calls[] = {"@all", "@channel", "@everyone", "@here"};

    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        if (strncasecmp(text, calls[i], strlen(calls[i])) == 0)
            return true;
    return false;
}

/* A job can word its own alerts, and must not make links, mentions or lines of its own with them.
 */
static json_t *slack_text(const char *text)
{
    auto_buf struct buf printable = {0}, escaped = {0};

    text_add_printable(&printable, text);
    for (const char *c = buf_text(&printable); *c; c++) {
        if (*c == '&' || *c == '<' || *c == '>')
            buf_puts(&escaped, *c == '&' ? "&amp;" : *c == '<' ? "&lt;" : "&gt;");
        else if (calls_everybody(c))
            buf_puts(&escaped, "@" ZERO_WIDTH_SPACE);
        else
            buf_add(&escaped, c, 1);
    }
    return json_text(buf_text(&escaped));
}

static json_t *compose(const char *event, const char *news, bool simulated, int64_t now_ms)
{
    struct utsname host;

    uname(&host);

    auto_free char *text =
        xasprintf("gpuslice on %s%s: %s", host.nodename, simulated ? " (simulated)" : "", news);

    return json_pack("{so sb s{sn ss ss so sb sn sn}}", "text", slack_text(text), "mrkdwn", false,
                     "gpuslice", "id", "event", event, "created_at", clock_format(now_ms).text,
                     "host", json_text(host.nodename), "simulated", simulated, "alert", "workload");
}

json_t *message_of_alert(const struct workload *workload, const json_t *alert, int64_t now_ms)
{
    const char *state = json_text_at(alert, "state");
    bool resolved = text_equal(state, "resolved");
    auto_free char *news =
        xasprintf("%s %s for %s/%s (id %" PRId64 ", project %s). %s%s", json_text_at(alert, "kind"),
                  resolved ? "is resolved"
                  : *state ? "is firing"
                           : "happened",
                  workload->owner, workload->spec.name, workload->id, workload->spec.project,
                  resolved ? "It was: " : "", json_text_at(alert, "message"));
    json_t *message = compose(*state ? state : "happened", news, workload->simulated, now_ms);

    json_put(message, "gpuslice.alert", json_deep_copy(alert));
    json_put(message, "gpuslice.workload",
             json_pack("{sI so so so ss}", "id", (json_int_t)workload->id, "name",
                       json_text(workload->spec.name), "project", json_text(workload->spec.project),
                       "owner", json_text(workload->owner), "state",
                       workload_state_name(workload->state)));
    return message;
}

json_t *message_of_test(const char *user, bool simulated, int64_t now_ms)
{
    auto_free char *news = xasprintf("%s is testing the webhook. Alerts will come here.", user);

    return compose("test", news, simulated, now_ms);
}

int64_t message_created_ms(const json_t *message)
{
    return clock_parse(json_text_at(message, "gpuslice.created_at"));
}
