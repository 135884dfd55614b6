#include "model/usage.h"

struct figure {
    const char *key;
    size_t offset;
};

#define OF_READING(member)                             \
    {                                                  \
#member, offsetof(struct host_reading, member) \
    }
#define OF_USAGE(member)                        \
    {                                           \
#member, offsetof(struct usage, member) \
    }

static const struct figure reading_figures[] = {OF_READING(cpu_ms),
                                                OF_READING(memory_bytes),
                                                OF_READING(spike_bytes),
                                                OF_READING(memory_peak_bytes),
                                                OF_READING(disk_bytes),
                                                OF_READING(disk_peak_bytes),
                                                {0}};

static const struct figure usage_figures[] = {OF_USAGE(cpu_ms),
                                              OF_USAGE(cpu_busy_millis),
                                              OF_USAGE(memory_peak_bytes),
                                              OF_USAGE(disk_peak_bytes),
                                              OF_USAGE(gpu_busy_ms),
                                              OF_USAGE(gpu_measured_ms),
                                              OF_USAGE(gpu_wanted_bytes),
                                              OF_USAGE(memory_limit_bytes),
                                              OF_USAGE(accounted_ms),
                                              {0}};

static json_t *write_figures(const struct figure *figures, const void *record)
{
    json_t *document = json_object();

    for (; figures->key; figures++) {
        int64_t value = *(const int64_t *)((const char *)record + figures->offset);

        if (value != UNSET)
            json_object_set_new_nocheck(document, figures->key, json_integer(value));
    }
    return document;
}

static void read_figures(const struct figure *figures, void *record, const json_t *document)
{
    for (; figures->key; figures++) {
        const json_t *value = json_object_get(document, figures->key);

        *(int64_t *)((char *)record + figures->offset) =
            json_is_integer(value)
                ? max_i64(UNSET, min_i64(json_integer_value(value), QUANTITY_MAX_BYTES))
                : UNSET;
    }
}

struct host_reading host_reading_unknown(void)
{
    return host_reading_from_json(NULL);
}

json_t *host_reading_to_json(const struct host_reading *reading)
{
    return write_figures(reading_figures, reading);
}

struct host_reading host_reading_from_json(const json_t *document)
{
    struct host_reading reading = {0};

    read_figures(reading_figures, &reading, document);
    return reading;
}

struct present_use present_use_unknown(void)
{
    return (struct present_use){UNSET, UNSET, UNSET, UNSET, UNSET, UNSET};
}

struct usage usage_unknown(void)
{
    return usage_from_stored(NULL);
}

json_t *usage_to_stored(const struct usage *usage)
{
    return write_figures(usage_figures, usage);
}

struct usage usage_from_stored(const json_t *document)
{
    struct usage usage = {0};

    read_figures(usage_figures, &usage, document);
    return usage;
}

int64_t usage_mean_utilization(const struct usage *usage)
{
    if (usage->gpu_measured_ms <= 0)
        return UNSET;
    return (usage->gpu_busy_ms * 100 + usage->gpu_measured_ms / 2) / usage->gpu_measured_ms;
}
