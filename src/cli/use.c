#include "cli/use.h"

#include "cli/phrase.h"

#include <inttypes.h>

struct word use_bytes(int64_t bytes)
{
    return bytes < 0 ? word_format("?") : quantity_approximate_bytes(bytes);
}

struct word use_mib(int64_t mib)
{
    return use_bytes(mib < 0 ? UNSET : mib * MIB);
}

/* Rounded up to hundredths, so that a little is not shown as none. */
struct word use_cores(int64_t millis)
{
    return millis < 0 ? word_format("?") : quantity_format_thousandths((millis + 9) / 10 * 10);
}

struct word use_percent(int64_t percent)
{
    return percent < 0 ? word_format("?") : word_format("%" PRId64 "%%", percent);
}

struct word use_spelt_out(use_format *format, int64_t figure)
{
    return figure < 0 ? word_format("unknown") : format(figure);
}

static const struct {
    const char *used, *booked, *free;
} glyphs[] = {[false] = {"█", "░", "·"}, [true] = {"#", "=", "."}};

/* Anything at all gets a cell. */
static int64_t cells_of(int64_t part, const struct bar *bar)
{
    int64_t width = (int64_t)bar->width;

    if (part <= 0 || bar->whole <= 0)
        return 0;
    return max_i64(1, (min_i64(part, bar->whole) * width + bar->whole / 2) / bar->whole);
}

char *use_bar(struct bar bar)
{
    int64_t used = cells_of(bar.used, &bar), booked = cells_of(bar.booked, &bar);
    struct buf text = {0};

    buf_puts(&text, bar.part_of_card ? " " : "[");
    for (int64_t i = 0; i < (int64_t)bar.width; i++)
        buf_puts(&text, i < used           ? glyphs[bar.ascii].used
                        : i < booked       ? (bar.used < 0 ? "?" : glyphs[bar.ascii].booked)
                        : bar.part_of_card ? ""
                                           : glyphs[bar.ascii].free);
    buf_puts(&text, bar.part_of_card ? "" : "]");
    return buf_take(&text);
}

struct word use_bar_legend(bool ascii)
{
    return word_format("%s used  %s booked but unused  %s free  ? unknown", glyphs[ascii].used,
                       glyphs[ascii].booked, glyphs[ascii].free);
}

/* Of each GPU. It is known in MiB only once the workload has a card. */
static int64_t gpu_request_bytes(const json_t *workload)
{
    int64_t mib = json_int_at(json_array_get(json_at(workload, "gpus"), 0), "request_mib");

    return mib >= 0 ? mib * MIB : json_int_at(workload, "resources.gpu.memory_request_bytes");
}

static void add_pair(struct table *table, const json_t *workload, use_format *format,
                     const char *const paths[2], int64_t request)
{
    bool finished = workload_state_is_final(phrase_state(workload));
    bool ran = !phrase_is_array(workload) && json_array_size(json_at(workload, "attempts")) &&
               phrase_state(workload) != STATE_PENDING && phrase_state(workload) != STATE_SUSPENDED;
    int64_t used = json_int_at(json_at(workload, "usage"), paths[finished]);

    table_add(table, PLAIN, "%s%s%s", ran ? format(used).text : "-", request >= 0 ? "/" : "",
              request >= 0 ? format(request).text : "");
}

void use_add_cells(struct table *table, const json_t *workload)
{
    static const char *const gpu_memory[] = {"gpu.memory_bytes", "gpu.peak_memory_bytes"};
    static const char *const gpu_time[] = {"gpu.utilization", "gpu.mean_utilization"};
    static const char *const cpu[] = {"cpu.millis", "cpu.mean_millis"};
    static const char *const memory[] = {"memory.bytes", "memory.peak_bytes"};
    static const char *const disk[] = {"disk.bytes", "disk.peak_bytes"};
    const json_t *asked = json_at(workload, "resources");

    if (json_int_at(asked, "gpu.count") > 0) {
        add_pair(table, workload, use_bytes, gpu_memory, gpu_request_bytes(workload));
        add_pair(table, workload, use_percent, gpu_time, UNSET);
    } else {
        table_add(table, PLAIN, "-");
        table_add(table, PLAIN, "-");
    }
    add_pair(table, workload, use_cores, cpu, json_int_at(asked, "cpu.request_millis"));
    add_pair(table, workload, use_bytes, memory, json_int_at(asked, "memory.request_bytes"));
    add_pair(table, workload, use_bytes, disk, json_int_at(asked, "disk.size_bytes"));
}

void use_add_firing_alerts(struct buf *text, const json_t *workload)
{
    const char *separator = "alert: ";
    json_t *alert;
    size_t i;

    json_array_foreach(json_at(workload, "alerts"), i, alert) {
        if (alert_is_firing(alert)) {
            buf_printf(text, "%s%s", separator, json_text_at(alert, "kind"));
            separator = ", ";
        }
    }
}
