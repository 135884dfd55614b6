/* The server's side of each supervisor.
 *
 * The truth about an attempt is in its folder: the lock on the record says whether its supervisor
 * lives, and the record says how far it got. The control socket only tells us when to look. */
#include "base/clock.h"
#include "base/file.h"
#include "base/process_tree.h"
#include "base/sock.h"
#include "executor/local/private.h"
#include "supervisor/supervisor.h"

#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#define LOOK_AGAIN_MS 10
#define LOOK_AGAIN_MAX_MS 2000

static void on_event(evutil_socket_t fd, short what, void *context);

static int open_folder(const struct local *local, const struct workload *workload)
{
    return openat(local->jobs_fd, attempt_folder_name(workload->id, workload->n_attempts).text,
                  O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Returns a locked descriptor. -EWOULDBLOCK means that a supervisor holds the attempt. */
int attempt_lock(int folder_fd)
{
    auto_close int fd =
        openat(folder_fd, ATTEMPT_RECORD, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : take_fd(&fd);
}

void supervised_copy_bookings(struct supervised *self, const struct workload *workload)
{
    auto_json json_t *members = attempt_members_to_json(workload_attempt(workload));

    attempt_clear(&self->attempt);
    attempt_members_from_json(&self->attempt, members);
    self->cpu_millis = workload->spec.resources.cpu_millis;
    self->memory_bytes = workload->spec.resources.memory_bytes;
    self->view_card = workload->spec.resources.gpu.view == GPU_VIEW_CARD;
}

struct supervised *supervised_new(struct local *local, const struct workload *workload)
{
    struct supervised *self = xcalloc(1, sizeof(*self));

    *self = (struct supervised){.local = local,
                                .id = workload->id,
                                .attempt_number = workload->n_attempts,
                                .uid = local_runs_as(local, workload),
                                .workspace = workload->spec.type == TYPE_WORKSPACE,
                                .is_task = workload_is_task(workload),
                                .reclaim_signal = workload->spec.reclaim_signal,
                                .supervisor = UNSET,
                                .folder_fd = -1,
                                .control = -1};
    supervised_copy_bookings(self, workload);
    self->event = evtimer_new(local->loop, on_event, self);
    LIST_INSERT_HEAD(&local->attempts, self, link);
    pressure_watch(local);
    if (self->is_task)
        keeper_engage(local);
    return self;
}

static void supervised_free(struct supervised *self)
{
    LIST_REMOVE(self, link);
    event_free(self->event);
    fd_close(&self->control);
    fd_close(&self->folder_fd);
    free(self->launch_error);
    json_decref(self->plan);
    attempt_clear(&self->attempt);
    free(self);
}

struct supervised *supervised_find(const struct local *local, int64_t id)
{
    struct supervised *self;

    LIST_FOREACH(self, &local->attempts, link)
        if (self->id == id)
            break;
    return self;
}

/* A second name of the server's socket, which is also there in the job's container. */
int supervised_link_server(const struct supervised *self)
{
    unlinkat(self->folder_fd, ATTEMPT_SERVER, 0);
    return linkat(self->local->home->fd, HOME_SOCKET, self->folder_fd, ATTEMPT_SERVER, 0) < 0
               ? -errno
               : 0;
}

void supervised_look_again(struct supervised *self)
{
    struct timeval delay = {self->look_again_ms / 1000, self->look_again_ms % 1000 * 1000};

    self->look_again_ms = min_i64(self->look_again_ms * 2 + LOOK_AGAIN_MS, LOOK_AGAIN_MAX_MS);
    event_del(self->event);
    fd_close(&self->control);
    evtimer_assign(self->event, self->local->loop, on_event, self);
    event_add(self->event, &delay);
}

void supervised_listen(struct supervised *self, int taken_fd)
{
    self->control = taken_fd;
    event_assign(self->event, self->local->loop, self->control, EV_READ | EV_PERSIST, on_event,
                 self);
    event_add(self->event, NULL);
}

static int connect_control(struct supervised *self)
{
    int fd = sock_connect(self->folder_fd, ATTEMPT_CONTROL, SOCK_SEQPACKET | SOCK_NONBLOCK);

    if (fd >= 0)
        supervised_listen(self, fd);
    return fd;
}

int supervised_tell(const struct supervised *self, json_t *taken, int passed_fd)
{
    return sock_send(self ? self->control : -1, taken, passed_fd);
}

void supervised_tell_resources(const struct supervised *self)
{
    struct spec spec = spec_empty();

    spec.resources.cpu_millis = self->cpu_millis;
    spec.resources.memory_bytes = self->memory_bytes;
    if (self->plan) {
        auto_json json_t *change = spec_to_json(&spec);

        json_object_update(json_at(self->plan, "spec.resources"), json_at(change, "resources"));
    } else {
        supervised_tell(self, spec_to_json(&spec), -1);
    }
}

static void report_start(struct supervised *self, const struct attempt_record *record)
{
    const struct executor_events *events = &self->local->events;

    if ((self->supervisor == UNSET || self->mounts != record->mounts) &&
        record->supervisor != UNSET && !record->ended && self->control >= 0) {
        self->supervisor = record->supervisor;
        self->mounts = record->mounts;
        gpus_watch(self);
    }
    if (record->pid != UNSET)
        events->started(events->context, self->id, record->pid, record->started_ms);
}

static bool has_tasks(const struct local *local)
{
    const struct supervised *attempt;

    LIST_FOREACH(attempt, &local->attempts, link)
        if (attempt->is_task)
            return true;
    return false;
}

static void finish(struct supervised *self, struct outcome outcome)
{
    const struct executor_events *events = &self->local->events;
    struct local *local = self->local;
    int64_t id = self->id;

    gpus_forget(self, &outcome.verdict);
    supervised_free(self);
    if (local->keeper_fd >= 0 && !has_tasks(local))
        keeper_dismiss(local);
    events->ended(events->context, id, &outcome);
}

static bool supervisor_has_finished(const struct supervised *self)
{
    return faccessat(self->folder_fd, ATTEMPT_CONTROL, F_OK, 0) < 0;
}

/* For a supervisor that died after it had recorded the end. */
static void tidy_up(const struct supervised *self)
{
    for (const char *const *name = attempt_passing_files; *name; name++)
        trash_put(self->local->home, self->folder_fd, *name);
}

/* That can take long, so a supervisor does it, and its end brings us back here. */
static void clear_lost(struct supervised *self, int lock)
{
    const char *detail = self->loss ?: "Its supervisor died, so its processes were ended.";

    /* On a full disk, the one that we sent may have been unable to record its work. */
    if (lock < 0 || (self->being_cleared && supervisor_has_finished(self))) {
        finish(self, outcome_abnormal(OUTCOME_LOST, detail, clock_wall_ms()));
        return;
    }
    /* If that one has died too, the next is sent after a pause. */
    self->being_cleared = !self->being_cleared && launch_clearing(self, lock, detail) == 0;
    if (!self->being_cleared)
        supervised_look_again(self);
}

static void look(struct supervised *self)
{
    if (self->launch_error) {
        finish(self, outcome_abnormal(OUTCOME_NOT_STARTED, self->launch_error, clock_wall_ms()));
        return;
    }

    /* The lock is tried first: once it is ours, the record is complete. */
    auto_close int lock = self->folder_fd < 0 ? -ENOENT : attempt_lock(self->folder_fd);
    struct attempt_record record = attempt_record_read(self->folder_fd);

    report_start(self, &record);
    if (record.ended && supervisor_has_finished(self)) {
        finish(self, record.outcome);
    } else if (record.ended && lock >= 0) {
        tidy_up(self);
        finish(self, record.outcome);
    } else if (lock >= 0 || lock == -ENOENT) {
        clear_lost(self, lock);
    } else if (connect_control(self) < 0) {
        supervised_look_again(self);
    } else {
        /* An earlier server may have died between a resize and its commit. */
        supervised_tell_resources(self);
        samples_tell_interval(self);
        if (self->stop_wanted)
            local_stop(&self->local->executor, self->id);
        self->local->events.output(self->local->events.context, self->id);
    }
}

void supervised_receive(struct supervised *self)
{
    const struct executor_events *events = &self->local->events;
    auto_json json_t *message = NULL;

    if (sock_receive(self->control, &message, NULL) == -EPIPE) {
        event_del(self->event);
        fd_close(&self->control);
        look(self);
    } else if (json_at(message, "started")) {
        struct attempt_record record = attempt_record_read(self->folder_fd);

        report_start(self, &record);
    } else if (json_at(message, "progress")) {
        events->progress(events->context, self->id, "Pulling", json_text_at(message, "progress"));
    } else if (json_at(message, "output")) {
        events->output(events->context, self->id);
    } else if (json_at(message, "reading")) {
        samples_take_host(self, json_at(message, "reading"));
    }
}

static void on_event(evutil_socket_t fd, short what, void *self)
{
    (void)fd;
    if (what & EV_TIMEOUT)
        look(self);
    else
        supervised_receive(self);
}

static bool was_launched(int folder_fd, bool *ret_held)
{
    auto_close int lock = attempt_lock(folder_fd);
    struct attempt_record record = attempt_record_read(folder_fd);

    *ret_held = lock == -EWOULDBLOCK;
    return lock < 0 || record.tag || record.ended;
}

bool local_adopt(struct executor *executor, const struct workload *workload)
{
    auto_close int folder_fd = open_folder(local_of(executor), workload);
    bool held = false;
    bool launched = folder_fd < 0 ? errno != ENOENT : was_launched(folder_fd, &held);
    /* The record is not synced, so after a restart an empty one proves nothing. */
    bool earlier_epoch = !text_equal(workload_attempt(workload)->epoch, executor->epoch);

    if (!launched && !earlier_epoch && workload->state == STATE_STARTING)
        return false;

    struct supervised *self = supervised_new(local_of(executor), workload);

    self->folder_fd = take_fd(&folder_fd);
    if (earlier_epoch)
        self->loss = text_equal(workload_attempt(workload)->epoch, EPOCH_OF_BACKUP)
                         ? "The server was restored from a backup that was made while it ran."
                         : "The machine was restarted while it ran.";
    /* Known before the warden first looks, or it would take the job's processes for strangers. */
    if (held) {
        struct attempt_record record = attempt_record_read(self->folder_fd);

        self->supervisor = record.supervisor;
        self->mounts = record.mounts;
        supervised_link_server(self);
    }
    gpus_restore_grant(self);
    gpus_watch(self);
    supervised_look_again(self);
    return true;
}

void local_stop(struct executor *executor, int64_t id)
{
    struct supervised *self = supervised_find(local_of(executor), id);

    if (self && self->plan) {
        launch_fail(self, xstrdup("It was stopped before it started."));
    } else if (self) {
        self->stop_wanted = true;
        supervised_tell(self, json_pack("{sb}", "stop", true), -1);
    }
}

static int told(int result, struct error *err)
{
    return result < 0 ? error_refuse(err, EBUSY, "the job is not running just now.") : 0;
}

int local_signal(struct executor *executor, int64_t id, int signal, struct error *err)
{
    return told(supervised_tell(supervised_find(local_of(executor), id),
                                json_pack("{si}", "signal", signal), -1),
                err);
}

int local_attach(struct executor *executor, int64_t id, int fd, struct error *err)
{
    return told(supervised_tell(supervised_find(local_of(executor), id),
                                json_pack("{sb}", "attach", true), fd),
                err);
}

int local_exec(struct executor *executor, int64_t id, json_t *request, int fd, struct error *err)
{
    int result = supervised_tell(supervised_find(local_of(executor), id),
                                 json_pack("{sO}", "exec", request), fd);

    return result == -EMSGSIZE ? error_invalid(err, "the command is too long.") : told(result, err);
}

void local_note(struct executor *executor, int64_t id, const char *text)
{
    supervised_tell(supervised_find(local_of(executor), id),
                    json_pack("{so}", "note", json_text(text)), -1);
}

void local_await_output(struct executor *executor, int64_t id, int64_t size)
{
    supervised_tell(supervised_find(local_of(executor), id),
                    json_pack("{sI}", "await", (json_int_t)size), -1);
}

int local_open_output(struct executor *executor, int64_t id, size_t attempt)
{
    int fd = openat(local_of(executor)->jobs_fd, attempt_folder_name(id, attempt).text,
                    O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

void local_discard(struct executor *executor, const struct workload *workload)
{
    const struct local *local = local_of(executor);

    if (workload->snapshot_dir && workload->array_index == UNSET)
        snapshots_discard(local, workload);
    for (size_t attempt = 1; attempt <= workload->n_attempts; attempt++)
        trash_put(local->home, local->jobs_fd, attempt_folder_name(workload->id, attempt).text);
}

void attempts_forget_all(struct local *local)
{
    for (struct supervised *self = LIST_FIRST(&local->attempts), *next; self; self = next) {
        next = LIST_NEXT(self, link);
        supervised_free(self);
    }
}
