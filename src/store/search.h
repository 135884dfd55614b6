/* One page of the workloads that meet a search, in any of several orders, with their number. */
#pragma once

#include "store/store.h"

#define SEARCH_MAX_WORDS 8

enum search_order {
    ORDER_ID,
    ORDER_NAME,
    ORDER_STATE,
    ORDER_OWNER,
    ORDER_PROJECT,
    ORDER_TYPE,
    ORDER_STARTED,
    ORDER_FINISHED,
    ORDER_DURATION
};

struct workload_search {
    struct strv words; /* each is in its name, owner or project, in either case, or is its id */
    unsigned states, types;      /* a bit for each that passes */
    const char *owner, *project; /* or NULL */
    int64_t parent_id;           /* or 0 for any */
    bool top_level;
    enum search_order order; /* ties go by id */
    bool descending;
    int64_t offset, limit;
};

struct search_result {
    int64_t *ids; /* the caller frees these, and clears the lists */
    size_t n_ids;
    int64_t total;
    int64_t n_in_state[N_STATES]; /* of those that pass all but `states` */
    struct strv owners, projects; /* of all workloads, in order */
};

/* `unsaved` are stored workloads that have changed since, and count as they are now. */
int store_search(struct store *store, const struct workload_search *search,
                 const struct workload *const *unsaved, size_t n_unsaved,
                 struct search_result *ret_result, struct error *err);
