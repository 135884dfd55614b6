/* The executor's life, and the pass that everything else hangs on. */
#include "executor/kube/private.h"

#include <unistd.h>

#define FIGURES_FRESH_MS 500

struct site kube_site(const struct kube *kube)
{
    return (struct site){&kube->options, kube->id, kube->nodes.objects, kube->settings.loan_wait_ms,
                         !kube->warden_refused};
}

void kube_advance_soon(struct kube *kube)
{
    event_active(kube->pass_event, EV_TIMEOUT, 0);
}

bool kube_is_due(struct kube *kube, int64_t steady_ms)
{
    if (clock_steady_ms() >= steady_ms)
        return true;
    kube->wake_ms = min_i64(kube->wake_ms, steady_ms);
    return false;
}

static void on_wake(evutil_socket_t fd, short what, void *kube)
{
    (void)fd, (void)what;
    kube_advance_soon(kube);
}

static void on_pass(evutil_socket_t fd, short what, void *context)
{
    struct kube *kube = context;

    (void)fd, (void)what;
    /* Until every attempt has been adopted, all our pods would look like orphans. */
    if (!kube->resumed)
        return;
    kube->wake_ms = INT64_MAX;
    for (struct run *run = LIST_FIRST(&kube->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_advance(run);
    }
    posts_sync(kube);
    objects_sweep(kube);
    if (kube->wake_ms != INT64_MAX)
        timer_set_ms(kube->wake_event, kube->wake_ms - clock_steady_ms() + 1);
}

static void on_inventory_due(evutil_socket_t fd, short what, void *kube)
{
    (void)fd, (void)what;
    inventory_report(kube);
}

static json_t *keep_of_node(void *context, const json_t *node)
{
    (void)context;
    return digest_node(node);
}

static json_t *keep_of_pod(void *context, const json_t *pod)
{
    const struct kube *kube = context;
    bool is_own = text_equal(kube_text_of(json_at(pod, "metadata.labels"), LABEL_SERVER), kube->id);

    return is_own ? digest_own_pod(pod) : digest_foreign_pod(pod);
}

static json_t *keep_of_service(void *context, const json_t *service)
{
    (void)context;
    return digest_service(service);
}

static void on_node(void *kube, const char *key, json_t *before, json_t *after)
{
    (void)key, (void)before, (void)after;
    inventory_report_soon(kube);
    kube_advance_soon(kube);
}

static void on_pod(void *kube, const char *key, json_t *before, json_t *after)
{
    if (json_at(before, "uid") || json_at(after, "uid"))
        objects_take_change(kube, OBJECT_POD, key, json_at(after, "uid") ? after : NULL);
    if (json_at(before, "requests") || json_at(after, "requests"))
        inventory_report_soon(kube);
}

static void on_service(void *kube, const char *key, json_t *before, json_t *after)
{
    (void)before;
    objects_take_change(kube, OBJECT_SERVICE, key, after);
}

static void on_listed(void *context, const char *refusal)
{
    struct kube *kube = context;
    bool all = kube->nodes.is_filled && kube->pods.is_filled;

    for (size_t i = 0; i < kube->namespaces.count; i++)
        all &= kube->services[i].is_filled;
    if (refusal && kube->is_filled) {
        log_line("cannot list: %s", refusal);
    } else if (refusal) {
        kube->fatal(kube->context, refusal);
    } else if (all && !kube->is_filled) {
        kube->is_filled = true;
        inventory_report(kube);
    }
}

static void open_mirrors(struct kube *kube)
{
    mirror_open(&kube->nodes, &kube->client, "/api/v1/nodes",
                (struct mirror_hooks){kube, keep_of_node, on_node, on_listed});
    mirror_open(&kube->pods, &kube->client, "/api/v1/pods",
                (struct mirror_hooks){kube, keep_of_pod, on_pod, on_listed});
    kube->services = xcalloc(kube->namespaces.count, sizeof(*kube->services));
    for (size_t i = 0; i < kube->namespaces.count; i++) {
        auto_buf struct buf path = {0};

        buf_printf(&path, "/api/v1/namespaces/%s/services", kube->namespaces.items[i]);
        kube_add_parameter(&path, "labelSelector", word_format(LABEL_SERVER "=%s", kube->id).text);
        mirror_open(&kube->services[i], &kube->client, path.data,
                    (struct mirror_hooks){kube, keep_of_service, on_service, on_listed});
    }
}

static void kube_configure(struct executor *executor, const struct settings *settings)
{
    kube_of(executor)->settings = *settings;
    posts_tell_settings(kube_of(executor));
}

static void kube_resume(struct executor *executor)
{
    kube_of(executor)->resumed = true;
    kube_advance_soon(kube_of(executor));
    /* Now with our own bookings, which other pods' GPUs must not be laid over. */
    if (!LIST_EMPTY(&kube_of(executor)->runs))
        event_active(kube_of(executor)->inventory_event, EV_TIMEOUT, 0);
}

static void kube_refresh(struct executor *executor)
{
    struct kube *kube = kube_of(executor);
    int64_t age_ms = clock_steady_ms() - kube->inventory_ms;

    if (age_ms >= kube->inventory_pause_ms &&
        (evtimer_pending(kube->inventory_event, NULL) ||
         (kube->figures_changed && age_ms >= FIGURES_FRESH_MS)))
        inventory_report(kube);
}

static void kube_free(struct executor *executor)
{
    struct kube *kube = kube_of(executor);

    for (struct run *run = LIST_FIRST(&kube->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_free(run);
    }
    sessions_close(kube);
    objects_close(kube);
    mirror_close(&kube->nodes);
    mirror_close(&kube->pods);
    for (size_t i = 0; kube->services && i < kube->namespaces.count; i++)
        mirror_close(&kube->services[i]);
    kube_lease_close(&kube->lease);
    kube_client_close(&kube->client);
    kube_options_clear(&kube->options);
    event_free(kube->pass_event);
    event_free(kube->wake_event);
    event_free(kube->inventory_event);
    fd_close(&kube->jobs_fd);
    strv_clear(&kube->namespaces);
    json_decref(kube->rights);
    free(kube->services);
    free(kube->id);
    free(kube->version);
    free(kube->warden_problem);
    free(kube);
}

static const struct executor_calls kube_calls = {
    .configure = kube_configure,
    .resume = kube_resume,
    .refresh = kube_refresh,
    .complete = kube_complete,
    .admit = kube_admit,
    .resize = kube_resize,
    .measure = kube_measure,
    .launch = kube_launch,
    .abandon = kube_abandon,
    .adopt = kube_adopt,
    .stop = kube_stop,
    .signal = kube_signal,
    .note = kube_note,
    .attach = kube_attach,
    .exec = kube_exec,
    .open_output = kube_open_output,
    .await_output = kube_await_output,
    .discard = kube_discard,
    .means = kube_means,
    .describe = kube_describe,
    .export = kube_export,
    .warn = kube_warn,
    .examine = kube_examine,
    .free = kube_free,
};

int kube_executor_new(struct event_base *loop, const struct home *home,
                      const struct kube_choice *choice, const struct executor_events *events,
                      void (*fatal)(void *context, const char *why), void *context,
                      struct executor **ret_executor, struct error *err)
{
    struct kube *kube = xcalloc(1, sizeof(*kube));

    *kube = (struct kube){.executor = {&kube_calls, .epoch = "kubernetes", .has_pods = true},
                          .loop = loop,
                          .events = *events,
                          .fatal = fatal,
                          .context = context,
                          .home = home,
                          .jobs_fd = -1,
                          .pass_event = evtimer_new(loop, on_pass, kube),
                          .wake_event = evtimer_new(loop, on_wake, kube),
                          .inventory_event = evtimer_new(loop, on_inventory_due, kube)};
    srandom(getpid() ^ clock_wall_ms());
    if (kube_connect(kube, choice, err) < 0) {
        kube_free(&kube->executor);
        return error_result(err);
    }
    open_mirrors(kube);
    *ret_executor = &kube->executor;
    return 0;
}
