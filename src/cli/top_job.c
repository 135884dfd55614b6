/* The page of `top NAME`: a row for each resource, with its history as a sparkline. */
#include "base/clock.h"
#include "cli/phrase.h"
#include "cli/top.h"
#include "cli/use.h"

#include <inttypes.h>

#define LEAST_SPARK_WIDTH 12
#define USUAL_SPARK_WIDTH 30
#define MOST_SPARK_WIDTH 120
#define WIDTH_BESIDE_SPARK 60
#define N_LEVELS 8

/* As UNSET is "unknown", this is "does not apply". */
#define NONE (-2)

struct resource {
    const char *label;
    use_format *format;
    const char *figure;            /* in a point of the history */
    const char *now, *peak, *mean; /* in the usage. A rate has a mean, and no peak there */
    int64_t request, limit;
};

struct sheet {
    const json_t *usage, *points;
    bool running;
    int64_t from_ms, to_ms; /* of the history */
    int64_t n_cells;
};

static const json_t *attempt_numbered(const json_t *workload, int64_t number)
{
    json_t *attempt;
    size_t i;

    json_array_foreach(json_at(workload, "attempts"), i, attempt)
        if (json_int_at(attempt, "number") == number)
            return attempt;
    return NULL;
}

static int64_t end_of(const json_t *point)
{
    return clock_parse(json_text_at(point, "at"));
}

static int64_t highest(const struct sheet *sheet, const char *figure)
{
    int64_t most = UNSET;

    for (size_t i = 0; i < json_array_size(sheet->points); i++)
        most = max_i64(most, json_int_at(json_array_get(sheet->points, i), figure));
    return most;
}

/* Each cell covers the same time. It has the most memory in it, so that no spike is lost, and the
 * mean of a rate. */
static void resample(const struct sheet *sheet, const struct resource *resource, int64_t *cells)
{
    int64_t whole_ms = max_i64(sheet->to_ms - sheet->from_ms, 1);
    int64_t sums[MOST_SPARK_WIDTH] = {0}, weights[MOST_SPARK_WIDTH] = {0};
    json_t *point;
    size_t i;

    for (int64_t cell = 0; cell < sheet->n_cells; cell++)
        cells[cell] = UNSET;
    json_array_foreach(sheet->points, i, point) {
        int64_t value = json_int_at(point, resource->figure),
                end_ms = end_of(point) - sheet->from_ms;
        int64_t start_ms = end_ms - max_i64(json_int_at(point, "span_ms"), 1);

        for (int64_t cell = 0; cell < sheet->n_cells && value >= 0; cell++) {
            int64_t shared_ms = min_i64(end_ms, (cell + 1) * whole_ms / sheet->n_cells) -
                                max_i64(start_ms, cell * whole_ms / sheet->n_cells);

            if (shared_ms > 0 && resource->mean) {
                sums[cell] += value * shared_ms;
                weights[cell] += shared_ms;
                cells[cell] = (sums[cell] + weights[cell] - 1) / weights[cell];
            } else if (shared_ms > 0) {
                cells[cell] = max_i64(cells[cell], value);
            }
        }
    }
}

/* The lowest level is for nothing at all, and a time that was not measured stays blank. */
static void add_sparkline(struct table *table, const struct sheet *sheet,
                          const struct resource *resource, int64_t top)
{
    static const char *const levels[][N_LEVELS] = {{"_", ".", ":", "-", "=", "+", "*", "#"},
                                                   {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    int64_t cells[MOST_SPARK_WIDTH], n_known = sheet->n_cells;
    auto_buf struct buf line = {0};

    resample(sheet, resource, cells);
    while (n_known && cells[n_known - 1] < 0)
        n_known--;
    top = max_i64(top, 1);
    for (int64_t i = 0; i < n_known; i++)
        buf_puts(&line, cells[i] < 0
                            ? " "
                            : levels[output_takes_utf8()]
                                    [(min_i64(cells[i], top) * (N_LEVELS - 1) + top - 1) / top]);
    table_add(table, CYAN, "%s", buf_text(&line));
}

static void add_figure(struct table *table, const struct resource *resource, int64_t figure)
{
    table_add(table, PLAIN, "%s",
              figure == NONE ? "-" : use_spelt_out(resource->format, figure).text);
}

static void add_resource(struct table *table, const struct sheet *sheet,
                         const struct resource *resource)
{
    int64_t now = json_int_at(sheet->usage, resource->now);
    int64_t peak = resource->peak ? json_int_at(sheet->usage, resource->peak)
                                  : max_i64(highest(sheet, resource->figure), now);

    table_add(table, BOLD, "%s", resource->label);
    add_figure(table, resource, sheet->running ? now : NONE);
    add_figure(table, resource, resource->mean ? json_int_at(sheet->usage, resource->mean) : NONE);
    add_figure(table, resource, peak);
    add_figure(table, resource, resource->request > 0 ? resource->request : NONE);
    add_figure(table, resource, resource->limit > 0 ? resource->limit : NONE);
    add_sparkline(table, sheet, resource,
                  resource->format == use_percent ? 100 : max_i64(peak, resource->request));
}

/* Requests are what the attempt booked. The host's limits are known only for the latest. */
static void add_resources(struct page *page, const struct sheet *sheet, const json_t *attempt,
                          const json_t *limits)
{
    const json_t *member = json_array_get(json_at(attempt, "members"), 0);
    const json_t *gpu = json_array_get(json_at(member, "gpus"), 0);
    const struct resource resources[] = {
        {"GPU memory", use_bytes, "gpu_memory_bytes", .now = "gpu.memory_bytes",
         .peak = "gpu.peak_memory_bytes", .request = json_int_at(gpu, "request_mib") * MIB,
         .limit = json_int_at(gpu, "limit_mib") * MIB},
        {"GPU util", use_percent, "gpu_utilization", .now = "gpu.utilization",
         .mean = "gpu.mean_utilization"},
        {"CPU cores", use_cores, "cpu_millis", .now = "cpu.millis", .mean = "cpu.mean_millis",
         .request = json_int_at(member, "cpu_millis"),
         .limit = json_int_at(limits, "cpu.limit_millis")},
        {"Memory", use_bytes, "memory_bytes", .now = "memory.bytes", .peak = "memory.peak_bytes",
         .request = json_int_at(member, "memory_bytes"),
         .limit = json_int_at(limits, "memory.limit_bytes")},
        {"Disk", use_bytes, "disk_bytes", .now = "disk.bytes", .peak = "disk.peak_bytes",
         .request = json_int_at(member, "disk_bytes"), .limit = json_int_at(member, "disk_bytes")},
    };
    struct word span = quantity_approximate_duration(sheet->to_ms - sheet->from_ms);
    struct word history = json_array_size(sheet->points) ? word_format("HISTORY (%s)", span.text)
                                                         : word_format("NO HISTORY");
    struct table table = {0};

    table_head(
        &table,
        word_format("RESOURCE\t>NOW\t>MEAN\t>PEAK\t>REQUEST\t>LIMIT\t%s", history.text).text);
    for (size_t i = 0; i < ARRAY_LEN(resources); i++)
        if (gpu || !text_after(resources[i].now, "gpu."))
            add_resource(&table, sheet, &resources[i]);
    page_add_table(
        page, &table,
        word_format("LIMIT\t%s\t%s", sheet->running ? "MEAN" : "NOW", history.text).text);
    if (json_array_size(sheet->points) && (!page->width || page->width >= WIDTH_BESIDE_SPARK))
        page_add_line(page, DIM, "Full height is the request, or the peak if that is more.");
}

static void add_heading(struct page *page, const json_t *workload, int64_t number)
{
    const char *reason = json_text_at(workload, "reason"), *state = json_text_at(workload, "state");
    int64_t n_attempts = json_int_at(workload, "attempt");

    page_add_line(page, BOLD, "%s (id %" PRId64 "%s): %s%s, %s", json_text_at(workload, "name"),
                  json_int_at(workload, "id"),
                  json_flag_at(workload, "simulated") ? ", simulated" : "", state,
                  *reason && !text_equal(reason, state) ? word_format(" (%s)", reason).text : "",
                  phrase_elapsed(workload).text);
    page_add_paragraph(page, PLAIN, json_text_at(workload, "message"));
    if (n_attempts > 1)
        page_add_line(page, PLAIN, "Attempt %" PRId64 " of %" PRId64 ":", number, n_attempts);
}

static void add_gpus(struct page *page, const json_t *workload)
{
    const json_t *gpus = json_at(workload, "gpus");
    json_t *gpu;
    size_t i;

    json_array_foreach(gpus, i, gpu) {
        auto_free char *booking = phrase_booking(workload, gpu);

        if (json_array_size(gpus) == 1 || phrase_state(workload) != STATE_RUNNING)
            page_add_line(page, PLAIN, "On %s: %s", json_text_at(gpu, "node"), booking);
        else
            page_add_line(page, PLAIN, "On %s: %s; uses %s, utilization %s",
                          json_text_at(gpu, "node"), booking,
                          use_spelt_out(use_mib, json_int_at(gpu, "used_mib")).text,
                          use_spelt_out(use_percent, json_int_at(gpu, "utilization")).text);
    }
    if (json_array_size(gpus) > 1)
        page_add_line(page, DIM, "GPU memory is that of the fullest, and utilization their mean.");
}

void top_add_job(struct page *page, const json_t *workload)
{
    int64_t number = json_int_at(workload, "history.attempt");
    int64_t room = page->width ? (int64_t)page->width - WIDTH_BESIDE_SPARK : USUAL_SPARK_WIDTH;
    const json_t *attempt = attempt_numbered(workload, number);
    const json_t *points = json_at(workload, "history.points"), *first = json_array_get(points, 0);
    bool is_latest = number == json_int_at(workload, "attempt");
    bool running = is_latest && (phrase_state(workload) == STATE_RUNNING ||
                                 phrase_state(workload) == STATE_STARTING);
    struct sheet sheet = {.usage = json_at(running ? workload : attempt, "usage"),
                          .points = points,
                          .running = running,
                          .from_ms = end_of(first) - json_int_at(first, "span_ms"),
                          .to_ms = end_of(json_array_get(points, json_array_size(points) - 1)),
                          .n_cells = min_i64(max_i64(room, LEAST_SPARK_WIDTH), MOST_SPARK_WIDTH)};
    json_t *alert;
    size_t i;

    add_heading(page, workload, number);
    if (attempt)
        add_resources(page, &sheet, attempt, is_latest ? json_at(workload, "resources") : NULL);
    else if (number == 0)
        page_add_line(page, PLAIN, "It has not run, so it has used nothing.");
    else
        page_add_line(page, PLAIN, "Only the latest attempts can be shown.");
    if (is_latest)
        add_gpus(page, workload);
    json_array_foreach(json_at(workload, "alerts"), i, alert) {
        auto_free char *text =
            xasprintf("%s: %s", json_text_at(alert, "kind"), json_text_at(alert, "message"));

        if (alert_is_firing(alert))
            page_add_paragraph(page, YELLOW, text);
    }
}
