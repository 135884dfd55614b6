/* What keeps a pod from starting, and whether that will pass. Kubernetes itself would try for ever.
 */
#include "executor/kube/private.h"

#include <stdio.h>

/* For a pod that is on its way out of the room that we have booked. */
#define ROOM_PATIENCE_MS 30000
#define AUTOSCALER_PATIENCE_MS (30 * 60000LL)
#define CLAIM_PATIENCE_MS 3000

/* The kubelet's second try comes after ten seconds. */
#define PULL_PATIENCE_MS 20000

/* So that a node which keeps refusing does not use up attempts by the hundred. */
#define REJECTION_PAUSE_MS 5000
#define LOOK_AT_REQUEST_MS 1000

struct sighting {
    struct object *object;
    const char *what;
};

static bool says_any(const char *message, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (strcasestr(message, *phrases))
            return true;
    return false;
}

#define SAYS(message, ...) says_any(message, (const char *const[]){__VA_ARGS__, NULL})

PRINTF_LIKE(5, 6)
static struct trouble found(struct sighting at, enum remedy remedy, int64_t patience_ms,
                            const char *reason, const char *format, ...)
{
    struct trouble trouble = {remedy, reason};
    va_list arguments;

    va_start(arguments, format);
    auto_free char *rest = xvasprintf(format, arguments);
    va_end(arguments);
    snprintf(trouble.message, sizeof(trouble.message), "%s %.400s%s", at.what, rest,
             text_ends_with(rest, ".") ? "" : ".");
    if (patience_ms && !at.object->trouble_since_ms)
        at.object->trouble_since_ms = clock_steady_ms();
    if (patience_ms && !kube_is_due(at.object->kube, at.object->trouble_since_ms + patience_ms))
        trouble.remedy = REMEDY_WAIT;
    return trouble;
}

static struct trouble of_missing(struct sighting at)
{
    const char *problem =
        at.object->warning ? at.object->warning : kube_request_problem(at.object->request);

    /* A request that is being repeated tells nobody. */
    kube_is_due(at.object->kube, clock_steady_ms() + LOOK_AT_REQUEST_MS);
    return found(at, REMEDY_WAIT, 0, "Creating", "is being made%s%s", *problem ? ": " : "",
                 problem);
}

static struct trouble of_unscheduled(struct sighting at, const char *message, bool autoscaled)
{
    const char *aside = strstr(message, " preemption:"),
               *other_aside = strstr(message, " no new claims");
    int length = (int)(other_aside ? other_aside - message
                       : aside     ? aside - message
                                   : (ptrdiff_t)strlen(message));

    if (SAYS(message, "not found", "is being deleted"))
        return found(at, REMEDY_FAIL, CLAIM_PATIENCE_MS, "Unschedulable",
                     "cannot be scheduled: %.*s", length, message);
    if (autoscaled)
        return found(at, REMEDY_REQUEUE, AUTOSCALER_PATIENCE_MS, "WaitingForAutoscaler",
                     "waits for the autoscaler to add a node: %.*s", length, message);
    if (SAYS(message, "volume node affinity", "PersistentVolume's node affinity", "volume zone"))
        return found(at, REMEDY_FAIL, CLAIM_PATIENCE_MS, "Unschedulable",
                     "cannot reach its volume from that node. Keep it to the right ones with "
                     "--node-selector: %.*s",
                     length, message);
    return found(at, REMEDY_REQUEUE, ROOM_PATIENCE_MS, "Unschedulable",
                 "is not accepted by Kubernetes' scheduler: %.*s", length, message);
}

static struct trouble of_ended(struct sighting at)
{
    const json_t *seen = at.object->seen, *blocker = json_at(seen, "blocker");
    const char *message = json_text_at(blocker, "message");

    if (*json_text_at(seen, "reason"))
        return found(at, REMEDY_REQUEUE, REJECTION_PAUSE_MS, "Unschedulable",
                     "was turned away by %s (%s): %s", json_text_at(seen, "node"),
                     json_text_at(seen, "reason"), json_text_at(seen, "message"));
    if (*message)
        return found(at, REMEDY_FAIL, 0, "StartError", "cannot start: %s", message);
    return found(at, REMEDY_FAIL, 0, "StartError",
                 "cannot start: its container %s exited with status %" PRId64,
                 json_text_at(blocker, "name"), json_int_at(blocker, "exit_code"));
}

static struct trouble of_pull(struct sighting at, const char *reason, const char *message)
{
    bool is_certain = SAYS(reason, "InvalidImageName", "NeverPull") ||
                      SAYS(message, "not found", "denied", "unauthorized", "manifest unknown",
                           "no match for platform");

    /* The kubelet goes back and forth between the cause and word that it is backing off. */
    if (!at.object->warning || !text_equal(reason, "ImagePullBackOff"))
        replace_string(&at.object->warning, xstrdup(message));
    return found(
        at, REMEDY_FAIL, is_certain ? 0 : PULL_PATIENCE_MS, "ImagePullFailed",
        "cannot pull the image %s. Check the name, and the pull secrets of the pod template: %s",
        json_text_at(at.object->seen, "blocker.image"), at.object->warning);
}

static struct trouble of_waiting(struct sighting at)
{
    const json_t *seen = at.object->seen;
    const char *reason = json_text_at(seen, "blocker.reason"),
               *message = json_text_at(seen, "blocker.message");

    if (SAYS(reason, "Image", "RegistryUnavailable"))
        return of_pull(at, reason, message);
    if (SAYS(reason, "Error"))
        return found(at, REMEDY_FAIL,
                     SAYS(message, "not found", "couldn't find key") ? 0 : PULL_PATIENCE_MS,
                     "StartError", "cannot start: %s", message);
    at.object->trouble_since_ms = 0;
    object_read_events(at.object);

    const char *warning = at.object->warning ? at.object->warning : "";

    if ((SAYS(warning, "MountVolume") && SAYS(warning, "\" not found")) ||
        SAYS(warning, "no runtime for"))
        return found(at, REMEDY_FAIL, 0, "StartError", "cannot start: %s", warning);
    return found(at, REMEDY_WAIT, 0, "Pulling",
                 "is starting on %s, which may have to pull its image%s%s",
                 json_text_at(seen, "node"), *warning ? ": " : "", warning);
}

struct trouble trouble_of(struct object *object, const char *what, bool autoscaled)
{
    struct sighting at = {object, what};
    const json_t *seen = object->seen;

    if (object->refusal)
        return found(at, REMEDY_FAIL, 0, "StartError", "was refused by the cluster: %s",
                     object->refusal);
    if (!object->exists)
        return of_missing(at);
    if (object_node_is_lost(object))
        return found(at, REMEDY_REQUEUE, 0, "Lost",
                     "never started, since the node %s stopped answering",
                     json_text_at(seen, "node"));
    if (pod_has_ended(seen) ||
        (container_is(seen, "blocker", "terminated") && json_int_at(seen, "blocker.exit_code") > 0))
        return of_ended(at);
    if (*json_text_at(seen, "node"))
        return of_waiting(at);
    if (json_at(seen, "unschedulable"))
        return of_unscheduled(at, json_text_at(seen, "unschedulable"), autoscaled);
    return found(at, REMEDY_WAIT, 0, "Creating", "waits for Kubernetes' scheduler");
}

struct outcome trouble_outcome(const struct trouble *trouble)
{
    struct outcome outcome =
        outcome_abnormal(OUTCOME_NOT_STARTED, trouble->message, clock_wall_ms());
    struct verdict *verdict = &outcome.verdict;

    verdict->requeues = trouble->remedy == REMEDY_REQUEUE;
    snprintf(verdict->reason, sizeof(verdict->reason), "%s", trouble->reason);
    snprintf(verdict->message, sizeof(verdict->message), "%s%s", trouble->message,
             verdict->requeues ? " It is queued again." : "");
    return outcome;
}
