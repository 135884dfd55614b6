#include "fixtures.h"
#include "model/outcome.h"

#define ENDED_MS 1700000009000

static struct workload *ended_by(const struct outcome *outcome, bool cancel_requested)
{
    struct workload *workload = workload_of(1, "bert", "--gpu 0.25");

    workload_start(workload);
    workload->cancel_requested = cancel_requested;
    outcome_apply(outcome, workload);
    return workload;
}

static struct outcome refused(int64_t held_bytes, int64_t wanted_bytes)
{
    return (struct outcome){.exit_code = 1,
                            .signal = UNSET,
                            .n_gpus = 1,
                            .gpus = {{held_bytes, 1, wanted_bytes, held_bytes}}};
}

TEST(each_end_has_its_state_reason_and_message)
{
    static const struct {
        enum outcome_kind kind;
        bool stopped, cancel_requested;
        int64_t exit_code, signal;
        const char *state, *reason, *message;
    } cases[] = {
        {OUTCOME_EXITED, false, false, 0, UNSET, "Succeeded", "", ""},
        {OUTCOME_EXITED, false, false, 3, UNSET, "Failed", "Error",
         "status 3. See: gpuslice logs bert"},
        {OUTCOME_EXITED, false, false, 139, 11, "Failed", "Signal", "SIGSEGV"},
        {OUTCOME_EXITED, false, false, 168, 40, "Failed", "Signal", "168"},
        {OUTCOME_EXITED, true, true, 143, 15, "Cancelled", "Cancelled", "cancelled"},
        {OUTCOME_EXITED, true, true, 0, UNSET, "Cancelled", "Cancelled", "cancelled"},
        {OUTCOME_EXITED, true, false, 0, UNSET, "Failed", "Terminated", "Submit it again"},
        /* It ended before the cancellation reached it. */
        {OUTCOME_EXITED, false, true, 0, UNSET, "Succeeded", "", ""},
        {OUTCOME_NOT_STARTED, false, false, UNSET, UNSET, "Failed", "StartError", "the detail"},
        {OUTCOME_LOST, false, false, UNSET, UNSET, "Failed", "Lost", "the detail"},
        {OUTCOME_LOST, false, true, UNSET, UNSET, "Cancelled", "Cancelled", "cancelled"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct outcome outcome = {cases[i].kind, cases[i].stopped, .exit_code = cases[i].exit_code,
                                  cases[i].signal, ENDED_MS};

        if (cases[i].kind != OUTCOME_EXITED)
            outcome = outcome_abnormal(cases[i].kind, "the detail", ENDED_MS);

        auto_workload struct workload *workload = ended_by(&outcome, cases[i].cancel_requested);
        auto_json json_t *shown = workload_to_json(workload);

        assert_string_equal(json_text_at(shown, "state"), cases[i].state);
        assert_string_equal(json_text_at(shown, "reason"), cases[i].reason);
        expect_contains(json_text_at(shown, "message"), cases[i].message);
        assert_int_equal(json_int_at(shown, "exit_code"), cases[i].exit_code);
        assert_int_equal(json_int_at(shown, "signal"), cases[i].signal);
        assert_int_equal(workload->finished_ms, ENDED_MS);
        assert_string_equal(workload->attempts[0].reason, cases[i].reason);
    }
}

/* Runs one more attempt, and returns the pause before the next, or UNSET if there is none. */
static int64_t pause_after(struct workload *workload, int64_t ran_ms, struct outcome outcome)
{
    workload_start(workload);
    outcome.ended_ms = workload_attempt(workload)->started_ms + ran_ms;
    outcome_apply(&outcome, workload);
    return workload->state == STATE_PENDING ? workload->not_before_ms - outcome.ended_ms : UNSET;
}

TEST(the_pause_doubles_up_to_five_minutes_and_a_long_run_resets_it)
{
    static const int64_t seconds[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 300};
    auto_workload struct workload *service = workload_of(1, "api", "--type inference");

    for (size_t i = 0; i < 100; i++)
        assert_int_equal(pause_after(service, 5, (struct outcome){.exit_code = (int64_t)i % 2}),
                         1000 * seconds[min_i64(i, ARRAY_LEN(seconds) - 1)]);
    assert_int_equal(pause_after(service, 600000, (struct outcome){0}), 1000);
    assert_int_equal(pause_after(service, 5, (struct outcome){.verdict.reason = VERDICT_TIMEOUT}),
                     UNSET);
}

TEST(only_failures_use_up_retries)
{
    auto_workload struct workload *workload = workload_of(1, "bert", "--gpu 0.25 --retries 1");

    pause_after(workload, 5, (struct outcome){.verdict.reason = VERDICT_RECLAIMED});
    workload->restart_requested = true;
    pause_after(workload, 5, (struct outcome){.stopped = true});
    assert_int_equal(workload->n_failures, 0);
    assert_int_equal(
        pause_after(workload, 5, (struct outcome){.verdict.reason = VERDICT_OOM_KILLED}), 1000);
    assert_int_equal(pause_after(workload, 5, (struct outcome){.exit_code = 1}), UNSET);
    assert_int_equal(workload->state, STATE_FAILED);
}

TEST(a_refusal_of_gpu_memory_explains_a_failure)
{
    struct outcome outcome = refused(8 * GIB, 4 * GIB), huge = refused(8 * GIB, 40 * GIB);
    auto_workload struct workload *workload = ended_by(&outcome, false);
    auto_workload struct workload *hopeless = ended_by(&huge, false);

    assert_string_equal(workload->reason, "GPUOutOfMemory");
    expect_contains(workload->message, "refused 4096 MiB");
    expect_contains(workload->message, "limit of 10110 MiB");
    expect_contains(workload->message, "--gpu 0.31.");
    assert_int_equal(workload->attempts[0].members[0].gpus[0].peak_mib, 8192);
    expect_contains(hopeless->message, "more than the whole card's 40443 MiB");
}

TEST(a_job_that_recovers_from_a_refusal_succeeds)
{
    struct outcome outcome = refused(8 * GIB, 4 * GIB);

    outcome.exit_code = 0;

    auto_workload struct workload *workload = ended_by(&outcome, false);

    assert_int_equal(workload->state, STATE_SUCCEEDED);
}

TEST(the_suggested_portion_would_have_been_enough)
{
    for (int64_t needed_mib = 10111; needed_mib <= 40443; needed_mib += 97) {
        struct outcome outcome = refused(GIB, needed_mib * MIB - GIB);
        auto_workload struct workload *workload = ended_by(&outcome, false);
        const char *from = strstr(workload->message, "--gpu "), *to = from ? strstr(from, ". ") : 0;

        expect(to, "no suggestion in: %s", workload->message);

        auto_spec struct spec spec = spec_of(word_format("%.*s", (int)(to - from), from).text);

        assert_in_range(gpu_request_mib(&spec.resources.gpu, 40443).limit, needed_mib,
                        needed_mib + 405);
    }
}

TEST(an_outcome_survives_json)
{
    struct outcome outcome = {OUTCOME_NOT_STARTED,         .stopped = true,  .input_used = true,
                              .input_cut_off = true,       .exit_code = 137, .signal = 9,
                              .ended_ms = ENDED_MS,        .detail = "why",  .n_gpus = 2,
                              {{1, 2, 3, 4}, {5, 6, 7, 8}}};
    auto_json json_t *document = outcome_to_json(&outcome);
    struct outcome back = outcome_from_json(document);

    assert_int_equal(back.kind, OUTCOME_NOT_STARTED);
    assert_true(back.stopped);
    assert_int_equal(back.exit_code, 137);
    assert_int_equal(back.signal, 9);
    assert_int_equal(back.ended_ms, ENDED_MS);
    assert_string_equal(back.detail, "why");
    assert_int_equal(back.n_gpus, 2);
    assert_memory_equal(back.gpus, outcome.gpus, sizeof(back.gpus));
}

/* A job can write anything into its ledger. */
TEST(wild_figures_do_no_harm)
{
    static const int64_t figures[] = {INT64_MIN, -1, 0, INT64_MAX};

    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        struct outcome written = refused(figures[i], figures[i]);

        written.n_gpus = MAX_GPUS_PER_MEMBER;

        auto_json json_t *document = outcome_to_json(&written);
        struct outcome outcome = outcome_from_json(document);
        auto_workload struct workload *workload = ended_by(&outcome, false);

        assert_int_equal(workload->state, STATE_FAILED);
        assert_null(strstr(workload->message, "--gpu 0. "));
    }
    assert_int_equal(outcome_from_json(NULL).kind, OUTCOME_LOST);
}

TEST(states_have_the_documented_names)
{
    static const char *const names[] = {"Pending",   "Starting", "Running",  "Suspended",
                                        "Succeeded", "Failed",   "Cancelled"};

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        assert_string_equal(workload_state_name(workload_state_named(names[i])), names[i]);
        assert_int_equal(workload_state_is_final(workload_state_named(names[i])), i >= 4);
    }
    assert_int_equal(workload_state_named("Done"), N_STATES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_end_has_its_state_reason_and_message),
        cmocka_unit_test(the_pause_doubles_up_to_five_minutes_and_a_long_run_resets_it),
        cmocka_unit_test(only_failures_use_up_retries),
        cmocka_unit_test(a_refusal_of_gpu_memory_explains_a_failure),
        cmocka_unit_test(a_job_that_recovers_from_a_refusal_succeeds),
        cmocka_unit_test(the_suggested_portion_would_have_been_enough),
        cmocka_unit_test(an_outcome_survives_json),
        cmocka_unit_test(wild_figures_do_no_harm),
        cmocka_unit_test(states_have_the_documented_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
