/* From readings to curves, GPU time and alerts, with a clock of our own. */
#include "fixtures.h"
#include "sizing/alerts.h"

#define START_MS (1000 * HOUR_MS)
#define MINUTE_S 60

struct scene {
    struct workload *workload;
    struct meter *meter;
    struct alert_watch watch;
    struct alert_rules rules;
    json_t *news;
    int64_t now_ms;
    bool suspended;
};

#define auto_scene __attribute__((cleanup(scene_clear)))

static struct scene scene_of(int64_t utilization_low, int64_t memory_high, int64_t idle_timeout_ms)
{
    struct workload *workload = workload_of(1, "job", "--gpu 0.25 --memory 1Gi");

    workload_start(workload);
    workload_attempt(workload)->placed_ms = workload_attempt(workload)->started_ms = START_MS;
    return (struct scene){workload, meter_new(workload, (struct curve){0}),
                          .rules = {utilization_low, memory_high, idle_timeout_ms, 60000},
                          .news = json_array(), .now_ms = START_MS};
}

static void scene_clear(struct scene *scene)
{
    meter_free(scene->meter);
    workload_free(scene->workload);
    json_decref(scene->news);
}

static void pass(struct scene *scene, int seconds, int64_t used_mib, int64_t utilization)
{
    for (int i = 0; i < seconds && !scene->suspended; i++) {
        struct host_reading host = host_reading_unknown();

        scene->now_ms += 1000;
        meter_take_gpus(scene->meter, scene->workload,
                        &(struct gpu_reading){used_mib, used_mib, utilization}, 1, scene->now_ms);
        if (scene->now_ms % 5000 == 0)
            meter_take_host(scene->meter, scene->workload, &host, scene->now_ms);
        scene->suspended = alerts_check(
            &scene->watch, &(struct alert_check){scene->workload, scene->meter,
                                                 meter_present(scene->meter, 5000, scene->now_ms),
                                                 scene->rules, scene->now_ms, scene->news});
    }
}

static void expect_news(const struct scene *scene, size_t count, const char *kind,
                        const char *state)
{
    const json_t *last = json_array_get(scene->news, count - 1);

    assert_int_equal(json_array_size(scene->news), count);
    assert_string_equal(json_text_at(last, "kind"), kind);
    assert_string_equal(json_text_at(last, "state"), state);
}

TEST(utilization_that_hovers_at_its_threshold_fires_once)
{
    auto_scene struct scene scene = scene_of(50, UNSET, UNSET);

    pass(&scene, MINUTE_S - 1, 500, 10);
    expect_news(&scene, 0, "", "");
    for (int i = 0; i < 5; i++) {
        pass(&scene, 2 * MINUTE_S, 500, 48);
        pass(&scene, 2 * MINUTE_S, 500, 53);
    }
    pass(&scene, 10 * MINUTE_S, 500, UNSET);
    expect_news(&scene, 1, "GPUUtilizationLow", "firing");
    pass(&scene, 10 * MINUTE_S, 500, 60);
    expect_news(&scene, 2, "GPUUtilizationLow", "resolved");
}

TEST(memory_has_to_stay_high_and_then_to_stay_low)
{
    auto_scene struct scene scene = scene_of(UNSET, 90, UNSET);

    for (int i = 0; i < 5; i++) {
        pass(&scene, 50, 10000, 50);
        pass(&scene, 1, 100, 50);
    }
    expect_news(&scene, 0, "", "");
    pass(&scene, 2 * MINUTE_S, 10000, 50);
    pass(&scene, 5 * MINUTE_S, 8900, 50);
    pass(&scene, 50, 100, 50);
    expect_news(&scene, 1, "GPUMemoryHigh", "firing");
    pass(&scene, 20, 100, 50);
    expect_news(&scene, 2, "GPUMemoryHigh", "resolved");
}

TEST(idleness_starts_anew_after_any_use_or_doubt)
{
    auto_scene struct scene scene = scene_of(UNSET, UNSET, 30 * 60000);

    pass(&scene, 19 * MINUTE_S, 500, 0);
    pass(&scene, 19 * MINUTE_S, 600, 0);
    pass(&scene, 99 * MINUTE_S, 600, UNSET);
    pass(&scene, 19 * MINUTE_S, 600, 0);
    expect_news(&scene, 0, "", "");
    pass(&scene, 10 * MINUTE_S, 600, 0);
    expect_news(&scene, 1, "Idle", "firing");
    pass(&scene, 1, 600, 1);
    expect_news(&scene, 2, "Idle", "resolved");

    int64_t used_ms = scene.now_ms;

    pass(&scene, 99 * MINUTE_S, 600, 0);
    expect_news(&scene, 4, "IdleSuspended", "");
    assert_int_equal(scene.now_ms - used_ms, 30 * 60000 + 1000);
}

TEST(a_shortened_timeout_still_gives_its_whole_notice)
{
    auto_scene struct scene scene = scene_of(UNSET, UNSET, DAY_MS);

    pass(&scene, 99 * MINUTE_S, 600, 0);
    scene.rules.idle_timeout_ms = 30 * 60000;
    pass(&scene, 10 * MINUTE_S, 600, 0);
    assert_false(scene.suspended);
    pass(&scene, 1, 600, 0);
    assert_true(scene.suspended);
}

TEST(gpu_time_is_split_by_hour_and_a_gap_is_unmeasured)
{
    auto_scene struct scene scene = scene_of(UNSET, UNSET, UNSET);
    const int64_t hour_us = HOUR_MS * 1000;

    pass(&scene, 60 * MINUTE_S, 10110 / 2, 5);
    scene.now_ms += HOUR_MS / 2;
    pass(&scene, 30 * MINUTE_S, 100, 90);

    const struct spending *first = scene.meter->spending, *second = first + 1;

    assert_int_equal(scene.meter->n_spending, 2);
    assert_int_equal(first->booked_us, hour_us / 4);
    assert_int_equal(first->used_us, hour_us / 8);
    assert_int_equal(first->busy_us, hour_us / 20);
    assert_int_equal(second->booked_us, hour_us / 4);
    assert_int_equal(second->used_us + second->unmeasured_us, second->booked_us);
    assert_in_range(second->unmeasured_us, hour_us / 8 - 2000000, hour_us / 8);
}

TEST(time_that_nobody_watched_is_booked_as_it_was_and_not_as_used)
{
    auto_scene struct scene scene = scene_of(UNSET, UNSET, UNSET);
    struct outcome outcome = outcome_abnormal(OUTCOME_EXITED, "", START_MS + 20000);

    meter_settle_up(scene.meter, scene.workload, START_MS + 10000);
    workload_attempt(scene.workload)->members->gpus->request_mib = 40443;
    outcome.gpus[outcome.n_gpus++].peak_bytes = 7 * GIB;
    meter_take_end(scene.meter, scene.workload, &outcome);
    assert_int_equal(scene.meter->spending->booked_us, 12500000);
    assert_int_equal(scene.meter->spending->unmeasured_us, 12500000);
}

TEST(a_long_curve_keeps_its_peak_its_mean_and_its_latest_points)
{
    auto_curve struct curve curve = {0};
    auto_buf struct buf packed = {0};
    const int64_t n_points = 20000;

    for (int64_t i = 1; i <= n_points; i++)
        curve_add(&curve, (struct point){i * 5000,
                                         5000,
                                         {[CURVE_CPU_MILLIS] = i % 2 * 2000,
                                          [CURVE_MEMORY_KIB] = i == 77 ? 9000000 : 1000000,
                                          [CURVE_DISK_KIB] = UNSET}});
    curve_pack(&curve, &packed);

    auto_curve struct curve back = curve_unpack(packed.data, packed.length);

    assert_int_equal(back.count, CURVE_MAX_POINTS);
    assert_in_range(packed.length, 1, 4608);
    assert_memory_equal(back.points, curve.points, back.count * sizeof(*back.points));
    assert_int_equal(curve_percentile(&back, CURVE_MEMORY_KIB, 100), 9000000);
    assert_int_equal(curve_percentile(&back, CURVE_DISK_KIB, 100), UNSET);
    assert_in_range(curve_mean(&back, CURVE_CPU_MILLIS, 0), 995, 1005);
    assert_int_equal(back.points[back.count - 12].span_ms, 5000);
}

TEST(any_bytes_unpack_to_a_curve_in_order)
{
    for (uint64_t first = 0; first < 2000; first++) {
        uint64_t seed = first;
        uint8_t bytes[200] = {CURVE_N_FIGURES + 1};

        for (size_t i = first % 2; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)random_next(&seed);

        auto_curve struct curve curve = curve_unpack(bytes, sizeof(bytes));
        auto_json json_t *shown = curve_to_json(&curve, UNSET);

        assert_int_equal(json_array_size(shown), curve.count);
        for (size_t i = 1; i < curve.count; i++)
            assert_true(curve.points[i].at_ms > curve.points[i - 1].at_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utilization_that_hovers_at_its_threshold_fires_once),
        cmocka_unit_test(memory_has_to_stay_high_and_then_to_stay_low),
        cmocka_unit_test(idleness_starts_anew_after_any_use_or_doubt),
        cmocka_unit_test(a_shortened_timeout_still_gives_its_whole_notice),
        cmocka_unit_test(gpu_time_is_split_by_hour_and_a_gap_is_unmeasured),
        cmocka_unit_test(a_long_curve_keeps_its_peak_its_mean_and_its_latest_points),
        cmocka_unit_test(any_bytes_unpack_to_a_curve_in_order),
        cmocka_unit_test(time_that_nobody_watched_is_booked_as_it_was_and_not_as_used),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
