/* How busy each card is, which job makes it so, and the report of what the jobs use. */
#include "base/clock.h"
#include "warden/private.h"

/* NVML's own samples are up to a second apart. */
#define RECENT_MS 2000

/* A card that is busier than this has a process that NVML should have named. */
#define NOISE_PERCENT 5

void load_read_card(const struct warden *warden, struct card *card)
{
    card->gpu.utilization = card->usable && !card->gpu.problem[0]
                                ? driver_read_load(&warden->driver, card->device)
                                : UNSET;
}

/* Returns whether each process's part of the card's time is known. */
static bool read_processes(const struct warden *warden, struct card *card)
{
    auto_free struct process_load *loads = NULL;
    size_t count = 0;

    if (card->pids_unknown || !driver_list_loads(&warden->driver, card->device,
                                                 clock_wall_ms() - RECENT_MS, &loads, &count))
        return false;
    for (struct user *user = card->users; user < card->users + card->n_users; user++)
        for (size_t i = 0; i < count; i++)
            if (loads[i].pid == user->process.pid)
                user->utilization = loads[i].percent;
    return count || card->gpu.utilization <= NOISE_PERCENT;
}

static int64_t part_of(const struct card *card, const struct job *job)
{
    int64_t percent = 0;

    for (const struct user *user = card->users; user < card->users + card->n_users; user++)
        percent += user->job_id == job->id ? user->utilization : 0;
    return min_i64(percent, 100);
}

static void share_out(struct warden *warden, struct card *card)
{
    int64_t n_tenants = card->gpu.n_foreign_compute, percent = card->gpu.utilization;
    struct job *job;

    TAILQ_FOREACH(job, &warden->jobs, link) {
        const struct stake *stake = job_stake(job, card);

        n_tenants += stake && stake->account.used;
    }

    bool told_apart = n_tenants > 1 && percent > 0 && read_processes(warden, card);

    TAILQ_FOREACH(job, &warden->jobs, link) {
        struct stake *stake = job_stake(job, card);

        if (!stake)
            continue;
        /* Without a context it can run no kernel, even where nothing else can be told. */
        stake->utilization = !stake->account.used             ? 0
                             : told_apart                     ? part_of(card, job)
                             : n_tenants == 1 || percent == 0 ? percent
                                                              : UNSET;
    }
}

/* The cap counts what the driver adds unseen, so a new peak of the ledger does too. */
static void add_reading(json_t *figures, struct stake *stake)
{
    int64_t counted_mib = ledger_read_peak_mib(stake->job->ledger_fd, stake->ledger_gpu);
    bool known = stake->card && stake->card->usable && !stake->card->gpu.problem[0];

    if (counted_mib > stake->counted_peak_mib)
        stake->true_peak_mib = max_i64(stake->true_peak_mib, counted_mib + stake->unseen_mib);
    stake->counted_peak_mib = counted_mib;
    json_array_append_new(figures, json_integer(known ? stake->account.used : UNSET));
    json_array_append_new(figures, json_integer(max_i64(stake->true_peak_mib, stake->peak_mib)));
    json_array_append_new(figures, json_integer(known ? stake->utilization : UNSET));
}

json_t *load_report(struct warden *warden)
{
    json_t *jobs = json_array();
    struct job *job;

    for (struct card *card = warden->cards; card < warden->cards + warden->n_cards; card++)
        share_out(warden, card);
    TAILQ_FOREACH(job, &warden->jobs, link) {
        if (!job->n_stakes)
            continue;

        json_t *figures = json_pack("[II]", (json_int_t)job->id, (json_int_t)job->attempt);

        for (size_t i = 0; i < job->n_stakes; i++)
            add_reading(figures, &job->stakes[i]);
        json_array_append_new(jobs, figures);
    }
    return jobs;
}
