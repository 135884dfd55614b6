/* From a config to a spec. The fields that both have are read by the spec's own rules. */
#include "model/catalog/private.h"
#include "model/label.h"
#include "model/spec_json.h"

#include <inttypes.h>

/* For an error that names a spec's field already, and is about to be named again. */
static int unname(struct error *err, const char *field)
{
    auto_free char *message = xstrdup(err->message);
    const char *rest = text_after(message, field);

    return error_invalid(err, "%s",
                         rest && strchr(".: ", *rest) ? rest + strspn(rest, ".: ") : message);
}

/* Gives what is stated, in the spelling of a workload's JSON. */
static int read_field(const char *field, const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *document = json_pack("{sO}", field, value);
    auto_spec struct spec spec = spec_empty();

    if (spec_read(&spec, document, NULL, err) < 0)
        return unname(err, field);

    auto_json json_t *stated = spec_to_json(&spec);

    if (spec_check(&spec, SPEC_BY_PATH, err) < 0)
        return unname(err, field);
    *ret_value = json_incref(json_at(stated, field) ?: json_at(stated, "shell"));
    return 0;
}

/* Gives the keys as a spec spells them: "mig_profile" for "migProfile". */
static json_t *respell(const json_t *value, const char *parent)
{
    auto_strv struct strv known = {0};
    const char *name;
    json_t *inner;

    spec_key_list(parent, &known);
    if (!json_is_object(value) || !known.count)
        return json_incref((json_t *)value);

    json_t *result = json_object();

    json_object_foreach((json_t *)value, name, inner) {
        const char *key = name;

        for (size_t i = 0; i < known.count; i++)
            if (catalog_same_key(known.items[i], name) && !json_object_get(value, known.items[i]))
                key = known.items[i];
        json_object_set_new(result, key, respell(inner, word_format("%s%s.", parent, key).text));
    }
    return result;
}

int value_resources(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *respelled = respell(value, "resources.");

    return read_field("resources", respelled, ret_value, err);
}

int value_image(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_field("image", value, ret_value, err);
}

int value_command(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_field("command", value, ret_value, err);
}

int value_volumes(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_field("volumes", value, ret_value, err);
}

int value_env(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *map = NULL, *list = json_array();
    const char *name;
    json_t *text;

    if (json_is_object(value) && value_text_map(value, &map, err) < 0)
        return error_result(err);
    json_object_foreach(map, name, text)
        json_array_append_new(list, json_textf("%s=%s", name, json_string_value(text)));
    return read_field("env", map ? list : value, ret_value, err);
}

static int read_resources(const json_t *holder, struct spec *spec, struct error *err)
{
    auto_json json_t *document = json_pack("{sO*}", "resources", json_at(holder, "resources"));

    return spec_read(spec, document, NULL, err);
}

int shape_lay_resources(const json_t *old, json_t *change, struct error *err)
{
    auto_spec struct spec below = spec_empty(), above = spec_empty(), both = spec_empty();

    if (!json_at(old, "resources") || !json_is_object(json_at(change, "resources")))
        return 0;
    if (read_resources(old, &below, err) < 0 || read_resources(change, &above, err) < 0 ||
        spec_with_resources(&below, &above.resources, &both, err) < 0) {
        unname(err, "resources");
        return keys_blame(err, "resources");
    }
    /* Checking has filled these in, but an option's num_gpus must stay free to give the count. */
    if (above.resources.gpu.count == UNSET)
        both.resources.gpu.count = below.resources.gpu.count ?: UNSET;
    if (above.resources.gpu.view == UNSET)
        both.resources.gpu.view = below.resources.gpu.view;
    if (gpu_request_is_whole(&both.resources.gpu) && !bounds_stated(&above.resources.gpu.portion) &&
        !gpu_request_is_whole(&below.resources.gpu))
        both.resources.gpu.portion.request = UNSET;

    auto_json json_t *stated = spec_to_json(&both);

    json_object_set(change, "resources", json_at(stated, "resources") ?: json_null());
    return 0;
}

static int count_gpus(const json_t *option, int64_t stated, struct spec *spec, struct error *err)
{
    int64_t count = json_int_at(option, "num_gpus");
    struct gpu_request *gpu = &spec->resources.gpu;

    if (count == UNSET)
        return 0;
    if (stated != UNSET && stated != count)
        return error_invalid(err,
                             "%" PRId64 " contradicts the count of %" PRId64
                             " in resources.gpu. Leave one of them out.",
                             count, stated);
    if (count == 0) {
        replace_string(&gpu->model, NULL);
        replace_string(&gpu->mig_profile, NULL);
        gpu->portion = gpu->memory_bytes = (struct bounds){UNSET, UNSET};
    }
    gpu->count = count;
    return spec_check_resources(spec, err);
}

static int add_resources(const json_t *config, const json_t *option, struct spec *spec,
                         struct error *err)
{
    auto_json json_t *own = json_pack("{sO*}", "resources", json_at(option, "resources"));

    if (shape_lay_resources(config, own, err) < 0 ||
        read_resources(json_at(own, "resources") ? own : config, spec, err) < 0)
        return error_result(err);

    int64_t stated = spec->resources.gpu.count;

    if (spec_check_resources(spec, err) < 0)
        return keys_blame(err, "resources");
    if (count_gpus(option, stated, spec, err) < 0)
        return keys_blame(err, "num_gpus");
    spec->gpu_request_type = UNSET;
    return 0;
}

/* The config's, and then the option's, which replace an image or a command and add to the rest. */
static int add_what_runs(const json_t *config, const json_t *option, struct spec *spec,
                         struct error *err)
{
    auto_json json_t *own = json_pack(
        "{sO* sO* sO* sO*}", "image", json_at(option, "image") ?: json_at(config, "image"),
        "command", json_at(option, "command") ?: json_at(config, "command"), "env",
        json_at(config, "env"), "volumes", json_at(config, "volumes"));
    auto_json json_t *more = json_pack("{sO*}", "env", json_at(option, "env"));
    auto_spec struct spec checked = spec_empty();

    if (spec_read(&checked, own, NULL, err) < 0 || spec_read(&checked, more, NULL, err) < 0 ||
        spec_check(&checked, SPEC_BY_PATH, err) < 0)
        return error_result(err);
    spec->image = take_ptr(&checked.image);
    spec->command = strv_copy(&checked.command);
    spec->replace_entrypoint = checked.replace_entrypoint;
    spec->volumes = strv_copy(&checked.volumes);
    strv_putenv_all(&spec->env, &checked.env);
    return 0;
}

int config_to_spec(const json_t *config, const json_t *option, struct spec *spec, struct error *err)
{
    struct resources *resources = &spec->resources;
    const char *key;
    json_t *text;

    json_object_foreach(json_at(config, "pod_spec.annotations"), key, text)
        strv_take(&spec->pod_annotations, xasprintf("%s=%s", key, json_string_value(text)));
    if (add_resources(config, option, spec, err) < 0 ||
        add_what_runs(config, option, spec, err) < 0)
        return error_result(err);
    resources->nodes =
        max_i64(1, json_int_at(json_at(option, "num_nodes") ? option : config, "num_nodes"));
    if (placement_add(json_at(config, "pod_spec"), resources, err) < 0)
        return keys_blame(err, "pod_spec");
    if (placement_add(option, resources, err) < 0)
        return error_result(err);
    if (resources->node_selectors.count > MAX_SELECTORS ||
        resources->tolerations.count > MAX_SELECTORS)
        return error_invalid(err, "a job has at most %d selectors, and as many tolerations.",
                             MAX_SELECTORS);
    return 0;
}

int shape_divide(const json_t *option, const struct resources *resources, int64_t *ret_data_size,
                 struct error *err)
{
    int64_t total = max_i64(1, resources->gpu.count) * resources_nodes(resources);
    int64_t tensor = max_i64(1, json_int_at(option, "tensor_parallel_size"));
    int64_t pipeline = max_i64(1, json_int_at(option, "pipeline_parallel_size"));
    int64_t data = max_i64(1, json_int_at(option, "data_parallel_size"));

    /* NeMo's client calls the size for data all of the GPUs, whatever the others are. */
    if (total % (tensor * pipeline * (data == total ? 1 : data)))
        return error_invalid(err,
                             "the parallel sizes (tensor %" PRId64 " x pipeline %" PRId64
                             " x data %" PRId64 ") do not divide num_gpus x num_nodes, which is "
                             "%" PRId64 ".",
                             tensor, pipeline, data, total);
    if (total % max_i64(1, json_int_at(option, "expert_model_parallel_size")))
        return error_invalid(err,
                             "expert_model_parallel_size does not divide num_gpus x num_nodes, "
                             "which is %" PRId64 ".",
                             total);
    *ret_data_size = total / (tensor * pipeline);
    return 0;
}
