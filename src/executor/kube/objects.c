#include "executor/kube/private.h"

#include <search.h>

#define MIRROR_PATIENCE_MS 5000
#define AFTER_REFUSAL_MS 2000
#define MOST_CONFLICTS 3
#define FIRST_EVENTS_PAUSE_MS 4000
#define LONGEST_EVENTS_PAUSE_MS 60000
#define UNKNOWN_NODE_PATIENCE_MS 5000
#define LOOK_AT_SERVICES_MS 2000

static int compare(const void *a, const void *b)
{
    const struct object *first = a, *second = b;
    int by_name = strcmp(first->name, second->name);

    return by_name                       ? by_name
           : first->kind != second->kind ? (int)first->kind - (int)second->kind
                                         : strcmp(first->namespace, second->namespace);
}

struct object *object_find(struct kube *kube, enum object_kind kind, const char *namespace,
                           const char *name)
{
    struct object **found =
        tfind(&(struct object){.kind = kind, .namespace = (char *)namespace, .name = (char *)name},
              &kube->object_tree, compare);

    return found ? *found : NULL;
}

struct object *object_hold(struct kube *kube, enum object_kind kind, const char *namespace,
                           const char *name)
{
    struct object *object = object_find(kube, kind, namespace, name);

    if (!object) {
        object = xcalloc(1, sizeof(*object));
        *object = (struct object){
            .kube = kube, .kind = kind, .namespace = xstrdup(namespace), .name = xstrdup(name)};
        LIST_INSERT_HEAD(&kube->objects, object, link);
        if (!tsearch(object, &kube->object_tree, compare))
            abort();
    }
    object->n_holders++;
    return object;
}

void object_release(struct object **slot)
{
    if (*slot)
        take_ptr(slot)->n_holders--;
}

static void object_free(struct object *object)
{
    post_close(object);
    kube_cancel(&object->request);
    tdelete(object, &object->kube->object_tree, compare);
    LIST_REMOVE(object, link);
    json_decref(object->seen);
    free(object->namespace);
    free(object->name);
    free(object->refusal);
    free(object->warning);
    free(object->eviction);
    free(object);
}

void objects_take_change(struct kube *kube, enum object_kind kind, const char *key, json_t *digest)
{
    auto_free char *namespace = xstrndup(key, strcspn(key, "/"));
    struct object *object = object_hold(kube, kind, namespace, key + strlen(namespace) + 1);
    bool is_same = json_equal(json_at(digest, "uid"), json_at(object->seen, "uid"));
    int64_t deleted_ms = is_same ? json_int_at(object->seen, "deleted_ms") : UNSET;

    if (!is_same) {
        object->doomed = false;
        object->n_conflicts = object->n_event_readings = 0;
        object->trouble_since_ms = object->node_down_since_ms = object->events_due_ms = 0;
        replace_string(&object->warning, NULL);
        replace_string(&object->eviction, NULL);
    }
    if (digest) {
        json_decref(object->seen);
        object->seen = deleted_ms < 0 ? json_incref(digest) : json_copy(digest);
    }
    /* The kubelet's final deletion moves the time to after the job's exit, which would then look
     * like its own doing. */
    if (digest && deleted_ms >= 0)
        json_put(object->seen, "deleted_ms", json_integer(deleted_ms));
    object->exists = digest;
    object->quiet_until_ms = 0;
    object_release(&object);
    kube_advance_soon(kube);
}

bool object_is_alive(const struct object *object)
{
    return object->exists && !object->doomed && json_int_at(object->seen, "deleted_ms") < 0;
}

bool object_is_idle(struct object *object)
{
    return !object->request && kube_is_due(object->kube, object->quiet_until_ms);
}

bool object_wants_making(struct object *object)
{
    return !object->exists && !object->refusal && object_is_idle(object);
}

static struct buf collection_path(const struct object *object)
{
    struct buf path = {0};

    buf_printf(&path, "/api/v1/namespaces/%s/%s", object->namespace,
               object->kind == OBJECT_POD ? "pods" : "services");
    return path;
}

struct buf object_path(const struct object *object, const char *suffix)
{
    struct buf path = collection_path(object);

    buf_printf(&path, "/%s%s", object->name, suffix);
    return path;
}

static void on_made(void *context, const struct kube_answer *answer)
{
    struct object *object = context;
    /* Only a Service's name can be somebody else's. A pod is one of ours that the mirror has yet to
     * show, as when the first answer was lost. */
    bool passes = answer->status == KUBE_CONFLICT
                      ? object->kind == OBJECT_POD || ++object->n_conflicts < MOST_CONFLICTS
                      : strstr(answer->problem, "exceeded quota") != NULL;

    if (!object->exists && !kube_succeeded(answer))
        replace_string(passes ? &object->warning : &object->refusal, xstrdup(answer->problem));
    if (!object->exists)
        object->quiet_until_ms = clock_steady_ms() + MIRROR_PATIENCE_MS;
    kube_advance_soon(object->kube);
}

void object_make(struct object *object, json_t *taken)
{
    auto_buf struct buf path = collection_path(object);

    json_put(taken, "metadata.namespace", json_string(object->namespace));
    /* A misspelt field of the admin's template would otherwise be dropped without a word. */
    kube_add_parameter(&path, "fieldValidation", "Strict");
    kube_send(&object->kube->client, &object->request,
              (struct kube_call){"POST", path.data, taken, .done = on_made, .context = object});
}

void object_note_answer(struct object *object, const struct kube_answer *answer)
{
    if (!kube_succeeded(answer) && object->quiet_until_ms)
        object->quiet_until_ms = clock_steady_ms() + AFTER_REFUSAL_MS;
    kube_advance_soon(object->kube);
}

static void change(struct object *object, const char *method, const char *suffix, json_t *taken,
                   void (*done)(void *, const struct kube_answer *))
{
    auto_buf struct buf path = object_path(object, suffix);

    object->quiet_until_ms = clock_steady_ms() + MIRROR_PATIENCE_MS;
    kube_send(&object->kube->client, &object->request,
              (struct kube_call){method, path.data, taken, .done = done, .context = object});
}

void object_patch(struct object *object, const char *subresource, json_t *taken,
                  void (*done)(void *object, const struct kube_answer *answer))
{
    /* It cannot be changed, so the patch fails on another pod of the same name. */
    json_put(taken, "metadata.uid", json_incref(json_at(object->seen, "uid")));
    change(object, "PATCH", subresource, taken, done);
}

static void on_events(void *context, const struct kube_answer *answer)
{
    struct object *object = context;
    const json_t *latest = NULL, *event;
    size_t i;

    json_array_foreach(json_at(answer->body, "items"), i, event) {
        const char *reason = json_text_at(event, "reason");

        if (text_after(reason, "Failed") && !text_equal(reason, "FailedScheduling") &&
            strcmp(json_text_at(event, "lastTimestamp"), json_text_at(latest, "lastTimestamp")) >=
                0)
            latest = event;
    }
    replace_string(&object->warning, latest ? xstrdup(json_text_at(latest, "message")) : NULL);
    kube_advance_soon(object->kube);
}

static void ask_for_events(struct object *object, const char *selector,
                           void (*done)(void *, const struct kube_answer *))
{
    auto_buf struct buf path = {0};

    buf_printf(&path, "/api/v1/namespaces/%s/events", object->namespace);
    kube_add_parameter(
        &path, "fieldSelector",
        word_format("%s,involvedObject.uid=%s", selector, json_text_at(object->seen, "uid")).text);
    kube_send(&object->kube->client, &object->request,
              (struct kube_call){.path = path.data, .done = done, .context = object});
}

void object_read_events(struct object *object)
{
    /* Ever more rarely, since hundreds of pods may be pulling a large image. */
    if (!object->events_due_ms)
        object->events_due_ms = clock_steady_ms() + min_i64((int64_t)FIRST_EVENTS_PAUSE_MS *
                                                                (1 + object->n_event_readings),
                                                            LONGEST_EVENTS_PAUSE_MS);
    if (object->request || !kube_is_due(object->kube, object->events_due_ms))
        return;
    object->events_due_ms = 0;
    object->n_event_readings++;
    ask_for_events(object, "type=Warning", on_events);
}

static void on_evictions(void *context, const struct kube_answer *answer)
{
    struct object *object = context;
    const json_t *event = json_array_get(json_at(answer->body, "items"), 0);

    replace_string(&object->eviction, xstrdup(json_text_at(event, "message")));
    kube_advance_soon(object->kube);
}

bool object_read_eviction(struct object *object)
{
    if (object->eviction || !object->exists)
        return true;
    if (!object->request)
        ask_for_events(object, "reason=Evicted", on_evictions);
    return false;
}

bool object_node_is_lost(struct object *object)
{
    struct kube *kube = object->kube;
    const char *name = json_text_at(object->seen, "node");
    const json_t *node = json_object_get(kube->nodes.objects, name);

    if (!*name || json_flag_at(node, "ready")) {
        object->node_down_since_ms = 0;
        return false;
    }
    if (!object->node_down_since_ms)
        object->node_down_since_ms = clock_steady_ms();
    return kube_is_due(kube, object->node_down_since_ms + (node ? kube->options.node_patience_ms
                                                                : UNKNOWN_NODE_PATIENCE_MS));
}

static void on_deleted(void *context, const struct kube_answer *answer)
{
    struct object *object = context;

    if (!kube_succeeded(answer) && answer->status != KUBE_NOT_FOUND &&
        answer->status != KUBE_CONFLICT)
        log_line("cannot delete %s/%s: %s", object->namespace, object->name, answer->problem);
    object_note_answer(object, answer);
}

/* Only its kubelet could finish the deletion of a pod, so without one it takes force. */
static void delete_object(struct object *object)
{
    bool by_force = object_node_is_lost(object);

    if (!object->doomed) {
        kube_cancel(&object->request);
        object->quiet_until_ms = 0;
    }
    object->doomed = true;
    if ((by_force || json_int_at(object->seen, "deleted_ms") < 0) && object_is_idle(object))
        change(object, "DELETE", "",
               json_pack("{s{sO} so*}", "preconditions", "uid", json_at(object->seen, "uid"),
                         "gracePeriodSeconds", by_force ? json_integer(0) : NULL),
               on_deleted);
}

/* A Service stays between attempts, and so keeps its address. Nothing tells us when a workload ends
 * that has no attempt. */
static bool serves_unfinished(struct object *object)
{
    struct kube *kube = object->kube;

    if (object->kind != OBJECT_SERVICE || !object->exists ||
        !kube->events.is_unfinished(kube->events.context, json_int_at(object->seen, "workload")))
        return false;
    kube_is_due(kube, clock_steady_ms() + LOOK_AT_SERVICES_MS);
    return true;
}

static void sweep(struct object *object)
{
    bool wanted = (object->wanted || serves_unfinished(object)) && !object->doomed;

    object->wanted = false;
    if (wanted) {
        object->unwanted_since_ms = 0;
        return;
    }
    if (!object->unwanted_since_ms)
        object->unwanted_since_ms = clock_steady_ms();
    if (object_is_alive(object) &&
        !kube_is_due(object->kube, object->unwanted_since_ms + object->linger_ms))
        return;
    post_close(object);
    if (object->exists)
        delete_object(object);
    else if (!object->n_holders)
        object_free(object);
    else
        kube_cancel(&object->request);
}

void objects_sweep(struct kube *kube)
{
    for (struct object *object = LIST_FIRST(&kube->objects), *next; object; object = next) {
        next = LIST_NEXT(object, link);
        sweep(object);
    }
}

void objects_close(struct kube *kube)
{
    for (struct object *object = LIST_FIRST(&kube->objects), *next; object; object = next) {
        next = LIST_NEXT(object, link);
        object_free(object);
    }
}
