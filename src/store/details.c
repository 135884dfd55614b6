#include "store/details.h"

#define AT(member) #member, offsetof(struct workload, member)

static const struct {
    const char *path;
    size_t offset;
    int64_t absent;
} numbers[] =
    {
        {AT(array_index), UNSET},
        {AT(n_failures)},
        {AT(n_preemptions)},
        {AT(n_quick_ends)},
        {AT(not_before_ms), UNSET},
        {AT(tally.n_members)},
        {AT(tally.n_succeeded)},
        {AT(tally.n_failed)},
        {AT(tally.n_cancelled)},
        {AT(tally.first_failed_index), UNSET},
        {AT(tally.exit_code), UNSET},
        {AT(tally.started_ms), UNSET},
        {AT(n_growths)},
        {AT(task.parent_attempt)},
},
  flags[] = {
      {AT(simulated)},         {AT(cancel_requested)},  {AT(restart_requested)},
      {AT(suspend_requested)}, {AT(preempt_requested)}, {AT(within_quota)},
      {AT(earned_turn)},       {AT(found_idle)},        {AT(follows_slice)},
      {AT(task.is_final)},     {AT(task.orphaned)},
};

json_t *details_to_json(const struct workload *workload)
{
    json_t *details = json_pack("{sI sO* sO*}", "gid", (json_int_t)workload->gid, "alerts",
                                workload->alerts, "asked", workload->asked);

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        int64_t number = *(const int64_t *)((const char *)workload + numbers[i].offset);

        if (number != numbers[i].absent)
            json_put(details, numbers[i].path, json_integer(number));
    }
    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        if (*(const bool *)((const char *)workload + flags[i].offset))
            json_put(details, flags[i].path, json_true());
    if (workload->progress)
        json_put(details, "progress", json_incref(workload->progress));
    if (workload->snapshot_dir)
        json_put(details, "snapshot_dir", json_bytes(workload->snapshot_dir));
    if (workload->token && workload_is_placed(workload))
        json_put(details, "token", json_string(workload->token));
    if (workload->task.result.count)
        json_put(details, "task.result", json_from_strv(&workload->task.result));
    if (workload->task.full.n_members)
        json_put(details, "task.full", attempt_members_to_json(&workload->task.full));
    if (workload->n_awaited)
        json_put(details, "awaited", json_array());
    for (size_t i = 0; i < workload->n_awaited; i++)
        json_array_append_new(json_at(details, "awaited"), json_integer(workload->awaited[i]));
    return details;
}

void details_from_json(struct workload *workload, const json_t *details)
{
    const json_t *awaited = json_at(details, "awaited");

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        *(int64_t *)((char *)workload + numbers[i].offset) =
            json_at(details, numbers[i].path) ? json_int_at(details, numbers[i].path)
                                              : numbers[i].absent;
    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        *(bool *)((char *)workload + flags[i].offset) = json_flag_at(details, flags[i].path);
    workload->gid = (gid_t)json_int_at(details, "gid");
    workload->alerts = json_incref(json_at(details, "alerts"));
    workload->asked = json_incref(json_at(details, "asked"));
    workload->progress = json_incref(json_at(details, "progress"));
    workload->token = json_to_bytes(json_at(details, "token"));
    json_to_strv(json_at(details, "task.result"), &workload->task.result);
    if (json_at(details, "task.full"))
        attempt_members_from_json(&workload->task.full, json_at(details, "task.full"));
    workload->snapshot_dir = json_to_bytes(json_at(details, "snapshot_dir"));
    for (size_t i = 0; i < json_array_size(awaited); i++)
        workload_await(workload, json_integer_value(json_array_get(awaited, i)));
}
