/* The limit on a user's unfinished workloads, which the server keeps in memory. */
#include "control/private.h"
#include "model/field.h"

#include <inttypes.h>

#define KIB_PER_WEIGHT 16

int64_t spec_text_bytes(const struct spec *spec)
{
    size_t bytes = 0;

    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        const struct strv *list = field_slot(field, spec);
        char *const *text = field_slot(field, spec);

        if (field->kind == FIELD_TEXT && *text)
            bytes += strlen(*text);
        /* The array waits on behalf of its members. */
        for (size_t i = 0; field->kind == FIELD_LIST && list != &spec->after && i < list->count;
             i++)
            bytes += strlen(list->items[i]) + BYTES_PER_STRING;
    }
    return (int64_t)bytes;
}

int64_t weight_of(const struct spec *spec)
{
    return 1 + spec_text_bytes(spec) / 1024 / KIB_PER_WEIGHT;
}

int weight_check(const struct control *control, uid_t uid, struct error *err)
{
    int64_t limit = control->settings.workload_limit, weight = 0;

    if (control->live_weight <= limit)
        return 0;
    for (size_t i = 0; i < control->n_live; i++)
        if (control->live[i]->workload->uid == uid)
            weight += control->live[i]->weight;
    if (weight <= limit)
        return 0;
    return error_refuse(
        err, EBUSY,
        "you would have %" PRId64 " unfinished workloads, and the most is %" PRId64
        ". One counts once more for each %d KiB of its command and variables. Wait "
        "for some, cancel some, or ask an admin to raise the setting workload-limit.",
        weight, limit, KIB_PER_WEIGHT);
}
