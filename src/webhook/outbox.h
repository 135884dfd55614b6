/* The messages that wait to be delivered, oldest first, and how the earlier ones fared. Memory is
 * ahead of the store, so that many changes share a commit and a full disk stops no delivery. */
#pragma once

#include "store/store.h"

#define OUTBOX_MAX_MESSAGES 1000

enum fate {
    FATE_DELIVERED,
    FATE_REFUSED, /* by the receiver */
    FATE_EXPIRED,
    FATE_DROPPED, /* from a full outbox, or with the URL */
    N_FATES
};

struct outbox {
    json_t *messages; /* their ids follow each other, up to last_id */
    int64_t last_id;
    int64_t stored_first_id, stored_last_id;

    int64_t n_by_fate[N_FATES], n_failed_posts;
    int64_t last_success_ms; /* or UNSET */
    json_t *last_failure;    /* {"at", "status", "message"}, or NULL */
    bool failing;            /* the latest POST was that failure */
    int64_t held_until_ms;   /* by a Retry-After */
};

const char *fate_name(enum fate fate);

int outbox_load(struct outbox *outbox, struct store *store, struct error *err);
int outbox_save(struct outbox *outbox, struct store *store, struct error *err);
void outbox_clear(struct outbox *outbox);

/* Gives the message its id. If the outbox is full, the oldest makes room. */
void outbox_add(struct outbox *outbox, json_t *taken);

/* NULL if it is empty. */
const json_t *outbox_first(const struct outbox *outbox);
void outbox_remove_first(struct outbox *outbox, enum fate fate);
