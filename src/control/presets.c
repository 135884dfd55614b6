/* Configs as the source of a workload's resources. A workload copies them, and keeps the copy. */
#include "control/private.h"

/* What an error has room for. */
#define MAX_OFFER_BYTES 500

char *presets_name(const json_t *config)
{
    const char *name = json_text_at(config, "name");

    return text_equal(json_text_at(config, "namespace"), CATALOG_DEFAULT_NAMESPACE) &&
                   !text_equal(name, SPEC_NO_CONFIG)
               ? xstrdup(name)
               : catalog_key(config);
}

static bool can_run(const struct control *control, const json_t *config)
{
    auto_json json_t *shown = config_show(config, control_target_of(control, config));

    control_judge_config(control, shown);
    return json_flag_at(shown, "runnable");
}

char *presets_offer(const struct control *control)
{
    auto_buf struct buf names = {0};
    const char *key, *more = "";
    json_t *config;

    json_object_foreach(control->catalog[CATALOG_CONFIG], key, config) {
        auto_free char *name = presets_name(config);

        if (!can_run(control, config))
            continue;
        if (names.length + strlen(name) > MAX_OFFER_BYTES) {
            more = ", and more";
            break;
        }
        buf_join(&names, ", ", name);
    }
    if (!names.length)
        return xstrdup("No config is on offer yet. To ask for one: gpuslice config request --help");
    return xasprintf("The configs on offer are: %s%s. Choose one with --config (see: gpuslice "
                     "config list), or ask for another: gpuslice config request --help",
                     names.data, more);
}

int presets_find(const struct control *control, const char *name, const json_t **ret_config,
                 struct error *err)
{
    if (control_find_entry(control, CATALOG_CONFIG, name, ret_config, err) == 0)
        return 0;
    /* 404 would say that the route is missing. */
    if (err->code == ENOENT) {
        auto_free char *offer = presets_offer(control);
        const char *guess = strstr(err->message, " Did you mean");

        error_set(err, true, EINVAL, "there is no config \"%.100s\".%.200s %s", name,
                  guess ? guess : "", offer);
    }
    return error_blame(err, "config");
}

/* `wanted` is "sft/lora", or either half of that, or NULL. */
static int find_option(const json_t *config, const char *wanted, const json_t **ret_option,
                       struct error *err)
{
    const char *slash = wanted ? strchr(wanted, '/') : NULL;
    auto_free char *first = slash ? xstrndup(wanted, (size_t)(slash - wanted)) : NULL;
    struct error ignored;

    if (config_find_option(config, first, slash ? slash + 1 : wanted, ret_option, err) == 0 ||
        (wanted && !slash && config_find_option(config, wanted, NULL, ret_option, &ignored) == 0))
        return 0;
    if (!wanted)
        error_set_prefix(err, "--config-option is missing: ");
    return error_blame(err, "config_option");
}

static void add_missing(struct strv *list, const struct strv *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!strv_contains(list, more->items[i]))
            strv_add(list, more->items[i]);
}

static int lay_stated_over(struct spec *preset, const struct resources *stated, struct error *err)
{
    struct resources *resources = &preset->resources;

    resources_lay_over(resources, stated);
    if (stated->nodes != UNSET)
        resources->nodes = stated->nodes;
    add_missing(&resources->node_selectors, &stated->node_selectors);
    add_missing(&resources->tolerations, &stated->tolerations);
    return spec_check_resources(preset, err);
}

static void take_what_runs(const struct spec *preset, const struct spec *stated, struct spec *spec)
{
    struct strv env = strv_copy(&preset->env);

    if (preset->image && !stated->image)
        replace_string(&spec->image,
                       text_equal(preset->image, SPEC_NO_IMAGE) ? NULL : xstrdup(preset->image));
    /* The config's command is for the config's image. */
    if (!spec->command.count && !stated->image && preset->command.count) {
        spec->command = strv_copy(&preset->command);
        spec->replace_entrypoint = preset->replace_entrypoint;
    }
    if (spec->image)
        add_missing(&spec->volumes, &preset->volumes);
    strv_putenv_all(&env, &spec->env);
    strv_clear(&spec->env);
    spec->env = env;
}

int presets_apply(const struct control *control, const struct spec *stated, struct spec *spec,
                  struct error *err)
{
    auto_spec struct spec preset = spec_empty();
    const json_t *config = NULL, *option = NULL;

    if (presets_find(control, spec->config, &config, err) < 0 ||
        find_option(config, spec->config_option, &option, err) < 0)
        return error_result(err);
    replace_string(&spec->config, presets_name(config));
    replace_string(&spec->config_option, option ? xstrdup(config_option_name(option).text) : NULL);
    if (control_config_to_spec(control, config, json_string_value(json_at(option, "training_type")),
                               json_string_value(json_at(option, "finetuning_type")), &preset,
                               err) < 0)
        return error_blame(err, "config");
    if (lay_stated_over(&preset, &stated->resources, err) < 0) {
        error_set_prefix(err, "with the config %s: ", spec->config);
        return error_blame(err, "resources");
    }
    spec_swap_resources(spec, &preset);
    spec_swap_annotations(spec, &preset);
    take_what_runs(&preset, stated, spec);
    return 0;
}

int presets_check_default(const struct control *control, const struct project *project,
                          struct error *err)
{
    const json_t *config = NULL, *option = NULL;
    const char *name = project->policy.default_config;

    if (!name || (presets_find(control, name, &config, err) == 0 &&
                  config_find_option(config, NULL, NULL, &option, err) == 0))
        return 0;
    error_set_prefix(err, "--default-config: ");
    return error_blame(err, "default_config");
}

int presets_check_deletion(const struct control *control, const json_t *config, struct error *err)
{
    for (const struct project *project = control->projects;
         project < control->projects + control->n_projects; project++) {
        const char *name = project->policy.default_config;
        const json_t *found = NULL;

        if (name && control_find_entry(control, CATALOG_CONFIG, name, &found, err) == 0 &&
            found == config)
            return error_refuse(err, EBUSY,
                                "%s is the default config of the project %s. First: gpuslice "
                                "project update %s --default-config none",
                                name, project->name, project->name);
    }
    return 0;
}
