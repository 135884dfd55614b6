/* One look at a card: who is on it, whose they are, and what the ledgers do not know. */
#include "base/clock.h"
#include "base/file.h"
#include "base/process_tree.h"
#include "warden/private.h"

#include <inttypes.h>
#include <stdio.h>

/* An X server takes a little even of a card that drives nothing. */
#define IDLE_GRAPHICS_MIB 256

/* Memory in use that no listed process accounts for counts as foreign only beyond this, for each
 * of our processes. */
#define UNLISTED_TOLERANCE_MIB 1024

/* How long an ended job's memory may stay in use before its card counts as unhealthy. */
#define RELEASE_PATIENCE_MS 30000

#define LASTING_MS 900
#define MAX_SHOWN_FOREIGN 16

static const struct user *earlier_sighting(const struct card *card, pid_t pid)
{
    for (size_t i = 0; i < card->n_users; i++)
        if (card->users[i].process.pid == pid)
            return &card->users[i];
    return NULL;
}

static struct user identify(const struct warden *warden, const struct card *card,
                            const struct gpu_process *process)
{
    const struct user *before = earlier_sighting(card, process->pid);
    struct user user = {.process = *process};

    if (warden->foreign_namespace)
        return user;
    /* Until its job's ledger has been read. */
    user.leaving = before && (before->cooperates || before->leaving);

    /* A process stays in its job. Asking /proc again would be most of what a sample costs. */
    const struct job *job = before ? job_find(warden, before->job_id) : NULL;

    if (!job || !job->supervisor)
        job = job_owning(warden, process->pid);
    if (job) {
        user.job_id = job->id;
    } else if (before && job_find(warden, before->job_id) && process_is_exiting(process->pid)) {
        user.job_id = before->job_id; /* it has left its namespaces, or its parent */
    } else if (process_parent_of(process->pid) >= 0) {
        return user;
    } else if (before && (before->job_id || before->orphaned_ms)) {
        user.orphaned_ms = before->orphaned_ms ? before->orphaned_ms : clock_steady_ms();
    } else if (!process_exists(process->pid)) {
        user.n_ghost_sightings = before ? before->n_ghost_sightings + 1 : 1;
    }
    return user;
}

static int read_users(struct warden *warden, struct card *card, struct error *err)
{
    auto_free struct gpu_process *processes = NULL;
    size_t count = 0;

    if (driver_read_use(&warden->driver, card->device, &card->gpu.used_mib, &card->free_mib, err) <
            0 ||
        driver_list_processes(&warden->driver, card->device, &processes, &count, err) < 0)
        return error_result(err);

    struct user *users = xcalloc(count, sizeof(*users));

    card->pids_unknown = warden->foreign_namespace;
    for (size_t i = 0; i < count; i++) {
        users[i] = identify(warden, card, &processes[i]);
        /* One sighting may be of a process that ended as we looked. */
        card->pids_unknown |= users[i].n_ghost_sightings > 1 || processes[i].mib == UNSET;
        users[i].process.mib = max_i64(0, processes[i].mib);
    }
    free(card->users);
    card->users = users;
    card->n_users = count;
    return 0;
}

/* `counted_before` is from before NVML was asked. With the larger of the two counts, a free that
 * came in between is not taken for unseen memory. */
static void update_stake(struct stake *stake, int64_t counted_before, bool asked)
{
    struct card *card = stake->card;
    struct holdings holdings;
    int64_t seen = 0;

    ledger_read_holdings(stake->job->ledger_fd, stake->ledger_gpu, &holdings);
    for (struct user *user = card->users; user < card->users + card->n_users; user++) {
        if (user->job_id == stake->job->id) {
            seen += user->process.mib;
            user->cooperates = holdings_have(&holdings, user->process.pid);
            user->leaving &= !user->cooperates && process_is_exiting(user->process.pid);
        }
    }

    int64_t unseen = max_i64(0, seen - max_i64(counted_before, holdings.mib));
    int64_t charged = asked || unseen <= stake->unseen_mib
                          ? unseen
                          : max_i64(stake->unseen_mib, min_i64(unseen, stake->last_unseen_mib));

    if (charged != stake->unseen_mib)
        ledger_set(stake->job->ledger_fd, LEDGER_GPU_TERM(stake->ledger_gpu, unseen_mib), charged);
    stake->unseen_mib = charged;
    stake->last_unseen_mib = unseen;
    /* A claim that the driver has not met yet must not count as used, or it would count twice. */
    stake->account.used = seen ? seen : min_i64(holdings.mib, card->gpu.used_mib);
    stake->account.ending &= account_borrowed(&stake->account) > 0;
    stake->peak_mib = max_i64(stake->peak_mib, stake->account.used);
}

static json_t *describe_foreign(const struct card *card, const struct user *user)
{
    auto_buf struct buf name = {0};

    if (!card->pids_unknown)
        file_read(AT_FDCWD, word_format("/proc/%d/comm", user->process.pid).text, 64, &name);
    return json_pack("{si so sI sb}", "pid", user->process.pid, "name",
                     json_textf("%.*s", (int)strcspn(buf_text(&name), "\n"), buf_text(&name)),
                     "used_mib", (json_int_t)user->process.mib, "graphics", !user->process.compute);
}

static bool is_foreign(const struct warden *warden, const struct card *card,
                       const struct user *user, int64_t ours_mib)
{
    struct job *job = job_find(warden, user->job_id);

    if (job)
        return !job_stake(job, card);
    /* Without pids, we can tell strangers from our own only while we have nothing there. */
    return !user->process.compute || !ours_mib || !(card->pids_unknown || user->n_ghost_sightings);
}

/* What our jobs have on a card by their own counts. */
struct presence {
    int64_t mib, n_processes;
};

/* Returns the least that the figure has been for a second or two. */
static int64_t note_unexplained(struct unexplained *record, int64_t mib, bool certain)
{
    int64_t now_ms = clock_steady_ms();

    if (certain || !record->since_ms)
        *record = (struct unexplained){mib, mib, mib, now_ms};
    else if (now_ms - record->since_ms >= LASTING_MS)
        *record = (struct unexplained){mib, mib, record->least_mib, now_ms};
    record->mib = mib;
    record->least_mib = min_i64(record->least_mib, mib);
    return min_i64(record->least_mib, record->least_before_mib);
}

/* In a container the list can be empty or of no use, but the card's total still tells. Our own
 * processes come and go, so beside them only what has lasted counts. */
static void count_unexplained(struct card *card, struct presence ours, bool suspected)
{
    struct gpu *gpu = &card->gpu;
    int64_t now = gpu->used_mib - ours.mib - (gpu->display ? DISPLAY_ALLOWANCE_MIB : 0);
    int64_t lasting = note_unexplained(&card->unexplained, now, ours.mib == 0);
    int64_t tolerance = UNLISTED_TOLERANCE_MIB * max_i64(ours.n_processes, !suspected);

    if (gpu->mig || lasting <= gpu->foreign_mib + max_i64(tolerance, IDLE_GRAPHICS_MIB))
        return;
    gpu->foreign_mib = lasting;
    gpu->n_foreign_compute = (int)max_i64(gpu->n_foreign_compute, 1);
    card->strangers_mib = max_i64(card->strangers_mib, lasting);
}

static void count_foreign(const struct warden *warden, struct card *card, struct presence ours)
{
    struct gpu *gpu = &card->gpu;
    int64_t compute = 0, graphics = 0, listed = 0, before = gpu->foreign_mib;
    int64_t allowance = gpu->display ? DISPLAY_ALLOWANCE_MIB : IDLE_GRAPHICS_MIB;
    bool blind = card->pids_unknown;

    json_decref(gpu->foreign_processes);
    gpu->foreign_processes = json_array();
    gpu->n_foreign_compute = 0;
    card->strangers_mib = 0;
    for (const struct user *user = card->users; user < card->users + card->n_users; user++) {
        listed += user->process.mib;
        blind |= user->n_ghost_sightings > 0;
        if (!is_foreign(warden, card, user, ours.mib))
            continue;
        *(user->process.compute ? &compute : &graphics) += user->process.mib;
        gpu->n_foreign_compute += user->process.compute;
        card->strangers_mib += user->orphaned_ms ? 0 : user->process.mib;
        if (json_array_size(gpu->foreign_processes) < MAX_SHOWN_FOREIGN)
            json_array_append_new(gpu->foreign_processes, describe_foreign(card, user));
        if (user->orphaned_ms && clock_steady_ms() - user->orphaned_ms > RELEASE_PATIENCE_MS)
            snprintf(gpu->problem, sizeof(gpu->problem),
                     "an ended job's memory has not been freed");
    }
    gpu->foreign_mib = compute + max_i64(0, graphics - allowance);
    if (blind || !listed)
        count_unexplained(card, ours, before > 0);
    else
        note_unexplained(&card->unexplained, 0, true);
}

void sample_card(struct warden *warden, struct card *card, bool asked)
{
    struct holdings holdings;
    struct presence ours = {0};
    struct job *job;
    struct error err;

    if (!card->usable)
        return;
    TAILQ_FOREACH(job, &warden->jobs, link) {
        struct stake *stake = job_stake(job, card);

        if (stake) {
            ledger_read_holdings(job->ledger_fd, stake->ledger_gpu, &holdings);
            stake->counted_mib = holdings.mib;
            ours.n_processes += (int64_t)holdings.n_pids;
        }
    }
    card->gpu.problem[0] = '\0';
    if (read_users(warden, card, &err) < 0) {
        snprintf(card->gpu.problem, sizeof(card->gpu.problem), "%.150s", err.message);
        card->n_users = 0;
        return;
    }
    card->gpu.lent_mib = 0;
    TAILQ_FOREACH(job, &warden->jobs, link) {
        struct stake *stake = job_stake(job, card);

        if (stake) {
            update_stake(stake, stake->counted_mib, asked);
            ours.mib += max_i64(stake->account.used, stake->counted_mib);
            card->gpu.lent_mib += stake->booking.whole ? 0 : account_borrowed(&stake->account);
        }
    }
    if (card->gpu.lent_mib)
        card->lent_until_ms = clock_steady_ms();
    count_foreign(warden, card, ours);
    if (card->gpu.partitions)
        partitions_sample(warden, card);
}
