/* What searches ask of every workload, in memory: a count or a deep page looks at all of them, and
 * SQLite takes ten times as long for that. It is loaded by a search, and dropped when unused. */
#pragma once

#include "store/database.h"

/* Texts that many entries share, each with a number. */
struct labels {
    struct strv texts;
    json_t *numbers; /* by text */
};

struct listed {
    int64_t id, parent_id, started_ms, finished_ms;
    uint32_t name_at; /* in `names` */
    uint32_t owner, project;
    uint8_t state; /* N_STATES once it is deleted */
    uint8_t type;
};

struct listing {
    struct listed *entries; /* by rising id */
    size_t count;
    struct buf names; /* in lower case, each with its NUL */
    struct labels owners, projects;
    struct buf stale_ids; /* of the rows that have been written since, committed or not */
    bool used;            /* since the latest sweep */
};

/* Brings store->listing up to date with what is committed. */
int listing_update(struct store *store, struct error *err);
void listing_drop(struct store *store);

/* NULL for an unknown id. */
struct listed *listing_find(const struct listing *listing, int64_t id);

void listing_fold_case(char *text);
