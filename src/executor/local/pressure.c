/* Which job goes when memory runs short. The kernel would take the largest process, even of a job
 * that keeps to its request, and only after the machine has thrashed for a while. */
#include "base/clock.h"
#include "executor/local/private.h"
#include "supervisor/limits/capacity.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/usage.h"
#include "supervisor/supervisor.h"

#include <sys/stat.h>

#define LEAST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 3000

/* We assume that filling all memory takes this long, unless we see it go faster. */
#define FILLING_MS 16000

/* While it is short and no job is to blame. Measuring them all is not cheap. */
#define BLAMELESS_PAUSE_MS 1000

/* How long the last victim gets to go, and then the kernel to take its memory back. */
#define VICTIM_PATIENCE_MS 10000
#define SETTLE_MS 500

struct claim {
    const struct supervised *job;
    int64_t used_bytes, excess_bytes;
};

struct pressure {
    struct event *timer;
    int64_t spare_bytes, sampled_ms;
    int64_t victim_id, victim_bytes, evicted_ms; /* the id is 0 while there is none */
    size_t victim_attempt;
};

/* Returns false unless it is the job's own. */
static bool find_shm(const struct attempt_record *record, struct word *ret_path)
{
    struct stat theirs, ours;

    *ret_path = word_format("/proc/%d/root/dev/shm",
                            (int)(record->mounts ? record->pid : record->supervisor));
    return stat(ret_path->text, &theirs) == 0 && stat("/dev/shm", &ours) == 0 &&
           theirs.st_dev != ours.st_dev;
}

/* Up to `enough_bytes`, the result may be too high. */
static int64_t used_bytes(const struct supervised *job, int64_t enough_bytes)
{
    auto_json json_t *document = attempt_record_document(job->folder_fd);
    auto_free char *cgroup = json_to_bytes(json_at(document, "enclosure.memory"));
    int64_t counted = cgroup ? usage_of_cgroup(cgroup).held_bytes : -1;

    if (counted >= 0)
        return counted;

    struct attempt_record record = attempt_record_read(job->folder_fd);
    struct process_tree tree = attempt_record_tree(&record);
    struct word shm;

    if (record.pid == UNSET || record.ended)
        return 0;
    return usage_of_tree(&tree, find_shm(&record, &shm) ? shm.text : NULL, enough_bytes).bytes;
}

int pressure_check_limit(const struct supervised *self, int64_t limit_bytes, struct error *err)
{
    int64_t used = used_bytes(self, limit_bytes);

    if (used <= limit_bytes)
        return 0;
    return error_refuse(err, EBUSY, "it holds %s of memory, which is more than a limit of %s.",
                        quantity_approximate_bytes(used).text,
                        quantity_format_bytes(limit_bytes).text);
}

/* A container may lie outside, and so may the jobs of a server that ran elsewhere before us. */
static bool draws_on(const struct supervised *job, const struct memory_pool *pool)
{
    if (!pool->cgroup)
        return true;

    auto_free char *cgroup = cgroup_of((pid_t)attempt_record_read(job->folder_fd).pid, "memory");
    const char *rest = cgroup ? text_after(cgroup, pool->cgroup) : NULL;

    return rest && (!*rest || *rest == '/');
}

static bool goes_before(const struct claim *a, const struct claim *b)
{
    return a->job->workspace != b->job->workspace ? b->job->workspace
                                                  : a->excess_bytes > b->excess_bytes;
}

static struct claim choose_victim(const struct local *local, const struct memory_pool *pool)
{
    struct claim worst = {0};
    const struct supervised *job;

    LIST_FOREACH(job, &local->attempts, link) {
        if (job->control < 0 || job->being_cleared || !draws_on(job, pool))
            continue;

        int64_t used = used_bytes(job, job->memory_bytes.request);
        struct claim claim = {job, used, used - job->memory_bytes.request};

        if (claim.excess_bytes > 0 && (!worst.job || goes_before(&claim, &worst)))
            worst = claim;
    }
    return worst;
}

static void evict(struct pressure *pressure, const struct claim *victim)
{
    const struct supervised *job = victim->job;
    int64_t step = victim->used_bytes > 4 * GIB ? GIB : 32 * MIB;
    int64_t advised = (victim->used_bytes + victim->used_bytes / 8 + step - 1) / step * step;
    json_t *why = json_textf(
        "The machine was short of memory, and it held %s, having asked for %s. Ask for at least "
        "--memory %s, so that room is kept for it.",
        quantity_approximate_bytes(victim->used_bytes).text,
        quantity_format_bytes(job->memory_bytes.request).text, quantity_format_bytes(advised).text);

    supervised_tell(job, json_pack("{so}", "evict", why), -1);
    pressure->victim_id = job->id;
    pressure->victim_attempt = job->attempt_number;
    pressure->victim_bytes = victim->used_bytes;
    pressure->evicted_ms = clock_steady_ms();
}

/* A workspace only loses a process, so it stays, and shrinks. */
static bool victim_has_gone(const struct local *local, const struct pressure *pressure)
{
    const struct supervised *job = supervised_find(local, pressure->victim_id);

    return !job || job->attempt_number != pressure->victim_attempt ||
           clock_steady_ms() - pressure->evicted_ms > VICTIM_PATIENCE_MS ||
           (job->workspace &&
            used_bytes(job, 0) < pressure->victim_bytes - pressure->victim_bytes / 16);
}

static int64_t pause_with_room(const struct pressure *pressure, const struct memory_pool *pool,
                               int64_t now)
{
    int64_t spare_mib = pool->spare_bytes / MIB;
    int64_t taken_mib = (pressure->spare_bytes - pool->spare_bytes) / MIB;
    int64_t pause_ms = FILLING_MS * spare_mib / max_i64(1, pool->total_bytes / MIB);

    if (taken_mib > 0)
        pause_ms = min_i64(pause_ms, (now - pressure->sampled_ms) * spare_mib / taken_mib / 2);
    return max_i64(LEAST_PAUSE_MS, min_i64(pause_ms, LONGEST_PAUSE_MS));
}

/* Returns the pause before the next time. */
static int64_t relieve(struct local *local, const struct memory_pool *pool)
{
    struct pressure *pressure = local->pressure;

    if (pressure->victim_id) {
        if (!victim_has_gone(local, pressure))
            return 2 * LEAST_PAUSE_MS;
        pressure->victim_id = 0;
        return SETTLE_MS;
    }
    if (pool->spare_bytes >= 0)
        return pause_with_room(pressure, pool, clock_steady_ms());

    struct claim victim = choose_victim(local, pool);

    if (!victim.job)
        return BLAMELESS_PAUSE_MS;
    evict(pressure, &victim);
    return LEAST_PAUSE_MS;
}

static void sample_in(const struct pressure *pressure, int64_t ms)
{
    event_add(pressure->timer, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct local *local = context;

    (void)fd, (void)what;
    if (LIST_EMPTY(&local->attempts))
        return;

    struct memory_pool pool = capacity_tightest_pool(local->survey);

    sample_in(local->pressure, relieve(local, &pool));
    local->pressure->spare_bytes = pool.spare_bytes;
    local->pressure->sampled_ms = clock_steady_ms();
    free(pool.cgroup);
}

void pressure_watch(struct local *local)
{
    if (!local->pressure) {
        local->pressure = xcalloc(1, sizeof(*local->pressure));
        local->pressure->timer = evtimer_new(local->loop, on_timer, local);
    }
    if (!evtimer_pending(local->pressure->timer, NULL))
        sample_in(local->pressure, LEAST_PAUSE_MS);
}

void pressure_close(struct local *local)
{
    if (local->pressure)
        event_free(local->pressure->timer);
    free(take_ptr(&local->pressure));
}
