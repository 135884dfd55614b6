/* The projects, by name. "default" is always among them. */
#include "base/clock.h"
#include "control/private.h"

#define KIND "project"
#define MAX_PROJECTS 10000

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct project *)a)->name, ((const struct project *)b)->name);
}

static struct project *find(const struct control *control, const char *name)
{
    return bsearch(&(struct project){(char *)name}, control->projects, control->n_projects,
                   sizeof(struct project), compare_names);
}

int control_load_projects(struct control *control, struct error *err)
{
    auto_json json_t *documents =
        json_pack("{s{ss}}", SPEC_DEFAULT_PROJECT, "name", SPEC_DEFAULT_PROJECT);
    const char *name;
    json_t *document;

    if (store_load_documents(control->store, KIND, documents, err) < 0)
        return error_result(err);
    control->projects = xcalloc(json_object_size(documents), sizeof(struct project));
    json_object_foreach(documents, name, document) {
        struct project *project = &control->projects[control->n_projects++];

        *project = project_empty();
        if (project_read(project, document, err) < 0)
            return error_fail(err, EBADMSG, "the stored project %s cannot be read: %s", name,
                              err->message);
    }
    qsort(control->projects, control->n_projects, sizeof(struct project), compare_names);
    scheduler_set_projects(control->scheduler, control->projects, control->n_projects);
    return 0;
}

int control_find_project(const struct control *control, const char *name,
                         struct project **ret_project, struct error *err)
{
    struct suggestion suggestion = {.typed = name};

    *ret_project = find(control, name);
    if (*ret_project)
        return 0;
    for (size_t i = 0; i < control->n_projects; i++)
        suggestion_offer(&suggestion, control->projects[i].name);
    if (suggestion.best)
        return error_refuse(err, ENOENT, "there is no project \"%s\". Did you mean \"%s\"?", name,
                            suggestion.best);
    return error_refuse(err, ENOENT, "there is no project \"%.64s\". See: gpuslice project list",
                        name);
}

static json_t *show(const struct control *control, const struct project *project)
{
    json_t *document = project_to_json(project);

    scheduler_describe_project(control->scheduler, project->name, clock_wall_ms(), document);
    return document;
}

int control_show_project(const struct control *control, const char *name, json_t **ret_project,
                         struct error *err)
{
    struct project *project;

    if (control_find_project(control, name, &project, err) < 0)
        return error_result(err);
    *ret_project = show(control, project);
    return 0;
}

json_t *control_list_projects(const struct control *control)
{
    json_t *list = json_array();

    for (size_t i = 0; i < control->n_projects; i++)
        json_array_append_new(list, show(control, &control->projects[i]));
    return list;
}

static int check_deletion(const struct control *control, const char *name, struct error *err)
{
    if (text_equal(name, SPEC_DEFAULT_PROJECT))
        return error_invalid(err, "the project " SPEC_DEFAULT_PROJECT " cannot be deleted.");
    for (size_t i = 0; i < control->n_live; i++)
        if (text_equal(control->live[i]->workload->spec.project, name))
            return error_refuse(err, EBUSY,
                                "%s has unfinished workloads. See: gpuslice list --project %s",
                                name, name);
    return 0;
}

static int check_among_others(const struct control *control, const struct project *project,
                              const struct project *present, struct error *err)
{
    if (!present && find(control, project->name))
        return error_refuse(err, EEXIST,
                            "the project %s exists. To change it: gpuslice project update %s",
                            project->name, project->name);
    if (!(present && text_equal(present->policy.default_config, project->policy.default_config)) &&
        presets_check_default(control, project, err) < 0)
        return error_result(err);
    if (!present && control->n_projects >= MAX_PROJECTS)
        return error_invalid(err, "a server has at most %d projects.", MAX_PROJECTS);
    for (const struct project *other = control->projects;
         other < control->projects + control->n_projects; other++)
        for (size_t i = 0; other != present && i < other->default_for.count; i++)
            if (strv_contains(&project->default_for, other->default_for.items[i]))
                return error_invalid(err, "%s already has a default project, %s.",
                                     other->default_for.items[i], other->name);
    return 0;
}

/* The table with one project taken out and another put in; either may be NULL. It borrows from
 * them. */
static struct project *table_after(const struct control *control, const struct project *out,
                                   const struct project *in, size_t *ret_count)
{
    struct project *table = xcalloc(control->n_projects + 1, sizeof(*table));

    *ret_count = 0;
    for (size_t i = 0; i < control->n_projects; i++)
        if (&control->projects[i] != out)
            table[(*ret_count)++] = control->projects[i];
    if (in)
        table[(*ret_count)++] = *in;
    qsort(table, *ret_count, sizeof(*table), compare_names);
    return table;
}

/* Work within quota is never stopped, and a project with no quota of cores is always within it. */
static void warn_of_empty_promise(const struct project *table, size_t count, enum resource r,
                                  json_t *warnings)
{
    for (size_t i = 0; i < count; i++) {
        if (table[i].quota.of[r] != UNSET || table[i].limit.of[r] != UNSET ||
            text_equal(table[i].name, SPEC_DEFAULT_PROJECT))
            continue;
        json_array_append_new(
            warnings, json_textf("the project %s has no --%s-quota or --%s-limit, so it can take "
                                 "what is promised to others, and keep it.",
                                 table[i].name, resource_name(r), resource_name(r)));
        return;
    }
}

static json_t *warnings_for(const struct control *control, const struct project *table,
                            size_t count)
{
    struct amounts capacity = scheduler_capacity(control->scheduler), promised = {0};
    json_t *warnings = json_array();

    FOR_EACH_RESOURCE(r) {
        for (size_t i = 0; i < count; i++)
            promised.of[r] =
                min_i64(promised.of[r] + max_i64(0, table[i].quota.of[r]), INT64_MAX / 2);
        if (promised.of[r])
            warn_of_empty_promise(table, count, r, warnings);
        if (promised.of[r] > capacity.of[r])
            json_array_append_new(
                warnings,
                json_textf(
                    "the quotas come to %s, and there are only %s, so not all can be had at once.",
                    amount_phrase(r, promised.of[r]).text, amount_format(r, capacity.of[r]).text));
    }
    return warnings;
}

/* Takes the table and what it borrows of the project. */
static void adopt_table(struct control *control, struct project *table, size_t count,
                        struct project *present, const json_t *exposed)
{
    struct error err;

    if (present)
        project_clear(present);
    free(control->projects);
    control->projects = table;
    control->n_projects = count;
    scheduler_set_projects(control->scheduler, table, count);
    for (size_t i = 0; i < json_array_size(exposed); i++) {
        struct live *live = live_find(control, json_int_at(json_array_get(exposed, i), "id"));

        live->workload->within_quota = false;
        live_mark_changed(control, live);
    }
    /* The project is stored, and the rest is tried again by itself. */
    if (control_settle(control, &err) < 0)
        log_line("%s", err.message);
}

static json_t *who_would_be_exposed(const struct control *control, const struct project *table,
                                    size_t count)
{
    size_t n_exposed;
    auto_free struct ticket **tickets =
        scheduler_would_expose(control->scheduler, table, count, &n_exposed);
    json_t *exposed = json_array();

    for (size_t i = 0; i < n_exposed; i++)
        json_array_append_new(exposed, control_to_json(control, tickets[i]->workload));
    return exposed;
}

int control_change_project(struct control *control, const struct change_request *request,
                           json_t **ret_project, struct error *err)
{
    struct project *present = NULL;
    size_t count;

    if (request->name && control_find_project(control, request->name, &present, err) < 0)
        return error_result(err);

    auto_project struct project project = present ? project_copy(present) : project_empty();

    if (request->document ? project_read(&project, request->document, err) < 0 ||
                                check_among_others(control, &project, present, err) < 0
                          : check_deletion(control, project.name, err) < 0)
        return error_result(err);

    auto_free struct project *table =
        table_after(control, present, request->document ? &project : NULL, &count);
    auto_json json_t *exposed = who_would_be_exposed(control, table, count),
                     *stored = project_to_json(&project);
    auto_json json_t *warnings = warnings_for(control, table, count);

    if (control_ask_consent(
            request, exposed,
            "put these running jobs above their project's quota, where they can be preempted",
            err) < 0 ||
        (!request->dry_run && store_save_document(control->store, KIND, project.name,
                                                  request->document ? stored : NULL, err) < 0))
        return error_result(err);

    /* The table takes the original. */
    auto_project struct project shown = project_copy(&project);

    if (!request->dry_run) {
        adopt_table(control, take_ptr(&table), count, present, exposed);
        if (request->document)
            project = project_empty();
    }
    *ret_project = show(control, &shown);
    json_put(*ret_project, "exposed", take_ptr(&exposed));
    json_put(*ret_project, "warnings", take_ptr(&warnings));
    return 0;
}
