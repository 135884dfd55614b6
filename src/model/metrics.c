#include "model/metrics.h"

#include "model/quantity.h"

#include <inttypes.h>

struct subject subject_within(const struct subject *parent, const char *prefix, ...)
{
    json_t *labels = parent->labels ? json_copy(parent->labels) : json_object();
    va_list pairs;

    va_start(pairs, prefix);
    for (const char *name; (name = va_arg(pairs, const char *));)
        json_object_set_new(labels, name, json_text(va_arg(pairs, const char *) ?: ""));
    va_end(pairs);
    return (struct subject){parent->families, prefix, labels};
}

void subject_clear(struct subject *subject)
{
    json_decref(take_ptr(&subject->labels));
}

static json_t *in_base_unit(int64_t value, enum metric_scale scale)
{
    static const double divisors[] = {
        [IN_PERCENT] = 1e2, [IN_THOUSANDTHS] = 1e3, [IN_MILLIONTHS] = 1e6};

    if (scale == IN_ONES)
        return json_integer(value);
    if (scale == IN_MIB)
        return json_integer(min_i64(value, QUANTITY_MAX_BYTES / MIB) * MIB);
    return json_real((double)value / divisors[scale]);
}

void metric_add(const struct subject *subject, const char *name, int64_t value,
                enum metric_scale scale, const char *help)
{
    struct word full = word_format("gpuslice_%s%s", subject->prefix, name);
    json_t *family = json_object_get(subject->families, full.text);

    if (!family) {
        family = json_pack("{ss ss ss s[]}", "name", full.text, "type",
                           text_ends_with(name, "_total") ? "counter" : "gauge", "help", help,
                           "samples");
        json_object_set_new(subject->families, full.text, family);
    }
    if (value >= 0)
        json_array_append_new(json_object_get(family, "samples"),
                              json_pack("{so so}", "labels",
                                        json_incref(subject->labels) ?: json_object(), "value",
                                        in_base_unit(value, scale)));
}

json_t *metrics_to_list(const json_t *families)
{
    json_t *list = json_array(), *family;
    const char *name;

    json_object_foreach((json_t *)families, name, family)
        json_array_append(list, family);
    return list;
}

/* The format lets other control characters through, but it is also printed on terminals. */
static void add_label_value(struct buf *out, const char *value)
{
    auto_buf struct buf printable = {0};

    text_add_printable(&printable, value);
    for (const char *rest = buf_text(&printable); *rest;) {
        size_t plain = strcspn(rest, "\\\"");

        buf_add(out, rest, plain);
        rest += plain;
        if (*rest)
            buf_add(out, (char[]){'\\', *rest++}, 2);
    }
}

static void add_sample(struct buf *out, const char *name, const json_t *sample)
{
    json_t *labels = json_object_get(sample, "labels"), *value = json_object_get(sample, "value");
    const char *separator = "{", *label;
    json_t *text;

    buf_puts(out, name);
    json_object_foreach(labels, label, text) {
        buf_puts(out, separator);
        buf_puts(out, label);
        buf_puts(out, "=\"");
        add_label_value(out, json_string_value(text));
        separator = "\",";
    }
    if (json_object_size(labels))
        buf_puts(out, "\"}");
    if (json_is_integer(value))
        buf_printf(out, " %" PRId64 "\n", (int64_t)json_integer_value(value));
    else
        buf_printf(out, " %.15g\n", json_real_value(value));
}

void metrics_to_text(const json_t *families, struct buf *out)
{
    const char *name;
    json_t *family;

    json_object_foreach((json_t *)families, name, family) {
        const json_t *samples = json_object_get(family, "samples");

        buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, json_text_at(family, "help"), name,
                   json_text_at(family, "type"));
        for (size_t i = 0; i < json_array_size(samples); i++)
            add_sample(out, name, json_array_get(samples, i));
    }
}
