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

struct word phrase_place(const json_t *workload)
{
    const json_t *gpus = json_at(workload, "gpus");
    const char *node = json_text_at(workload, "node");
    struct word place = word_format("%s", *node ? node : "-");

    for (size_t i = 0; i < json_array_size(gpus); i++)
        place = word_format("%s%s%" PRId64, place.text, i ? "," : ":",
                            json_int_at(json_array_get(gpus, i), "index"));
    return place;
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

char *phrase_news(const json_t *workload)
{
    const char *name = json_text_at(workload, "name"), *message = json_text_at(workload, "message");
    const char *reason = json_text_at(workload, "reason"), *url = json_text_at(workload, "url");
    const char *snapshot = json_text_at(workload, "snapshot_dir");
    const json_t *gpus = json_at(workload, "gpus");
    auto_buf struct buf bookings = {0};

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
    if (phrase_is_array(workload) || text_equal(reason, "Pulling"))
        return xasprintf("%s has begun. %s", name, message);
    if (*message)
        return xasprintf("%s is still running. %s", name, message);
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        auto_free char *booking = phrase_booking(workload, json_array_get(gpus, i));

        buf_join(&bookings, " and ", booking);
    }
    return xasprintf("%s runs%s on %s%s%s%s%s%s", name,
                     json_int_at(workload, "attempt") > 1 ? " again" : "",
                     json_text_at(workload, "node"), bookings.length ? " with " : "",
                     buf_text(&bookings), *url ? ", at " : "", url, *url ? "" : ".");
}
