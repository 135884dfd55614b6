/* Where a workload's resources come from, and what its project allows. */
#include "control/private.h"
#include "sched/sched.h"

/* No project is deleted while it has workloads, but advice is also given on finished ones. */
static struct policy policy_of(const struct control *control, const struct spec *spec)
{
    struct project *project;
    struct error ignored;

    return control_find_project(control, spec->project, &project, &ignored) < 0 ? policy_empty()
                                                                                : project->policy;
}

bool control_takes_configs_only(const struct control *control, const struct spec *spec)
{
    return policy_of(control, spec).configs_only;
}

int control_check_stated(const struct control *control, const struct spec *spec,
                         const struct spec *stated, struct error *err)
{
    auto_buf struct buf flags = {0};

    if (!control_takes_configs_only(control, spec))
        return 0;

    const char *field = policy_list_stated(stated, &flags);

    if (!field)
        return 0;

    auto_free char *offer = presets_offer(control);

    error_set(err, true, EACCES,
              "in the project %s, resources come only from configs, so leave out %s. %s",
              spec->project, buf_text(&flags), offer);
    return error_blame(err, "%s", field);
}

static int fill_in(const struct control *control, const struct spec *stated, struct spec *spec,
                   struct error *err)
{
    struct policy policy = policy_of(control, spec);
    bool by_default = !spec->config && policy.default_config;

    if (text_equal(spec->config, SPEC_NO_CONFIG)) {
        replace_string(&spec->config, NULL);
        by_default = policy.configs_only && policy.default_config;
    }
    if (by_default)
        spec->config = xstrdup(policy.default_config);
    if (spec->config_option && !spec->config) {
        error_set(err, true, EINVAL, "--config-option needs --config.");
        return error_blame(err, "config_option");
    }
    if (spec->config && presets_apply(control, stated, spec, err) < 0)
        return by_default
                   ? error_prefix(err, "the default config of the project %s: ", spec->project)
                   : error_result(err);
    return policy_fill_in(&policy, stated, spec, err);
}

/* What `get workload` printed can be applied again: it names every value, and chooses none. */
static bool only_restates(const struct control *control, const struct spec *stated,
                          const struct spec *spec)
{
    auto_spec struct spec blank = spec_empty(), trial = spec_copy(spec), emptied = spec_empty();
    struct error ignored;

    if (stated->resources.nodes == UNSET || stated->auto_size)
        return false;
    spec_swap_resources(&trial, &emptied);
    return spec_check_resources(&trial, &ignored) == 0 &&
           fill_in(control, &blank, &trial, &ignored) == 0 &&
           control_admit_resources(control, &trial, NULL, &ignored) == 0 &&
           policy_same_resources(&trial, spec);
}

/* Annotations give orders to a cluster's controllers, so a user can only restate an admin's. */
static int check_annotations(const struct strv *stated, const struct strv *given, struct error *err)
{
    bool same = !stated->count || stated->count == given->count;

    for (size_t i = 0; same && i < stated->count; i++)
        same = text_equal(stated->items[i], given->items[i]);
    if (same)
        return 0;
    error_set(err, true, EACCES, "pod_annotations come only from a config, so leave them out.");
    return error_blame(err, "pod_annotations");
}

int control_give_resources(const struct control *control, const struct spec *stated,
                           struct spec *spec, struct error *err)
{
    if (control_check_stated(control, spec, stated, err) < 0 &&
        !only_restates(control, stated, spec))
        return error_result(err);
    strv_clear(&spec->pod_annotations);
    if (fill_in(control, stated, spec, err) < 0)
        return error_result(err);
    return check_annotations(&stated->pod_annotations, &spec->pod_annotations, err);
}

static struct extent extent_of(const struct control *control, const struct resources *resources)
{
    return policy_extent(resources, scheduler_most_gpus(control->scheduler, &resources->gpu));
}

static int admit(const struct control *control, struct spec *spec, const struct resources *had,
                 struct error *err)
{
    struct policy policy = policy_of(control, spec);
    struct extent before = had ? extent_of(control, had) : (struct extent){0};

    spec->resources.nodes = resources_nodes(&spec->resources);
    if (!had)
        policy_set_limits(&policy, &spec->resources);
    if (policy_check_maxima(&policy, spec->project, extent_of(control, &spec->resources),
                            had ? &before : NULL, err) < 0)
        return error_result(err);
    if (sched_admit(&control->cluster, &spec->resources, err) < 0 ||
        scheduler_admit(control->scheduler, &(struct workload){.spec = *spec}, err) < 0)
        return error_blame(err, "resources");
    return 0;
}

int control_admit_resources(const struct control *control, struct spec *spec,
                            const struct resources *had, struct error *err)
{
    if (admit(control, spec, had, err) == 0)
        return 0;
    /* Or it would name flags that the user never gave. */
    if (spec->config && !had)
        error_set_prefix(err, "with the config %s: ", spec->config);
    return error_result(err);
}
