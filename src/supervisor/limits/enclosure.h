/* What holds one attempt to its CPU, memory, scratch space, /dev/shm and GPUs, by the strongest
 * means that the survey found.
 *
 * A container's engine sets its own cgroups and /dev/shm. The enclosure then only has the scratch
 * space, mounted where the engine can see it, and watches the memory. */
#pragma once

#include "supervisor/limits/breach.h"
#include "supervisor/plan.h"

#include <poll.h>

struct enclosure;

/* Names what enclosure_open would make, for enclosure_clear. */
json_t *enclosure_traces(const struct plan *plan);

/* Also makes ATTEMPT_SCRATCH, for the plan's account. It may move the calling process into
 * namespaces of its own, which all that it starts then shares. The plan must outlive the enclosure,
 * which must be closed even on failure. */
int enclosure_open(const struct plan *plan, int folder_fd, struct enclosure **ret_enclosure,
                   struct error *err);

/* Runs `child` in a new process inside the enclosure, and returns once that has called exec or
 * ended. Unless `may_share_memory`, the child works on a copy of our memory, so `context` has to be
 * in a shared mapping in any case. Returns the pid or a negative errno. */
pid_t enclosure_spawn(const struct enclosure *enclosure, int (*child)(void *), void *context,
                      size_t stack_bytes, bool may_share_memory);

/* The first process of the job's container. If the engine does not limit its memory, we do. */
void enclosure_adopt(struct enclosure *enclosure, pid_t pid, bool engine_limits_memory);

/* Follows a change of the plan's CPU and memory. */
int enclosure_change(struct enclosure *enclosure, struct error *err);

/* When the next check is due, by the steady clock, or INT64_MAX. */
int64_t enclosure_deadline_ms(const struct enclosure *enclosure);

/* A check is also due when this has events. Its descriptor may be -1. */
struct pollfd enclosure_poll(const struct enclosure *enclosure);

/* A workspace that is out of memory loses its largest process, and goes on. */
struct breach enclosure_check(struct enclosure *enclosure, const struct process_tree *job);

/* The machine needs the job's memory. `why` is a sentence for the user. */
struct breach enclosure_evict(struct enclosure *enclosure, const struct process_tree *job,
                              const char *why);

/* What the job uses. `job` is NULL once no process is left. */
struct host_reading enclosure_read(struct enclosure *enclosure, const struct process_tree *job);

/* Looks once more when no process is left, and gives the outcome its last reading, and a verdict if
 * it has earned one and has none. */
void enclosure_conclude(struct enclosure *enclosure, bool engine_saw_oom, struct outcome *outcome);

/* Removes the cgroups and mounts. Takes NULL. */
void enclosure_close(struct enclosure *enclosure);

/* The same for an attempt whose supervisor died, after killing what is in its cgroups. Returns
 * false while processes remain. */
bool enclosure_clear(const json_t *traces, int folder_fd);
