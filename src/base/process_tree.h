/* Finding all the processes of a job without root or cgroups.
 *
 * While the supervisor lives they are its descendants, since it is a subreaper. To find them after
 * its death as well, each carries a tag: the soft value of RLIMIT_LOCKS, which Linux no longer
 * enforces, and which survives fork, exec, setsid and an emptied environment. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A random positive number, too large to be anybody's real limit. */
int64_t process_tag_new(void);

/* Tags the calling process. Tag 0 removes an inherited tag. */
void process_tag_self(int64_t tag);

/* Returns 0 for a process without one. */
int64_t process_tag_of(pid_t pid);

/* Also true of a zombie, and of a process that /proc hides from us. */
bool process_exists(pid_t pid);

/* Also true once it is gone. */
bool process_is_exiting(pid_t pid);

/* Returns -1 for a process that has ended. */
pid_t process_parent_of(pid_t pid);

/* With that of the children that it has waited for. Returns 0 once it is gone. */
int64_t process_cpu_ms(pid_t pid);

/* Differs between mount namespaces, and so between containers. Returns 0 if it cannot be read. */
int64_t process_mounts_of(pid_t pid);

/* The processes that descend from `ancestor`, carry `tag`, or are in the mount namespace `mounts`.
 * Any of these may be 0. */
struct process_tree {
    pid_t ancestor;
    int64_t tag, mounts;
    uid_t
        owner; /* anybody can copy a tag, so it counts only on this user's and root's; 0 for all */
};

/* The live ones. The caller frees the list. */
pid_t *process_tree_list(const struct process_tree *tree, size_t *ret_count);

/* The same for measuring: it may miss one, but is cheap on a machine with many processes. */
pid_t *process_tree_sample(const struct process_tree *tree, size_t *ret_count);

/* Returns how many there were. */
size_t process_tree_signal(const struct process_tree *tree, int signal);
