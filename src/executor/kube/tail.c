/* Copying a pod's log into the attempt's own, without a gap or a repeat across broken streams and
 * restarts. */
#include "executor/kube/private.h"

#include <fcntl.h>
#include <unistd.h>

/* For the rest of the log of a pod that is over. */
#define DRAIN_PATIENCE_MS 30000

/* Written before each frame of the log, whose length then says which of the two holds. */
struct stored_cursor {
    struct cursor before, after;
    int64_t log_offset;
};

static void save_cursor(struct pod *pod, struct cursor before)
{
    struct stored_cursor stored = {before, pod->tail.lines.cursor, pod->run->log.end.offset};

    /* On a full disk, a restart repeats some lines. */
    if (pwrite(pod->tail.cursor_fd, &stored, sizeof(stored), 0) < 0)
        return;
}

static void take_held(struct pod *pod, bool all)
{
    struct tail *tail = &pod->tail;
    struct word rank = word_format("[rank %zu] ", pod->rank);

    for (bool more = true; more;) {
        struct cursor before = tail->lines.cursor;
        auto_buf struct buf out = {0};

        more = log_lines_take(&tail->lines, all, run_size(pod->run) > 1 ? rank.text : "", &out);
        if (tail->lines.has_gap)
            folder_note(pod->run, "some output may be missing here: the node has begun a new log "
                                  "file, and serves only that.");
        tail->lines.has_gap = false;
        if (!out.length)
            return;
        tail->heard_ms = clock_steady_ms();
        tail->pause_ms = 0;
        save_cursor(pod, before);
        folder_log(pod->run, FRAME_STDOUT, out.data, out.length);
    }
}

static void on_data(void *context, struct buf *received)
{
    struct pod *pod = context;

    buf_add(&pod->tail.lines.held, received->data, received->length);
    buf_drop(received, received->length);
    take_held(pod, false);
}

static void on_end(void *context, const struct kube_answer *answer)
{
    struct pod *pod = context;
    struct tail *tail = &pod->tail;
    bool whole = kube_succeeded(answer);

    if (whole && tail->is_last)
        take_held(pod, true);
    buf_clear(&tail->lines.held);
    tail->caught_up = whole;
    /* A kubelet that has just started answers 404 for pods that it has. */
    tail->done = tail->is_last && (whole || answer->status == 403);
    tail->again_ms = clock_steady_ms() + kube_back_off(&tail->pause_ms, answer);
    tail->failed = !whole;
    tail->is_unreachable = !answer->status || answer->status == 429 || answer->status >= 500;
    if (answer->status == 403 && tail->done)
        folder_note(pod->run, answer->problem);
    kube_advance_soon(pod->run->kube);
}

static void open_cursor(struct pod *pod)
{
    if (pod->tail.cursor_fd < 0)
        pod->tail.cursor_fd = openat(pod->run->folder_fd, word_format("cursor.%zu", pod->rank).text,
                                     O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

void tail_resume(struct pod *pod)
{
    struct stored_cursor stored;

    open_cursor(pod);
    if (pread(pod->tail.cursor_fd, &stored, sizeof(stored), 0) != sizeof(stored))
        return;
    pod->tail.lines.cursor =
        pod->run->log.end.offset > stored.log_offset ? stored.after : stored.before;
    save_cursor(pod, pod->tail.lines.cursor);
}

static void ask(struct pod *pod, bool follow)
{
    struct tail *tail = &pod->tail;
    auto_buf struct buf path =
        object_path(pod->object, "/log?timestamps=true&container=" MAIN_CONTAINER);

    open_cursor(pod);
    if (follow)
        kube_add_parameter(&path, "follow", "true");
    if (tail->lines.cursor.ns)
        kube_add_parameter(
            &path, "sinceTime",
            clock_format((tail->lines.cursor.ns / NS_PER_MS - LOG_DISORDER_MS) / 1000 * 1000).text);
    log_lines_restart(&tail->lines);
    tail->is_last = pod->is_over;
    kube_send(
        &pod->run->kube->client, &tail->request,
        (struct kube_call){.path = path.data, .data = on_data, .done = on_end, .context = pod});
}

/* A kubelet that is slow, or has served the log before and is away, is likely to serve the rest. */
static int64_t drain_patience_ms(const struct pod *pod)
{
    const struct tail *tail = &pod->tail;
    bool has_hope = tail->failed ? tail->is_unreachable && tail->lines.cursor.ns : tail->is_last;

    return DRAIN_PATIENCE_MS +
           (has_hope && !pod->is_gone ? pod->run->kube->options.node_patience_ms : 0);
}

static bool drain(struct pod *pod)
{
    struct tail *tail = &pod->tail;
    struct kube *kube = pod->run->kube;

    /* The log is still there when the API server returns. */
    if (!tail->is_draining || kube->client.trouble[0])
        tail->heard_ms = clock_steady_ms();
    tail->is_draining = true;
    if (pod->is_lost || !pod_has_started(pod->seen))
        return true;
    if (kube_is_due(kube, tail->heard_ms + drain_patience_ms(pod))) {
        if (!pod->is_gone && !console_has_output(pod->run))
            folder_note(pod->run,
                        "the end of its output may be missing: its node did not serve it.");
        return true;
    }
    if (console_has_output(pod->run))
        return false;
    if (pod->is_gone)
        return !tail->request;
    /* A stream that follows takes a second to notice the end, and may miss the last lines. But the
     * log of a pod that is being deleted may be gone by the next request. */
    if (tail->request ? !tail->is_last && object_is_alive(pod->object)
                      : !tail->failed || kube_is_due(kube, tail->again_ms)) {
        buf_clear(&tail->lines.held);
        ask(pod, false);
    }
    return false;
}

bool tail_follow(struct pod *pod)
{
    struct tail *tail = &pod->tail;
    /* The log has only whole lines, so a terminal is attached to once that has been read. */
    bool has_terminal = pod->run->order.spec.terminal.input && !pod->rank;

    if (!tail->done && pod->is_over && drain(pod)) {
        kube_cancel(&tail->request);
        take_held(pod, true);
        tail->done = true;
    }
    if (!tail->done && !pod->is_over && !tail->request && pod_has_started(pod->seen) &&
        !(has_terminal && tail->caught_up) && kube_is_due(pod->run->kube, tail->again_ms))
        ask(pod, !has_terminal);
    return tail->done;
}

void tail_skip_to_now(struct pod *pod)
{
    open_cursor(pod);
    pod->tail.lines.cursor = (struct cursor){(clock_wall_ms() + 1) * NS_PER_MS};
    save_cursor(pod, pod->tail.lines.cursor);
}

void tail_close(struct tail *tail)
{
    kube_cancel(&tail->request);
    buf_clear(&tail->lines.held);
    fd_close(&tail->cursor_fd);
}
