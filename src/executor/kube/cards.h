/* A node's GPUs, from what its device plugin offers and what its labels say.
 *
 * The plugin chooses which card a pod gets, so ours are places rather than cards: their indexes and
 * UUIDs are made up, and stay the same. */
#pragma once

#include "model/cluster.h"

/* `digest` is as digest_node makes it. Unless it `may_share`, each is given whole. */
void cards_of_node(struct node *node, const json_t *digest, bool may_share);

/* Gives this many of a resource to somebody else's pod, from among those that are not booked. */
void cards_give_away(struct node *node, const json_t *digest, const char *resource, int64_t count,
                     const char *pod);

/* Takes those out of service that the plugin knows of and does not offer. */
void cards_withhold_unhealthy(struct node *node, const json_t *digest);

/* Why its GPUs cannot be shared whatever the settings, or NULL. */
const char *cards_obstacle(const json_t *digest);
