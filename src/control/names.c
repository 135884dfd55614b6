/* From what a user calls a workload to its id, and whether it is theirs. */
#include "control/private.h"
#include "model/array.h"

#include <inttypes.h>

static int refuse_unknown(struct control *control, const struct store_name *name, struct error *err)
{
    auto_strv struct strv names = {0};
    struct suggestion suggestion = {.typed = name->name};
    struct word where = word_format("%s%.64s", name->project ? " in the project " : "",
                                    name->project ? name->project : "");

    if (name->owner)
        return error_refuse(err, ENOENT, "%.64s has no workload named \"%.100s\"%s.", name->owner,
                            name->name, where.text);
    store_recent_names(control->store, name->uid, &names, err);
    for (size_t i = 0; i < names.count; i++)
        if (!text_equal(names.items[i], name->name))
            suggestion_offer(&suggestion, names.items[i]);
    if (suggestion.best)
        return error_refuse(err, ENOENT,
                            "there is no workload named \"%s\"%s. Did you mean \"%s\"?", name->name,
                            where.text, suggestion.best);
    return error_refuse(err, ENOENT,
                        "there is no workload named \"%.100s\"%s. See: gpuslice list --all",
                        name->name, where.text);
}

/* A name that is not the caller's may mean somebody else's, if only one user has it. */
static int find_among_others(struct control *control, struct store_name name, int64_t *ret_id,
                             struct error *err)
{
    auto_strv struct strv owners = {0};

    if (store_owners_of(control->store, name.name, &owners, err) < 0)
        return error_result(err);
    if (owners.count > 1 && !name.project)
        return error_invalid(
            err, "several users have a workload named \"%s\". Say whose: %s/%s or %s/%s.",
            name.name, owners.items[0], name.name, owners.items[1], name.name);
    if (owners.count != 1)
        return 0;
    name.owner = owners.items[0];
    return store_find_name(control->store, &name, ret_id, err);
}

static bool is_unfinished(const struct control *control, int64_t id)
{
    const struct live *live = live_find(control, id);

    return live && !workload_state_is_final(live->workload->state);
}

/* Without a project, a name means the one run of it that is unfinished, or else the latest. */
static int prefer_unfinished(struct control *control, struct store_name name, int64_t *id,
                             struct error *err)
{
    const char *chosen = NULL;

    for (size_t i = 0; i < control->n_projects && control->n_projects > 1; i++) {
        int64_t found = 0;

        name.project = control->projects[i].name;
        if (store_find_name(control->store, &name, &found, err) < 0)
            return error_result(err);
        if (!is_unfinished(control, found))
            continue;
        if (chosen)
            return error_invalid(
                err,
                "both the project %s and the project %s have a \"%s\". Say which with --project.",
                chosen, name.project, name.name);
        chosen = name.project;
        *id = found;
    }
    return 0;
}

static int find_name(struct control *control, struct store_name name, int64_t *ret_id,
                     struct error *err)
{
    if (store_find_name(control->store, &name, ret_id, err) < 0 ||
        (*ret_id && !name.project && prefer_unfinished(control, name, ret_id, err) < 0) ||
        (!*ret_id && !name.owner && find_among_others(control, name, ret_id, err) < 0))
        return error_result(err);
    return *ret_id ? 0 : refuse_unknown(control, &name, err);
}

/* By way of the array, so that a member of an earlier run of the name is never meant. */
static int find_member(struct control *control, int64_t array_id, const char *index,
                       int64_t *ret_id, struct error *err)
{
    auto_workload struct workload *loaded = NULL, *loaded_member = NULL;
    const struct workload *array = live_or_stored(control, array_id, &loaded, err);
    struct array members = {0};
    int64_t wanted = strtoll(index, NULL, 10);

    if (!array)
        return error_result(err);
    if (!workload_is_array(array))
        return error_refuse(err, ENOENT, "%s is not an array.", array->spec.name);
    if (array_parse(array->spec.array, &members, err) < 0)
        return error_result(err);
    *ret_id = 0;
    for (size_t i = 0; i < members.count; i++)
        if (members.indexes[i] == wanted)
            *ret_id = array->id + 1 + (int64_t)i;
    free(members.indexes);
    if (!*ret_id)
        return error_refuse(err, ENOENT, "%s has no member %" PRId64 ". Its members are %.200s.",
                            array->spec.name, wanted, array->spec.array);
    if (live_or_stored(control, *ret_id, &loaded_member, err))
        return 0;
    return err->code == ENOENT
               ? error_refuse(err, ENOENT, "%s[%" PRId64 "] was deleted.", array->spec.name, wanted)
               : error_result(err);
}

int control_resolve(struct control *control, const struct caller *caller, const char *project,
                    const char *reference, int64_t *ret_id, struct error *err)
{
    size_t length = array_name_length(reference);
    auto_free char *head = xstrndup(reference, length ? length : strlen(reference));
    struct store_name name = {head, project, caller->uid};
    char *slash = strchr(head, '/');
    struct progress progress;

    if (slash) {
        *slash = '\0';
        name = (struct store_name){slash + 1, project, .owner = head};
    }
    if (!*name.name)
        return error_invalid(err, "a name cannot be empty.");
    if (!slash && text_to_count(head, ret_id)
            ? control_progress(control, *ret_id, &progress, err) < 0
            : find_name(control, name, ret_id, err) < 0)
        return error_result(err);
    return length ? find_member(control, *ret_id, reference + length + 1, ret_id, err) : 0;
}

static int check_descent(struct control *control, int64_t job_id, int64_t id, struct error *err)
{
    while (id > job_id) {
        auto_workload struct workload *loaded = NULL;
        const struct workload *workload = live_or_stored(control, id, &loaded, err);

        if (!workload)
            return error_result(err);
        id = workload->parent_id;
    }
    return id == job_id
               ? 0
               : error_refuse(err, EACCES,
                              "a job's token is good only for itself and its descendants.");
}

int control_check_access(struct control *control, const struct caller *caller, int64_t id,
                         struct error *err)
{
    auto_workload struct workload *loaded = NULL;

    if (caller->job_id)
        return check_descent(control, caller->job_id, id, err);
    if (caller->admin)
        return 0;

    const struct workload *workload = live_or_stored(control, id, &loaded, err);

    if (!workload)
        return error_result(err);
    if (workload->uid == caller->uid)
        return 0;
    return error_refuse(err, EACCES,
                        "%s (%" PRId64 ") belongs to %s. Only they or an admin may do that.",
                        workload->spec.name, id, workload->owner);
}

int control_find_namesake(struct control *control, const struct workload *workload,
                          int64_t earlier_id, const struct workload **ret_namesake,
                          struct error *err)
{
    const struct spec *spec = &workload->spec;
    int64_t id = 0;
    int result = store_find_name(
        control->store, &(struct store_name){spec->name, spec->project, workload->uid}, &id, err);

    if (earlier_id > 0)
        id = earlier_id;
    *ret_namesake = NULL;
    if (is_unfinished(control, id) &&
        text_equal(live_find(control, id)->workload->spec.name, spec->name))
        *ret_namesake = live_find(control, id)->workload;
    return result;
}
