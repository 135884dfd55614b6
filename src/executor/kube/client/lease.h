/* The Lease that lets one server, and no other, change a cluster. */
#pragma once

#include "executor/kube/client/client.h"

/* In a place that does not depend on any setting, so that every server meets every other. */
#define KUBE_LEASE_NAMESPACE "kube-system"
#define KUBE_LEASE_NAME "gpuslice"

struct kube_lease {
    struct kube_client *client;
    char *identity;
    json_t *object; /* as last seen; NULL if there is none */
    bool in_doubt;  /* it has to be read before it is written */
    int64_t sent_ms;
    struct kube_request *request;
    struct event *timer;
    void (*lost)(void *context, const char *why);
    void *context;
};

/* Waits as long as it takes to tell a dead holder from a living one, and refuses if it lives. One
 * with the same identity is taken for dead. From then on the client writes only while the lease is
 * certainly ours. It must be closed even on failure. */
int kube_lease_take(struct kube_lease *self, struct kube_client *client, const char *identity,
                    void (*lost)(void *context, const char *why), void *context, struct error *err);

/* Gives it up, if the cluster answers at once. Takes a zeroed one too. */
void kube_lease_close(struct kube_lease *self);
