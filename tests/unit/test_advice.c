#include "fixtures.h"
#include "sizing/advice/advice.h"

#define RAN_OUT(peak, room) ((struct demand){(peak)*MIB, (room)*MIB, .ran_out = true})
#define DONE(peak, room) ((struct demand){(peak)*MIB, (room)*MIB, .complete = true})
#define CUT_SHORT(peak, room) ((struct demand){(peak)*MIB, (room)*MIB})

/* The latest run first. */
#define DEMANDS(...) (struct demand[]){__VA_ARGS__}, ARRAY_LEN(((struct demand[]){__VA_ARGS__}))
#define FORECAST_MIB(...) (forecast_make(DEMANDS(__VA_ARGS__)).bytes / MIB)

TEST(the_margin_shrinks_as_runs_agree_and_grows_as_they_differ)
{
    struct demand run = DONE(1000, 9000);

    assert_int_equal(forecast_make(NULL, 0).bytes, UNSET);
    assert_in_range(FORECAST_MIB(run), 1129, 1130);
    assert_in_range(FORECAST_MIB(run, run, run, run, run), 1049, 1050);
    assert_in_range(FORECAST_MIB(run, DONE(700, 9000), DONE(900, 9000)), 1299, 1300);
}

TEST(a_request_that_was_enough_is_not_raised_for_caution)
{
    assert_int_equal(FORECAST_MIB(DONE(990, 1000), DONE(990, 1000)), 1000);
}

TEST(growth_is_carried_forward)
{
    struct forecast forecast = forecast_make(
        DEMANDS(DONE(1464, 1500), DONE(1331, 1500), DONE(1210, 1500), DONE(1100, 1500)));

    assert_in_range(forecast.growth * 1000, 94, 96);
    assert_in_range(forecast.bytes / MIB, 1611, 1750);
}

TEST(running_out_is_a_bound_until_a_run_finishes)
{
    assert_true(forecast_make(DEMANDS(RAN_OUT(1100, 1000), DONE(900, 1000))).ran_out);
    assert_int_equal(FORECAST_MIB(RAN_OUT(1100, 1000), DONE(900, 1000)), 2000);
    assert_int_equal(FORECAST_MIB(CUT_SHORT(10, 1000), RAN_OUT(4000, 1000)), 5000);
    assert_in_range(FORECAST_MIB(DONE(500, 1000), RAN_OUT(4000, 1000)), 564, 565);
}

TEST(a_trial_lowers_nothing_and_a_changed_job_is_forgotten)
{
    struct demand small = DONE(100, 9000), large = DONE(1000, 9000);

    assert_int_equal(FORECAST_MIB(small, small, CUT_SHORT(0, 9000), large), FORECAST_MIB(large));
    assert_true(FORECAST_MIB(CUT_SHORT(2000, 9000), large) > 2000);
    assert_true(FORECAST_MIB(small, small, small, small, small, small, small, large) > 1000);
    assert_int_equal(FORECAST_MIB(small, small, small, small, small, small, small, small, large),
                     132);
}

TEST(only_a_peak_that_moves_with_its_room_follows_it)
{
    assert_int_equal(forecast_following(DEMANDS(DONE(3100, 6000), DONE(5100, 10000))),
                     FOLLOWING_YES);
    assert_int_equal(forecast_following(DEMANDS(DONE(5000, 6000), DONE(5100, 10000))),
                     FOLLOWING_NO);
    assert_int_equal(forecast_following(DEMANDS(DONE(900, 1000), DONE(500, 1000))),
                     FOLLOWING_UNTESTED);
    /* It grew, and was given more for that. */
    assert_int_equal(forecast_following(DEMANDS(DONE(1800, 2000), DONE(900, 1000))),
                     FOLLOWING_UNTESTED);
    assert_int_equal(
        forecast_following(DEMANDS(DONE(5000, 6000), DONE(3100, 6000), DONE(5100, 10000))),
        FOLLOWING_NO);
}

TEST(a_forecast_covers_the_latest_peak_whatever_came_before)
{
    for (uint64_t first = 0; first < 3000; first++) {
        uint64_t seed = first;
        struct demand demands[HISTORY_MAX_RUNS] = {0};
        size_t count = 1 + random_below(&seed, HISTORY_MAX_RUNS);
        int64_t most = 1LL << random_below(&seed, 61);

        for (size_t i = 0; i < count; i++) {
            int64_t kind = random_below(&seed, 4);

            demands[i] = (struct demand){random_below(&seed, most + 1) - 1,
                                         random_below(&seed, most + 1) - 1, kind < 2, kind == 2};
        }

        struct forecast forecast = forecast_make(demands, count);

        expect(forecast.bytes >= demands[0].peak_bytes && forecast.bytes <= QUANTITY_MAX_BYTES,
               "seed %d", (int)first);
        forecast_following(demands, count);
    }
}

static bool admits_all(void *context, const struct spec *spec)
{
    (void)context, (void)spec;
    return true;
}

static void expect_request(const char *machines, const char *flags, int64_t mib,
                           const char *expected)
{
    auto_cluster struct cluster cluster = cluster_of(machines);
    auto_spec struct spec spec = spec_of(flags);

    request_gpu_bytes(&spec, mib * MIB, &(struct site){&cluster, admits_all});

    auto_free char *made = request_flags(&spec.resources);

    assert_string_equal(made, expected);
}

TEST(bytes_become_the_request_that_suits_the_cards)
{
    expect_request("A100:2", "--gpu 1", 4000, "--gpu 0.099");
    expect_request("A100:2", "--gpu 1", 39000, "--gpu 1");
    expect_request("A100:2", "--gpu 0.5", 90000, "--gpu 1");
    expect_request("A100:2", "--gpu 2", 5000, "--gpu 0.13 --gpu-devices-request 2");
    expect_request("A100:2", "--gpu 20Gi", 4000, "--gpu 4032Mi");
    expect_request("A100:1;T4:1", "--gpu 1", 4090, "--gpu 4Gi");
    expect_request("A100:1;T4:1", "--gpu T4:1", 4090, "--gpu T4:0.28");
    expect_request("A100:1", "--gpu 0.5 --gpu-portion-limit 0.75", 4000,
                   "--gpu 0.099 --gpu-portion-limit 0.75");
    expect_request("A100:1", "--gpu 0.1 --auto-size --auto-size-max-gpu-memory 6Gi", 8000,
                   "--gpu 6Gi");
}

TEST(a_request_holds_the_bytes_that_it_was_made_for)
{
    auto_cluster struct cluster cluster = cluster_of("L4:1");
    int64_t usable_mib = cluster.nodes->gpus->usable_mib;

    for (int64_t mib = 1; mib <= usable_mib; mib += 7) {
        auto_spec struct spec spec = spec_of("--gpu 1");
        int64_t bytes = request_gpu_bytes(&spec, mib * MIB, &(struct site){&cluster, admits_all});

        assert_int_equal(gpu_request_mib(&spec.resources.gpu, usable_mib).request * MIB, bytes);
        assert_in_range(bytes / MIB, mib, mib * 11 / 10 + 23);
    }
}

TEST(a_busy_job_gets_as_much_of_the_card_as_of_its_time)
{
    auto_cluster struct cluster cluster = cluster_of("A100:1");
    auto_spec struct spec asked = spec_of("--gpu 1");
    struct history history = {{{.gpu = DONE(1000, 40443),
                                .memory = {UNSET, UNSET},
                                .n_gpus_used = 1,
                                .gpu_busy_ms = 58000,
                                .gpu_measured_ms = 100000}},
                              1,
                              .card_mib = 40443};
    auto_advice struct advice advice =
        advice_make(&history, &asked, &(struct site){&cluster, admits_all});

    assert_true(advice.sized_by_time);
    assert_int_equal(advice.spec.resources.gpu.portion.request, 580);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_margin_shrinks_as_runs_agree_and_grows_as_they_differ),
        cmocka_unit_test(a_request_that_was_enough_is_not_raised_for_caution),
        cmocka_unit_test(growth_is_carried_forward),
        cmocka_unit_test(running_out_is_a_bound_until_a_run_finishes),
        cmocka_unit_test(a_trial_lowers_nothing_and_a_changed_job_is_forgotten),
        cmocka_unit_test(only_a_peak_that_moves_with_its_room_follows_it),
        cmocka_unit_test(a_forecast_covers_the_latest_peak_whatever_came_before),
        cmocka_unit_test(bytes_become_the_request_that_suits_the_cards),
        cmocka_unit_test(a_request_holds_the_bytes_that_it_was_made_for),
        cmocka_unit_test(a_busy_job_gets_as_much_of_the_card_as_of_its_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
