/* Configs and their training options. */
#include "model/catalog/private.h"

#include <strings.h>

#define MAX_PARALLEL_SIZE (1 << 20)

const char *const training_types[] = {"sft", "dpo", "distillation", "grpo", NULL};
const char *const finetuning_types[] = {"lora", "lora_merged", "all_weights", NULL};

static const struct key option_keys[] = {
    {"training_type", .choices = training_types, .required = true},
    {"finetuning_type", .choices = finetuning_types, .required = true},
    {"num_gpus", .most = MAX_GPUS_PER_MEMBER},
    {"num_nodes", .least = 1, .most = MAX_NODES_PER_WORKLOAD},
    {"micro_batch_size", .least = 1, .most = INT32_MAX},
    {"tensor_parallel_size", .least = 1, .most = MAX_PARALLEL_SIZE},
    {"pipeline_parallel_size", .least = 1, .most = MAX_PARALLEL_SIZE},
    {"data_parallel_size", .least = 1, .most = MAX_PARALLEL_SIZE},
    {"expert_model_parallel_size", .least = 1, .most = MAX_PARALLEL_SIZE},
    {"use_sequence_parallel", value_switch},
    {"node_selectors", value_selectors},
    {"tolerations", value_toleration, .is_list = true},
    {"resources", value_resources},
    {"image", value_image},
    {"command", value_command},
    {"env", value_env},
    {"runnable"},
    {"reason"},
    {0},
};

const struct key ownership_keys[] = {
    {"created_by", value_text},
    {"updated_by", value_text},
    {"access_policies", value_text_map},
    {0},
};

static int value_target(const json_t *value, json_t **ret_value, struct error *err)
{
    if (json_is_object(value))
        return value_object(value, ret_value, err);
    return value_text(value, ret_value, err);
}

static int value_folder(const json_t *value, json_t **ret_value, struct error *err)
{
    if (!json_is_string(value) || *json_string_value(value) != '/')
        return error_invalid(err, "expected an absolute path, as the trainer sees it.");
    return value_text(value, ret_value, err);
}

static const struct key config_keys[] = {
    {"name", value_name},
    {"namespace", value_namespace},
    {"description", value_text},
    {"project", value_text},
    {"target", value_target},
    {"training_options", .members = option_keys, .is_list = true},
    {"add_training_options", .members = option_keys, .is_list = true},
    {"remove_training_options", .members = option_keys, .is_list = true},
    {"max_seq_length", .most = INT32_MAX},
    {"training_precision", .choices = precisions},
    {"prompt_template", value_text},
    {"chat_prompt_template", value_text},
    {"dataset_schemas", value_object, .is_list = true},
    {"custom_fields", value_object},
    {"ownership", .members = ownership_keys},
    {"pod_spec", .members = pod_spec_keys},
    {"node_selectors", value_selectors},
    {"tolerations", value_toleration, .is_list = true},
    {"resources", value_resources},
    {"num_nodes", .least = 1, .most = MAX_NODES_PER_WORKLOAD},
    {"image", value_image},
    {"command", value_command},
    {"env", value_env},
    {"volumes", value_volumes},
    {"output_dir", value_folder},
    {"id"},
    {"created_at"},
    {"updated_at"},
    {"runnable"},
    {"reason"},
    {"warning_message"},
    {"outcome"},
    {0},
};

struct word config_option_name(const json_t *option)
{
    return word_format("%s/%s", json_text_at(option, "training_type"),
                       json_text_at(option, "finetuning_type"));
}

/* The size of the list if no option has the same types. */
static size_t position_of(const json_t *options, const json_t *option)
{
    size_t i = 0;

    while (i < json_array_size(options) &&
           !text_equal(config_option_name(json_array_get(options, i)).text,
                       config_option_name(option).text))
        i++;
    return i;
}

enum edit {
    EDIT_REMOVE,
    EDIT_MERGE,
    EDIT_ADD
};

static int edit_option(json_t *options, enum edit edit, json_t *change, struct error *err)
{
    size_t at = position_of(options, change);
    bool exists = at < json_array_size(options);

    if (edit == EDIT_REMOVE && !exists)
        return error_invalid(err, "there is no option %s.", config_option_name(change).text);
    if (edit == EDIT_ADD && exists)
        return error_invalid(err, "there is an option %s already. training_options changes it.",
                             config_option_name(change).text);
    if (edit == EDIT_REMOVE)
        return json_array_remove(options, at);
    if (!exists)
        json_array_append_new(options, json_object());
    if (shape_lay_resources(json_array_get(options, at), change, err) < 0)
        return error_result(err);
    keys_merge(json_array_get(options, at), change);
    return 0;
}

/* Takes the lists of options out of the change. Removing comes first, so that one can be replaced.
 */
static int edit_options(json_t *config, json_t *change, struct error *err)
{
    static const char *const keys[] = {"remove_training_options", "training_options",
                                       "add_training_options"};

    if (!json_at(config, "training_options") || json_is_null(json_at(change, "training_options")))
        json_put(config, "training_options", json_array());
    for (enum edit edit = EDIT_REMOVE; edit <= EDIT_ADD; edit++) {
        const json_t *list = json_at(change, keys[edit]);

        for (size_t i = 0; i < json_array_size(list); i++) {
            json_t *option = json_array_get(list, i);
            int result =
                position_of(list, option) < i
                    ? error_invalid(err, "%s is given twice.", config_option_name(option).text)
                    : edit_option(json_at(config, "training_options"), edit, option, err);

            if (result < 0)
                return keys_blame(err, word_format("%s[%zu]", keys[edit], i).text);
        }
        json_object_del(change, keys[edit]);
    }
    return 0;
}

/* Takes pod_spec out of the change, with the two of its fields that may also stand beside it. */
static int edit_pod_spec(json_t *config, json_t *change, struct error *err)
{
    static const char *const beside[] = {"node_selectors", "tolerations"};
    json_t *given = json_at(change, "pod_spec");

    if (!json_at(config, "pod_spec") || json_is_null(given))
        json_put(config, "pod_spec", json_object());

    json_t *kept = json_at(config, "pod_spec");

    keys_merge(kept, given);
    for (size_t i = 0; i < ARRAY_LEN(beside); i++) {
        auto_json json_t *moved = json_pack("{sO*}", beside[i], json_at(change, beside[i]));

        if (json_object_size(moved) && json_at(given, beside[i])) {
            error_set(err, true, EINVAL, "already given in pod_spec.");
            return keys_blame(err, beside[i]);
        }
        keys_merge(kept, moved);
        json_object_del(change, beside[i]);
    }
    json_object_del(change, "pod_spec");
    if (!json_object_size(kept))
        json_object_del(config, "pod_spec");
    return 0;
}

static int check_option(const json_t *config, const json_t *option, struct error *err)
{
    auto_spec struct spec spec = spec_empty();
    int64_t data_size;

    if (config_to_spec(config, option, &spec, err) < 0)
        return error_result(err);
    if (option && !json_at(option, "num_gpus") && !spec.resources.gpu.count) {
        error_set(err, true, EINVAL, "this is required. It is 0 for a trainer that needs no GPU.");
        return keys_blame(err, "num_gpus");
    }
    return shape_divide(option, &spec.resources, &data_size, err);
}

int config_change(json_t *entry, const json_t *document, struct error *err)
{
    auto_json json_t *change = NULL;

    if (keys_read(config_keys, document, &change, err) < 0 ||
        edit_options(entry, change, err) < 0 || edit_pod_spec(entry, change, err) < 0 ||
        shape_lay_resources(entry, change, err) < 0)
        return error_result(err);
    keys_merge(entry, change);

    const json_t *options = json_at(entry, "training_options");

    if (check_option(entry, NULL, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(options); i++)
        if (check_option(entry, json_array_get(options, i), err) < 0)
            return keys_blame(err, word_format("training_options[%zu]", i).text);
    return 0;
}

static bool has_type(const json_t *option, const char *key, const char *wanted)
{
    return !wanted || strcasecmp(json_text_at(option, key), wanted) == 0;
}

int config_find_option(const json_t *config, const char *training_type, const char *finetuning_type,
                       const json_t **ret_option, struct error *err)
{
    const json_t *options = json_at(config, "training_options"), *found = NULL;
    auto_buf struct buf all = {0};
    size_t n_found = 0;

    for (size_t i = 0; i < json_array_size(options); i++) {
        const json_t *option = json_array_get(options, i);

        buf_join(&all, ", ", config_option_name(option).text);
        if (has_type(option, "training_type", training_type) &&
            has_type(option, "finetuning_type", finetuning_type)) {
            found = option;
            n_found++;
        }
    }
    if (n_found > 1)
        return error_invalid(err, "the config %s has several training options. Name one of %s.",
                             json_text_at(config, "name"), all.data);
    if (!found && (training_type || finetuning_type))
        return error_invalid(err, "the config %s has no training option %.40s/%.40s. It has %s.",
                             json_text_at(config, "name"), training_type ?: "*",
                             finetuning_type ?: "*", all.data ?: "none");
    *ret_option = found;
    return 0;
}

static json_t *show_option(const json_t *config, const json_t *option)
{
    auto_spec struct spec spec = spec_empty();
    json_t *shown = json_copy((json_t *)option);
    int64_t data_size = 1;
    struct error ignored;

    if (config_to_spec(config, option, &spec, &ignored) == 0)
        shape_divide(option, &spec.resources, &data_size, &ignored);
    json_object_update_missing_new(
        shown,
        json_pack("{sI sI si si si sI sb}", "num_gpus", (json_int_t)spec.resources.gpu.count,
                  "num_nodes", (json_int_t)spec.resources.nodes, "micro_batch_size", 1,
                  "tensor_parallel_size", 1, "pipeline_parallel_size", 1, "data_parallel_size",
                  (json_int_t)data_size, "use_sequence_parallel", false));
    return shown;
}

json_t *config_show(const json_t *config, const json_t *target)
{
    const json_t *options = json_at(config, "training_options");
    json_t *shown = json_copy((json_t *)config), *list = json_array();

    for (size_t i = 0; i < json_array_size(options); i++)
        json_array_append_new(list, show_option(config, json_array_get(options, i)));
    json_put(shown, "training_options", list);
    if (target)
        json_put(shown, "target", target_show(target));
    json_object_update_missing_new(shown, json_pack("{si}", "max_seq_length", 0));
    return shown;
}
