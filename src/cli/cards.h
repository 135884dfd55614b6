/* The GPUs of a node, and who is on each. */
#pragma once

#include "cli/client.h"
#include "cli/output.h"

/* The cluster, freshly sampled, with its "running" workloads. Each GPU gains "allocations". */
int cards_fetch(struct client *client, json_t **ret_cluster, struct error *err);

/* Those of the workloads that have a part on the node. */
json_t *cards_workloads_on(const json_t *cluster, const json_t *node);

/* Its problem, loans, mode and so on. */
void cards_add_note(struct buf *note, const json_t *gpu);

/* A line on the node's cores and memory, one for its taints, and one if it has no GPU. */
void cards_add_node(struct page *page, const json_t *node);

enum cards_detail {
    CARDS_WITH_ROWS,  /* a row for each occupant */
    CARDS_WITH_NAMES, /* their names, in the card's own row */
};

/* A row with a bar for each GPU of a node from cards_fetch. */
void cards_add_gpus(struct page *page, const json_t *node, enum cards_detail detail,
                    bool with_owners);

/* A table of running workloads, with their use against their requests. */
void cards_add_jobs(struct page *page, const json_t *workloads, bool with_owners);
