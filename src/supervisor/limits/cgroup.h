/* One cgroup of either version, known by the path of its folder. */
#pragma once

#include "base/strv.h"
#include "model/resources.h"

#include <sys/types.h>

/* The folder of the cgroup in which a controller holds a process: that of version 1 if the
 * controller is mounted there, and otherwise that of version 2. NULL if we cannot see it. */
char *cgroup_of(pid_t pid, const char *controller);

/* The same from the texts of /proc/PID/cgroup and /proc/self/mountinfo. */
char *cgroup_locate(const char *membership, const char *mounts, const char *controller);

/* Cuts the path to its parent's. Returns false at the top of what is mounted. */
bool cgroup_climb(char *cgroup);

bool cgroup_has(const char *cgroup, const char *file);
bool cgroup_is_v2(const char *cgroup);

/* Whether the file has this among its words. */
bool cgroup_lists(const char *cgroup, const char *file, const char *word);

/* These return zero or a negative errno. Making one that exists is no error. */
int cgroup_make(const char *cgroup);
int cgroup_write(const char *cgroup, const char *file, const char *text);
int cgroup_write_number(const char *cgroup, const char *file, int64_t number);

/* Its own limits, not those above it. UNSET if it has none. */
int64_t cgroup_memory_limit_bytes(const char *cgroup);
int64_t cgroup_cpu_limit_millis(const char *cgroup);

/* Those in it, and not those below it. The caller frees the list. */
pid_t *cgroup_processes(const char *cgroup, size_t *ret_count);

/* Kills the processes in and below it, and removes what is empty. Returns whether it is gone. */
bool cgroup_destroy(const char *cgroup);

/* The paths of the cgroups directly below it. */
struct strv cgroup_children(const char *cgroup);
