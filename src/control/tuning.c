/* Fine-tuning jobs. They are submitted like any workload with a config, so every rule holds. */
#include "model/catalog/tuning.h"

#include "base/clock.h"
#include "control/private.h"

int tuning_save_due(struct control *control, struct error *err)
{
    size_t first_new = live_position(control, control->last_id + 1);

    if (!control->tuning_due || first_new == control->n_live)
        return 0;

    const struct workload *workload = control->live[first_new]->workload;
    auto_json json_t *summary = tuning_summarize(workload);

    return store_save_tuning_job(control->store, workload, summary, err);
}

/* To NeMo a project is only a label, so scripts name ones that nobody has made. */
static const char *project_for(const struct control *control, const json_t *request,
                               json_t *warnings)
{
    const char *given = json_text_at(request, "project"), *slash = strrchr(given, '/');
    struct project *project;
    struct error ignored;

    if (!*given)
        return NULL;
    if (control_find_project(control, slash ? slash + 1 : given, &project, &ignored) == 0)
        return project->name;
    tuning_warn(warnings, json_textf("There is no project %.200s, so the job counts against your "
                                     "usual one. See: gpuslice project list",
                                     given));
    return NULL;
}

static int make_workload(const struct control *control, const json_t *document, json_t *warnings,
                         json_t **ret_workload, struct error *err)
{
    auto_json json_t *request = NULL, *file = NULL;
    const json_t *config = NULL;

    if (tuning_read(document, &request, warnings, err) < 0 ||
        presets_find(control, json_text_at(request, "config"), &config, err) < 0)
        return error_result(err);

    auto_json json_t *shown = config_show(config, control_target_of(control, config));

    if (tuning_make_file(request, shown, &file, err) < 0)
        return error_result(err);
    *ret_workload = json_pack("{sO sO ss ss* sO}", "name", json_at(file, "id"), "config",
                              json_at(file, "config"), "config_option",
                              config_option_name(json_at(file, "training_option")).text, "project",
                              project_for(control, request, warnings), "job_file", file);
    return 0;
}

static void keep(json_t *workload, void *slot)
{
    *(json_t **)slot = json_incref(workload);
}

static int submit(struct control *control, const struct caller *caller, const json_t *document,
                  const char *wandb_key, json_t *warnings, json_t **ret_workload, struct error *err)
{
    auto_json json_t *earlier = NULL, *workload = NULL;

    if (caller->key && keys_recall(control, caller, &earlier, err) < 0)
        return error_result(err);
    /* A repeat is answered without a look at the workload, so its config may be gone. */
    if (!earlier && make_workload(control, document, warnings, &workload, err) < 0)
        return error_result(err);
    if (workload && wandb_key && *wandb_key)
        json_put(workload, "env", json_textf("WANDB_API_KEY=%s", wandb_key));
    control->tuning_due = true;

    int result =
        control_submit(control, caller, workload, false, (struct viewer){keep, ret_workload}, err);

    control->tuning_due = false;
    return result;
}

int control_create_tuning_job(struct control *control, const struct caller *caller,
                              const json_t *document, const char *wandb_key, json_t **ret_job,
                              struct error *err)
{
    auto_json json_t *warnings = json_array(), *workload = NULL, *history = json_object();

    if (submit(control, caller, document, wandb_key, warnings, &workload, err) < 0)
        return error_result(err);

    const json_t *of_workload = json_at(workload, "warnings");

    for (size_t i = 0; i < json_array_size(of_workload); i++)
        tuning_warn(warnings, json_incref(json_array_get(of_workload, i)));
    *ret_job = tuning_show(workload, history, clock_wall_ms());
    json_array_extend(json_at(*ret_job, "warnings"), warnings);
    return 0;
}

int control_find_tuning_job(struct control *control, const char *name, int64_t *ret_id,
                            struct error *err)
{
    if (store_find_tuning_job(control->store, name, ret_id, err) < 0)
        return error_result(err);
    return *ret_id ? 0 : error_refuse(err, ENOENT, "there is no fine-tuning job %.100s.", name);
}

int control_show_tuning_job(struct control *control, int64_t id, bool with_history,
                            json_t **ret_job, struct error *err)
{
    auto_json json_t *workload = NULL, *history = with_history ? json_object() : NULL;

    if (control_show(control, id, &workload, err) < 0 ||
        (history && store_load_points(control->store, id, history, err) < 0))
        return error_result(err);
    *ret_job = tuning_show(workload, history, clock_wall_ms());
    return 0;
}

int control_list_tuning_jobs(struct control *control, const struct caller *caller,
                             json_t **ret_summaries, struct error *err)
{
    auto_json json_t *list = json_array();

    if (store_list_tuning_jobs(control->store, caller->admin ? UNSET : (int64_t)caller->uid, list,
                               err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *summary = json_array_get(list, i);
        const struct live *live = live_find(control, json_int_at(summary, "id"));
        enum workload_state state =
            live ? live->workload->state : workload_state_named(json_text_at(summary, "state"));

        json_put(summary, "status",
                 json_string(tuning_status_name(state, live && live->workload->cancel_requested)));
    }
    *ret_summaries = take_ptr(&list);
    return 0;
}
