#include "executor/attempt.h"

#include <stdio.h>

/* The job can write the file too, so only short texts are taken from it. */
json_t *attempt_alerts(const json_t *notes, size_t attempt, struct verdict *verdict)
{
    json_t *alerts = json_array();

    for (size_t i = 0; i < json_array_size(notes) && i < WORKLOAD_MAX_ALERTS; i++) {
        const json_t *note = json_array_get(notes, i);
        struct verdict said = {.peak_mib = json_int_at(note, "peak_mib")};

        snprintf(said.reason, sizeof(said.reason), "%s", json_text_at(note, "kind"));
        snprintf(said.message, sizeof(said.message), "%s", json_text_at(note, "message"));
        json_array_append_new(alerts, json_pack("{so so so si}", "kind", json_text(said.reason),
                                                "message", json_text(said.message), "at",
                                                json_textf("%.32s", json_text_at(note, "at")),
                                                "attempt", (int)attempt));
        if (json_flag_at(note, "ends"))
            *verdict = said;
    }
    return alerts;
}
