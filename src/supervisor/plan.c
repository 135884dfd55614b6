#include "supervisor/plan.h"

#include "base/file.h"
#include "base/process_tree.h"

#define PLAN_MAX_BYTES (64 * MIB)

static json_t *path_to_json(const char *path)
{
    return path ? json_bytes(path) : NULL;
}

json_t *supervisor_plan(const struct workload *workload, json_t *inherited,
                        const struct attempt_setting *setting)
{
    return json_pack(
        "{sI si so sI sI so sO* so so so* so* sI sI sO* sO* sO* ss*}", "id",
        (json_int_t)workload->id, "attempt", (int)workload->n_attempts, "array_index",
        json_optional(workload->array_index), "uid", (json_int_t)setting->uid, "gid",
        (json_int_t)workload->gid, "spec", spec_to_json(&workload->spec), "inherit", inherited,
        "folder", json_bytes(setting->folder), "parts", json_bytes(setting->parts), "simulation",
        path_to_json(setting->simulation), "snapshot_dir", path_to_json(workload->snapshot_dir),
        "log_limit_bytes", (json_int_t)setting->settings->log_limit_bytes, "sample_interval_ms",
        (json_int_t)setting->settings->sample_interval_ms, "survey", setting->survey, "engine",
        setting->engine, "fenced_minors", setting->fenced_minors, "token", workload->token);
}

json_t *supervisor_plan_for_lost(const char *detail)
{
    return json_pack("{ss}", "lost", detail);
}

static void read_setting(struct plan *plan, const json_t *document)
{
    auto_free char *parts = json_to_bytes(json_at(document, "parts"));

    plan->parts = process_path_for_loader(parts ? parts : "");
    plan->folder = json_to_bytes(json_at(document, "folder"));
    plan->simulation = json_to_bytes(json_at(document, "simulation"));
    plan->snapshot_dir = json_to_bytes(json_at(document, "snapshot_dir"));
    plan->log_limit_bytes = json_int_at(document, "log_limit_bytes");
    plan->survey = json_at(document, "survey");
    plan->engine = json_at(document, "engine");
    plan->fenced_minors = json_at(document, "fenced_minors");
}

int plan_read(struct plan *plan, int fd, struct error *err)
{
    auto_buf struct buf text = {0};
    int result = file_read_fd(fd, PLAN_MAX_BYTES, &text);

    *plan = (struct plan){.spec = spec_empty(), .tag = process_tag_new()};
    if (result < 0)
        return error_sys(err, -result, "Cannot read the attempt's plan");
    if (json_parse(text.data, text.length, &plan->document, err) < 0)
        return error_prefix(err, "Cannot read the attempt's plan: ");

    const json_t *document = plan->document;

    plan->lost = json_string_value(json_at(document, "lost"));
    if (plan->lost)
        return 0;
    if (spec_read(&plan->spec, json_at(document, "spec"), NULL, err) < 0 ||
        inherited_read(&plan->inherited, json_at(document, "inherit"), err) < 0)
        return error_prefix(err, "Cannot read the attempt's plan: ");
    attempt_members_from_json(&plan->attempt, json_at(document, "members"));
    plan->member = plan->attempt.members;
    plan->id = json_int_at(document, "id");
    plan->attempt_number = json_int_at(document, "attempt");
    plan->array_index = json_int_at(document, "array_index");
    plan->account =
        account_load((uid_t)json_int_at(document, "uid"), (gid_t)json_int_at(document, "gid"));
    read_setting(plan, document);
    return 0;
}

void plan_clear(struct plan *plan)
{
    json_decref(plan->document);
    account_clear(&plan->account);
    spec_clear(&plan->spec);
    inherited_clear(&plan->inherited);
    attempt_clear(&plan->attempt);
    free(plan->folder);
    free(plan->parts);
    free(plan->simulation);
    free(plan->snapshot_dir);
}
