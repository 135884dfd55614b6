#include "supervisor/limits/memory.h"

#include "base/clock.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/figures.h"
#include "supervisor/limits/pace.h"
#include "supervisor/limits/usage.h"

#include <signal.h>
#include <stdio.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#define KILLED_STATUS (128 + SIGKILL)

/* How long a large process may take to die, and its parent to follow. */
#define DYING_MS 10000

/* In thousandths of the machine's memory. */
#define MOST_OOM_BIAS 100

static int64_t limit_of(const struct memory_guard *guard)
{
    return guard->plan->spec.resources.memory_bytes.limit;
}

static bool is_workspace(const struct plan *plan)
{
    return plan->spec.type == TYPE_WORKSPACE;
}

/* The kernel kills the largest process, after adding this many thousandths of all memory. Taking
 * off the request makes that the one furthest above it. Only root could go below zero, and a large
 * bias would save a stranger who fills the machine, so this is right only for the smaller jobs. */
int memory_oom_score(const struct plan *plan)
{
    int64_t ours = max_i64(0, figures_get("/proc/self", "oom_score_adj", ""));
    int64_t thousandth_bytes = get_phys_pages() * sysconf(_SC_PAGESIZE) / 1000;
    int64_t requested = plan->spec.resources.memory_bytes.request / thousandth_bytes;

    return (int)min_i64(1000,
                        ours + (is_workspace(plan) ? 0 : max_i64(1, MOST_OOM_BIAS - requested)));
}

struct memory_guard memory_guard_new(const struct plan *plan)
{
    return (struct memory_guard){.plan = plan,
                                 .kernel = oom_watch_none(),
                                 .measure_at_ms = clock_steady_ms() + PACE_LEAST_MS};
}

void memory_guard_close(struct memory_guard *guard)
{
    oom_watch_close(&guard->kernel);
}

void memory_guard_adopt(struct memory_guard *guard, pid_t pid, bool engine_limits_memory)
{
    auto_free char *theirs = engine_limits_memory ? cgroup_of(pid, "memory") : NULL;
    auto_free char *ours = cgroup_of(getpid(), "memory");
    struct word folder = word_format("/proc/%d", pid);

    /* An engine that can make no cgroups leaves it in one that counts others' kills too. */
    if (theirs && !text_equal(theirs, ours))
        guard->kernel = oom_watch_open(theirs);
    guard->measures = !engine_limits_memory;
    guard->shm = word_format("/proc/%d/root/dev/shm", pid);
    cgroup_write_number(folder.text, "oom_score_adj", memory_oom_score(guard->plan));
}

int64_t memory_guard_deadline_ms(const struct memory_guard *guard)
{
    return min_i64(guard->kernel.look_at_ms,
                   guard->measures && limit_of(guard) != UNSET ? guard->measure_at_ms : INT64_MAX);
}

static char *explain(const struct memory_guard *guard, enum oom_news news)
{
    const struct spec *spec = &guard->plan->spec;
    int64_t limit = limit_of(guard);

    if (news == OOM_OF_MACHINE || limit == UNSET)
        return xasprintf("The machine ran out of memory, and the kernel chose this job, which had "
                         "asked for %s. Ask for all that it needs with --memory, so that room is "
                         "kept for it.",
                         quantity_format_bytes(spec->resources.memory_bytes.request).text);
    return xasprintf(
        "It passed its memory limit of %s%s. Raise that, as with %s%s%s--memory-limit %s.",
        quantity_format_bytes(limit).text,
        resources_want_shm(&spec->resources) ? ", in which files in /dev/shm count" : "",
        is_workspace(guard->plan) ? "gpuslice update " : "",
        is_workspace(guard->plan) ? spec->name : "", is_workspace(guard->plan) ? " " : "",
        quantity_format_bytes(2 * limit).text);
}

static struct verdict out_of_memory(const char *why)
{
    struct verdict verdict = {.reason = VERDICT_OOM_KILLED};

    snprintf(verdict.message, sizeof(verdict.message), "%s", why);
    return verdict;
}

/* A process has been killed, or is about to be. */
static struct breach note_kill(struct memory_guard *guard, const char *why)
{
    struct breach breach = {0};

    guard->last = out_of_memory(why);
    guard->killed_ms = clock_steady_ms();
    if (is_workspace(guard->plan))
        snprintf(breach.note, sizeof(breach.note),
                 "the largest process of this workspace was killed. %.450s", why);
    else
        breach.verdict = guard->last;
    return breach;
}

static struct breach look_at_kernel(struct memory_guard *guard)
{
    enum oom_news news = oom_watch_look(&guard->kernel);
    auto_free char *why = news == OOM_NONE ? NULL : explain(guard, news);

    return why ? note_kill(guard, why) : (struct breach){0};
}

static struct breach kill_largest(struct memory_guard *guard, pid_t largest, const char *why)
{
    if (!largest)
        return (struct breach){0};
    guard->victim = largest;
    kill(largest, SIGKILL);
    return note_kill(guard, why);
}

static bool victim_is_dying(const struct memory_guard *guard)
{
    return guard->victim && clock_steady_ms() - guard->killed_ms < DYING_MS &&
           process_parent_of(guard->victim) >= 0;
}

static struct breach measure(struct memory_guard *guard, const struct process_tree *job)
{
    int64_t limit = limit_of(guard), began_ms = clock_steady_ms();
    clock_t began = clock();
    struct held_memory usage =
        usage_of_tree(job, guard->shm.text[0] ? guard->shm.text : NULL, limit);
    int64_t cost_ms = (clock() - began) * 1000 / CLOCKS_PER_SEC;
    bool over = usage.bytes > limit && !victim_is_dying(guard);
    /* Processes are read one by one, so a fork or an exit can make a single sum too high. */
    bool confirmed = over && guard->was_over;

    guard->was_over = over && !confirmed;
    guard->measure_at_ms =
        began_ms + (guard->was_over ? 0 : pace_pause_ms(limit - usage.bytes, cost_ms));
    if (!confirmed)
        return (struct breach){0};

    auto_free char *why = explain(guard, OOM_AT_OWN_LIMIT);

    return kill_largest(guard, usage.largest, why);
}

struct breach memory_guard_check(struct memory_guard *guard, const struct process_tree *job)
{
    struct breach breach = look_at_kernel(guard);

    if (breach.note[0] || breach.verdict.reason[0] || !guard->measures ||
        limit_of(guard) == UNSET || clock_steady_ms() < guard->measure_at_ms)
        return breach;
    return measure(guard, job);
}

struct breach memory_guard_evict(struct memory_guard *guard, const struct process_tree *job,
                                 const char *why)
{
    if (!is_workspace(guard->plan))
        return (struct breach){.verdict = out_of_memory(why)};
    if (victim_is_dying(guard))
        return (struct breach){0};
    return kill_largest(guard, usage_of_tree(job, NULL, 0).largest, why);
}

void memory_guard_conclude(struct memory_guard *guard, bool engine_saw_oom, struct outcome *outcome)
{
    bool killed = outcome->exit_code == KILLED_STATUS && !outcome->stopped;

    look_at_kernel(guard);
    if (!guard->last.reason[0] && killed && (engine_saw_oom || guard->kernel.unseen_shortage)) {
        auto_free char *why = explain(guard, OOM_AT_OWN_LIMIT);

        note_kill(guard, why);
    }
    /* A workspace outlives a kill, unless it was its first process that went. */
    if (!outcome->verdict.reason[0] && guard->last.reason[0] &&
        (!is_workspace(guard->plan) || (killed && clock_steady_ms() - guard->killed_ms < DYING_MS)))
        outcome->verdict = guard->last;
    /* Its first process may have been quicker than our SIGKILL to notice the loss of a worker. */
    if (text_equal(outcome->verdict.reason, VERDICT_OOM_KILLED)) {
        outcome->exit_code = KILLED_STATUS;
        outcome->signal = SIGKILL;
    }
}
