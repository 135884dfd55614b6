/* What the files of the Kubernetes executor share.
 *
 * Nothing here acts on an event as such. Each one brings on a pass, which compares every attempt
 * with what the mirrors show, and takes its next step. A server that starts makes the same pass. */
#pragma once

#include "base/clock.h"
#include "executor/attempt.h"
#include "executor/kube/client/lease.h"
#include "executor/kube/client/mirror.h"
#include "executor/kube/client/tunnel.h"
#include "executor/kube/digest.h"
#include "executor/kube/kube.h"
#include "executor/kube/log_lines.h"
#include "executor/kube/manifest/manifest.h"
#include "executor/kube/objects.h"
#include "supervisor/log_writer.h"

#include <inttypes.h>

#define RUNTIME_CLASSES "/apis/node.k8s.io/v1/runtimeclasses"

/* Following one pod's log. */
struct tail {
    struct kube_request *request;
    int cursor_fd;
    struct log_lines lines;
    bool is_last, is_draining, caught_up, failed, is_unreachable, done;
    int64_t again_ms, pause_ms, heard_ms;
};

/* One member of an attempt. */
struct pod {
    struct run *run;
    size_t rank;
    struct object *object, *warden, *reservations[MAX_GPUS_PER_MEMBER];
    bool on_record; /* it may have run, so it is never made again */
    json_t *seen;   /* the digest of that very pod, or NULL */
    bool is_gone, is_lost, is_over, has_succeeded;
    bool resize_due;
    struct tail tail;

    /* With its node's agent. */
    bool tell_due;
    int64_t told_link, asked_link, conclude_by_ms;
    struct gpu_reading readings[MAX_GPUS_PER_MEMBER];
    size_t n_readings;
    struct host_reading host;
    json_t *last_figures; /* the agent's "outcome", or NULL */
};

/* One attempt that has not ended. */
struct run {
    LIST_ENTRY(run) link;
    struct kube *kube;
    struct order order;
    int folder_fd;
    json_t *record;
    struct log_writer log;
    bool output_awaited, output_due;
    struct pod *pods;
    struct object *service;
    int64_t started_ms; /* or UNSET */
    char *progress;
    bool stop_wanted;
    struct verdict verdict; /* the warden's */
    size_t verdict_rank;
    bool is_ending; /* then the next two say why */
    struct outcome outcome;
    size_t culprit;
    struct session *console; /* or NULL */
    int64_t console_again_ms;
};

struct kube {
    struct executor executor;
    struct event_base *loop;
    struct executor_events events;
    void (*fatal)(void *context, const char *why);
    void *context;
    const struct home *home;
    int jobs_fd;
    char *id;
    char *version;
    int64_t minor_version;
    struct kube_options options;
    struct settings settings;

    struct kube_client client;
    struct kube_lease lease;
    struct mirror nodes, pods, *services;
    struct strv namespaces; /* of jobs; each has its mirror of Services */
    bool is_filled, resumed;

    struct event *pass_event, *wake_event, *inventory_event;
    int64_t wake_ms;
    int64_t inventory_ms, inventory_pause_ms;
    bool figures_changed;

    LIST_HEAD(, run) runs;
    LIST_HEAD(, object) objects;
    void *object_tree;
    LIST_HEAD(, session) sessions;
    int64_t n_links; /* to agents, so far */
    char *warden_problem;
    bool warden_refused;
    json_t *rights; /* the doctor's latest findings, and when */
    int64_t rights_ms;
};

static inline struct kube *kube_of(struct executor *executor)
{
    return (struct kube *)executor;
}

static inline size_t run_size(const struct run *run)
{
    return run->order.attempt.n_members;
}

static inline const struct member *pod_member(const struct pod *pod)
{
    return &pod->run->order.attempt.members[pod->rank];
}

#define RUN_FOR_EACH(pod, run) \
    for (struct pod * (pod) = (run)->pods; (pod) < (run)->pods + run_size(run); (pod)++)

static inline bool container_is(const json_t *digest, const char *container, const char *state)
{
    return text_equal(json_text_at(json_at(digest, container), "state"), state);
}

static inline bool pod_has_ended(const json_t *digest)
{
    const char *phase = json_text_at(digest, "phase");

    return container_is(digest, "main", "terminated") || text_equal(phase, "Succeeded") ||
           text_equal(phase, "Failed");
}

/* The kubelet also calls a container terminated that it never made. */
static inline bool pod_has_started(const json_t *digest)
{
    return container_is(digest, "main", "running") || (container_is(digest, "main", "terminated") &&
                                                       json_int_at(digest, "main.started_ms") > 0);
}

/* The kubelet would see that too, but only a minute or two later. */
static inline bool pod_is_over_its_disk(const struct pod *pod)
{
    return pod_member(pod)->disk_bytes && pod->host.disk_bytes > pod_member(pod)->disk_bytes;
}

/* The UUIDs of the cards that it got, joined by commas; "" until they are known. */
static inline const char *pod_cards(const json_t *digest)
{
    return json_int_at(digest, "init.exit_code") == 0 ? json_text_at(digest, "init.message") : "";
}

/* kube.c. kube_is_due says whether the steady clock has come that far, and if not, has a pass made
 * then. */
void kube_advance_soon(struct kube *kube);
bool kube_is_due(struct kube *kube, int64_t steady_ms);
struct site kube_site(const struct kube *kube);

/* connect.c: from the command line to a client that holds the lease. */
int kube_connect(struct kube *kube, const struct kube_choice *choice, struct error *err);

/* inventory.c: the nodes, as the scheduler is to see them. */
void inventory_report(struct kube *kube);
void inventory_report_soon(struct kube *kube);

/* Whether gpuslice may use it, and the pool that it is of, or NULL. */
bool inventory_includes(const struct kube *kube, const json_t *node);
const struct pool *inventory_pool_of(const struct kube *kube, const json_t *node);

/* runs.c: an attempt from its launch to its end. */
struct run *run_find(const struct kube *kube, int64_t id);
void run_advance(struct run *run); /* may free it */
void run_free(struct run *run);
void run_end(struct run *run, size_t culprit, struct outcome outcome);
void kube_launch(struct executor *executor, const struct workload *workload, json_t *inherited);
void kube_abandon(struct executor *executor, const struct workload *workload, const char *why);
bool kube_adopt(struct executor *executor, const struct workload *workload);
void kube_stop(struct executor *executor, int64_t id);

/* folder.c: an attempt's record and log, in the state folder. */
int folder_open(struct run *run, bool afresh, struct error *err);
void folder_close(struct run *run);

/* Adds the keys of an object. Unless it is `durable`, a power cut may take that back. */
int folder_record(struct run *run, json_t *taken, bool durable);
void folder_log(struct run *run, enum frame_kind kind, const char *bytes, size_t length);
void folder_note(struct run *run, const char *text);
void kube_note(struct executor *executor, int64_t id, const char *text);
int kube_open_output(struct executor *executor, int64_t id, size_t attempt);
void kube_await_output(struct executor *executor, int64_t id, int64_t size);
void kube_discard(struct executor *executor, const struct workload *workload);

/* start.c: the next step towards pods that run, which may also end the attempt. */
void start_pods(struct run *run);
void start_hold_reservations(struct pod *pod);
struct whereabouts start_whereabouts(const struct pod *pod, struct buf *cards);

/* trouble.c: what keeps a pod from starting. */
enum remedy {
    REMEDY_WAIT,
    REMEDY_REQUEUE,
    REMEDY_FAIL
};

struct trouble {
    enum remedy remedy;
    const char *reason;
    char message[480];
};

/* `what` starts the sentence: "Its pod". */
struct trouble trouble_of(struct object *object, const char *what, bool autoscaled);
struct outcome trouble_outcome(const struct trouble *trouble);

/* endings.c: ends the attempt if any of its pods gives cause to. */
void endings_judge(struct run *run);

/* With what has been learnt since that. */
struct outcome endings_complete(const struct run *run);

/* tail.c. Returns whether all of the pod's output has been stored that ever will be. */
bool tail_follow(struct pod *pod);
void tail_close(struct tail *tail);

/* After a restart, before anything is added to the attempt's log. */
void tail_resume(struct pod *pod);

/* For output that came another way, up to now. */
void tail_skip_to_now(struct pod *pod);

/* posts.c: the wardens' pods, and talking to their agents. post_attend returns whether there is
 * nothing more to learn of a pod that is over. */
bool post_attend(struct pod *pod);
bool post_is_linked(const struct pod *pod);
void post_dismiss(struct pod *pod);
void posts_sync(struct kube *kube);
void posts_tell_settings(struct kube *kube);
void post_close(struct object *warden);

/* readings.c: what the agents say. */
void readings_take_message(struct kube *kube, const char *node, const json_t *message);
int64_t readings_key(const struct pod *pod);
bool kube_measure(struct executor *executor, int64_t id, size_t gpu, struct gpu_use *ret_use);

/* resize.c */
int kube_resize(struct executor *executor, const struct workload *workload, struct error *err);
void resize_if_due(struct pod *pod);

/* sessions.c: `exec`, signals, and the job's own input and terminal. */
int kube_exec(struct executor *executor, int64_t id, json_t *request, int fd, struct error *err);
int kube_signal(struct executor *executor, int64_t id, int signal, struct error *err);
int kube_attach(struct executor *executor, int64_t id, int fd, struct error *err);
void console_advance(struct run *run);
bool console_has_output(const struct run *run);
void session_free(struct session *session);
void sessions_close(struct kube *kube);

/* show.c: a workload's side of the cluster. */
void kube_complete(struct executor *executor, struct spec *spec);
int kube_admit(struct executor *executor, const struct workload *workload, struct error *err);
json_t *kube_means(struct executor *executor, const struct workload *workload);
void kube_warn(struct executor *executor, const struct workload *workload, json_t *warnings);
void kube_describe(struct executor *executor, const struct workload *workload, json_t *document);
json_t *kube_export(struct executor *executor, const struct workload *workload);

/* doctor.c and rights.c */
void kube_examine(struct executor *executor, const struct cluster *cluster, json_t *checks);
void rights_examine(struct kube *kube, json_t *checks);
