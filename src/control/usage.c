/* What running workloads use: from the executor's readings to the store. */
#include "base/clock.h"
#include "control/private.h"

struct present_use usage_present(const struct control *control, const struct live *live)
{
    if (!live || !live->meter || live->workload->state != STATE_RUNNING)
        return present_use_unknown();
    return meter_present(live->meter, control->settings.sample_interval_ms, clock_wall_ms());
}

int control_store_use(struct control *control, struct error *err)
{
    (void)control, (void)err;
    return 0;
}
