/* What the files of the local executor share. */
#pragma once

#include "base/logout.h"
#include "executor/attempt.h"
#include "executor/local/local.h"
#include "executor/trash.h"
#include "model/simulation.h"
#include "supervisor/limits/survey.h"

#include <sys/queue.h>
#include <unistd.h>

/* One attempt that has not ended. */
struct supervised {
    LIST_ENTRY(supervised) link;
    struct local *local;
    int64_t id;
    size_t attempt_number;
    struct attempt attempt; /* our copy of its members */
    struct bounds cpu_millis, memory_bytes;
    uid_t uid;
    bool view_card, workspace, is_task;
    int64_t reclaim_signal;

    json_t *plan; /* until it is launched */
    char *launch_error;
    int64_t supervisor; /* its pid, or UNSET */
    int64_t mounts;     /* its container's mount namespace, or 0 */
    int folder_fd, control;
    struct event *event; /* the control socket, or while there is none, a timer */
    int64_t look_again_ms;
    const char *loss; /* why it has no supervisor, if that is known; or NULL */
    bool stop_wanted;
    bool being_cleared; /* its supervisor died, and another is clearing away what it left */
    int64_t n_notes;
    int64_t sampled_ms;
    bool sample_due; /* we have asked for a reading */
};

/* Our end of the warden. */
struct warden_link {
    int fd; /* -1 while there is no warden */
    struct event *readable, *writable, *timer;
    json_t *outbox;
    json_t *state;                /* as it last told it */
    int n_false_starts;           /* wardens that died before their first word */
    bool resumed;                 /* the server has picked up its jobs */
    bool silent;                  /* it has not answered for a long time */
    int64_t serial, asked_serial; /* the second is 0 unless an answer is due */
    int64_t fresh_until_ms, started_ms;
};

/* A supervisor that waits for an attempt. */
struct spare {
    int fd; /* or -1 */
    pid_t pid;
    struct event *timer;
};

struct local {
    struct executor executor;
    struct event_base *loop;
    struct executor_events events;
    const struct home *home;
    int jobs_fd;
    char *parts, *parts_for_loader;
    char *user;
    enum logout_fate logout;

    char *simulation_folder; /* NULL on real hardware */
    struct simulation simulation;
    struct settings settings;
    struct warden_link warden;
    struct spare spare;
    bool restarts_itself;
    int keeper_fd; /* or -1 */
    json_t *survey;
    struct pressure *pressure;

    LIST_HEAD(, supervised) attempts;
};

static inline struct local *local_of(struct executor *executor)
{
    return (struct local *)executor;
}

/* A personal server's other users have no account here. */
static inline uid_t local_runs_as(const struct local *local, const struct workload *workload)
{
    return local->home->shared ? workload->uid : geteuid();
}

/* Only a shared machine needs it, and a container sees no other cards anyway. */
static inline bool local_fences(const struct local *local, const struct spec *spec)
{
    return local->home->shared && !spec->image && limits_can_fence(local->survey);
}

/* machine.c: what this machine has. */
void machine_report(struct local *local, const json_t *state, const char *problem);

/* simulated.c: the folder of a simulated machine. */
int machine_simulate(struct local *local, const char *simulate, struct error *err);

/* pressure.c: which job goes when the machine is short of memory. pressure_watch is called whenever
 * an attempt is added. */
void pressure_watch(struct local *local);
void pressure_close(struct local *local);

/* Refuses a memory limit below what the attempt uses. */
int pressure_check_limit(const struct supervised *self, int64_t limit_bytes, struct error *err);

/* snapshots.c: removes, as its owner, the copy of a workload's code. */
void snapshots_discard(const struct local *local, const struct workload *workload);

/* warden_link.c: starting the warden, and talking to it. */
int link_open(struct local *local, struct error *err);
void link_close(struct local *local);
void link_send(struct local *local, json_t *taken);
void local_configure(struct executor *executor, const struct settings *settings);
void local_resume(struct executor *executor);
void local_refresh(struct executor *executor);

/* gpus.c: an attempt's GPUs, as the warden and the ledger have them. */
void gpus_watch(const struct supervised *self);
void gpus_forget(struct supervised *self, struct verdict *ret_verdict);
void gpus_take_news(struct local *local, const json_t *news);
void gpus_restore_grant(const struct supervised *self);
int local_resize(struct executor *executor, const struct workload *workload, struct error *err);
bool local_measure(struct executor *executor, int64_t id, size_t gpu, struct gpu_use *ret_use);
bool local_close_gate(struct executor *executor, int64_t id);
bool local_is_at_gate(struct executor *executor, int64_t id);
void local_rebook(struct executor *executor, const struct workload *workload);

/* keeper.c. Each does nothing if that is so already. */
void keeper_engage(struct local *local);
void keeper_dismiss(struct local *local);

/* samples.c */
void samples_tell_interval(const struct supervised *self);
void samples_take_host(struct supervised *self, const json_t *document);
void samples_take_gpus(struct local *local, const json_t *jobs);
void local_sample(struct executor *executor, int64_t id);

/* launch.c: from a placed attempt to a running supervisor. */
void local_launch(struct executor *executor, const struct workload *workload, json_t *inherited);
void local_abandon(struct executor *executor, const struct workload *workload, const char *why);
int launch_clearing(struct supervised *self, int lock, const char *detail);
void launch_now(struct supervised *self);
void launch_fail(struct supervised *self, char *taken_error);
void spare_open(struct local *local);
void spare_close(struct local *local);

/* attempts.c: the server's side of each supervisor. */
int attempt_lock(int folder_fd);
struct supervised *supervised_new(struct local *local, const struct workload *workload);
struct supervised *supervised_find(const struct local *local, int64_t id);
void supervised_copy_bookings(struct supervised *self, const struct workload *workload);
int supervised_tell(const struct supervised *self, json_t *taken, int passed_fd);
void supervised_tell_resources(const struct supervised *self);
void supervised_listen(struct supervised *self, int taken_fd);
void supervised_look_again(struct supervised *self);
int supervised_link_server(const struct supervised *self);
void supervised_receive(struct supervised *self); /* one message, which may free it */
void local_note(struct executor *executor, int64_t id, const char *text);
bool local_adopt(struct executor *executor, const struct workload *workload);
void local_stop(struct executor *executor, int64_t id);
int local_signal(struct executor *executor, int64_t id, int signal, struct error *err);
int local_attach(struct executor *executor, int64_t id, int fd, struct error *err);
int local_exec(struct executor *executor, int64_t id, json_t *request, int fd, struct error *err);
int local_open_output(struct executor *executor, int64_t id, size_t attempt);
void local_await_output(struct executor *executor, int64_t id, int64_t size);
void local_discard(struct executor *executor, const struct workload *workload);
void attempts_forget_all(struct local *local);

/* docker cannot hold a container between setting it up and running it, for us to make it safe. */
#define DOCKER_RISK "a user's image can gain root's rights"
#define DOCKER_CONSENT "gpuslice server set container-engine docker"

/* admission.c: refusals and warnings. */
json_t *local_logout_warning(const struct local *local);
int local_choose_engine(const struct local *local, uid_t owner, json_t **ret_engine,
                        struct error *err);
int local_admit(struct executor *executor, const struct workload *workload, struct error *err);
json_t *local_means(struct executor *executor, const struct workload *workload);
void local_warn(struct executor *executor, const struct workload *workload, json_t *warnings);

/* doctor.c */
void local_examine(struct executor *executor, const struct cluster *cluster, json_t *checks);
