/* What the files of the catalog share. */
#pragma once

#include "model/catalog/catalog.h"

/* Gives the value as it is kept. The message leaves naming the value to the caller. */
typedef int value_reader(const json_t *value, json_t **ret_value, struct error *err);

/* A member of an object, which is read by the first of `read`, `choices`, `members` and `most` that
 * is set. With none it is ignored: the server states it. A table ends with a row without a name. */
struct key {
    const char *name; /* "node_selectors", which is also found as "nodeSelectors" */
    value_reader *read;
    const char *const *choices; /* ends with NULL */
    const struct key *members;
    int64_t least, most; /* of a whole number */
    bool is_list;        /* of such values. One alone is a list too */
    bool required;
};

#define REQUIRED_AFFINITY "requiredDuringSchedulingIgnoredDuringExecution"
#define PREFERRED_AFFINITY "preferredDuringSchedulingIgnoredDuringExecution"
#define MAX_LIST_ITEMS 64
#define MAX_FREE_DEPTH 24 /* within a value that is not ours to read */

/* keys.c. Nulls are kept, for keys_merge. */
int keys_read(const struct key *keys, const json_t *object, json_t **ret_object, struct error *err);
int keys_require(const struct key *keys, const json_t *object, struct error *err);

/* Replaces members, and removes those that are null. */
void keys_merge(json_t *object, const json_t *change);

/* Puts a step in front of the error's field. keys_explain then puts the field in the message. */
int keys_blame(struct error *err, const char *step);
int keys_explain(struct error *err);

value_reader value_text, value_switch, value_object, value_text_map, value_name, value_namespace;

/* target.c and config.c. `entry` is empty, or a copy of the one that is changed. */
extern const char *const precisions[], *const training_types[], *const finetuning_types[];
extern const struct key ownership_keys[];
int target_change(json_t *entry, const json_t *document, struct error *err);
int config_change(json_t *entry, const json_t *document, struct error *err);

/* placement.c. `holder` is a pod_spec or a training option, and may be NULL. */
extern const struct key pod_spec_keys[];
value_reader value_selectors, value_toleration;
int placement_add(const json_t *holder, struct resources *resources, struct error *err);

/* shape.c: the part of a config that becomes a spec. */
value_reader value_resources, value_image, value_command, value_env, value_volumes;

/* Makes change["resources"] say all that is to hold: what it states, laid over the old. */
int shape_lay_resources(const json_t *old, json_t *change, struct error *err);

/* The option's parallel sizes must divide its GPUs. Gives the size that is left for data. */
int shape_divide(const json_t *option, const struct resources *resources, int64_t *ret_data_size,
                 struct error *err);
