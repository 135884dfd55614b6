/* When the clock is set, the times of unfinished workloads move with it. So no job seems to have
 * run, waited or been idle for a time that never passed. */
#include "base/clock.h"

#include "control/private.h"

#define LEAST_JUMP_MS 1000

/* UNSET and 0 both stand for no time. */
static void shift(int64_t *ms, int64_t by_ms)
{
    if (*ms > 0)
        *ms = max_i64(1, *ms + by_ms);
}

static void shift_meter(struct meter *meter, int64_t by_ms)
{
    shift(&meter->since_ms, by_ms);
    shift(&meter->gpus_at_ms, by_ms);
    shift(&meter->now.at_ms, by_ms);
    for (size_t i = 0; i < meter->curve.count; i++)
        shift(&meter->curve.points[i].at_ms, by_ms);
    meter->curve_changed |= meter->curve.count > 0;
}

static void shift_live(struct live *live, int64_t by_ms)
{
    struct workload *workload = live->workload;

    shift(&workload->created_ms, by_ms);
    shift(&workload->not_before_ms, by_ms);
    shift(&workload->tally.started_ms, by_ms);
    shift(&live->ticket.turn.since_ms, by_ms);
    shift(&live->ticket.claim_deadline_ms, by_ms);
    shift(&live->watch.gpu_memory_since_ms, by_ms);
    shift(&live->watch.host_memory_since_ms, by_ms);
    shift(&live->watch.idle_since_ms, by_ms);
    if (!workload_is_placed(workload))
        return;
    shift(&workload_attempt(workload)->placed_ms, by_ms);
    shift(&workload_attempt(workload)->started_ms, by_ms);
    shift(&workload_attempt(workload)->usage.accounted_ms, by_ms);
    if (usage_is_metered(live))
        shift_meter(live->meter, by_ms);
}

void control_follow_clock(struct control *control)
{
    int64_t boot_ms = clock_wall_at_boot_ms(), by_ms = boot_ms - control->wall_at_boot_ms;

    if (llabs(by_ms) < LEAST_JUMP_MS)
        return;
    control->wall_at_boot_ms = boot_ms;
    log_line("the clock was set %s by %s", by_ms > 0 ? "forward" : "back",
             quantity_approximate_duration(llabs(by_ms)).text);
    for (size_t i = 0; i < control->n_live; i++) {
        if (workload_state_is_final(control->live[i]->workload->state))
            continue;
        shift_live(control->live[i], by_ms);
        live_mark_changed(control, control->live[i]);
    }
    /* The timer is set anew. */
    control->wake_ms = INT64_MAX;
    control->holds_ended = true;
    control_settle_soon(control);
}
