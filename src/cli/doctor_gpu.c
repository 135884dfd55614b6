/* `doctor --gpu`: chooses where jobs can run without harm to others, and runs the probes there. */
#include "cli/doctor.h"
#include "cli/phrase.h"
#include "probe/probe.h"

#include <inttypes.h>
#include <sys/signalfd.h>

#define GPU_CHECK "GPU test"

#define SLICE_MIB 2048
#define BORROWER_MIB 1024 /* enough for a context */

/* Room for the borrower, the owner's context, and a loan. */
#define SMALLEST_LENDER_MIB 3072

/* What the server knows just now. */
struct survey {
    json_t *gpus, *workloads;
};

static void survey_clear(struct survey *survey)
{
    json_decref(survey->gpus);
    json_decref(survey->workloads);
}

#define auto_survey __attribute__((cleanup(survey_clear)))

static int take_survey(struct client *client, struct survey *survey, struct error *err)
{
    auto_json json_t *cluster = NULL;
    const json_t *node;
    size_t i;

    if (client_call(client, "GET", "cluster", NULL, &cluster, err) < 0 ||
        client_list(client, NULL, true, &survey->workloads, err) < 0)
        return error_result(err);
    survey->gpus = json_array();
    json_array_foreach(json_at(cluster, "nodes"), i, node)
        json_array_extend(survey->gpus, json_at(node, "gpus"));
    return 0;
}

static int64_t room_mib(const json_t *gpu)
{
    if (*json_text_at(gpu, "problem") || json_flag_at(gpu, "excluded") ||
        json_flag_at(gpu, "mig") || json_flag_at(gpu, "exclusive"))
        return 0;
    return json_int_at(gpu, "usable_mib") - json_int_at(gpu, "booked_mib") -
           max_i64(json_int_at(gpu, "foreign_mib"), 0);
}

/* A job can name a model but not a card, so every card that it could get has to be safe. */
static const char *borrower_in_reach(const struct survey *survey, const json_t *like, int64_t mib)
{
    const char *borrower = NULL;
    const json_t *gpu;
    size_t i;

    json_array_foreach(survey->gpus, i, gpu)
        if (!borrower && room_mib(gpu) >= mib &&
            text_equal(json_text_at(gpu, "model"), json_text_at(like, "model")))
            borrower = doctor_find_borrower(survey->workloads, gpu);
    return borrower;
}

static const json_t *choose_for_slice(const struct survey *survey, struct error *err)
{
    const char *borrower = NULL;
    const json_t *gpu;
    size_t i;

    json_array_foreach(survey->gpus, i, gpu)
        if (room_mib(gpu) >= SLICE_MIB && !(borrower = borrower_in_reach(survey, gpu, SLICE_MIB)))
            return gpu;
    if (json_array_size(survey->gpus) == 0)
        error_set(err, false, ENODEV, "there is no GPU");
    else if (borrower)
        error_set(err, false, EBUSY,
                  "%s may borrow, and could lose its loan. Try again when it has finished.",
                  borrower);
    else
        error_set(err, false, EBUSY,
                  "no GPU that can be shared has %d MiB unbooked. See: gpuslice cluster-info",
                  SLICE_MIB);
    return NULL;
}

static int start_in_slice(struct trial *trial, struct error *err)
{
    auto_survey struct survey survey = {0};
    const json_t *gpu = NULL;

    if (take_survey(trial->doctor->client, &survey, err) < 0 ||
        !(gpu = choose_for_slice(&survey, err)))
        return error_result(err);
    trial->request_mib = trial->limit_mib = SLICE_MIB;
    return trial_start(trial, json_text_at(gpu, "model"), err);
}

static int check_cap(struct doctor *doctor, bool *ret_simulated, struct error *err)
{
    auto_trial struct trial trial = {doctor, "cap"};

    if (start_in_slice(&trial, err) < 0)
        return error_prefix(err, "nothing was tested: ");

    auto_free char *place = phrase_booking(trial.workload, trial_gpu(&trial));

    *ret_simulated = json_flag_at(trial.workload, "simulated");
    output_note("checking the cap in %s", place);
    check_add(doctor->checks, GPU_CHECK, "ok", "in %s%s", place,
              *ret_simulated ? ". This says nothing about real hardware." : "");
    return trial_await(&trial, NULL, NULL, err) < 0 ? error_prefix(err, "not completed: ") : 0;
}

static const json_t *choose_for_loan(const struct survey *survey, struct error *err)
{
    const json_t *gpu;
    size_t i;

    json_array_foreach(survey->gpus, i, gpu)
        if (room_mib(gpu) >= SMALLEST_LENDER_MIB && json_int_at(gpu, "workloads") == 0 &&
            json_int_at(gpu, "foreign_compute") <= 0 &&
            !borrower_in_reach(survey, gpu, BORROWER_MIB))
            return gpu;
    error_set(err, false, EBUSY, "it needs a GPU of %d MiB or more with no other work",
              SMALLEST_LENDER_MIB);
    return NULL;
}

static int check_alone(const struct trial *owner, const struct trial *borrower, struct error *err)
{
    const char *uuid = json_text_at(trial_gpu(owner), "uuid");
    auto_survey struct survey survey = {0};
    const json_t *gpu;
    size_t i;

    if (take_survey(owner->doctor->client, &survey, err) < 0)
        return error_result(err);
    json_array_foreach(survey.gpus, i, gpu)
        if (text_equal(json_text_at(gpu, "uuid"), uuid) && json_int_at(gpu, "workloads") == 2 &&
            text_equal(json_text_at(trial_gpu(borrower), "uuid"), uuid))
            return 0;
    return error_fail(err, EBUSY, "its two jobs did not get a GPU to themselves");
}

/* The scheduler may put them elsewhere, so neither takes memory before we know where they are. */
static int place_loan(struct trial *owner, struct trial *borrower, struct error *err)
{
    auto_survey struct survey survey = {0};
    const json_t *gpu = NULL;

    if (take_survey(owner->doctor->client, &survey, err) < 0 ||
        !(gpu = choose_for_loan(&survey, err)))
        return error_result(err);
    output_note("checking a loan and its return");
    owner->request_mib = owner->limit_mib = room_mib(gpu) - BORROWER_MIB;
    borrower->request_mib = BORROWER_MIB;
    borrower->limit_mib = BORROWER_MIB + owner->request_mib / 2;
    if (trial_start(owner, json_text_at(gpu, "model"), err) < 0 ||
        trial_start(borrower, json_text_at(gpu, "model"), err) < 0 ||
        trial_await(owner, "ready", NULL, err) < 0 || trial_await(borrower, "ready", NULL, err) < 0)
        return error_result(err);
    return check_alone(owner, borrower, err);
}

static int advance(struct trial *trial, const char *step, json_t **ret_figures, struct error *err)
{
    return trial_release(trial, err) < 0 ? error_result(err)
                                         : trial_await(trial, step, ret_figures, err);
}

static int check_loan(struct doctor *doctor, struct error *err)
{
    auto_trial struct trial owner = {doctor, "own"}, borrower = {doctor, "borrow"};
    auto_json json_t *holding = NULL, *served = NULL, *returned = NULL;

    if (place_loan(&owner, &borrower, err) < 0 || advance(&owner, "waiting", NULL, err) < 0 ||
        advance(&borrower, "holding", &holding, err) < 0)
        return error_result(err);
    if (json_int_at(holding, "borrowed_mib") <= 0)
        return error_fail(err, EIO, "nothing was lent, though the card was idle");
    if (advance(&owner, "served", &served, err) < 0)
        return error_result(err);
    if (advance(&borrower, "returned", &returned, err) < 0)
        return err->code == EINTR ? -EINTR : error_prefix(err, "the borrower did not survive: ");
    if (json_int_at(returned, "returned_mib") == 0)
        check_add(doctor->checks, PROBE_LOAN_CHECK, "warning",
                  "%" PRId64 " MiB were lent, but the card had room for both jobs, so no return "
                  "was tested",
                  json_int_at(holding, "borrowed_mib"));
    else
        check_add(doctor->checks, PROBE_LOAN_CHECK, "ok",
                  "%" PRId64 " MiB lent and %" PRId64 " freed on notice; the owner waited "
                  "%" PRId64 " ms for its %" PRId64,
                  json_int_at(holding, "borrowed_mib"), json_int_at(returned, "returned_mib"),
                  json_int_at(served, "waited_ms"), json_int_at(served, "taken_mib"));
    return 0;
}

static int check_torch(struct doctor *doctor, struct error *err)
{
    auto_trial struct trial trial = {doctor, "torch"};

    output_note("checking PyTorch");
    return start_in_slice(&trial, err) < 0 ? error_result(err)
                                           : trial_await(&trial, NULL, NULL, err);
}

/* A job that ends early and well has said why. */
static void add_obstacle(const struct doctor *doctor, const char *name, const struct error *err)
{
    if (err->code != ENODATA)
        check_add(doctor->checks, name, err->code == EBUSY ? "skipped" : "failed", "%s",
                  err->message);
}

static void run_checks(struct doctor *doctor)
{
    bool simulated = false;
    struct error err;

    /* A busy GPU fails here, so that success always means that the cap was proved. */
    if (check_cap(doctor, &simulated, &err) < 0) {
        check_add(doctor->checks, GPU_CHECK, "failed", "%s", err.message);
        return;
    }
    if (!doctor->interrupted_by && check_loan(doctor, &err) < 0)
        add_obstacle(doctor, PROBE_LOAN_CHECK, &err);
    if (simulated)
        check_add(doctor->checks, PROBE_TORCH_CHECK, "skipped", "it cannot use simulated GPUs");
    else if (!doctor->interrupted_by && check_torch(doctor, &err) < 0)
        add_obstacle(doctor, PROBE_TORCH_CHECK, &err);
}

int doctor_check_gpu(struct client *client, bool on_cluster, json_t *checks)
{
    struct sigaction hang_up;
    sigset_t set, before;

    /* Held from before the first submission, so that no job is left behind. */
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGPIPE);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, &before);

    auto_close int signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    struct doctor doctor = {client, checks, signals, on_cluster};

    client->impatience_fd = max_i64(signals, 0);
    if (signals < 0)
        check_add(checks, GPU_CHECK, "failed", "cannot watch for signals: %s", strerror(errno));
    else
        run_checks(&doctor);
    client->impatience_fd = 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return doctor.interrupted_by;
}
