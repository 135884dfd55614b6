/* What a job should ask for, from the runs of its name. */
#pragma once

#include "sizing/advice/forecast.h"
#include "sizing/advice/request.h"

struct advice {
    struct spec spec; /* the one that was asked about, with the resources that it should have */
    struct forecast gpu, memory;
    int64_t cpu_millis; /* what it used when it was busy, or UNSET */
    int64_t n_gpus_used;
    int64_t gpu_bytes, memory_bytes;    /* what the spec has; UNSET where that stays as it was */
    bool follows_slice, seen_to_follow; /* without the second, only its command says so */
    bool sized_by_time;                 /* its utilization calls for more than its memory */
};

#define auto_advice __attribute__((cleanup(advice_clear)))

/* `asked` must have been checked. If it has no GPU, it is taken to want the latest run's. */
struct advice advice_make(const struct history *history, const struct spec *asked,
                          const struct site *site);

static inline void advice_clear(struct advice *advice)
{
    spec_clear(&advice->spec);
}

/* Whether it rests on more than runs that were cut short, which may not have reached their peak. */
bool advice_is_founded(const struct history *history);

/* explain.c. Sentences on what is special about it. */
json_t *advice_notes(const struct advice *advice, const struct history *history,
                     const struct spec *asked);

/* With its grounds, the alternatives and the hours saved, as the API shows it. */
json_t *advice_to_json(const struct advice *advice, const struct history *history,
                       const struct spec *asked, const struct site *site);
