/* What is posted: "text" for Slack and its like, and "gpuslice" for programs. docs/webhook.md has
 * the fields. */
#pragma once

#include "model/workload.h"

json_t *message_of_alert(const struct workload *workload, const json_t *alert, int64_t now_ms);
json_t *message_of_test(const char *user, bool simulated, int64_t now_ms);

static inline int64_t message_id(const json_t *message)
{
    return json_int_at(message, "gpuslice.id");
}

static inline void message_set_id(json_t *message, int64_t id)
{
    json_put(message, "gpuslice.id", json_integer(id));
}

int64_t message_created_ms(const json_t *message);
