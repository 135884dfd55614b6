/* Short texts about a workload, from its JSON. */
#pragma once

#include "cli/output.h"
#include "model/workload.h"

static inline enum workload_state phrase_state(const json_t *workload)
{
    return workload_state_named(json_text_at(workload, "state"));
}

static inline bool phrase_is_array(const json_t *workload)
{
    return json_is_object(json_at(workload, "members"));
}

/* A field that holds an id, as text for a key. */
struct word phrase_id(const json_t *workload, const char *field);

enum colour phrase_colour(const json_t *workload);

/* "0.25", "A100:2" or "-". */
struct word phrase_gpu_request(const json_t *workload);

/* "lab1:0,1" */
struct word phrase_place(const json_t *workload);

/* How long it has waited, has run, or ran. */
struct word phrase_elapsed(const json_t *workload);

/* "10110 MiB of GPU 0 (A100 40G, simulated)" */
char *phrase_booking(const json_t *workload, const json_t *booking);

/* "bert runs on ...", "bert is waiting. ...", "bert failed: ..." */
char *phrase_news(const json_t *workload);
