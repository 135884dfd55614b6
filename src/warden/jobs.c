/* The jobs that the warden watches. */
#include "base/clock.h"
#include "base/file.h"
#include "warden/arbiter.h"
#include "warden/private.h"
#include "warden/warden.h"

#include <inttypes.h>
#include <unistd.h>

#define SOCKET_FILE LEDGER_FILE WARDEN_SOCKET_SUFFIX
#define INSTANCE_PATIENCE_MS 15000

struct job *job_find(const struct warden *warden, int64_t id)
{
    struct job *job;

    TAILQ_FOREACH(job, &warden->jobs, link)
        if (job->id == id)
            break;
    return job;
}

struct stake *job_stake(struct job *job, const struct card *card)
{
    for (size_t i = 0; i < job->n_stakes; i++)
        if (job->stakes[i].card == card)
            return &job->stakes[i];
    return NULL;
}

/* An earlier warden may have written some. */
static json_t *read_notes(int folder_fd)
{
    auto_json json_t *notes = json_read_file(folder_fd, WARDEN_NOTES, WARDEN_MAX_NOTES_BYTES);

    return json_is_array(notes) ? take_ptr(&notes) : json_array();
}

static struct job *job_new(struct warden *warden, const json_t *message, int folder_fd)
{
    struct job *job = xcalloc(1, sizeof(*job));

    job->id = json_int_at(message, "watch");
    job->attempt = json_int_at(message, "attempt");
    job->folder_fd = openat(folder_fd < 0 ? warden->home_fd : folder_fd,
                            folder_fd < 0 ? json_text_at(message, "folder") : ".",
                            O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    job->ledger_fd = job->listener = -1;
    job->notes = read_notes(job->folder_fd);
    job->n_notes = (int64_t)json_array_size(job->notes);
    job->mig_deadline_ms = clock_steady_ms() + INSTANCE_PATIENCE_MS;
    TAILQ_INSERT_TAIL(&warden->jobs, job, link);
    return job;
}

void job_find_cards(const struct warden *warden, struct job *job)
{
    for (struct stake *stake = job->stakes; stake < job->stakes + job->n_stakes; stake++)
        for (struct card *card = warden->cards; card < warden->cards + warden->n_cards; card++)
            if (text_equal(card->gpu.uuid, stake->booking.uuid))
                stake->card = card;
}

void stake_write_loan(const struct stake *stake)
{
    ledger_set(stake->job->ledger_fd, LEDGER_GPU_TERM(stake->ledger_gpu, loan_mib),
               stake->account.loan);
    ledger_set(stake->job->ledger_fd, LEDGER_GPU_TERM(stake->ledger_gpu, recalled),
               stake->account.recalled);
}

static void update_stake(struct job *job, size_t i, const json_t *booking)
{
    struct stake *stake = &job->stakes[i];
    struct account *account = &stake->account;
    /* Read back, so that a loan outlives the warden that made it. */
    int64_t loan = ledger_get(job->ledger_fd, LEDGER_GPU_TERM(i, loan_mib));

    stake->job = job;
    stake->ledger_gpu = i;
    stake->booking = booking_from_json(booking);
    stake->unseen_mib = stake->last_unseen_mib =
        ledger_get(job->ledger_fd, LEDGER_GPU_TERM(i, unseen_mib));
    account->request = stake->booking.request_mib;
    account->limit = stake->booking.limit_mib;
    account->loan = min_i64(loan, account->limit - account->request);
    stake_write_loan(stake);
}

void job_watch(struct warden *warden, const json_t *message, int folder_fd)
{
    struct job *job = job_find(warden, json_int_at(message, "watch"));
    const json_t *gpus = json_at(message, "gpus");

    job = job ? job : job_new(warden, message, folder_fd);
    job->supervisor = (pid_t)max_i64(0, json_int_at(message, "supervisor"));
    job_set_mounts(warden, job, max_i64(0, json_int_at(message, "mounts")));
    job->workspace = json_flag_at(message, "workspace");
    job->reclaim_signal = (int)max_i64(0, json_int_at(message, "reclaim_signal"));
    job->n_stakes = min_i64(json_array_size(gpus), MAX_GPUS_PER_MEMBER);
    if (job->n_stakes && job->ledger_fd < 0)
        job->ledger_fd = ledger_open(job->folder_fd);
    if (job->ledger_fd >= 0 && job->listener < 0) {
        job->listener = ledger_listen(job->folder_fd, LEDGER_FILE, SOCKET_FILE);
        if (job->listener < 0)
            log_line("cannot listen for job %" PRId64 ": %s", job->id, strerror(-job->listener));
    }
    for (size_t i = 0; i < job->n_stakes; i++)
        update_stake(job, i, json_array_get(gpus, i));
    job_find_cards(warden, job);
    job_apply_settings(warden, job);
}

void job_apply_settings(struct warden *warden, struct job *job)
{
    const struct booking *gpu = &job->stakes[0].booking;
    /* A lease on one of several GPUs could stall a collective on the others. */
    bool shares =
        warden->settings.compute_shares != COMPUTE_SHARES_OFF && job->n_stakes == 1 && !gpu->whole;
    struct error err;

    if (job->ledger_fd < 0)
        return;
    if (shares &&
        arbiter_add_job(
            warden->arbiter, job->id, job->folder_fd, LEDGER_FILE, gpu->uuid,
            max_i64(1, (gpu->request_mib * PORTION_WHOLE + gpu->usable_mib / 2) / gpu->usable_mib),
            &err) < 0) {
        log_line("%s", err.message);
        shares = false;
    }
    ledger_set(job->ledger_fd, LEDGER_TERM(shares), shares);
    ledger_set(job->ledger_fd, LEDGER_TERM(wait_ms),
               job->listener < 0 ? 0 : warden->settings.loan_wait_ms);
    if (!shares)
        arbiter_remove_job(warden->arbiter, job->id);
}

void job_forget(struct warden *warden, struct job *job)
{
    for (struct caller *caller = TAILQ_FIRST(&warden->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        if (caller->job == job)
            lending_hang_up(warden, caller);
    }
    arbiter_remove_job(warden->arbiter, job->id);
    if (job->listener >= 0)
        unlinkat(job->folder_fd, SOCKET_FILE, 0);
    TAILQ_REMOVE(&warden->jobs, job, link);
    fd_close(&job->listener);
    fd_close(&job->ledger_fd);
    fd_close(&job->folder_fd);
    json_decref(job->notes);
    free(job->mig_error);
    free(job);
}

void job_note(struct job *job, const char *kind, bool ends, int64_t peak_mib, const char *format,
              ...)
{
    va_list arguments;

    va_start(arguments, format);
    auto_free char *message = xvasprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(job->notes,
                          json_pack("{ss so ss sb sI}", "kind", kind, "message", json_text(message),
                                    "at", clock_format(clock_wall_ms()).text, "ends", ends,
                                    "peak_mib", (json_int_t)peak_mib));
    if (json_array_size(job->notes) > WORKLOAD_MAX_ALERTS)
        json_array_remove(job->notes, 0);
    job->n_notes++;
    job->condemned |= ends;

    auto_free char *text = json_compact(job->notes);

    file_replace(job->folder_fd, WARDEN_NOTES, text, strlen(text));
    log_line("job %" PRId64 ": %s", job->id, message);
}
