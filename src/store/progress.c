/* The history of the metrics that jobs report. */
#include "base/clock.h"
#include "store/database.h"

#define OF_METRIC " FROM metric_points WHERE workload = ?1 AND metric = ?2"

int store_add_point(struct store *store, int64_t id, const struct metric_point *point,
                    struct error *err)
{
    auto_query struct query query =
        query_start(store, "REPLACE INTO metric_points VALUES (?, ?, ?, ?, ?)");

    query_bind_number(&query, id);
    query_bind_text(&query, point->metric);
    query_bind_number(&query, point->step);
    query_bind_number(&query, point->at_ms);
    query_bind_json(&query, point->value);
    return query_step(&query, err);
}

int store_drop_points_after(struct store *store, int64_t id, int64_t step, struct error *err)
{
    auto_query struct query query =
        query_start(store, "DELETE FROM metric_points WHERE workload = ? AND step > ?");

    query_bind_number(&query, id);
    query_bind_number(&query, step);
    return query_step(&query, err);
}

/* Cuts the steps into equal stretches, and keeps the very first point and the last of each.
 * Dropping every other point would, done again and again, leave nothing of the start. */
int store_thin_points(struct store *store, int64_t id, const char *metric, int64_t most,
                      struct error *err)
{
    auto_query struct query query = query_start(
        store, "WITH span (first, width) AS (SELECT min(step), (max(step) - min(step)) * 2 / ?3 + "
               "1" OF_METRIC " GROUP BY metric HAVING count(*) > ?3)"
               " DELETE" OF_METRIC " AND step > (SELECT first FROM span) AND step NOT IN"
               " (SELECT max(step)" OF_METRIC
               " GROUP BY (step - (SELECT first FROM span)) / (SELECT width FROM span))");

    query_bind_number(&query, id);
    query_bind_text(&query, metric);
    query_bind_number(&query, most);
    return query_step(&query, err);
}

int store_load_points(struct store *store, int64_t id, json_t *by_metric, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT metric, step, at_ms, value FROM metric_points"
                           " WHERE workload = ? ORDER BY metric, step");
    int result;

    query_bind_number(&query, id);
    while ((result = query_step(&query, err)) > 0) {
        const char *metric = query_text(&query, 0);

        if (!json_object_get(by_metric, metric))
            json_object_set_new(by_metric, metric, json_array());
        json_array_append_new(json_object_get(by_metric, metric),
                              json_pack("{sI ss so?}", "step", (json_int_t)query_number(&query, 1),
                                        "at", clock_format(query_number(&query, 2)).text, "value",
                                        json_loads(query_text(&query, 3), JSON_DECODE_ANY, NULL)));
    }
    return result;
}
