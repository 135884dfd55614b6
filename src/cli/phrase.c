#include "cli/phrase.h"

#include "base/clock.h"

#include <inttypes.h>

struct word phrase_id(const json_t *workload, const char *field)
{
    return word_format("%" PRId64, json_int_at(workload, field));
}

enum colour phrase_colour(const json_t *workload)
{
    static const enum colour colours[N_STATES + 1] = {
        [STATE_PENDING] = YELLOW, [STATE_STARTING] = CYAN,   [STATE_RUNNING] = CYAN,
        [STATE_SUSPENDED] = DIM,  [STATE_SUCCEEDED] = GREEN, [STATE_FAILED] = RED,
        [STATE_CANCELLED] = DIM};

    return colours[phrase_state(workload)];
}

struct word phrase_gpu_request(const json_t *workload)
{
    auto_json json_t *part = json_pack("{sO?}", "resources", json_at(workload, "resources"));
    auto_spec struct spec spec = spec_empty();
    struct error ignored;

    spec_read(&spec, part, NULL, &ignored);
    return gpu_request_summary(&spec.resources.gpu);
}

/* Of a gang, those of its first member. */
static size_t gpus_on_each_node(const json_t *workload)
{
    return json_array_size(json_at(workload, "gpus")) / max_i64(1, json_int_at(workload, "nodes"));
}

struct word phrase_place(const json_t *workload)
{
    const json_t *gpus = json_at(workload, "gpus");
    const char *node = json_text_at(workload, "node");
    int64_t n_others = *node ? json_int_at(workload, "nodes") - 1 : 0;
    struct word place = word_format("%s", *node ? node : "-");

    for (size_t i = 0; i < gpus_on_each_node(workload); i++)
        place = word_format("%s%s%" PRId64, place.text, i ? "," : ":",
                            json_int_at(json_array_get(gpus, i), "index"));
    return n_others > 0 ? word_format("%s +%" PRId64, place.text, n_others) : place;
}

struct word phrase_elapsed(const json_t *workload)
{
    int64_t started = clock_parse(json_text_at(workload, "started_at"));
    int64_t finished = clock_parse(json_text_at(workload, "finished_at"));
    int64_t from = started ? started : clock_parse(json_text_at(workload, "created_at"));

    if (finished && !started)
        return word_format("-");
    return quantity_approximate_duration((finished ? finished : clock_wall_ms()) - from);
}

char *phrase_booking(const json_t *workload, const json_t *booking)
{
    int64_t request = json_int_at(booking, "request_mib"),
            limit = json_int_at(booking, "limit_mib");
    struct buf text = {0};

    if (*json_text_at(booking, "mig.profile"))
        buf_printf(&text, "a %s instance (%" PRId64 " MiB)", json_text_at(booking, "mig.profile"),
                   request);
    else if (json_flag_at(booking, "whole"))
        buf_puts(&text, "all");
    else if (limit > request)
        buf_printf(&text, "%" PRId64 " MiB (up to %" PRId64 ")", request, limit);
    else
        buf_printf(&text, "%" PRId64 " MiB", request);
    buf_printf(&text, " of GPU %" PRId64 " (%s%s)", json_int_at(booking, "index"),
               json_text_at(booking, "model"),
               json_flag_at(workload, "simulated") ? ", simulated" : "");
    return buf_take(&text);
}

/* It is placed and has yet to start, and nobody has told it to stop. */
static bool is_on_its_way(const json_t *workload)
{
    static const char *const stopping[] = {"", "Cancelling", "Suspending", "Preempting",
                                           "Restarting"};

    for (size_t i = 0; i < ARRAY_LEN(stopping); i++)
        if (text_equal(json_text_at(workload, "reason"), stopping[i]))
            return false;
    return phrase_state(workload) == STATE_STARTING;
}

static char *say_where_it_runs(const json_t *workload)
{
    const char *name = json_text_at(workload, "name"), *node = json_text_at(workload, "node"),
               *url = json_text_at(workload, "url");
    int64_t n_others = json_int_at(workload, "nodes") - 1;
    auto_buf struct buf bookings = {0};

    if (strchr(node, '#') && phrase_state(workload) == STATE_STARTING)
        return xasprintf("%s starts as soon as the autoscaled pool %.*s has room for it.", name,
                         (int)strcspn(node, "#"), node);
    for (size_t i = 0; i < gpus_on_each_node(workload); i++) {
        auto_free char *booking =
            phrase_booking(workload, json_array_get(json_at(workload, "gpus"), i));

        buf_join(&bookings, " and ", booking);
    }
    return xasprintf("%s runs%s on %s%s%s%s%s%s%s", name,
                     json_int_at(workload, "attempt") > 1 ? " again" : "", node,
                     bookings.length ? " with " : "", buf_text(&bookings),
                     n_others > 0 ? word_format(", and likewise on %" PRId64 " more node%s",
                                                n_others, plural(n_others))
                                        .text
                                  : "",
                     *url ? ", at " : "", url, *url ? "" : ".");
}

char *phrase_news(const json_t *workload)
{
    const char *name = json_text_at(workload, "name"), *message = json_text_at(workload, "message");
    const char *reason = json_text_at(workload, "reason");
    const char *snapshot = json_text_at(workload, "snapshot_dir");

    switch (phrase_state(workload)) {
    case STATE_PENDING:
        return xasprintf("%s is queued%s. %s", name,
                         json_flag_at(workload, "simulated") ? " on a simulated machine" : "",
                         message);
    case STATE_STARTING:
    case STATE_RUNNING:
        break;
    case STATE_SUCCEEDED:
        /* Whoever looks for the results in the original folder would take them for lost. */
        if (*snapshot && !*message)
            return xasprintf("%s succeeded. It ran in its snapshot, so look for new files in %s",
                             name, snapshot);
        return xasprintf("%s succeeded.%s%s", name, *message ? " " : "", message);
    case STATE_FAILED:
        return xasprintf("%s failed (%s). %s", name, reason, message);
    case STATE_CANCELLED:
        if (text_equal(reason, "Cancelled"))
            return xasprintf("%s was cancelled.", name);
        return xasprintf("%s was cancelled. %s", name, message);
    default:
        return xasprintf("%s is suspended. %s", name, message);
    }
    if (phrase_is_array(workload) || is_on_its_way(workload))
        return xasprintf("%s has begun. %s", name, message);
    return *message ? xasprintf("%s is still running. %s", name, message)
                    : say_where_it_runs(workload);
}
