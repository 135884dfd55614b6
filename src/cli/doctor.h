/* `doctor --gpu`: its checks, and the jobs that it runs for them. */
#pragma once

#include "cli/command.h"
#include "cli/follow.h"
#include "model/check.h"

struct doctor {
    struct client *client;
    json_t *checks;
    int signals;
    bool on_cluster;
    int interrupted_by; /* a signal, or 0 */
};

/* doctor_gpu.c. Adds to the checks, and returns the signal that interrupted it, or 0. */
int doctor_check_gpu(struct client *client, bool on_cluster, json_t *checks);

/* A probe that runs as a job. Set the first four members. */
struct trial {
    struct doctor *doctor;
    const char *task;
    int64_t request_mib, limit_mib;

    json_t *workload; /* as last heard */
    struct follower follower;
    struct buf output; /* not yet read */
    char *complaint;   /* its last line that was not for us */
};

#define auto_trial __attribute__((cleanup(trial_remove)))

/* doctor_trial.c. In all of these, -EBUSY means that the GPU is needed by others, and -EINTR that
 * the user has interrupted us. A job that would have to wait is not waited for. */
int trial_start(struct trial *trial, const char *model, struct error *err);

/* Adds the job's checks to the doctor's until it reaches the step or, for NULL, has succeeded.
 * `ret_figures` may be NULL. -ENODATA means that it succeeded without reaching the step. */
int trial_await(struct trial *trial, const char *step, json_t **ret_figures, struct error *err);

/* Lets it go on after a step. */
int trial_release(struct trial *trial, struct error *err);

/* Cancels the job, waits for it and deletes it. */
void trial_remove(struct trial *trial);

/* The job's GPU, as the workload shows it. */
const json_t *trial_gpu(const struct trial *trial);

/* The name of a job on that GPU which may borrow and so could lose a loan to us, or NULL. */
const char *doctor_find_borrower(const json_t *workloads, const json_t *gpu);
