/* The catalog: targets, which are models, and configs, which are the shapes of job that admins
 * offer. An entry is kept as checked JSON, under the names that NeMo Customizer's API uses. */
#pragma once

#include "model/spec.h"

#define CATALOG_DEFAULT_NAMESPACE "default"
#define CATALOG_MAX_NAME_LENGTH 255
#define CATALOG_MAX_ENTRY_BYTES (128 * 1024)
#define CATALOG_MAX_ENTRIES 2000 /* of each kind */

enum catalog_kind {
    CATALOG_TARGET,
    CATALOG_CONFIG,
    N_CATALOG_KINDS
};

static inline const char *catalog_kind_name(enum catalog_kind kind)
{
    return kind == CATALOG_TARGET ? "target" : "config";
}

/* Checks a document, in any spelling, and gives the entry. With `old`, the document is a change to
 * that, in which null removes a field. An error's field is a path: "training_options[0].num_gpus".
 *
 * A config's "target" is left as it was given: a name, or a target's document. */
int catalog_read(enum catalog_kind kind, const json_t *old, const json_t *document,
                 json_t **ret_entry, struct error *err);

/* "NAMESPACE/NAME". */
NEVER_NULL char *catalog_key(const json_t *entry);

/* Whether two spellings mean one field: "node_selectors" and "nodeSelectors". */
bool catalog_same_key(const char *a, const char *b);

/* An entry with its defaults filled in, as NeMo's client expects it. `target` may be NULL. */
json_t *target_show(const json_t *target);
json_t *config_show(const json_t *config, const json_t *target);

/* The one training option that has these types, either of which may be NULL. For a config without
 * options, and with no type asked for, that is NULL. */
int config_find_option(const json_t *config, const char *training_type, const char *finetuning_type,
                       const json_t **ret_option, struct error *err);

/* "sft/lora". */
struct word config_option_name(const json_t *option);

/* Fills an empty spec with what a job gets: checked resources, with nodes, selectors and
 * tolerations, and whichever of image, command, env and volumes are stated. `option` may be NULL.
 * The spec must be cleared even on failure. */
int config_to_spec(const json_t *config, const json_t *option, struct spec *spec,
                   struct error *err);

/* Adds a sentence for each field that is kept for NeMo's clients and does nothing here. */
void config_add_warnings(const json_t *config, struct buf *warnings);
