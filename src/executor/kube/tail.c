/* Copying a pod's log into the attempt's own, without a gap or a repeat across broken streams and
 * restarts. */
#include "executor/kube/private.h"

#include <fcntl.h>
#include <unistd.h>

/* For the rest of the log of a pod that is over. */
#define DRAIN_PATIENCE_MS 30000

static void save_cursor(struct tail *tail)
{
    /* On a full disk, a restart repeats some lines. */
    if (pwrite(tail->cursor_fd, &tail->lines.cursor, sizeof(tail->lines.cursor), 0) < 0)
        return;
}

static void take_held(struct pod *pod, bool all)
{
    struct word rank = word_format("[rank %zu] ", pod->rank);
    auto_buf struct buf out = {0};

    log_lines_take(&pod->tail.lines, all, run_size(pod->run) > 1 ? rank.text : "", &out);
    if (!out.length)
        return;
    pod->tail.heard_ms = clock_steady_ms();
    pod->tail.pause_ms = 0;
    folder_log(pod->run, FRAME_STDOUT, out.data, out.length);
    save_cursor(&pod->tail);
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
    tail->done =
        tail->is_last && (whole || answer->status == KUBE_NOT_FOUND || answer->status == 403);
    tail->again_ms = clock_steady_ms() + kube_back_off(&tail->pause_ms, answer);
    tail->failed = !whole;
    /* The log is still there when the API server returns. */
    if (!answer->status && pod->run->kube->client.trouble[0])
        tail->heard_ms = clock_steady_ms();
    if (answer->status == 403 && tail->done)
        folder_note(pod->run, answer->problem);
    kube_advance_soon(pod->run->kube);
}

static void open_cursor(struct pod *pod)
{
    struct tail *tail = &pod->tail;

    if (tail->cursor_fd >= 0)
        return;
    tail->cursor_fd = openat(pod->run->folder_fd, word_format("cursor.%zu", pod->rank).text,
                             O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (pread(tail->cursor_fd, &tail->lines.cursor, sizeof(tail->lines.cursor), 0) !=
        sizeof(tail->lines.cursor))
        tail->lines.cursor = (struct cursor){0};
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
        kube_add_parameter(&path, "sinceTime",
                           clock_format(tail->lines.cursor.ns / NS_PER_MS / 1000 * 1000).text);
    log_lines_restart(&tail->lines);
    tail->is_last = pod->is_over;
    kube_send(
        &pod->run->kube->client, &tail->request,
        (struct kube_call){.path = path.data, .data = on_data, .done = on_end, .context = pod});
}

static bool drain(struct pod *pod)
{
    struct tail *tail = &pod->tail;
    struct kube *kube = pod->run->kube;

    if (!tail->is_draining) {
        tail->is_draining = true;
        tail->heard_ms = clock_steady_ms();
    }
    if (pod->is_lost || !pod_has_started(pod->seen) ||
        kube_is_due(kube, tail->heard_ms + DRAIN_PATIENCE_MS))
        return true;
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
    save_cursor(&pod->tail);
}

void tail_close(struct tail *tail)
{
    kube_cancel(&tail->request);
    buf_clear(&tail->lines.held);
    fd_close(&tail->cursor_fd);
}
