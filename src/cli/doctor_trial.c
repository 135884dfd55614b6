/* One job of `doctor --gpu`, from its submission to its deletion. */
#include "base/clock.h"
#include "base/process.h"
#include "cli/doctor.h"
#include "cli/phrase.h"
#include "probe/probe.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* Far more than any step needs, but for importing PyTorch from a cold disk. */
#define STEP_TIMEOUT_MS 90000
#define REMOVAL_TIMEOUT_MS 20000
#define WATCH_INTERVAL_MS 250

static int call_job(const struct trial *trial, const char *method, const char *action,
                    json_t *taken_body, struct error *err)
{
    auto_json json_t *body = taken_body;

    return client_call(trial->doctor->client, method, client_path(trial->follower.id, action).text,
                       body, NULL, err);
}

const json_t *trial_gpu(const struct trial *trial)
{
    return json_array_get(json_at(trial->workload, "gpus"), 0);
}

const char *doctor_find_borrower(const json_t *workloads, const json_t *gpu)
{
    const json_t *workload, *booking;
    size_t i, j;

    json_array_foreach(workloads, i, workload)
        json_array_foreach(json_at(workload, "gpus"), j, booking)
            if (text_equal(json_text_at(booking, "uuid"), json_text_at(gpu, "uuid")) &&
                json_int_at(booking, "limit_mib") > json_int_at(booking, "request_mib"))
                return json_text_at(workload, "name");
    return NULL;
}

static json_t *describe_job(const struct trial *trial, const char *model)
{
    bool on_cluster = trial->doctor->on_cluster; /* there, the default image has the program */
    auto_free char *program = on_cluster ? xstrdup("gpuslice") : process_program_path();
    struct strv environment = {environ};
    json_t *job =
        json_pack("{so sb s[oss] ss}", "name", json_textf("doctor-%s", trial->task), "suffix", true,
                  "command", json_bytes(program), PROBE_ROLE, trial->task, "working_dir", "/");

    while (environ && environ[environment.count])
        environment.count++;
    if (!on_cluster)
        json_put(job, "inherit.environment", json_from_strv(&environment));
    json_put(job, "project", json_text(trial->doctor->client->project));
    json_put(job, "config", json_string(SPEC_NO_CONFIG));
    json_put(job, "image", json_string(SPEC_NO_IMAGE));
    /* The defaults grow with the share of the GPU, and could make the job wait. */
    json_put(job, "resources.cpu.request", json_string("100m"));
    json_put(job, "resources.memory.request", json_string("256Mi"));
    json_put(job, "resources.gpu.model", json_text(model));
    json_put(job, "resources.gpu.memory_request_bytes", json_integer(trial->request_mib * MIB));
    json_put(job, "resources.gpu.memory_limit_bytes", json_integer(trial->limit_mib * MIB));
    return job;
}

static int notice_interruption(struct doctor *doctor, struct error *err)
{
    struct signalfd_siginfo info;

    if (read(doctor->signals, &info, sizeof(info)) != sizeof(info))
        return 0;
    doctor->interrupted_by = (int)info.ssi_signo;
    return error_fail(err, EINTR, "interrupted");
}

int trial_start(struct trial *trial, const char *model, struct error *err)
{
    struct client *client = trial->doctor->client;
    auto_json json_t *job = describe_job(trial, model);

    if (notice_interruption(trial->doctor, err) < 0 ||
        client_call(client, "POST", "workloads", job, &trial->workload, err) < 0)
        return error_result(err);
    trial->follower = follower_of(client, trial->workload, 1, UNSET);
    trial->follower.to_the_end = true;
    if (phrase_state(trial->workload) == STATE_PENDING)
        return error_fail(err, EBUSY, "a job would have to wait. %s",
                          json_text_at(trial->workload, "message"));
    return 0;
}

int trial_release(struct trial *trial, struct error *err)
{
    return call_job(trial, "POST", "signal", json_pack("{si}", "signal", PROBE_GO_SIGNAL), err);
}

/* Waits a short while for the job's output and states. */
static int hear_more(struct trial *trial, struct error *err)
{
    struct follower *follower = &trial->follower;
    struct pollfd polls[] = {{follower->exchange.fd, POLLIN}, {trial->doctor->signals, POLLIN}};
    bool connected = follower->exchange.fd >= 0;
    struct frame frame;

    poll(polls, ARRAY_LEN(polls), connected ? WATCH_INTERVAL_MS : 0);
    if (notice_interruption(trial->doctor, err) < 0 ||
        ((!connected || polls[0].revents) && follower_fill(follower, err) < 0))
        return error_result(err);
    while (follower_next(follower, &frame)) {
        auto_json json_t *latest = follower_status(&frame);

        if (latest)
            json_object_update(trial->workload, latest);
        else if (frame.kind != FRAME_STATUS)
            buf_add(&trial->output, frame.data, frame.length);
    }
    return 0;
}

/* Returns the next step in the output so far, or NULL. */
static json_t *read_lines(struct trial *trial)
{
    struct buf *output = &trial->output;

    for (const char *end; (end = memchr(buf_text(output), '\n', output->length));) {
        size_t length = end - buf_text(output);
        auto_json json_t *line = NULL;
        struct error ignored;

        json_parse(output->data, length, &line, &ignored);
        if (json_at(line, "status"))
            json_array_append(trial->doctor->checks, line);
        else if (!json_at(line, "step") && length)
            replace_string(&trial->complaint, xstrndup(output->data, length));
        buf_drop(output, length + 1);
        if (json_at(line, "step"))
            return take_ptr(&line);
    }
    return NULL;
}

/* A borrower that has come since we chose the GPU would lose memory to our next allocation. */
static int yield_to_borrowers(const struct trial *trial, struct error *err)
{
    auto_json json_t *workloads = NULL;

    if (client_list(trial->doctor->client, NULL, true, &workloads, err) < 0)
        return error_result(err);

    const char *borrower = doctor_find_borrower(workloads, trial_gpu(trial));

    return borrower ? error_fail(err, EBUSY, "%s may borrow, and could lose its loan", borrower)
                    : 0;
}

static int explain_end(const struct trial *trial, const char *step, struct error *err)
{
    if (phrase_state(trial->workload) == STATE_SUCCEEDED)
        return step ? error_fail(err, ENODATA, "the job ended early") : 0;
    if (trial->complaint && json_int_at(trial->workload, "exit_code") == EXIT_FAILURE)
        return error_fail(err, EIO, "%s", trial->complaint);

    auto_free char *news = phrase_news(trial->workload);

    return error_fail(err, EIO, "%s", news);
}

static bool has_ended(const struct trial *trial)
{
    return follower_is_done(&trial->follower);
}

int trial_await(struct trial *trial, const char *step, json_t **ret_figures, struct error *err)
{
    int64_t start_ms = clock_steady_ms(), watched_ms = start_ms;

    for (;;) {
        auto_json json_t *line = read_lines(trial);
        int64_t now_ms = clock_steady_ms();

        if (line && text_equal(json_text_at(line, "step"), step)) {
            if (ret_figures)
                *ret_figures = take_ptr(&line);
            return 0;
        }
        if (line)
            continue;
        if (has_ended(trial))
            return explain_end(trial, step, err);
        if (phrase_state(trial->workload) == STATE_PENDING ||
            json_int_at(trial->workload, "attempt") > 1)
            return error_fail(err, EIO, "%s was ended and queued again",
                              json_text_at(trial->workload, "name"));
        if (now_ms - start_ms > STEP_TIMEOUT_MS)
            return error_fail(err, ETIMEDOUT, "%s was still not done after %s",
                              json_text_at(trial->workload, "name"),
                              quantity_format_duration(STEP_TIMEOUT_MS).text);
        /* Only the loan's jobs have steps, and nobody else fits on their card. */
        if (!step && now_ms - watched_ms >= WATCH_INTERVAL_MS) {
            if (yield_to_borrowers(trial, err) < 0)
                return error_result(err);
            watched_ms = clock_steady_ms();
        }
        if (hear_more(trial, err) < 0)
            return error_result(err);
    }
}

static int delete_job(struct trial *trial, struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + REMOVAL_TIMEOUT_MS;

    if (!has_ended(trial) && call_job(trial, "POST", "cancel", NULL, err) < 0)
        return error_result(err);
    /* Only a second interruption leaves the job behind. */
    while (!has_ended(trial) && clock_steady_ms() < deadline_ms) {
        bool impatient = trial->doctor->interrupted_by;

        if (hear_more(trial, err) < 0 && (err->code != EINTR || impatient))
            break;
    }
    return call_job(trial, "DELETE", NULL, NULL, err);
}

void trial_remove(struct trial *trial)
{
    struct error err;

    if (!trial->workload)
        return;
    if (delete_job(trial, &err) < 0 && err.code != ENOENT)
        output_note("warning: a test job is left. To remove it: gpuslice delete %" PRId64,
                    trial->follower.id);
    exchange_close(&trial->follower.exchange);
    buf_clear(&trial->output);
    free(take_ptr(&trial->complaint));
    json_decref(take_ptr(&trial->workload));
}
