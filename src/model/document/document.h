/* The documents of a YAML or JSON file, with the place of every key and value.
 *
 * Scalars stay text as written: only the field that takes one knows whether 1.10 is a number. */
#pragma once

#include "base/json.h"

#define DOCUMENT_MAX_FILE_MIB 4
#define DOCUMENT_MAX_EXPANDED_MIB 16 /* with every alias written out */
#define DOCUMENT_MAX_DEPTH 32

/* Counted from 1, in characters. */
struct place {
    const char *file;
    int line, column;
};

#define place_prefix(err, at) error_prefix(err, "%s:%d:%d: ", (at).file, (at).line, (at).column)
#define place_refuse(err, at, ...) \
    (error_set(err, true, EINVAL, __VA_ARGS__), place_prefix(err, at))

enum item_kind {
    ITEM_NULL,
    ITEM_TEXT,
    ITEM_LIST,
    ITEM_MAP
};

struct entry {
    const struct item *key; /* NULL in a list */
    const struct item *value;
};

/* Aliases and merge keys are already resolved. */
struct item {
    enum item_kind kind;
    struct place place;
    char *text; /* of YAML's null too: "", "~" or "null" */
    bool bare;  /* it has no quotes */
    struct entry *entries;
    size_t count;
};

struct documents {
    const struct item *list; /* of those that are not empty */
    struct draft *owned;
};

#define auto_documents __attribute__((cleanup(documents_clear)))

/* Takes UTF-8, UTF-16 and UTF-32. Places borrow `file`. The result must be cleared even on
 * failure. */
int documents_read(struct documents *documents, const char *file, const char *bytes, size_t length,
                   struct error *err);
void documents_clear(struct documents *documents);

/* NULL if `map` is no map, or lacks the key. */
const struct entry *item_find(const struct item *map, const char *key);

/* Every scalar but null becomes a string. */
NEVER_NULL json_t *item_to_json(const struct item *item);

/* For what is passed on to others: without quotes, numbers, true and false are just that. */
NEVER_NULL json_t *item_to_typed_json(const struct item *item);

/* In ASCII, and with quotes wherever a reader could take a string for something else. */
NEVER_NULL char *document_to_yaml(const json_t *value);
