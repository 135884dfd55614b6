/* Tasks under their parents. The items are workloads, or the entries of the route `tree`. */
#pragma once

#include "cli/client.h"
#include "cli/output.h"

struct tree_row {
    const json_t *item; /* or NULL where the row stands for several calls of one task */
    char *label;        /* the name, after the branches that lead to it */
    char *states;       /* of the several: "990 Succeeded, 5 Pending" */
};

struct tree {
    struct tree_row *rows;
    size_t count;
};

#define auto_tree __attribute__((cleanup(tree_clear)))

enum tree_detail {
    TREE_WHOLE,
    TREE_FOLDED, /* of many calls of one task, a few: first those that failed or run */
};

/* The task's name, or "" for any other workload. */
const char *tree_task_name(const json_t *item);

static inline bool tree_is_task(const json_t *item)
{
    return *tree_task_name(item);
}

/* The items must outlive it. One whose parent is not among them is at the top, as is all that is no
 * task. */
struct tree tree_of(const json_t *items, enum tree_detail detail);
void tree_clear(struct tree *tree);

/* A task and its descendants, by rising id. Null for another user's, unless an admin asks. */
int tree_fetch(struct client *client, int64_t id, bool with_finished, json_t **ret_items,
               struct error *err);

/* A table of what tree_fetch gave, unless that is one task alone. */
void tree_add_table(struct page *page, const json_t *items);
