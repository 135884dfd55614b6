/* A warden's pod on each node that has jobs, and our link to its agent. Jobs do not depend on it:
 * without one they keep their caps, and get no loans and no readings. */
#include "executor/kube/node/node.h"
#include "executor/kube/private.h"

/* So that a run of short jobs shares one. */
#define WARDEN_LINGER_MS 5000
#define AFTER_REFUSAL_MS 60000
#define CONCLUDE_PATIENCE_MS 3000
#define MAX_LINE_BYTES MIB

struct post {
    struct object *warden;
    struct tunnel *tunnel; /* or NULL */
    int64_t link;          /* numbers the tunnel once it is open, and is 0 otherwise */
    bool synced;
    struct buf received;
    int64_t again_ms, pause_ms;
};

static void tell(struct post *post, json_t *taken)
{
    auto_json json_t *message = taken;
    auto_free char *text = json_compact(message), *line = xasprintf("%s\n", text);

    if (tunnel_is_open(post->tunnel))
        tunnel_send(post->tunnel, TUNNEL_STDIN, line, strlen(line));
}

static void tell_settings(struct post *post)
{
    tell(post, json_pack("{so}", "settings", settings_to_json(&post->warden->kube->settings)));
}

void posts_tell_settings(struct kube *kube)
{
    struct object *object;

    LIST_FOREACH(object, &kube->objects, link)
        if (object->post)
            tell_settings(object->post);
}

static void on_open(void *context)
{
    struct post *post = context;

    if (post->link)
        return;
    post->link = ++post->warden->kube->n_links;
    post->synced = false;
    tell_settings(post);
    kube_advance_soon(post->warden->kube);
}

static void on_data(void *context, enum tunnel_channel channel, const char *bytes, size_t length)
{
    struct post *post = context;
    size_t used = 0;

    (void)channel;
    buf_add(&post->received, bytes, length);
    for (const char *end;
         (end = memchr(post->received.data + used, '\n', post->received.length - used));
         used = end + 1 - post->received.data) {
        auto_json json_t *message =
            kube_parse(post->received.data + used, end - post->received.data - used);

        readings_take_message(post->warden->kube, json_text_at(post->warden->seen, "node"),
                              message);
    }
    buf_drop(&post->received,
             post->received.length - used > MAX_LINE_BYTES ? post->received.length : used);
    post->pause_ms = 0;
}

static void note_problem(struct kube *kube, const char *problem)
{
    if (!text_equal(problem, kube->warden_problem))
        log_line("%s", problem);
    replace_string(&kube->warden_problem, xstrdup(problem));
}

static void on_closed(void *context, int exit_code, const char *problem)
{
    struct post *post = context;
    auto_free char *message = xasprintf("The warden's pod on %s cannot be reached: %s",
                                        json_text_at(post->warden->seen, "node"), problem);

    if (!post->link && exit_code < 0)
        note_problem(post->warden->kube, message);
    tunnel_free(take_ptr(&post->tunnel));
    buf_clear(&post->received);
    post->link = 0;
    post->again_ms = clock_steady_ms() + kube_back_off(&post->pause_ms, NULL);
    kube_advance_soon(post->warden->kube);
}

void post_close(struct object *warden)
{
    struct post *post = take_ptr(&warden->post);

    if (!post)
        return;
    tunnel_free(post->tunnel);
    buf_clear(&post->received);
    free(post);
}

static void link_up(struct object *warden)
{
    if (!warden->post) {
        warden->post = xcalloc(1, sizeof(*warden->post));
        warden->post->warden = warden;
    }
    if (warden->post->tunnel || !kube_is_due(warden->kube, warden->post->again_ms))
        return;

    auto_buf struct buf path =
        object_path(warden, "/exec?stdin=true&stdout=true&container=" MAIN_CONTAINER
                            "&command=gpuslice&command=" RELAY_ROLE);

    warden->post->tunnel =
        tunnel_open(&warden->kube->client, path.data,
                    (struct tunnel_hooks){warden->post, on_open, on_data, on_closed});
}

static void keep_warden(struct object *warden, const char *node)
{
    struct kube *kube = warden->kube;
    const struct site site = kube_site(kube);

    if (object_is_alive(warden) && container_is(warden->seen, "main", "running")) {
        warden->wanted = true;
        kube->warden_refused = false;
        link_up(warden);
        return;
    }

    struct trouble trouble = trouble_of(warden, "A warden's pod", false);

    if (trouble.remedy != REMEDY_WAIT)
        note_problem(kube, trouble.message);
    /* One that was evicted is made anew. A container that has crashed is restarted in its pod. */
    warden->wanted = !warden->exists || !text_equal(json_text_at(warden->seen, "phase"), "Failed");
    if (warden->refusal) {
        kube->warden_refused = true;
        replace_string(&warden->refusal, NULL);
        warden->quiet_until_ms = clock_steady_ms() + AFTER_REFUSAL_MS;
    }
    if (object_wants_making(warden))
        object_make(warden, manifest_warden(&site, node));
}

/* NULL while a pool has not given it one. */
static const char *node_of(const struct pod *pod)
{
    const char *bound = json_text_at(pod->seen, "node"), *chosen = pod_member(pod)->node;

    return *bound ? bound : kube_options_pool_of(&pod->run->kube->options, chosen) ? NULL : chosen;
}

/* With the UUIDs of the cards that the pod has got. */
static json_t *real_bookings(const struct pod *pod)
{
    auto_strv struct strv uuids = strv_split(pod_cards(pod->seen), ",");
    json_t *bookings = uuids.count == pod_member(pod)->n_gpus ? member_gpus_to_json(pod_member(pod))
                                                              : json_array();

    for (size_t i = 0; i < json_array_size(bookings); i++)
        json_put(json_array_get(bookings, i), "uuid", json_text(uuids.items[i]));
    return bookings;
}

static void tell_of(struct pod *pod, struct post *post)
{
    const struct spec *spec = &pod->run->order.spec;

    pod->tell_due = false;
    pod->told_link = post->link;
    tell(post,
         json_pack(
             "{sI sI ss ss so sb sb so}", "watch", (json_int_t)readings_key(pod), "attempt",
             (json_int_t)pod->run->order.number, "init",
             container_is(pod->seen, "init", "running") ? json_text_at(pod->seen, "init.id") : "",
             "main",
             container_is(pod->seen, "main", "running") ? json_text_at(pod->seen, "main.id") : "",
             "gpus", real_bookings(pod), "view_card", spec->resources.gpu.view == GPU_VIEW_CARD,
             "workspace", spec->type == TYPE_WORKSPACE, "reclaim_signal",
             json_optional(spec->reclaim_signal)));
}

bool post_is_linked(const struct pod *pod)
{
    return pod->warden && pod->warden->post && pod->warden->post->link;
}

/* After a restart the link may be a moment away, and the agent has kept what it saw. */
static bool conclude(struct pod *pod)
{
    if (pod->last_figures || pod->is_lost || !pod_has_started(pod->seen) || !pod->warden->post)
        return true;
    if (!pod->conclude_by_ms)
        pod->conclude_by_ms = clock_steady_ms() + CONCLUDE_PATIENCE_MS;
    if (post_is_linked(pod) && pod->asked_link != pod->told_link) {
        pod->asked_link = pod->told_link;
        tell(pod->warden->post, json_pack("{sI}", "conclude", (json_int_t)readings_key(pod)));
    }
    return kube_is_due(pod->run->kube, pod->conclude_by_ms);
}

bool post_attend(struct pod *pod)
{
    struct kube *kube = pod->run->kube;
    const char *node = node_of(pod);

    if (!kube->options.image || !node || pod->is_lost || (pod->run->is_ending && !pod->on_record))
        return true;
    if (!pod->warden) {
        const struct site site = kube_site(kube);

        pod->warden = object_hold(kube, OBJECT_POD, kube->options.helper_namespace,
                                  manifest_warden_name(&site, node).text);
        pod->warden->linger_ms = WARDEN_LINGER_MS;
    }
    /* The job's own pod goes first, and once for all of a node's jobs is enough. */
    if (!pod->warden->wanted && (pod->on_record || pod->reservations[0]))
        keep_warden(pod->warden, node);
    if (post_is_linked(pod) && (pod->tell_due || pod->told_link != pod->warden->post->link))
        tell_of(pod, pod->warden->post);
    return pod->is_over && conclude(pod);
}

void post_dismiss(struct pod *pod)
{
    if (post_is_linked(pod))
        tell(pod->warden->post, json_pack("{sI}", "forget", (json_int_t)readings_key(pod)));
}

void posts_sync(struct kube *kube)
{
    struct object *object;

    LIST_FOREACH(object, &kube->objects, link) {
        if (object->post && object->post->link && !object->post->synced) {
            object->post->synced = true;
            tell(object->post, json_pack("{sb}", "synced", true));
        }
    }
}
