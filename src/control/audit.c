/* Keeping and reading the audit log. */
#include "control/private.h"

/* An admin must be able to mend a full disk, so nothing is refused for want of its entry. */
void control_audit(struct control *control, struct audit_entry *entry)
{
    struct error err;

    if (store_save_audit(control->store, entry, AUDIT_MAX_ENTRIES, &err) == 0)
        return;

    auto_json json_t *shown = audit_to_json(entry);
    auto_free char *text = json_compact(shown);

    log_line("%s. The audit log lacks this: %s", err.message, text);
}

int control_list_audit(struct control *control, const struct audit_query *query, json_t **ret_list,
                       struct error *err)
{
    auto_json json_t *list = json_array();

    if (store_list_audit(control->store, query, list, err) < 0)
        return error_result(err);
    *ret_list = take_ptr(&list);
    return 0;
}

char *control_name_if_foreign(struct control *control, const struct caller *caller, int64_t id)
{
    auto_workload struct workload *loaded = NULL;
    struct error ignored;
    const struct workload *workload = live_or_stored(control, id, &loaded, &ignored);

    return workload && workload->uid != caller->uid
               ? xasprintf("%s/%s", workload->owner, workload->spec.name)
               : NULL;
}
