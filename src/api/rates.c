/* Each request costs its caller some time, and a caller may be BURST_US in debt. A job pays apart
 * from its owner, who can so always cancel one that has run away. */
#include "api/rates.h"

#include "base/clock.h"

#include <inttypes.h>
#include <time.h>

#define SECOND_US INT64_C(1000000)
#define BURST_US (10 * SECOND_US)

/* While users share the server, each gets at most one part in so many of its time. */
#define TIME_PARTS 2

struct rates {
    const struct settings *settings;
    json_t *paid_until_us; /* by caller */
    int64_t swept_us, began_cpu_us;
    uid_t latest_uid;
    int64_t latest_us, shared_until_us;
};

struct rates *rates_new(const struct settings *settings)
{
    struct rates *rates = xcalloc(1, sizeof(*rates));

    *rates = (struct rates){settings, json_object(), .latest_us = -BURST_US};
    return rates;
}

void rates_free(struct rates *rates)
{
    if (rates)
        json_decref(rates->paid_until_us);
    free(rates);
}

/* Not the time of day, or a busy machine would be held against the caller. */
static int64_t cpu_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND_US + time.tv_nsec / 1000;
}

static struct word key_of(const struct caller *caller)
{
    return word_format("%u/%" PRId64, caller->uid, caller->job_id);
}

static int64_t debt_us(const struct rates *rates, const struct caller *caller, int64_t now_us)
{
    return max_i64(
        0, json_integer_value(json_object_get(rates->paid_until_us, key_of(caller).text)) - now_us);
}

static void forget_those_who_have_paid(struct rates *rates, int64_t now_us)
{
    const char *key;
    json_t *until_us;
    void *next;

    json_object_foreach_safe(rates->paid_until_us, next, key, until_us)
    {
        if (json_integer_value(until_us) <= now_us)
            json_object_del(rates->paid_until_us, key);
    }
    rates->swept_us = now_us;
}

int rates_begin(struct rates *rates, const struct caller *caller, struct error *err)
{
    int64_t now_us = clock_steady_ms() * 1000;

    if (now_us - rates->swept_us > BURST_US)
        forget_those_who_have_paid(rates, now_us);
    if (caller->uid != rates->latest_uid)
        rates->shared_until_us = rates->latest_us + BURST_US;
    rates->latest_uid = caller->uid;
    rates->latest_us = now_us;
    if (debt_us(rates, caller, now_us) >= BURST_US)
        return error_refuse(err, EAGAIN,
                            "your requests are too many or too large: the limit is %" PRId64
                            " a second (the setting request-rate), and half of the server's time "
                            "while others use it. Try again in a moment.",
                            rates->settings->request_rate);
    rates->began_cpu_us = cpu_us();
    return 0;
}

void rates_end(struct rates *rates, const struct caller *caller)
{
    int64_t began_us = rates->latest_us, cost_us = SECOND_US / rates->settings->request_rate;

    if (began_us < rates->shared_until_us)
        cost_us = max_i64(cost_us, TIME_PARTS * (cpu_us() - rates->began_cpu_us));
    json_object_set_new(rates->paid_until_us, key_of(caller).text,
                        json_integer(began_us + debt_us(rates, caller, began_us) + cost_us));
}
