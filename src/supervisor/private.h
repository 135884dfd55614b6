/* What the supervisor's start and its loop share. */
#pragma once

#include "supervisor/job.h"
#include "supervisor/streams.h"

#define NEVER INT64_MAX

struct readings {
    int64_t interval_ms, due_ms;
    int64_t gap_ms; /* 0 until the job has started */
    int exit_fd;    /* readable when its container has ended, or -1 */
};

struct supervisor {
    struct plan plan;
    struct job_site site;
    struct streams streams;
    struct outcome outcome;
    struct readings readings;
    int fds[SUPERVISOR_N_FDS];
    int signals, server;
    pid_t child;  /* the job or its container's driver; 0 once it has ended */
    pid_t leader; /* the job's first process; 0 until it has started */
    char progress[256];
    int64_t awaited_size;
    int64_t attach_deadline_ms, timeout_ms, kill_deadline_ms, kill_again_ms;
};

/* loop.c. The first records and reports the start; the second returns when no process is left. */
void loop_note_start(struct supervisor *self, pid_t leader);
void loop_run(struct supervisor *self);

/* readings.c */
void readings_start(struct readings *readings);
void readings_set_interval(struct readings *readings, int64_t interval_ms);
void readings_take(struct supervisor *self, const struct process_tree *job);

/* An engine removes a container's cgroups soon after its first process, and their marks with them.
 */
void readings_await_exit(struct readings *readings, pid_t pid);
