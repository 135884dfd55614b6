/* Reading the table of spending, and keeping it small. */
#include "store/database.h"

#include "base/clock.h"
#include "model/report.h"

#define SUMS "sum(booked_us), sum(used_us), sum(busy_us), sum(unmeasured_us)"
#define DAY_OF_ROW "start_ms / 86400000 * 86400000"

int store_sum_spending(struct store *store, const struct report_query *asked, struct report *report,
                       struct error *err)
{
    /* Always by model, since prices are. */
    auto_query struct query query =
        query_start(store, "SELECT simulated, iif(?1, " DAY_OF_ROW ", 0), iif(?2, project, ''),"
                           " iif(?3, owner, ''), iif(?4, series, ''), model, " SUMS " FROM spending"
                           " WHERE start_ms >= ?5 AND start_ms < ?6 AND booked_us > 0"
                           " AND (?7 IS NULL OR project GLOB ?7) AND (?8 IS NULL OR owner GLOB ?8)"
                           " AND (?9 IS NULL OR series GLOB ?9)"
                           " GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6");
    int result;

    for (enum report_key key = 0; key < REPORT_MODEL; key++)
        query_bind_number(&query, report_is_by(asked, key));
    query_bind_number(&query, asked->since_ms);
    query_bind_number(&query, asked->until_ms);
    query_bind_text(&query, asked->project_glob);
    query_bind_text(&query, asked->user_glob);
    query_bind_text(&query, asked->name_glob);
    while ((result = query_step(&query, err)) > 0) {
        struct word day = word_format("%.10s", clock_format(query_number(&query, 1)).text);
        struct report_part part = {.simulated = query_number(&query, 0),
                                   .keys = {[REPORT_DAY] = day.text,
                                            [REPORT_PROJECT] = query_text(&query, 2),
                                            [REPORT_USER] = query_text(&query, 3),
                                            [REPORT_NAME] = query_text(&query, 4),
                                            [REPORT_MODEL] = query_text(&query, 5)},
                                   .spending = {.booked_us = query_number(&query, 6),
                                                .used_us = query_number(&query, 7),
                                                .busy_us = query_number(&query, 8),
                                                .unmeasured_us = query_number(&query, 9)}};

        if (report_add(report, &part, err) < 0)
            return error_result(err);
    }
    return result;
}

static int run_before(struct store *store, const char *sql, int64_t before_ms, struct error *err)
{
    auto_query struct query query = query_start(store, sql);

    query_bind_number(&query, before_ms);
    return query_step(&query, err);
}

#define OLD_HOURS " FROM spending WHERE start_ms < ? AND start_ms % 86400000 != 0"

int store_sweep_spending(struct store *store, int64_t now_ms, int64_t retention_ms,
                         struct error *err)
{
    if (run_before(store, "DELETE FROM spending WHERE start_ms < ?",
                   report_kept_since(now_ms, retention_ms), err) < 0 ||
        run_before(store,
                   "INSERT INTO spending (start_ms, project, owner, series, model, simulated,"
                   "  booked_us, used_us, busy_us, unmeasured_us)"
                   " SELECT " DAY_OF_ROW
                   ", project, owner, series, model, simulated, " SUMS OLD_HOURS
                   " GROUP BY 1, 2, 3, 4, 5, 6"
                   " ON CONFLICT (start_ms, project, owner, series, model, simulated) DO UPDATE"
                   " SET booked_us = booked_us + excluded.booked_us,"
                   "  used_us = used_us + excluded.used_us, busy_us = busy_us + excluded.busy_us,"
                   "  unmeasured_us = unmeasured_us + excluded.unmeasured_us",
                   report_hourly_since(now_ms), err) < 0)
        return error_result(err);
    return run_before(store, "DELETE" OLD_HOURS, report_hourly_since(now_ms), err);
}
