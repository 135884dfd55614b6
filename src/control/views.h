/* Answers for pages that show many things at once, and word of when to ask again. */
#pragma once

#include "control/control.h"
#include "store/search.h"

/* "total", "rows", "states", "owners" and "projects". */
int control_search(struct control *control, const struct caller *caller,
                   const struct workload_search *search, json_t **ret_page, struct error *err);

struct overview_query {
    const char *node; /* or NULL for all */
    bool brief;       /* it leaves out who is on each GPU */
    int64_t n_queued; /* the most rows of the queue */
};

/* From the latest samples: it asks no job and no driver. */
int control_show_overview(struct control *control, const struct caller *caller,
                          const struct overview_query *query, json_t **ret_overview,
                          struct error *err);

/* The listener is told at once, perhaps in the middle of a change, and must only take note. */
void control_listen_to_changes(struct control *control, void (*listener)(void *, enum topic),
                               void *context);
