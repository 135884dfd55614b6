/* Targets. gpuslice only describes a model: fetching it is the trainer's business. */
#include "model/catalog/private.h"

#define MAX_PARAMETERS 1000000000000000LL

const char *const precisions[] = {"int8", "bf16", "fp16", "fp32", "fp8-mixed", "bf16-mixed", NULL};

static const struct key target_keys[] = {
    {"name", value_name},
    {"namespace", value_namespace},
    {"description", value_text},
    {"project", value_text},
    {"base_model", value_text},
    {"enabled", value_switch},
    {"num_parameters", .most = MAX_PARAMETERS, .required = true},
    {"precision", .choices = precisions, .required = true},
    {"model_path", value_text},
    {"model_uri", value_text},
    {"hf_endpoint", value_text},
    {"tokenizer", value_object},
    {"custom_fields", value_object},
    {"id"},
    {"status"},
    {"model_type"},
    {"ownership"},
    {"created_at"},
    {"updated_at"},
    {"warning_message"},
    {"outcome"},
    {0},
};

int target_change(json_t *entry, const json_t *document, struct error *err)
{
    auto_json json_t *change = NULL;

    if (keys_read(target_keys, document, &change, err) < 0)
        return error_result(err);
    keys_merge(entry, change);
    return keys_require(target_keys, entry, err);
}

json_t *target_show(const json_t *target)
{
    json_t *shown = json_copy((json_t *)target);

    json_object_update_missing_new(shown, json_pack("{ss ss sb ss}", "base_model",
                                                    json_text_at(target, "name"), "model_path", "",
                                                    "enabled", true, "status", "ready"));
    return shown;
}
