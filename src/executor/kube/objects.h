/* The pods and Services that are ours: making them, changing them, and deleting those that nobody
 * wants.
 *
 * Each pass of kube_advance says anew which are wanted, and ends with a sweep of the rest. So
 * whatever a crash leaves behind goes the same way as everything else. */
#pragma once

#include "executor/kube/client/client.h"

struct kube;

enum object_kind {
    OBJECT_POD,
    OBJECT_SERVICE
};

struct object {
    LIST_ENTRY(object) link;
    struct kube *kube;
    enum object_kind kind;
    char *namespace, *name;
    int n_holders;

    json_t *seen; /* its latest digest, which stays when it has gone; or NULL */
    bool exists;
    bool wanted;       /* in this pass */
    bool doomed;       /* we have asked for its deletion */
    char *refusal;     /* why the cluster will not have it, or NULL */
    char *warning;     /* what holds it up, or NULL */
    char *eviction;    /* the kubelet's words for it, "" for none, or NULL if not yet asked */
    struct post *post; /* of a warden's pod */

    struct kube_request *request;
    int n_conflicts, n_event_readings;

    /* By the steady clock, or 0. */
    int64_t quiet_until_ms; /* the mirror has yet to show what we did */
    int64_t linger_ms, unwanted_since_ms, trouble_since_ms, node_down_since_ms, events_due_ms;
};

/* The entry is there whether or not the object is. Releasing takes a pointer to NULL too. */
NEVER_NULL struct object *object_hold(struct kube *kube, enum object_kind kind,
                                      const char *namespace, const char *name);
void object_release(struct object **slot);
struct object *object_find(struct kube *kube, enum object_kind kind, const char *namespace,
                           const char *name);

/* The mirrors' news. The key is NAMESPACE/NAME. */
void objects_take_change(struct kube *kube, enum object_kind kind, const char *key, json_t *digest);

/* Whether it is there, and not on its way out. */
bool object_is_alive(const struct object *object);

/* Whether a request may be made about it now. If it is too early, another pass follows. */
bool object_is_idle(struct object *object);
bool object_wants_making(struct object *object);
void object_make(struct object *object, json_t *taken);

/* `done` must call object_note_answer. */
void object_patch(struct object *object, const char *subresource, json_t *taken,
                  void (*done)(void *object, const struct kube_answer *answer));
void object_note_answer(struct object *object, const struct kube_answer *answer);

/* Sets its warning from the cluster's events, which alone say why a volume is not mounted. */
void object_read_events(struct object *object);

/* Returns whether `eviction` is set, or never will be. If not, another pass follows. */
bool object_read_eviction(struct object *object);

/* Whether its node has gone, or has been silent for too long. */
bool object_node_is_lost(struct object *object);

/* "/api/v1/namespaces/NAMESPACE/pods/NAME", and the suffix. */
struct buf object_path(const struct object *object, const char *suffix);

void objects_sweep(struct kube *kube);
void objects_close(struct kube *kube);
