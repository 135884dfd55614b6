/* A copy of a collection of the cluster's objects, kept up to date by listing and watching. */
#pragma once

#include "executor/kube/client/client.h"

struct mirror_hooks {
    void *context;

    /* What is worth keeping of an object, or NULL for nothing. */
    json_t *(*digest)(void *context, const json_t *object);

    /* Only when a digest differs; either may be NULL. The key is NAMESPACE/NAME, or a node's name.
     */
    void (*changed)(void *context, const char *key, json_t *before, json_t *after);

    /* After each list: with NULL, or the reason why we may not make one. */
    void (*listed)(void *context, const char *refusal);
};

struct mirror {
    struct kube_client *client;
    struct mirror_hooks hooks;
    char *path;
    json_t *objects; /* digests by key */
    json_t *pages;   /* the same, of a list that is under way */
    char *version;   /* to watch from, or NULL if it takes a list */
    bool is_filled;
    struct kube_request *request;
    struct event *timer;
    int64_t pause_ms, watched_ms;
};

/* The path may have a query. */
void mirror_open(struct mirror *self, struct kube_client *client, const char *path,
                 struct mirror_hooks hooks);

/* Takes a zeroed one too. */
void mirror_close(struct mirror *self);
