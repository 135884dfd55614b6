/* Admission: from documents to stored workloads, or to a refusal that leaves nothing behind.
 *
 * New workloads enter the table one by one, so that later ones can name earlier ones, and leave it
 * again unless all are committed. They are those with an id above `last_id`. */
#include "base/clock.h"
#include "control/private.h"
#include "model/array.h"
#include "model/field.h"
#include "model/inherited.h"

#include <inttypes.h>

/* With the members of arrays. One commit stores them all, and the server does nothing meanwhile. */
#define MAX_NEW_WORKLOADS 20000

/* Each member has a copy of its array's spec, so a small request could otherwise fill the memory.
 */
#define MAX_NEW_MIB 256

struct submission {
    struct control *control;
    const struct caller *caller;
    bool is_list;
    json_t *inherit; /* of the latest document that had one */
    int64_t last_id;
    bool refreshed;
    int64_t n_bytes, inherit_bytes; /* of all that it has made, and of `inherit` */
    json_t *ids;                    /* of what it has made, by name_in_project */
    json_t *results; /* for each document: "id", "notes", "warnings" and perhaps "unchanged" */
};

static int take_inherited(struct workload *workload, const json_t *document, struct error *err)
{
    struct spec *spec = &workload->spec;
    struct inherited inherited;
    int result = inherited_read(&inherited, document, err);

    if (!spec->working_dir && !spec->image)
        spec->working_dir = xstrdup(inherited.current_dir);
    if (spec->snapshot)
        workload->snapshot_dir = xstrdup(inherited.snapshot_dir);
    inherited_clear(&inherited);
    return result;
}

/* Stops short for a task whose call has been made already, and gives the id of that. */
static int admit(struct submission *submission, struct workload *workload, const json_t *document,
                 json_t *notes, int64_t *ret_same_id, struct error *err)
{
    struct control *control = submission->control;
    struct spec *spec = &workload->spec;

    if (spec_read(spec, document, workload_status_keys, err) < 0)
        return error_result(err);

    auto_spec struct spec stated = spec_copy(spec);

    if (spec_check(spec, SPEC_BY_PATH, err) < 0 ||
        task_join_parent(control, submission->caller, workload, err) < 0 ||
        task_find_same_call(control, workload, ret_same_id, err) < 0)
        return error_result(err);
    if (*ret_same_id)
        return 0;
    if (control_enter_project(control, submission->caller, spec, err) < 0 ||
        control_give_resources(control, &stated, spec, err) < 0)
        return error_result(err);
    if (control->executor->calls->complete)
        control->executor->calls->complete(control->executor, spec);
    if (spec_check_what_runs(spec, err) < 0 ||
        take_inherited(workload, submission->inherit, err) < 0)
        return error_result(err);
    if ((spec->resources.gpu.count || spec->auto_size) && !submission->refreshed) {
        control_refresh(control);
        submission->refreshed = true;
    }
    spec->resources.nodes = resources_nodes(&spec->resources);
    workload->series = xstrdup(spec->name ? spec->name : spec_default_name(spec).text);
    workload->simulated = cluster_is_simulated(&control->cluster);
    if (sizing_at_submit(control, workload, stated.resources.gpu.count == 0, notes, err) < 0 ||
        control_admit_resources(control, spec, NULL, err) < 0)
        return error_result(err);
    if (control->executor->calls->admit(control->executor, workload, err) < 0)
        return err->field[0] ? error_result(err) : error_blame(err, "image");
    spec->gpu_request_type = UNSET;
    workload->created_ms = clock_wall_ms();
    return 0;
}

static char *name_in_project(const struct spec *spec)
{
    return xasprintf("%s/%s", spec->project, spec->name);
}

/* Gives the unfinished workload that has the name, or NULL. */
static int assign_name_and_id(const struct submission *submission, struct workload *workload,
                              const struct workload **ret_namesake, struct error *err)
{
    struct spec *spec = &workload->spec;
    bool suffix = spec->suffix || !spec->name;

    workload->id = submission->last_id;
    spec->suffix = false;
    do {
        struct word tail = word_format("-%" PRId64, ++workload->id);
        int room = SPEC_MAX_NAME_LENGTH - (int)strlen(tail.text);

        if (suffix)
            replace_string(&spec->name, xasprintf("%.*s%s", room, workload->series, tail.text));

        auto_free char *key = name_in_project(spec);
        const json_t *earlier = json_object_get(submission->ids, key);

        if (control_find_namesake(submission->control, workload, json_integer_value(earlier),
                                  ret_namesake, err) < 0)
            return error_result(err);
    } while (*ret_namesake && suffix);
    return 0;
}

static bool have_same_spec(const struct workload *a, const struct workload *b)
{
    auto_json json_t *of_a = json_object(), *of_b = json_object();

    spec_show(&a->spec, of_a);
    spec_show(&b->spec, of_b);
    if (!a->asked || !b->asked)
        return json_equal(of_a, of_b);
    /* What --auto-size makes of a request differs from day to day. */
    json_put(of_a, "resources", json_incref(a->asked));
    if (json_equal(of_a, of_b))
        return true;
    json_put(of_b, "resources", json_incref(b->asked));
    return json_equal(of_a, of_b);
}

static int leave_unchanged(struct submission *submission, int64_t id)
{
    json_array_append_new(submission->results, json_pack("{sI s[] s[] sb}", "id", (json_int_t)id,
                                                         "notes", "warnings", "unchanged", true));
    return 0;
}

/* Applying a file twice changes nothing, and is no error. */
static int meet_namesake(struct submission *submission, const struct workload *workload,
                         const struct workload *namesake, struct error *err)
{
    const char *name = workload->spec.name;

    if (namesake->id > submission->control->last_id) {
        error_set(err, true, EEXIST, "the name %s is given twice.", name);
    } else if (submission->is_list && have_same_spec(workload, namesake)) {
        return leave_unchanged(submission, namesake->id);
    } else {
        error_set(err, true, EEXIST,
                  "the name %s is taken by workload %" PRId64
                  ", which is %s%s. Choose another, or add --suffix.",
                  name, namesake->id, workload_state_name(namesake->state),
                  submission->is_list ? " and differs from this one (see: gpuslice update --help)"
                                      : "");
    }
    return error_blame(err, "name");
}

static int count_bytes(struct submission *submission, struct spec spec, struct error *err)
{
    struct array array = {0};

    /* Members do not have this text, so it leaves our copy of the spec. */
    if (spec.array && array_parse(take_ptr(&spec.array), &array, err) < 0)
        return error_result(err);
    free(array.indexes);
    submission->n_bytes +=
        submission->inherit_bytes + spec_text_bytes(&spec) * (1 + (int64_t)array.count);
    if (submission->n_bytes > MAX_NEW_MIB * MIB)
        return error_refuse(err, EFBIG,
                            "the commands and variables of one submission, counted for each of its "
                            "workloads, take at most %d MiB. Submit fewer at a time.",
                            MAX_NEW_MIB);
    return 0;
}

static void take_inherit(struct submission *submission, json_t *inherit)
{
    submission->inherit = inherit;
    submission->inherit_bytes =
        (int64_t)(json_dumpb(inherit, NULL, 0, JSON_COMPACT) +
                  BYTES_PER_STRING * json_array_size(json_at(inherit, "environment")));
}

static int add(struct submission *submission, const json_t *document, bool dry_run,
               struct error *err)
{
    struct control *control = submission->control;
    auto_workload struct workload *workload = workload_new();
    auto_json json_t *notes = json_array();
    const struct workload *namesake = NULL;
    int64_t same_id = 0;

    workload->owner = xstrdup(submission->caller->name);
    workload->uid = submission->caller->uid;
    workload->gid = submission->caller->gid;
    if (json_at(document, "inherit"))
        take_inherit(submission, json_at(document, "inherit"));
    if (admit(submission, workload, document, notes, &same_id, err) < 0 ||
        count_bytes(submission, workload->spec, err) < 0)
        return error_result(err);
    if (same_id)
        return leave_unchanged(submission, same_id);
    if (assign_name_and_id(submission, workload, &namesake, err) < 0)
        return error_result(err);
    if (namesake)
        return meet_namesake(submission, workload, namesake, err);
    if (workload->spec.snapshot && !workload->snapshot_dir && !dry_run)
        return error_invalid(
            err, "snapshot: the submitter makes the copy, and names it in inherit.snapshot_dir.");

    struct live *live = live_add(control, take_ptr(&workload));
    auto_free char *key = name_in_project(&live->workload->spec);

    json_object_set_new(submission->ids, key, json_integer(live->workload->id));
    if (task_admit(control, submission->caller, live, err) < 0)
        return error_result(err);
    live->inherited = live->workload->task.root_id ? NULL : json_copy(submission->inherit);
    /* A container gets none of it, so there is no call to keep its secrets, but for other tasks. */
    if (live->workload->spec.image && !workload_is_task(live->workload))
        json_object_del(live->inherited, "environment");
    live_mark_changed(control, live);
    array_add_members(control, live);
    submission->last_id = live->workload->id + live->workload->tally.n_members;
    if (submission->last_id - control->last_id > MAX_NEW_WORKLOADS)
        return error_invalid(err, "one submission makes at most %d workloads.", MAX_NEW_WORKLOADS);
    if (!workload_state_is_final(live->workload->state) &&
        dependencies_resolve(control, submission->caller, live, err) < 0)
        return error_result(err);
    json_array_append_new(submission->results,
                          json_pack("{sI sO so}", "id", (json_int_t)live->workload->id, "notes",
                                    notes, "warnings", control_warnings(control, live)));
    /* The warnings of later documents have to count it against the quota. */
    for (size_t i = live_position(control, live->workload->id); i < control->n_live; i++)
        queue_sync(control, control->live[i]);
    return 0;
}

static int add_all(struct submission *submission, const json_t *documents, bool dry_run,
                   struct error *err)
{
    if (!submission->is_list)
        return add(submission, documents, dry_run, err);
    for (size_t i = 0; i < json_array_size(documents); i++) {
        if (add(submission, json_array_get(documents, i), dry_run, err) < 0) {
            err->index = (int)i + 1;
            return error_result(err);
        }
    }
    return 0;
}

static void take_back(struct control *control)
{
    while (control->n_live && control->live[control->n_live - 1]->workload->id > control->last_id)
        live_remove_last(control);
}

static int show_results(const struct submission *submission, struct viewer viewer,
                        struct error *err)
{
    struct control *control = submission->control;

    for (size_t i = 0; viewer.see && i < json_array_size(submission->results); i++) {
        json_t *result = json_array_get(submission->results, i);
        auto_json json_t *shown = NULL;

        if (control_show(control, json_int_at(result, "id"), &shown, err) < 0)
            return error_result(err);
        json_object_update(shown, result);
        /* Of a dry run, which uses up no id. */
        if (json_int_at(result, "id") > control->last_id) {
            json_put(shown, "id", json_null());
            json_put(shown, "starts_now", json_boolean(!*json_text_at(shown, "reason")));
        }
        viewer.see(shown, viewer.context);
    }
    return 0;
}

static int submit_anew(struct control *control, const struct caller *caller, const json_t *document,
                       bool dry_run, struct viewer viewer, struct error *err)
{
    const struct live *parent = live_find(control, caller->job_id);

    /* What it uses now is what it keeps while it waits. */
    if (parent && !parent->n_children)
        control_sample(control, caller->job_id);

    auto_json json_t *results = json_array(), *ids = json_object();
    struct submission submission = {
        control,           caller, json_is_array(document), .last_id = control->last_id, .ids = ids,
        .results = results};

    if (caller->inherit)
        take_inherit(&submission, caller->inherit);

    int result = add_all(&submission, document, dry_run, err);

    if (result == 0 && submission.last_id > control->last_id)
        result = weight_check(control, caller->uid, err);
    if (result == 0 && !dry_run) {
        control->key_due = (struct key_due){caller->key ? caller : NULL, results};
        if (control_settle(control, err) < 0)
            result = error_prefix(err, "the workload was not accepted: ");
        else
            control->last_id = submission.last_id;
        control->key_due = (struct key_due){0};
    }
    if (result == 0)
        result = show_results(&submission, viewer, err);
    take_back(control);
    return result;
}

int control_submit(struct control *control, const struct caller *caller, const json_t *document,
                   bool dry_run, struct viewer viewer, struct error *err)
{
    auto_json json_t *earlier = NULL;

    if (caller->key && !dry_run && keys_recall(control, caller, &earlier, err) < 0)
        return error_result(err);
    if (!earlier)
        return submit_anew(control, caller, document, dry_run, viewer, err);

    struct submission submission = {control, caller, json_is_array(document), .results = earlier};
    int result = show_results(&submission, viewer, err);

    if (result == -ENOENT)
        return error_refuse(err, EEXIST,
                            "Idempotency-Key: this request was accepted earlier, and its workload "
                            "has since been deleted. To run it again, choose a new key.");
    return result;
}
