/* The cgroup under which one server's jobs have theirs. Anybody may remove an empty one, and
 * whoever needs it next makes it again. */
#pragma once

#include "base/text.h"

/* Finds a place near the cgroup `own`, and makes the base there. Returns its path, or NULL. */
char *base_cgroup_found(const char *own, const char *home);

/* On version 2 it also passes on those of the cpu and memory controllers that can be had. */
int base_cgroup_make(const char *base);

/* Removes the empty cgroups of this pid namespace's dead supervisors, and then the base if nothing
 * else is in it. */
void base_cgroup_sweep(const char *base);

/* What the calling supervisor is to name its attempt's cgroup. */
struct word base_cgroup_child_name(int64_t id, int64_t attempt);
