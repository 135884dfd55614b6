/* The warden's loop, and its talk with the server. */
#include "warden/warden.h"

#include "abi/sim.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/process_tree.h"
#include "base/sock.h"
#include "warden/arbiter.h"
#include "warden/private.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define LOCK_FILE "warden.lock"
#define SAMPLE_INTERVAL_MS 1000

/* How often to look while a process waits for memory, or a job for its instance. */
#define HURRY_INTERVAL_MS 10

/* The kernel gives the first pid namespace, whose pids NVML reports, a fixed number. */
#define FIRST_PID_NAMESPACE "pid:[4026531836]"

struct link {
    int fd; /* -1 once the server has gone */
    int64_t serial;
    bool answer_due;
    json_t *told; /* the last state that was sent, without the figures that always change */
};

/* Two wardens would lend the same memory twice. All that the old one knows is in files. */
static int take_over(int home_fd, struct error *err)
{
    auto_close int fd = openat(home_fd, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock wanted = {.l_type = F_WRLCK}, holder = wanted;

    if (fd >= 0 && fcntl(fd, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK && holder.l_pid > 1)
        kill(holder.l_pid, SIGKILL);
    if (fd < 0 || fcntl(fd, F_SETLKW, &wanted) < 0)
        return error_sys(err, errno, "cannot lock " LOCK_FILE);
    return take_fd(&fd);
}

static bool in_foreign_namespace(const struct driver *driver)
{
    char name[64] = "";

    /* The simulated driver runs in ours. */
    return !text_ends_with(driver->version, SIM_VERSION_SUFFIX) &&
           readlink("/proc/self/ns/pid", name, sizeof(name) - 1) > 0 &&
           !text_equal(name, FIRST_PID_NAMESPACE);
}

static void adopt_card(struct warden *warden, struct card *card, const struct found_gpu *found)
{
    *card = (struct card){found->gpu, found->device, .usable = !found->gpu.problem[0]};
    partitions_discover(warden, card);
}

static int discover(struct warden *warden, struct error *err)
{
    auto_free struct found_gpu *found = NULL;

    if (driver_load(&warden->driver, err) < 0 ||
        driver_list_gpus(&warden->driver, &found, &warden->n_cards, err) < 0)
        return error_result(err);
    warden->foreign_namespace = in_foreign_namespace(&warden->driver);
    warden->cards = xcalloc(warden->n_cards, sizeof(*warden->cards));
    for (size_t i = 0; i < warden->n_cards; i++)
        adopt_card(warden, &warden->cards[i], &found[i]);
    partitions_load(warden);
    /* The server admits jobs by our first word, so that must say what each card offers. */
    for (size_t i = 0; i < warden->n_cards; i++)
        if (warden->cards[i].gpu.partitions)
            partitions_sample(warden, &warden->cards[i]);
    return 0;
}

/* A card that could not be read at first may have recovered. */
static void rediscover(struct warden *warden, struct card *card)
{
    auto_free struct found_gpu *found = NULL;
    struct error ignored;
    size_t count = 0;
    struct job *job;

    if (driver_list_gpus(&warden->driver, &found, &count, &ignored) < 0 || count != warden->n_cards)
        return;
    adopt_card(warden, card, &found[card - warden->cards]);
    TAILQ_FOREACH(job, &warden->jobs, link)
        job_find_cards(warden, job);
}

static json_t *jobs_to_json(const struct warden *warden)
{
    json_t *jobs = json_array();
    const struct job *job;

    TAILQ_FOREACH(job, &warden->jobs, link) {
        const char *instance = job->supervisor ? NULL : partitions_instance_of(warden, job);

        if (job->n_notes || job->mig_error || instance)
            json_array_append_new(jobs, json_pack("{sI sI sI so so}", "id", (json_int_t)job->id,
                                                  "attempt", (json_int_t)job->attempt, "notes",
                                                  (json_int_t)job->n_notes, "mig_uuid",
                                                  json_text(instance), "mig_error",
                                                  json_text(job->mig_error)));
    }
    return jobs;
}

static json_t *state_to_json(const struct warden *warden, bool with_figures)
{
    json_t *gpus = json_array();
    bool pids_unknown = warden->foreign_namespace;

    for (size_t i = 0; i < warden->n_cards; i++) {
        struct gpu gpu = warden->cards[i].gpu;

        if (!with_figures)
            gpu.used_mib = gpu.lent_mib = gpu.utilization = 0;
        json_array_append_new(gpus, gpu_to_json(&gpu));
        pids_unknown |= warden->cards[i].pids_unknown;
    }
    return json_pack("{so so sb so}", "gpus", gpus, "driver_version",
                     json_text(warden->driver.version), "pids_unknown", pids_unknown, "jobs",
                     jobs_to_json(warden));
}

/* A message that finds no room is made afresh when there is some. */
static void report(const struct warden *warden, struct link *link)
{
    auto_json json_t *state = link->fd < 0 ? NULL : state_to_json(warden, false);

    if (!state || (!link->answer_due && json_equal(state, link->told)))
        return;

    json_t *message = state_to_json(warden, true);

    json_put(message, "serial", json_integer(link->serial));
    link->answer_due = sock_send(link->fd, message, -1) == -EAGAIN;
    json_decref(link->told);
    link->told = take_ptr(&state);
}

/* A report that finds no room is dropped, since the next one has the peaks too. */
static void report_use(struct warden *warden, const struct link *link)
{
    auto_json json_t *jobs = load_report(warden);

    if (link->fd >= 0 && json_array_size(jobs))
        sock_send(link->fd, json_pack("{sO}", "use", jobs), -1);
}

static void sample_all(struct warden *warden, bool asked)
{
    for (struct card *card = warden->cards; card < warden->cards + warden->n_cards; card++) {
        if (!card->usable)
            rediscover(warden, card);
        sample_card(warden, card, asked);
        load_read_card(warden, card);
    }
}

static void apply_settings(struct warden *warden, const json_t *document)
{
    static const enum share_mode modes[] = {[COMPUTE_SHARES_OFF] = SHARES_OFF,
                                            [COMPUTE_SHARES_FAIR] = SHARES_FAIR,
                                            [COMPUTE_SHARES_STRICT] = SHARES_STRICT};
    struct error ignored;
    struct job *job;

    settings_read(&warden->settings, document, NULL, &ignored);
    arbiter_set_mode(warden->arbiter, modes[warden->settings.compute_shares]);
    TAILQ_FOREACH(job, &warden->jobs, link)
        job_apply_settings(warden, job);
}

static void serve_server(struct warden *warden, struct link *link)
{
    for (bool look = false;;) {
        auto_json json_t *message = NULL;
        auto_close int folder_fd = -1;
        int result = link->fd < 0 ? -EAGAIN : sock_receive(link->fd, &message, &folder_fd);
        struct job *forgotten = job_find(warden, json_int_at(message, "forget"));

        if (result == -EPIPE)
            fd_close(&link->fd);
        if (result < 0 && look)
            sample_all(warden, true);
        if (result < 0)
            return;
        link->serial = json_int_at(message, "serial");
        if (json_at(message, "settings"))
            apply_settings(warden, json_at(message, "settings"));
        if (json_at(message, "watch"))
            job_watch(warden, message, folder_fd);
        if (forgotten)
            job_forget(warden, forgotten);
        warden->synced |= json_flag_at(message, "synced");
        look |= json_at(message, "look") || json_at(message, "synced");
        link->answer_due |= look;
    }
}

/* A pid that has been seen free must not be trusted again. Without a server, that ends the job. */
static void check_supervisors(struct warden *warden, const struct link *link)
{
    for (struct job *job = TAILQ_FIRST(&warden->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        /* A zombie's pid is not free, and only without a server is it worth the slower look. */
        if (job->supervisor && (link->fd < 0 ? process_parent_of(job->supervisor) < 0
                                             : !process_exists(job->supervisor)))
            job->supervisor = 0;
        if (!job->supervisor && link->fd < 0)
            job_forget(warden, job);
    }
}

/* With nothing on the cards, the server asks when it wants to know. */
static bool has_reason_to_look(const struct warden *warden)
{
    bool reason = !TAILQ_EMPTY(&warden->jobs) || json_array_size(warden->instances);

    for (const struct card *card = warden->cards; card < warden->cards + warden->n_cards; card++)
        reason |= card->gpu.problem[0] || card->gpu.foreign_mib || card->gpu.n_foreign_compute;
    return reason;
}

static void wait_and_serve(struct warden *warden, struct link *link, int timeout_ms)
{
    size_t count = 1;
    struct caller *caller, *next;
    struct job *job;

    TAILQ_FOREACH(caller, &warden->callers, link)
        count++;
    TAILQ_FOREACH(job, &warden->jobs, link)
        count++;

    auto_free struct pollfd *polls = xcalloc(count, sizeof(*polls));
    struct pollfd *at = polls;

    TAILQ_FOREACH(caller, &warden->callers, link)
        *at++ = (struct pollfd){caller->fd, POLLIN};
    TAILQ_FOREACH(job, &warden->jobs, link)
        *at++ = (struct pollfd){warden->synced ? job->listener : -1, POLLIN};
    *at = (struct pollfd){link->fd, link->answer_due ? POLLIN | POLLOUT : POLLIN};
    poll(polls, count, timeout_ms);

    at = polls;
    for (caller = TAILQ_FIRST(&warden->callers); caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        if (at++->revents)
            lending_serve(warden, caller);
    }
    TAILQ_FOREACH(job, &warden->jobs, link)
        if (at++->revents)
            lending_accept(warden, job);
    /* Always, and last: a job that asks must be known as the server now knows it. */
    serve_server(warden, link);
}

static void run(struct warden *warden, struct link *link)
{
    for (int64_t next_sample_ms = 0;
         link->fd >= 0 || (warden->synced && !TAILQ_EMPTY(&warden->jobs));) {
        bool hurry = warden->synced && lending_advance(warden);

        hurry |= warden->synced && partitions_advance(warden);
        report(warden, link);

        int64_t timeout_ms =
            hurry ? HURRY_INTERVAL_MS : max_i64(0, next_sample_ms - clock_steady_ms());
        bool resting = !warden->synced || !has_reason_to_look(warden);

        wait_and_serve(warden, link, resting ? -1 : (int)timeout_ms);
        if (resting)
            next_sample_ms = clock_steady_ms() + SAMPLE_INTERVAL_MS;
        if (clock_steady_ms() >= next_sample_ms) {
            next_sample_ms = clock_steady_ms() + SAMPLE_INTERVAL_MS;
            check_supervisors(warden, link);
            sample_all(warden, false);
            police_jobs(warden);
            report_use(warden, link);
        }
    }
    if (warden->synced)
        partitions_advance(warden);
}

int warden_main(void)
{
    struct warden warden = {
        .settings = settings_default(), .home_fd = WARDEN_HOME_FD, .arbiter = arbiter_new()};
    struct link link = {.fd = WARDEN_SERVER_FD, .answer_due = true};
    struct error err;
    auto_close int lock = take_over(warden.home_fd, &err);

    prctl(PR_SET_NAME, "gpuslice-warden");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    TAILQ_INIT(&warden.jobs);
    TAILQ_INIT(&warden.callers);
    if (lock < 0 || discover(&warden, &err) < 0)
        sock_send(link.fd, json_pack("{so}", "problem", json_text(err.message)), -1);
    else
        run(&warden, &link);
    for (size_t i = 0; i < warden.n_cards; i++) {
        gpu_clear(&warden.cards[i].gpu);
        free(warden.cards[i].users);
    }
    while (!TAILQ_EMPTY(&warden.jobs))
        job_forget(&warden, TAILQ_FIRST(&warden.jobs));
    arbiter_free(warden.arbiter);
    free(warden.cards);
    json_decref(warden.instances);
    json_decref(link.told);
    return EXIT_SUCCESS;
}
