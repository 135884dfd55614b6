#include "model/report.h"

#include "base/clock.h"
#include "model/gpu_model.h"
#include "model/resources.h"

#define HOUR_US (HOUR_MS * 1e3)

struct row {
    char *keys[REPORT_N_KEYS];
    bool simulated, unpriced;
    int64_t booked_us, used_us, wasted_us, unmeasured_us, busy_us;
    double cost, wasted_cost;
};

struct report {
    const struct report_query *query;
    struct row *rows;
    size_t n_rows;
    json_t *row_of;       /* by the keys joined: an index into the rows */
    struct row totals[2]; /* of real GPUs, and of simulated ones */
    json_t *price_of;     /* by model: an index into the query's prices, or UNSET */
};

struct report *report_new(const struct report_query *query)
{
    struct report *report = xcalloc(1, sizeof(*report));

    *report = (struct report){query, .totals[1].simulated = true, .row_of = json_object(),
                              .price_of = json_object()};
    return report;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    for (size_t i = 0; i < report->n_rows; i++)
        for (size_t key = 0; key < REPORT_N_KEYS; key++)
            free(report->rows[i].keys[key]);
    free(report->rows);
    json_decref(report->row_of);
    json_decref(report->price_of);
    free(report);
}

static bool price_covers(const struct price *price, const char *model)
{
    const struct catalog_model *card = gpu_model_find(model);

    return !*price->model.text || gpu_model_matches(price->model.text, model, 0) ||
           (card && text_equal(card->name, model) &&
            gpu_model_matches(price->model.text, card->nvml_name, card->total_mib));
}

/* "A100 80G" wins over "A100", and that over the price for all. */
static int64_t closest_price(const struct report_query *query, const char *model)
{
    int64_t best = UNSET;

    for (size_t i = 0; i < query->n_prices; i++)
        if (price_covers(&query->prices[i], model) &&
            (best == UNSET ||
             strlen(query->prices[i].model.text) > strlen(query->prices[best].model.text)))
            best = (int64_t)i;
    return best;
}

static const struct price *price_of(struct report *report, const char *model)
{
    const json_t *known = json_object_get(report->price_of, model);
    int64_t index = known ? json_integer_value(known) : closest_price(report->query, model);

    if (!known)
        json_object_set_new(report->price_of, model, json_integer(index));
    return index == UNSET ? NULL : &report->query->prices[index];
}

static void count(struct row *row, const struct spending *spent, const struct price *price)
{
    int64_t wasted_us = max_i64(0, spent->booked_us - spent->used_us - spent->unmeasured_us);
    double per_us = price ? (double)price->micros / 1e6 / HOUR_US : 0;

    row->booked_us += spent->booked_us;
    row->used_us += spent->used_us;
    row->wasted_us += wasted_us;
    row->unmeasured_us += spent->unmeasured_us;
    row->busy_us += spent->busy_us;
    row->unpriced |= !price;
    row->cost += (double)spent->booked_us * per_us;
    row->wasted_cost += (double)wasted_us * per_us;
}

static void start_row(struct report *report, const struct report_part *part)
{
    struct row row = {.simulated = part->simulated};

    for (size_t i = 0; i < report->query->n_by; i++)
        row.keys[report->query->by[i]] = xstrdup(part->keys[report->query->by[i]]);
    if (report->n_rows % 1024 == 0)
        report->rows = xreallocarray(report->rows, report->n_rows + 1024, sizeof(row));
    report->rows[report->n_rows++] = row;
}

int report_add(struct report *report, const struct report_part *part, struct error *err)
{
    const struct price *price = price_of(report, part->keys[REPORT_MODEL]);
    auto_buf struct buf joined = {0};

    buf_puts(&joined, part->simulated ? "simulated" : "real");
    for (size_t i = 0; i < report->query->n_by; i++)
        buf_join(&joined, "\xff", part->keys[report->query->by[i]]);

    const json_t *known = json_object_get(report->row_of, joined.data);
    json_int_t index = known ? json_integer_value(known) : (json_int_t)report->n_rows;

    if (index == REPORT_MAX_ROWS)
        return error_invalid(err,
                             "a report has at most %d rows. Take a shorter period, or add up by "
                             "fewer things.",
                             REPORT_MAX_ROWS);
    if (!known) {
        json_object_set_new_nocheck(report->row_of, joined.data, json_integer(index));
        start_row(report, part);
    }
    count(&report->rows[index], &part->spending, price);
    count(&report->totals[part->simulated], &part->spending, price);
    return 0;
}

static int compare_key(const struct row *a, const struct row *b, size_t key)
{
    return a->keys[key] ? strcmp(a->keys[key], b->keys[key]) : 0;
}

static int compare_rows(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    int order = a->simulated - b->simulated;

    if (!order)
        order = compare_key(a, b, REPORT_DAY);
    if (!order)
        order = (a->wasted_us < b->wasted_us) - (a->wasted_us > b->wasted_us);
    for (size_t key = 0; !order && key < REPORT_N_KEYS; key++)
        order = compare_key(a, b, key);
    return order;
}

/* To six places, which for hours is 4 ms. */
static json_t *rounded(double number)
{
    return json_real(number < 1e9 ? (double)(int64_t)(number * 1e6 + 0.5) / 1e6 : number);
}

static json_t *row_to_json(const struct report_query *query, const struct row *row)
{
    int64_t measured_us = row->used_us + row->wasted_us;
    json_t *document = json_object();

    for (size_t i = 0; i < query->n_by; i++)
        if (row->keys[query->by[i]])
            json_put(document, report_key_name(query->by[i]), json_text(row->keys[query->by[i]]));
    json_put(document, "simulated", json_boolean(row->simulated));
    json_put(document, "booked_gpu_hours", rounded((double)row->booked_us / HOUR_US));
    json_put(document, "used_gpu_hours", rounded((double)row->used_us / HOUR_US));
    json_put(document, "wasted_gpu_hours", rounded((double)row->wasted_us / HOUR_US));
    json_put(document, "unmeasured_gpu_hours", rounded((double)row->unmeasured_us / HOUR_US));
    json_put(document, "busy_gpu_hours", rounded((double)row->busy_us / HOUR_US));
    json_put(document, "wasted_percent",
             measured_us > 0 ? rounded(100 * (double)row->wasted_us / (double)measured_us)
                             : json_null());
    json_put(document, "cost", row->unpriced ? json_null() : rounded(row->cost));
    json_put(document, "wasted_cost", row->unpriced ? json_null() : rounded(row->wasted_cost));
    return document;
}

static json_t *prices_to_json(const struct report_query *query)
{
    json_t *list = json_array();

    for (const struct price *price = query->prices; price < query->prices + query->n_prices;
         price++)
        json_array_append_new(list,
                              json_pack("{so sf}", "model",
                                        json_text(*price->model.text ? price->model.text : NULL),
                                        "per_gpu_hour", (double)price->micros / 1e6));
    return list;
}

static void warn_of_prices(const struct report *report, json_t *warnings)
{
    const struct report_query *query = report->query;
    bool needed[REPORT_MAX_PRICES] = {0};
    const char *model;
    json_t *index;

    json_object_foreach(report->price_of, model, index) {
        for (size_t i = 0; i < query->n_prices; i++)
            needed[i] |= price_covers(&query->prices[i], model);
        if (query->n_prices && json_integer_value(index) == UNSET)
            json_array_append_new(warnings,
                                  json_textf("%s has no price, so its cost is unknown.", model));
    }
    /* A misspelt model would otherwise get the price for all, unnoticed. */
    for (size_t i = 0; i < query->n_prices && report->n_rows; i++)
        if (!needed[i])
            json_array_append_new(warnings,
                                  json_textf("The price for %s matches no GPU in this report.",
                                             query->prices[i].model.text));
}

json_t *report_to_json(struct report *report, int64_t kept_since_ms)
{
    const struct report_query *query = report->query;
    json_t *by = json_array(), *rows = json_array(), *totals = json_array(),
           *warnings = json_array();

    if (report->n_rows)
        qsort(report->rows, report->n_rows, sizeof(*report->rows), compare_rows);
    for (size_t i = 0; i < query->n_by; i++)
        json_array_append_new(by, json_string(report_key_name(query->by[i])));
    for (size_t i = 0; i < report->n_rows; i++)
        json_array_append_new(rows, row_to_json(query, &report->rows[i]));
    for (size_t i = 0; i < ARRAY_LEN(report->totals); i++)
        if (report->totals[i].booked_us)
            json_array_append_new(totals, row_to_json(query, &report->totals[i]));
    if (query->since_ms < kept_since_ms)
        json_array_append_new(warnings, json_textf("Nothing from before %.10s is kept, by the "
                                                   "setting report-retention.",
                                                   clock_format(kept_since_ms).text));
    warn_of_prices(report, warnings);
    return json_pack("{ss ss sb so so so so so}", "since", clock_format(query->since_ms).text,
                     "until", clock_format(query->until_ms).text, "simulated",
                     report->totals[1].booked_us > 0, "by", by, "prices", prices_to_json(query),
                     "rows", rows, "totals", totals, "warnings", warnings);
}
