#include "sizing/alerts.h"

#include "base/clock.h"

#include <inttypes.h>

/* A figure that hovers at its threshold must not fire again and again. */
#define HYSTERESIS_PERCENT 5

#define LONGEST_NOTICE_MS 600000

static json_t *find_firing(const struct workload *workload, const char *kind)
{
    for (size_t i = 0; i < json_array_size(workload->alerts); i++) {
        json_t *alert = json_array_get(workload->alerts, i);

        if (alert_is_firing(alert) && text_equal(json_text_at(alert, "kind"), kind))
            return alert;
    }
    return NULL;
}

static void add(const struct alert_check *check, const char *kind, bool firing, json_t *message)
{
    auto_json json_t *alert =
        json_pack("{ss so ss si}", "kind", kind, "message", message, "at",
                  clock_format(check->now_ms).text, "attempt", (int)check->workload->n_attempts);

    if (firing) {
        json_put(alert, "state", json_string("firing"));
        json_put(alert, "resolved_at", json_null());
    }
    workload_add_alert(check->workload, alert);
    json_array_append(check->news, alert);
}

static void resolve(json_t *alert, int64_t now_ms, json_t *news)
{
    json_put(alert, "state", json_string("resolved"));
    json_put(alert, "resolved_at", json_string(clock_format(now_ms).text));
    json_array_append(news, alert);
}

void alerts_resolve_all(struct workload *workload, int64_t now_ms, json_t *news)
{
    for (size_t i = 0; i < json_array_size(workload->alerts); i++)
        if (alert_is_firing(json_array_get(workload->alerts, i)))
            resolve(json_array_get(workload->alerts, i), now_ms, news);
}

/* By its mean, since a job that starves its GPU still has busy moments. */
static void check_utilization(const struct alert_check *check)
{
    int64_t threshold = check->rules.utilization_low, delay_ms = check->rules.delay_ms;
    const struct curve *curve = &check->meter->curve;
    json_t *firing = find_firing(check->workload, "GPUUtilizationLow");

    if (!curve->count)
        return;

    int64_t since_ms = curve->points[curve->count - 1].at_ms - delay_ms;
    int64_t thousandths = since_ms < workload_attempt(check->workload)->started_ms
                              ? UNSET
                              : curve_mean(curve, CURVE_GPU_UTILIZATION, since_ms);

    if (thousandths == UNSET)
        return;
    if (firing &&
        thousandths >= 10 * min_i64(threshold + HYSTERESIS_PERCENT, (threshold + 100) / 2))
        resolve(firing, check->now_ms, check->news);
    if (!firing && thousandths < 10 * threshold)
        add(check, "GPUUtilizationLow", true,
            json_textf("Its GPU utilization was %" PRId64 "%% over %s, which is below %" PRId64
                       "%%.",
                       thousandths / 10, quantity_format_duration(delay_ms).text, threshold));
}

struct fill {
    int64_t bytes, room_bytes; /* the first may be UNSET */
    const char *kind, *memory, *room;
};

static void check_fill(const struct alert_check *check, struct fill fill, int64_t *since_ms)
{
    int64_t threshold = check->rules.memory_high;
    int64_t percent = (int64_t)((__int128)fill.bytes * 100 / max_i64(1, fill.room_bytes));
    json_t *firing = find_firing(check->workload, fill.kind);
    bool changed = firing ? percent < max_i64(threshold - HYSTERESIS_PERCENT, (threshold + 1) / 2)
                          : percent >= threshold;

    if (fill.bytes == UNSET || !changed) {
        *since_ms = 0;
        return;
    }
    if (!*since_ms || *since_ms > check->now_ms)
        *since_ms = check->now_ms;
    if (check->now_ms - *since_ms < check->rules.delay_ms)
        return;
    *since_ms = 0;
    if (firing)
        resolve(firing, check->now_ms, check->news);
    else
        add(check, fill.kind, true,
            json_textf("It holds %s of %s memory, %" PRId64 "%% of its %s of %s.",
                       quantity_approximate_bytes(fill.bytes).text, fill.memory, percent, fill.room,
                       quantity_approximate_bytes(fill.room_bytes).text));
}

static void check_memory(struct alert_watch *watch, const struct alert_check *check)
{
    const struct member *member = workload_attempt(check->workload)->members;
    struct bounds host = check->workload->spec.resources.memory_bytes;

    if (member->n_gpus)
        check_fill(check,
                   (struct fill){check->now.gpu_memory_bytes, member->gpus->limit_mib * MIB,
                                 "GPUMemoryHigh", "GPU", "limit"},
                   &watch->gpu_memory_since_ms);
    check_fill(check,
               (struct fill){check->now.memory_bytes, bounds_ceiling(host), "HostMemoryHigh",
                             "host", host.limit == UNSET ? "request" : "limit"},
               &watch->host_memory_since_ms);
}

/* A job that is loading its weights runs no kernel, but its memory changes. */
static bool check_idleness(struct alert_watch *watch, const struct alert_check *check)
{
    int64_t timeout_ms = check->rules.idle_timeout_ms, now_ms = check->now_ms;
    int64_t warn_after_ms = timeout_ms - min_i64(timeout_ms / 2, LONGEST_NOTICE_MS);
    json_t *firing = find_firing(check->workload, "Idle");
    bool active = check->now.gpu_utilization > 0 ||
                  (watch->idle_since_ms && check->now.gpu_utilization == 0 &&
                   check->now.gpu_memory_bytes != watch->idle_gpu_bytes);

    watch->idle_gpu_bytes = check->now.gpu_memory_bytes;
    if (firing && (active || timeout_ms == UNSET))
        resolve(firing, now_ms, check->news);
    if (active || timeout_ms == UNSET || check->now.gpu_utilization == UNSET) {
        watch->idle_since_ms = 0;
        return false;
    }
    if (!watch->idle_since_ms || watch->idle_since_ms > now_ms)
        watch->idle_since_ms = now_ms;

    int64_t idle_ms = now_ms - watch->idle_since_ms;

    if (!firing && idle_ms >= warn_after_ms) {
        /* Even if the rule is new, the whole notice is given. */
        watch->idle_since_ms = now_ms - warn_after_ms;
        add(check, "Idle", true,
            json_textf(
                "Its GPU has been idle for %s. Unless it is used, the job is suspended in %s.",
                quantity_approximate_duration(idle_ms).text,
                quantity_format_duration(timeout_ms - warn_after_ms).text));
    }
    if (!firing || idle_ms < timeout_ms)
        return false;
    add(check, "IdleSuspended", false,
        json_textf("It was suspended, since its GPU had been idle for %s.",
                   quantity_format_duration(timeout_ms).text));
    return true;
}

bool alerts_check(struct alert_watch *watch, const struct alert_check *check)
{
    bool has_gpu = workload_attempt(check->workload)->members->n_gpus;

    if (check->rules.memory_high != UNSET)
        check_memory(watch, check);
    if (has_gpu && check->rules.utilization_low != UNSET)
        check_utilization(check);
    return has_gpu && check_idleness(watch, check);
}
