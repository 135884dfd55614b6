#include "model/curve.h"

#include "base/clock.h"

/* So that a figure times a span fits in 128 bits with room to spare, and a sum of spans in 64. */
#define MAX_PACKED_NUMBER (1LL << 50)

static void merge_into(struct point *earlier, const struct point *later)
{
    for (int i = 0; i < CURVE_N_FIGURES; i++) {
        int64_t a = earlier->of[i], b = later->of[i], span_ms = earlier->span_ms + later->span_ms;

        if (i >= CURVE_N_RATES)
            earlier->of[i] = max_i64(a, b);
        else if (a == UNSET || b == UNSET)
            earlier->of[i] = earlier->span_ms > later->span_ms ? a : b;
        else
            earlier->of[i] = (int64_t)(((__int128)a * earlier->span_ms +
                                        (__int128)b * later->span_ms + span_ms / 2) /
                                       span_ms);
    }
    earlier->span_ms += later->span_ms;
    earlier->at_ms = max_i64(earlier->at_ms, later->at_ms);
}

/* Merges the neighbours that are shortest for their age. A gap between them counts as length. */
static void thin(struct curve *curve)
{
    struct point *points = curve->points;
    int64_t now_ms = points[curve->count - 1].at_ms;
    double least = 0;
    size_t chosen = 0;

    for (size_t i = 0; i + 2 < curve->count; i++) {
        double length = (double)(points[i + 1].at_ms - points[i].at_ms + points[i].span_ms);
        double cost = length / (double)(now_ms - points[i + 1].at_ms + 1);

        if (i == 0 || cost < least) {
            least = cost;
            chosen = i;
        }
    }
    merge_into(&points[chosen], &points[chosen + 1]);
    curve->count--;
    memmove(&points[chosen + 1], &points[chosen + 2],
            (curve->count - chosen - 1) * sizeof(*points));
}

void curve_add(struct curve *curve, struct point point)
{
    point.span_ms = max_i64(1, point.span_ms);
    if (curve->count && point.at_ms <= curve->points[curve->count - 1].at_ms) {
        merge_into(&curve->points[curve->count - 1], &point);
        return;
    }
    if (curve->count == CURVE_MAX_POINTS)
        thin(curve);
    if (curve->count % 20 == 0)
        curve->points = xreallocarray(curve->points, curve->count + 20, sizeof(point));
    curve->points[curve->count++] = point;
}

void curve_clear(struct curve *curve)
{
    free(curve->points);
    *curve = (struct curve){0};
}

int64_t curve_mean(const struct curve *curve, enum curve_figure rate, int64_t since_ms)
{
    __int128 sum = 0;
    int64_t measured_ms = 0;

    for (size_t i = curve->count; i-- > 0 && curve->points[i].at_ms > since_ms;) {
        const struct point *point = &curve->points[i];
        int64_t span_ms = min_i64(point->span_ms, point->at_ms - since_ms);

        if (point->of[rate] != UNSET) {
            sum += (__int128)point->of[rate] * span_ms;
            measured_ms += span_ms;
        }
    }
    if (!measured_ms || measured_ms < (curve->points[curve->count - 1].at_ms - since_ms) / 10 * 9)
        return UNSET;
    return (int64_t)(sum / measured_ms);
}

struct weighted {
    int64_t value, span_ms;
};

static int compare_values(const void *a, const void *b)
{
    int64_t of_a = ((const struct weighted *)a)->value, of_b = ((const struct weighted *)b)->value;

    return (of_a > of_b) - (of_a < of_b);
}

int64_t curve_percentile(const struct curve *curve, enum curve_figure figure, int percent)
{
    struct weighted known[CURVE_MAX_POINTS];
    int64_t total_ms = 0, passed_ms = 0;
    size_t count = 0;

    for (size_t i = 0; i < curve->count; i++) {
        if (curve->points[i].of[figure] != UNSET) {
            known[count++] =
                (struct weighted){curve->points[i].of[figure], curve->points[i].span_ms};
            total_ms += curve->points[i].span_ms;
        }
    }
    qsort(known, count, sizeof(*known), compare_values);
    for (size_t i = 0; i < count; i++) {
        passed_ms += known[i].span_ms;
        if ((__int128)passed_ms * 100 >= (__int128)total_ms * percent)
            return known[i].value;
    }
    return UNSET;
}

/* Seven bits to a byte, the lowest first. One is added, to make room for UNSET. */
static void pack_number(struct buf *out, int64_t number)
{
    uint64_t rest = (uint64_t)(min_i64(number, MAX_PACKED_NUMBER) + 1);
    unsigned char bytes[10];
    size_t length = 0;

    for (; rest >= 0x80; rest >>= 7)
        bytes[length++] = rest | 0x80;
    bytes[length++] = rest;
    buf_add(out, bytes, length);
}

void curve_pack(const struct curve *curve, struct buf *out)
{
    pack_number(out, CURVE_N_FIGURES);
    for (size_t i = 0; i < curve->count; i++) {
        const struct point *point = &curve->points[i];

        pack_number(out, point->at_ms - (i ? point[-1].at_ms : 0));
        pack_number(out, point->span_ms);
        for (int figure = 0; figure < CURVE_N_FIGURES; figure++)
            pack_number(out, point->of[figure]);
    }
}

struct unpacking {
    const unsigned char *at;
    size_t left;
    bool damaged;
};

static int64_t unpack_number(struct unpacking *from)
{
    uint64_t number = 0;

    for (int shift = 0; shift < 56 && from->left; shift += 7) {
        from->left--;
        number |= (uint64_t)(*from->at & 0x7f) << shift;
        if (!(*from->at++ & 0x80))
            return min_i64((int64_t)number - 1, MAX_PACKED_NUMBER);
    }
    from->damaged = true;
    return UNSET;
}

/* The count of figures comes first, so that a later version can add one. */
struct curve curve_unpack(const void *bytes, size_t length)
{
    struct unpacking from = {bytes, length};
    int64_t n_figures = unpack_number(&from), at_ms = 0;
    struct curve curve = {0};

    while (from.left && !from.damaged && curve.count < CURVE_MAX_POINTS) {
        int64_t step_ms = unpack_number(&from);
        struct point point = {at_ms += step_ms, unpack_number(&from)};

        from.damaged |= step_ms <= 0;
        for (int64_t i = 0; i < max_i64(n_figures, CURVE_N_FIGURES) && !from.damaged; i++) {
            int64_t number = i < n_figures ? unpack_number(&from) : UNSET;

            if (i < CURVE_N_FIGURES)
                point.of[i] = number;
        }
        if (!from.damaged)
            curve_add(&curve, point);
    }
    return curve;
}

static json_t *bytes_to_json(int64_t count, int64_t unit)
{
    return json_optional(count == UNSET ? UNSET : min_i64(count, QUANTITY_MAX_BYTES / unit) * unit);
}

json_t *curve_to_json(const struct curve *curve, int64_t since_ms)
{
    json_t *list = json_array();

    for (size_t i = 0; i < curve->count; i++) {
        const struct point *point = &curve->points[i];
        int64_t utilization = point->of[CURVE_GPU_UTILIZATION];

        if (point->at_ms > since_ms)
            json_array_append_new(
                list,
                json_pack("{ss sI so so so so so}", "at", clock_format(point->at_ms).text,
                          "span_ms", (json_int_t)point->span_ms, "cpu_millis",
                          json_optional(point->of[CURVE_CPU_MILLIS]), "memory_bytes",
                          bytes_to_json(point->of[CURVE_MEMORY_KIB], 1024), "disk_bytes",
                          bytes_to_json(point->of[CURVE_DISK_KIB], 1024), "gpu_memory_bytes",
                          bytes_to_json(point->of[CURVE_GPU_MEMORY_MIB], MIB), "gpu_utilization",
                          json_optional(utilization == UNSET ? UNSET : (utilization + 5) / 10)));
    }
    return list;
}
