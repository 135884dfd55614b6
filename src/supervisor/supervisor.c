/* A supervisor's life: waiting for an attempt, setting it up, and taking it down. */
#include "base/clock.h"
#include "base/file.h"
#include "base/sock.h"
#include "supervisor/grant.h"
#include "supervisor/lost.h"
#include "supervisor/ports.h"
#include "supervisor/private.h"
#include "supervisor/record.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

const char *const attempt_passing_files[] = {ATTEMPT_SERVER,   LEDGER_FILE,     ATTEMPT_SCRATCH,
                                             ATTEMPT_JOB_FILE, ATTEMPT_CONTROL, NULL};

static int take_charge(struct supervisor *self, struct error *err)
{
    sigset_t handled;

    fcntl(self->server, F_SETFD, FD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    self->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    /* An engine leaves helpers behind that are not the job's, and must outlive it. */
    if (self->signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, !self->plan.spec.image) < 0)
        return error_sys(err, errno, "Cannot supervise the job");
    return 0;
}

static int start_job(struct supervisor *self, struct error *err)
{
    const struct spec *spec = &self->plan.spec;
    const struct job_process first = {&spec->command, .fds = self->streams.job_fds,
                                      .terminal = spec->terminal.input};
    pid_t pid = spec->image ? container_start(&self->plan, self->fds[SUPERVISOR_FOLDER_FD],
                                              first.fds, &self->site.container, err)
                            : job_start(&self->site, &first, err);

    if (pid < 0)
        return pid;
    self->child = pid;
    if (!spec->image)
        loop_note_start(self, pid);
    streams_handed_over(&self->streams);
    return 0;
}

static int write_job_file(const struct plan *plan, int folder_fd, struct error *err)
{
    const char *text = plan->spec.job_file;
    int result = text ? file_replace(folder_fd, ATTEMPT_JOB_FILE, text, strlen(text)) : 0;

    if (text && result == 0 && plan->account.foreign &&
        fchownat(folder_fd, ATTEMPT_JOB_FILE, plan->account.uid, -1, AT_SYMLINK_NOFOLLOW) < 0)
        result = -errno;
    return result < 0 ? error_sys(err, -result, "Cannot write the job's file") : 0;
}

static int run_job(struct supervisor *self, struct error *err)
{
    const struct plan *plan = &self->plan;
    int folder_fd = self->fds[SUPERVISOR_FOLDER_FD];
    /* Its owner could make a blocking open wait, with a lease. */
    auto_close int ledger =
        openat(folder_fd, LEDGER_FILE, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

    if (plan->member->n_gpus && ledger < 0)
        return error_sys(err, errno, "Cannot open the job's ledger");
    if (record_launch(self->fds[SUPERVISOR_RECORD_FD], plan, err) < 0 ||
        write_job_file(plan, folder_fd, err) < 0 ||
        enclosure_open(plan, folder_fd, &self->site.enclosure, err) < 0)
        return error_result(err);
    readings_set_interval(&self->readings, json_int_at(plan->document, "sample_interval_ms"));
    if (ports_claim(plan, err) < 0 || start_job(self, err) < 0) {
        process_tree_signal(&(struct process_tree){.ancestor = getpid()}, SIGKILL);
        return error_result(err);
    }
    loop_run(self);
    streams_drain(&self->streams);
    self->outcome.input_used = self->streams.had_input && !self->streams.terminal_input;
    self->outcome.input_cut_off = self->streams.input_cut_off;
    enclosure_conclude(self->site.enclosure,
                       self->site.container &&
                           container_conclude(self->site.container, &self->outcome),
                       &self->outcome);
    grant_read_usage(ledger, plan->member->n_gpus, &self->outcome);
    return 0;
}

static int run_plan(struct supervisor *self, const struct stat *checked_preload, struct error *err)
{
    int result = streams_open(&self->streams, self->fds[SUPERVISOR_FOLDER_FD], &self->plan, err);

    if (result == 0 && self->plan.member->n_gpus)
        result = grant_check_preload(self->plan.parts, checked_preload, err);
    if (result == 0)
        result = run_job(self, err);
    streams_close(&self->streams);
    container_close(self->site.container);
    enclosure_close(self->site.enclosure);
    return result;
}

static int carry_out(struct supervisor *self, const struct stat *checked_preload, struct error *err)
{
    prctl(PR_SET_NAME, "gpuslice-job");
    if (plan_read(&self->plan, self->fds[SUPERVISOR_PLAN_FD], err) < 0 ||
        take_charge(self, err) < 0)
        return error_result(err);
    if (!self->plan.lost)
        return run_plan(self, checked_preload, err);
    lost_clear(self->fds[SUPERVISOR_FOLDER_FD]);
    self->outcome = outcome_abnormal(OUTCOME_LOST, self->plan.lost, 0);
    return 0;
}

/* Returns false if the server goes without having given us one. */
static bool await_attempt(struct supervisor *self, struct stat *checked_preload)
{
    struct pollfd server = {self->server, POLLIN};
    auto_json json_t *message = NULL;

    prctl(PR_SET_NAME, "gpuslice-spare");
    if (poll(&server, 1, 0) == 0)
        grant_prepare(checked_preload);
    TEMP_FAILURE_RETRY(poll(&server, 1, -1));
    return sock_receive_fds(self->server, &message, self->fds, SUPERVISOR_N_FDS) == 0 &&
           self->fds[SUPERVISOR_N_FDS - 1] >= 0;
}

int supervisor_main(void)
{
    struct supervisor self = {.site.plan = &self.plan,
                              .outcome = outcome_abnormal(OUTCOME_EXITED, "", 0),
                              .server = SUPERVISOR_SERVER_FD,
                              .readings = {.due_ms = NEVER, .exit_fd = -1},
                              .awaited_size = NEVER,
                              .attach_deadline_ms = NEVER,
                              .timeout_ms = NEVER,
                              .kill_deadline_ms = NEVER};
    struct stat checked_preload = {0};
    struct error err;

    if (!await_attempt(&self, &checked_preload))
        return EXIT_SUCCESS;
    if (carry_out(&self, &checked_preload, &err) < 0)
        self.outcome = outcome_abnormal(OUTCOME_NOT_STARTED, err.message, 0);
    self.outcome.ended_ms = clock_wall_ms();
    record_end(self.fds[SUPERVISOR_RECORD_FD], &self.outcome);
    /* A server commits the outcome at once. Without one, this file is all there is. */
    if (self.server < 0)
        fsync(self.fds[SUPERVISOR_RECORD_FD]);
    for (const char *const *name = attempt_passing_files; *name; name++)
        file_remove_tree(self.fds[SUPERVISOR_FOLDER_FD], *name);
    plan_clear(&self.plan);
    return EXIT_SUCCESS;
}
