/* From a placed attempt to a running supervisor.
 *
 * Starting a supervisor takes longer than all the rest, so one is kept ready. */
#include "base/file.h"
#include "base/sock.h"
#include "executor/local/private.h"
#include "supervisor/supervisor.h"
#include "warden/ledger.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Long enough for the job that took the last one to get going first. It counts from the start of
 * the loop's turn, by a clock that moves in steps of up to 4 ms. */
#define REPLACE_SPARE_US 12000

static int spawn_spare(struct spare *spare)
{
    int ends[2];

    if (spare->fd >= 0)
        return 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    auto_close int ours = ends[0], theirs = ends[1];

    spare->pid =
        process_spawn_self((char *[]){"gpuslice", SUPERVISOR_ROLE, NULL}, environ, &theirs, 1);
    if (spare->pid < 0)
        return spare->pid;
    spare->fd = take_fd(&ours);
    return 0;
}

static void on_spare_wanted(evutil_socket_t fd, short what, void *spare)
{
    (void)fd, (void)what;
    spawn_spare(spare);
}

static void replace_spare_soon(struct spare *spare)
{
    event_add(spare->timer, &(struct timeval){.tv_usec = REPLACE_SPARE_US});
}

void spare_open(struct local *local)
{
    local->spare.timer = evtimer_new(local->loop, on_spare_wanted, &local->spare);
    replace_spare_soon(&local->spare);
}

void spare_close(struct local *local)
{
    if (local->spare.timer)
        event_free(local->spare.timer);
    fd_close(&local->spare.fd);
}

/* A message is either delivered whole or not at all, so a second try cannot start the job twice. */
static int hand_over(struct supervised *self, const int fds[SUPERVISOR_N_FDS])
{
    struct spare *spare = &self->local->spare;
    int result = -EPIPE;

    for (int tries = 0; tries < 2 && result < 0; tries++) {
        result = spawn_spare(spare);
        if (result == 0)
            result = sock_send_fds(spare->fd, json_object(), fds, SUPERVISOR_N_FDS);
        if (result < 0)
            fd_close(&spare->fd);
    }
    if (result < 0)
        return result;
    self->supervisor = spare->pid;
    supervised_listen(self, take_fd(&spare->fd));
    replace_spare_soon(spare);
    return 0;
}

static int write_plan(const json_t *plan)
{
    auto_free char *text = json_compact(plan);
    auto_close int fd = memfd_create("plan", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : file_write_all(fd, text, strlen(text));

    if (result == 0 && lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return result < 0 ? result : take_fd(&fd);
}

static int start_supervisor(struct supervised *self, int lock, const json_t *document)
{
    auto_close int listener = sock_listen(self->folder_fd, ATTEMPT_CONTROL, SOCK_SEQPACKET);
    auto_close int plan = write_plan(document);
    const int fds[SUPERVISOR_N_FDS] = {self->folder_fd, lock, listener, plan};

    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        if (fds[i] < 0)
            return fds[i];
    return hand_over(self, fds);
}

int launch_clearing(struct supervised *self, int lock, const char *detail)
{
    auto_json json_t *plan = supervisor_plan_for_lost(detail);

    return start_supervisor(self, lock, plan);
}

static int start_attempt(struct supervised *self)
{
    const struct member *member = self->attempt.members;
    auto_close int lock = attempt_lock(self->folder_fd);

    if (lock >= 0 && member->n_gpus) {
        auto_close int ledger = ledger_create(self->folder_fd, member, self->view_card,
                                              self->local->settings.loan_wait_ms);

        if (ledger < 0)
            return ledger;
        if (self->uid != geteuid() && fchown(ledger, self->uid, -1) < 0)
            return -errno;
    }
    json_put(self->plan, "members", attempt_members_to_json(&self->attempt));
    return start_supervisor(self, lock, self->plan);
}

void launch_fail(struct supervised *self, char *taken_error)
{
    json_decref(take_ptr(&self->plan));
    replace_string(&self->launch_error, taken_error);
    supervised_look_again(self);
}

static void fail_with(struct supervised *self, int result)
{
    launch_fail(self, xasprintf("Cannot start its supervisor: %s", strerror(-result)));
}

void launch_now(struct supervised *self)
{
    int result = start_attempt(self);

    json_decref(take_ptr(&self->plan));
    if (result < 0)
        fail_with(self, result);
    else
        gpus_watch(self);
}

static int make_folder(struct supervised *self, const char *name)
{
    int jobs_fd = self->local->jobs_fd;

    /* One that exists was never used, or is from a database that has since been replaced. */
    if (mkdirat(jobs_fd, name, 0700) < 0) {
        if (errno != EEXIST)
            return -errno;
        trash_put(self->local->home, jobs_fd, name);
        if (mkdirat(jobs_fd, name, 0700) < 0)
            return -errno;
    }
    self->folder_fd = openat(jobs_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* The owner may pass through, but what we keep there stays ours. */
    if (self->folder_fd < 0 || (self->local->home->shared && fchmod(self->folder_fd, 0711) < 0))
        return -errno;
    return supervised_link_server(self);
}

/* Gives NULL if a card's device file is not known, since a fence might then keep out the wrong one.
 */
static json_t *minors_to_fence(const struct local *local, const struct member *member)
{
    const json_t *gpus = json_at(local->warden.state, "gpus");
    auto_json json_t *minors = json_array();

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        bool own = false;

        for (size_t j = 0; j < member->n_gpus; j++)
            own |= text_equal(member->gpus[j].uuid, json_text_at(gpu, "uuid"));
        if (json_int_at(gpu, "minor") < 0)
            return NULL;
        if (!own)
            json_array_append(minors, json_at(gpu, "minor"));
    }
    return take_ptr(&minors);
}

static int make_plan(struct supervised *self, const struct workload *workload, json_t *inherited,
                     struct error *err)
{
    const struct local *local = self->local;
    struct word name = attempt_folder_name(workload->id, workload->n_attempts);
    auto_free char *folder = xasprintf("%s/" JOBS_FOLDER "/%s", local->home->path, name.text);
    auto_json json_t *engine = NULL;
    auto_json json_t *minors =
        local_fences(local, &workload->spec) ? minors_to_fence(local, self->attempt.members) : NULL;
    int result = make_folder(self, name.text);

    if (result < 0)
        return error_sys(err, -result, "Cannot make its folder");
    if (workload->spec.image && local_choose_engine(local, self->uid, &engine, err) < 0)
        return error_prefix(err, "Cannot run its image: ");
    self->plan = supervisor_plan(
        workload, inherited,
        &(struct attempt_setting){folder, local->parts, local->simulation_folder, &local->settings,
                                  local->survey, engine, minors, self->uid});
    return 0;
}

static void drop_oldest_attempt(const struct local *local, const struct workload *workload)
{
    if (workload->n_attempts > WORKLOAD_KEPT_LOGS)
        trash_put(
            local->home, local->jobs_fd,
            attempt_folder_name(workload->id, workload->n_attempts - WORKLOAD_KEPT_LOGS).text);
}

void local_launch(struct executor *executor, const struct workload *workload, json_t *inherited)
{
    struct supervised *self = supervised_new(local_of(executor), workload);
    const struct member *member = self->attempt.members;
    struct error err;

    drop_oldest_attempt(self->local, workload);
    if (make_plan(self, workload, inherited, &err) < 0)
        launch_fail(self, xstrdup(err.message));
    else if (member->n_gpus && member->gpus[0].mig_profile[0] && !member->gpus[0].mig_uuid[0])
        gpus_watch(self); /* the launch goes on when the warden has made the instance */
    else
        launch_now(self);
}

void local_abandon(struct executor *executor, const struct workload *workload, const char *why)
{
    drop_oldest_attempt(local_of(executor), workload);
    launch_fail(supervised_new(local_of(executor), workload), xstrdup(why));
}
