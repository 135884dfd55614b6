/* What the commands for targets and configs share. */
#pragma once

#include "cli/command.h"
#include "model/catalog/file.h"

/* catalog.c. The route of the entry with this document's name and namespace. */
char *catalog_path(enum catalog_kind kind, const json_t *document, bool dry_run);

/* catalog_flags.c. What the flags state, as the API takes it. */
int catalog_flags_document(const struct invocation *call, json_t **ret_document, struct error *err);

/* catalog_apply.c */
int catalog_apply(struct invocation *call, const struct catalog_items *items, struct error *err);

/* catalog_view.c */
char *catalog_shown_name(const json_t *entry);

/* As `submit` would be told. `option` may be NULL. */
char *catalog_resource_flags(const json_t *config, const json_t *option);
void catalog_print(enum catalog_kind kind, const json_t *entry);
void catalog_print_list(enum catalog_kind kind, const json_t *entries);

/* "Created the config small: --gpu 0.25.", after its warnings. */
void catalog_print_outcome(enum catalog_kind kind, const json_t *entry, const char *verb);
