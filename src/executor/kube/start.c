/* The steps towards pods that run: the Service, the reservations, rank 0, and then the other ranks,
 * which need its address. */
#include "executor/kube/private.h"

/* The next sharer in the queue then finds it still there. */
#define RESERVATION_LINGER_MS 1000

void start_hold_reservations(struct pod *pod)
{
    struct kube *kube = pod->run->kube;
    const struct member *member = pod_member(pod);
    const struct site site = kube_site(kube);

    for (size_t i = 0; order_shares_gpus(&pod->run->order) && i < member->n_gpus; i++) {
        pod->reservations[i] = object_hold(kube, OBJECT_POD, kube->options.helper_namespace,
                                           manifest_reservation_name(&site, &member->gpus[i]).text);
        pod->reservations[i]->linger_ms = RESERVATION_LINGER_MS;
    }
}

static bool is_on_pool(const struct pod *pod)
{
    return kube_options_pool_of(&pod->run->kube->options, pod_member(pod)->node);
}

/* Keeps the first thing that it waits for, and ends the attempt for anything worse. */
static void weigh(struct pod *pod, struct trouble trouble, struct trouble *first)
{
    if (trouble.remedy != REMEDY_WAIT)
        run_end(pod->run, pod->rank, trouble_outcome(&trouble));
    else if (!first->reason)
        *first = trouble;
}

static const char *node_of_reservations(const struct pod *pod)
{
    for (size_t i = 0; i < ARRAY_LEN(pod->reservations) && pod->reservations[i]; i++)
        if (object_is_alive(pod->reservations[i]) &&
            *json_text_at(pod->reservations[i]->seen, "node"))
            return json_text_at(pod->reservations[i]->seen, "node");
    return NULL;
}

/* Returns whether it holds a card. */
static bool reserve(struct pod *pod, size_t index, bool may_make, struct trouble *first)
{
    struct object *reservation = pod->reservations[index];
    const struct member *member = pod_member(pod);
    const struct site site = kube_site(pod->run->kube);
    bool had_card = reservation->exists && *pod_cards(reservation->seen);
    bool is_spent = had_card && pod_has_ended(reservation->seen);

    reservation->wanted |= !is_spent;
    if (had_card && !is_spent && object_is_alive(reservation))
        return true;
    if (may_make && object_wants_making(reservation))
        object_make(reservation,
                    manifest_reservation(&site, &pod->run->order, member, &member->gpus[index],
                                         node_of_reservations(pod)));
    if (reservation->exists && (is_spent || !object_is_alive(reservation)))
        weigh(pod,
              (struct trouble){REMEDY_WAIT, "Reserving",
                               "An earlier reservation of its GPU is being removed."},
              first);
    else
        weigh(pod, trouble_of(reservation, "The pod that reserves its GPU", is_on_pool(pod)),
              first);
    return false;
}

/* In a pool, the others follow the first to whichever node that gets. */
static bool reserve_all(struct pod *pod, struct trouble *first)
{
    bool all = true;

    for (size_t i = 0; i < ARRAY_LEN(pod->reservations) && pod->reservations[i]; i++)
        all &= reserve(pod, i, !i || !is_on_pool(pod) || node_of_reservations(pod), first);
    return all;
}

struct whereabouts start_whereabouts(const struct pod *pod, struct buf *cards)
{
    for (size_t i = 0; i < ARRAY_LEN(pod->reservations) && pod->reservations[i]; i++)
        if (pod->reservations[i]->exists && *pod_cards(pod->reservations[i]->seen))
            buf_join(cards, ",", pod_cards(pod->reservations[i]->seen));
    return (struct whereabouts){node_of_reservations(pod), cards->data,
                                json_string_value(json_at(pod->run->record, "master"))};
}

static void make_pod(struct pod *pod)
{
    const struct site site = kube_site(pod->run->kube);
    auto_buf struct buf cards = {0};
    json_t *manifest =
        manifest_pod(&site, &pod->run->order, pod->rank, start_whereabouts(pod, &cards));

    if (!json_at(manifest, "spec.schedulingGates"))
        json_put(manifest, "spec.schedulingGates", json_array());
    json_array_append_new(json_at(manifest, "spec.schedulingGates"),
                          json_pack("{ss}", "name", RECORD_GATE));
    object_make(pod->object, manifest);
}

static void on_ungated(void *context, const struct kube_answer *answer)
{
    struct object *object = context;

    if (answer->status == 403)
        replace_string(&object->refusal, xstrdup(answer->problem));
    object_note_answer(object, answer);
}

/* Returns whether it is there. */
static bool start_service(struct run *run, struct trouble *first)
{
    const struct site site = kube_site(run->kube);

    run->service->wanted = true;
    if (object_wants_making(run->service))
        object_make(run->service, manifest_service(&site, &run->order));
    if (!run->service->exists && run->started_ms == UNSET)
        weigh(run->pods, trouble_of(run->service, "Its Service", false), first);
    return run->service->exists;
}

static bool knows_master(struct run *run)
{
    const char *address = json_text_at(run->pods->seen, "ip");

    /* One that ends at once may never show an address, and then nobody needs it. */
    if (!json_at(run->record, "master") && (*address || pod_has_ended(run->pods->seen)))
        folder_record(run, json_pack("{ss}", "master", *address ? address : "127.0.0.1"), false);
    return json_at(run->record, "master");
}

static void start_pod(struct pod *pod, bool may_run, struct trouble *first)
{
    struct object *object = pod->object;
    bool is_reserved = pod->on_record || reserve_all(pod, first);

    if (!is_reserved || (pod->rank && !knows_master(pod->run)))
        return;
    if (!pod->on_record && object_wants_making(object))
        make_pod(pod);
    if (may_run && json_flag_at(pod->seen, "gated") && object_is_idle(object))
        object_patch(object, "",
                     json_pack("{s{s[{ss ss}]}}", "spec", "schedulingGates", "name", RECORD_GATE,
                               "$patch", "delete"),
                     on_ungated);
    weigh(pod,
          trouble_of(object,
                     run_size(pod->run) > 1 ? word_format("The pod of rank %zu", pod->rank).text
                                            : "Its pod",
                     is_on_pool(pod) && !pod->reservations[0]),
          first);
}

void start_pods(struct run *run)
{
    const struct executor_events *events = &run->kube->events;
    struct trouble first = {0};
    bool may_run = !run->service || start_service(run, &first);

    RUN_FOR_EACH(pod, run) {
        if (!run->is_ending && !pod_has_started(pod->seen))
            start_pod(pod, may_run, &first);
        resize_if_due(pod);
    }
    if (first.reason && !text_equal(first.message, run->progress)) {
        replace_string(&run->progress, xstrdup(first.message));
        events->progress(events->context, run->order.id, first.reason, first.message);
    }
}
