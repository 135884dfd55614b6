#include "model/report.h"
#include "base/clock.h"
#include "control/private.h"

int control_report(struct control *control, const struct report_query *query, json_t **ret_report,
                   struct error *err)
{
    /* A full disk must not hide what is stored already. */
    bool is_current = control_store_use(control, err) == 0;
    struct report *report = report_new(query);
    int result = store_sum_spending(control->store, query, report, err);

    if (result == 0)
        *ret_report = report_to_json(
            report, report_kept_since(clock_wall_ms(), control->settings.report_retention_ms));
    if (result == 0 && !is_current)
        json_array_append_new(json_at(*ret_report, "warnings"),
                              json_text("The latest use could not be stored, and is missing."));
    report_free(report);
    return result;
}
