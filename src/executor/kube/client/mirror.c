#include "executor/kube/client/mirror.h"

#include "base/clock.h"

/* A page is parsed whole, and a node can take 30 KiB. */
#define PAGE_SIZE "100"
#define LEAST_WATCH_S 300
#define SHORT_WATCH_MS 5000

static char *key_of(const json_t *object)
{
    const char *namespace = json_text_at(object, "metadata.namespace");

    return xasprintf("%s%s%s", namespace, *namespace ? "/" : "",
                     json_text_at(object, "metadata.name"));
}

static void store(struct mirror *self, const char *key, json_t *digest)
{
    auto_json json_t *before = json_incref(json_object_get(self->objects, key));

    if (before == digest || json_equal(before, digest))
        return;
    if (digest)
        json_object_set(self->objects, key, digest);
    else
        json_object_del(self->objects, key);
    self->hooks.changed(self->hooks.context, key, before, digest);
}

static void take_list(struct mirror *self)
{
    auto_json json_t *listed = take_ptr(&self->pages), *earlier = json_copy(self->objects);
    const char *key;
    json_t *digest;

    json_object_foreach(earlier, key, digest)
        if (!json_object_get(listed, key))
            store(self, key, NULL);
    json_object_foreach(listed, key, digest)
        store(self, key, digest);
    self->is_filled = true;
    self->hooks.listed(self->hooks.context, NULL);
}

static void ask_for_page(struct mirror *self, const char *position);

static void on_page(void *context, const struct kube_answer *answer)
{
    struct mirror *self = context;
    const char *position = json_text_at(answer->body, "metadata.continue");
    const json_t *items = json_at(answer->body, "items");

    if (!kube_succeeded(answer) || !items) {
        timer_set_ms(self->timer, kube_back_off(&self->pause_ms, answer));
        /* 410 says only that the pages so far are too old. */
        if (answer->status != KUBE_GONE)
            self->hooks.listed(self->hooks.context,
                               answer->problem[0] ? answer->problem : "its answer is no list");
        return;
    }
    for (size_t i = 0; i < json_array_size(items); i++) {
        auto_free char *key = key_of(json_array_get(items, i));
        auto_json json_t *digest =
            self->hooks.digest(self->hooks.context, json_array_get(items, i));
        json_t *known = json_object_get(self->objects, key);

        json_object_set(self->pages, key, json_equal(known, digest) ? known : digest);
    }
    if (*position) {
        ask_for_page(self, position);
        return;
    }
    replace_string(&self->version, xstrdup(json_text_at(answer->body, "metadata.resourceVersion")));
    timer_set_ms(self->timer, 0);
    take_list(self);
}

static void ask_for_page(struct mirror *self, const char *position)
{
    auto_buf struct buf path = {0};

    buf_puts(&path, self->path);
    kube_add_parameter(&path, "limit", PAGE_SIZE);
    if (position)
        kube_add_parameter(&path, "continue", position);
    kube_send(self->client, &self->request,
              (struct kube_call){.path = path.data, .done = on_page, .context = self});
}

/* Returns false if the watch cannot go on from where it was. */
static bool take_event(struct mirror *self, const char *line, size_t length)
{
    auto_json json_t *event = kube_parse(line, length);
    const json_t *object = json_at(event, "object");
    const char *type = json_text_at(event, "type"),
               *version = json_text_at(object, "metadata.resourceVersion");

    if (text_equal(type, "ERROR") || !*version)
        return false;
    replace_string(&self->version, xstrdup(version));
    if (text_equal(type, "BOOKMARK"))
        return true;

    auto_free char *key = key_of(object);
    auto_json json_t *digest = self->hooks.digest(self->hooks.context, object);

    /* Even of a deleted object, since its last state may be news. */
    store(self, key, digest);
    if (text_equal(type, "DELETED"))
        store(self, key, NULL);
    return true;
}

static void on_watch_end(void *context, const struct kube_answer *answer)
{
    struct mirror *self = context;

    /* 504 is for a version from the future, as after etcd is restored. */
    if (answer->status == KUBE_GONE || answer->status == 504)
        replace_string(&self->version, NULL);
    if (clock_steady_ms() - self->watched_ms > SHORT_WATCH_MS)
        self->pause_ms = 0;
    timer_set_ms(self->timer, kube_back_off(&self->pause_ms, answer));
}

static void on_events(void *context, struct buf *received)
{
    struct mirror *self = context;
    size_t used = 0;

    for (const char *end; (end = memchr(received->data + used, '\n', received->length - used));
         used = end + 1 - received->data) {
        if (!take_event(self, received->data + used, end - received->data - used)) {
            kube_cancel(&self->request);
            on_watch_end(self, &(struct kube_answer){.status = KUBE_GONE});
            return;
        }
    }
    buf_drop(received, used);
}

static void watch(struct mirror *self)
{
    int seconds = LEAST_WATCH_S + (int)(random() % LEAST_WATCH_S);
    auto_buf struct buf path = {0};

    buf_puts(&path, self->path);
    kube_add_parameter(&path, "watch", "true");
    kube_add_parameter(&path, "allowWatchBookmarks", "true");
    kube_add_parameter(&path, "resourceVersion", self->version);
    kube_add_parameter(&path, "timeoutSeconds", word_format("%d", seconds).text);
    self->watched_ms = clock_steady_ms();
    kube_send(self->client, &self->request,
              (struct kube_call){.path = path.data,
                                 .timeout_ms = (seconds + 30) * 1000LL,
                                 .data = on_events,
                                 .done = on_watch_end,
                                 .context = self});
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct mirror *self = context;

    (void)fd, (void)what;
    if (self->version) {
        watch(self);
        return;
    }
    json_decref(self->pages);
    self->pages = json_object();
    ask_for_page(self, NULL);
}

void mirror_open(struct mirror *self, struct kube_client *client, const char *path,
                 struct mirror_hooks hooks)
{
    *self = (struct mirror){client, hooks, xstrdup(path), json_object(),
                            .timer = evtimer_new(client->loop, on_timer, self)};
    timer_set_ms(self->timer, 0);
}

void mirror_close(struct mirror *self)
{
    kube_cancel(&self->request);
    if (self->timer)
        event_free(self->timer);
    json_decref(self->objects);
    json_decref(self->pages);
    free(self->path);
    free(self->version);
}
