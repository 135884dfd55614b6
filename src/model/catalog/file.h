/* Targets and configs as files state them. */
#pragma once

#include "model/catalog/catalog.h"
#include "model/document/document.h"

struct catalog_item {
    enum catalog_kind kind;
    json_t *document; /* as the API takes it, with a name and a namespace */
    struct place place;
    json_t *places; /* [line, column] by the path of each field */
};

/* Starts zeroed. */
struct catalog_items {
    struct catalog_item *items;
    size_t count;
};

/* By its "kind" or, without one, by a field that only targets or configs have. */
bool catalog_recognizes(const struct item *document);

/* Checks such a document, and adds it. Its place borrows the file's name. */
int catalog_items_add(struct catalog_items *items, const struct item *document, struct error *err);
void catalog_items_clear(struct catalog_items *items);

/* Puts the file and the line of the error's field in front of its message. */
int catalog_item_locate(const struct catalog_item *item, struct error *err);

/* Gives a document the "name" and perhaps the "namespace" in NAME or NAMESPACE/NAME. */
void catalog_set_name(json_t *document, const char *reference);
