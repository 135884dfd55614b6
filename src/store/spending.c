/* Reading the table of spending, and keeping it small. */
#include "store/database.h"

#include "base/clock.h"
#include "model/report.h"

int store_sum_spending(struct store *store, const struct report_query *asked, struct report *report,
                       struct error *err)
{
    /* GROUP BY would sort every row, which takes several times as long as adding them up. */
    auto_query struct query query =
        query_start(store, "SELECT simulated, start_ms, project, owner, series, model,"
                           " booked_us, used_us, busy_us, unmeasured_us FROM spending"
                           " WHERE start_ms >= ?1 AND start_ms < ?2 AND booked_us > 0"
                           " AND (?3 IS NULL OR project GLOB ?3) AND (?4 IS NULL OR owner GLOB ?4)"
                           " AND (?5 IS NULL OR series GLOB ?5)");
    struct word day = {""};
    int64_t start_ms = UNSET;
    int result;

    query_bind_number(&query, asked->since_ms);
    query_bind_number(&query, asked->until_ms);
    query_bind_text(&query, asked->project_glob);
    query_bind_text(&query, asked->user_glob);
    query_bind_text(&query, asked->name_glob);
    while ((result = query_step(&query, err)) > 0) {
        if (query_number(&query, 1) != start_ms) {
            start_ms = query_number(&query, 1);
            day = word_format("%.10s", clock_format(start_ms).text);
        }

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

static int sweep(struct store *store, int64_t now_ms, int64_t retention_ms, struct error *err)
{
    if (run_before(store, "DELETE FROM spending WHERE start_ms < ?",
                   report_kept_since(now_ms, retention_ms), err) < 0 ||
        run_before(
            store,
            "INSERT INTO spending (start_ms, project, owner, series, model, simulated,"
            "  booked_us, used_us, busy_us, unmeasured_us)"
            " SELECT start_ms - start_ms % 86400000, project, owner, series, model,"
            "  simulated, sum(booked_us), sum(used_us), sum(busy_us), sum(unmeasured_us)" OLD_HOURS
            " GROUP BY 1, 2, 3, 4, 5, 6"
            " ON CONFLICT (start_ms, project, owner, series, model, simulated) DO UPDATE"
            " SET booked_us = booked_us + excluded.booked_us,"
            "  used_us = used_us + excluded.used_us, busy_us = busy_us + excluded.busy_us,"
            "  unmeasured_us = unmeasured_us + excluded.unmeasured_us",
            report_hourly_since(now_ms), err) < 0)
        return error_result(err);
    return run_before(store, "DELETE" OLD_HOURS, report_hourly_since(now_ms), err);
}

int store_sweep_spending(struct store *store, int64_t now_ms, int64_t retention_ms,
                         struct error *err)
{
    int result = store_begin(store, err);

    return store_end(store, result < 0 ? result : sweep(store, now_ms, retention_ms, err), err);
}
