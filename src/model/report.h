/* The report of GPU-hours: what is asked, and how the stored spending adds up to the answer. */
#pragma once

#include "base/json.h"
#include "model/quantity.h"
#include "model/spending.h"

#define REPORT_MAX_ROWS 100000
#define REPORT_MAX_PRICES 64
#define REPORT_HOURLY_DAYS 92

enum report_key {
    REPORT_DAY,
    REPORT_PROJECT,
    REPORT_USER,
    REPORT_NAME,
    REPORT_MODEL,
    REPORT_N_KEYS
};

struct price {
    struct word model; /* "" for every model that has no price of its own */
    int64_t micros;    /* for an hour of one whole GPU */
};

/* Starts zeroed. */
struct report_query {
    int64_t since_ms, until_ms;
    enum report_key by[REPORT_N_KEYS];
    size_t n_by;
    const char *project_glob, *user_glob, *name_glob; /* or NULL */
    struct price prices[REPORT_MAX_PRICES];
    size_t n_prices;
};

/* Spending before this time is kept by the day, in UTC. */
static inline int64_t report_hourly_since(int64_t now_ms)
{
    return (now_ms / DAY_MS - REPORT_HOURLY_DAYS) * DAY_MS;
}

/* Spending before this time is deleted. */
static inline int64_t report_kept_since(int64_t now_ms, int64_t retention_ms)
{
    return (now_ms - retention_ms) / DAY_MS * DAY_MS;
}

/* report_query.c. An error starts with the name of the parameter, which is also its field. NULL
 * gives the default.
 *
 * Both ends of the period go back to the start of their hour or day, so that periods which meet
 * count nothing twice. One that reaches the present takes in the hour under way. */
int report_read_period(struct report_query *query, const char *since, const char *until,
                       int64_t now_ms, struct error *err);

/* One end, as it is stated. */
int report_read_time(const char *parameter, const char *text, int64_t now_ms, int64_t *ret_ms,
                     struct error *err);
int report_read_keys(struct report_query *query, const char *text, struct error *err);
int report_add_prices(struct report_query *query, const char *text, struct error *err);
const char *report_key_name(enum report_key key);

/* What one name spent on one model of card, in one hour or day. */
struct report_part {
    const char *keys[REPORT_N_KEYS];
    bool simulated;
    struct spending spending;
};

struct report;

/* `query` must outlive it. */
NEVER_NULL struct report *report_new(const struct report_query *query);
void report_free(struct report *report);

/* Refuses a row beyond REPORT_MAX_ROWS. */
int report_add(struct report *report, const struct report_part *part, struct error *err);
NEVER_NULL json_t *report_to_json(struct report *report, int64_t kept_since_ms);
