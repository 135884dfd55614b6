/* From the request for a fine-tuning job to its trainer's file. */
#include "model/catalog/tuning.h"

#include "model/catalog/private.h"

#define MAX_SEED (INT64_C(1) << 53)
#define MAX_REAL 1e15
#define ID_DIGITS 20

/* In the folder where the job starts. */
#define DEFAULT_OUTPUT_DIR "gpuslice-models"

/* Also as text, since many readers of YAML take 1e-4 for that. */
static int read_real(const json_t *value, double most, json_t **ret_value, struct error *err)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    double number = text ? strtod(text, &end) : json_number_value(value);

    if (!(text ? *text && !*end : json_is_number(value)) || !(number >= 0 && number <= most))
        return error_invalid(err, "expected a number from 0%s.", most == 1 ? " to 1" : "");
    *ret_value = text ? json_real(number) : json_incref((json_t *)value);
    return 0;
}

static int value_real(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_real(value, MAX_REAL, ret_value, err);
}

static int value_fraction(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_real(value, 1, ret_value, err);
}

static const char *const optimizers[] = {"adam_with_cosine_annealing", "adam_with_flat_lr",
                                         "adamw_with_cosine_annealing", "adamw_with_flat_lr", NULL};

static const struct key lora_keys[] = {
    {"adapter_dim", .least = 1, .most = INT32_MAX},
    {"alpha", .least = 1, .most = INT32_MAX},
    {"adapter_dropout", value_fraction},
    {"target_modules", value_text, .is_list = true},
    {0},
};

static const struct key sft_keys[] = {
    {"attention_dropout", value_fraction},
    {"hidden_dropout", value_fraction},
    {0},
};

static const struct key hyperparameter_keys[] = {
    {"training_type", .choices = training_types},
    {"finetuning_type", .choices = finetuning_types, .required = true},
    {"epochs", .least = 1, .most = INT32_MAX},
    {"max_steps", .least = -1, .most = INT32_MAX},
    {"batch_size", .least = 1, .most = INT32_MAX},
    {"seed", .most = MAX_SEED},
    {"optimizer", .choices = optimizers},
    {"learning_rate", value_real},
    {"min_learning_rate", value_real},
    {"warmup_steps", .most = INT32_MAX},
    {"weight_decay", value_real},
    {"adam_beta1", value_fraction},
    {"adam_beta2", value_fraction},
    {"log_every_n_steps", .most = INT32_MAX},
    {"val_check_interval", value_real},
    {"sequence_packing_enabled", value_switch},
    {"lora", .members = lora_keys},
    {"sft", .members = sft_keys},
    {"dpo", value_object},
    {"grpo", value_object},
    {"distillation", value_object},
    {0},
};

/* The rest of what NeMo's dataset has is passed over, so that one can be given as it came. */
static const struct key dataset_keys[] = {
    {"name", value_name},
    {"namespace", value_namespace},
    {"files_url", value_text},
    {"hf_endpoint", value_text},
    {"format", value_text},
    {"split", value_text},
    {"limit", .least = 1, .most = INT32_MAX},
    {"id"},
    {"created_at"},
    {"updated_at"},
    {"description"},
    {"project"},
    {"custom_fields"},
    {"ownership"},
    {0},
};

static json_t *dataset_of_text(const char *text)
{
    const char *slash = strchr(text, '/');

    if (strstr(text, "://") || *text == '/' || *text == '~' || *text == '.')
        return json_pack("{ss}", "files_url", text);
    if (!slash)
        return json_pack("{ss}", "name", text);
    return json_pack("{ss% ss}", "namespace", text, (size_t)(slash - text), "name", slash + 1);
}

static void drop_nulls(json_t *object)
{
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe(object, next, name, value) if (json_is_null(value))
        json_object_del(object, name);
}

static int value_dataset(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *spelt =
        json_is_string(value) ? dataset_of_text(json_string_value(value)) : NULL;
    auto_json json_t *dataset = NULL;

    if ((spelt || json_is_object(value)) &&
        keys_read(dataset_keys, spelt ?: value, &dataset, err) < 0)
        return error_result(err);
    drop_nulls(dataset);
    if (!json_at(dataset, "name") && !*json_text_at(dataset, "files_url"))
        return error_invalid(err, "expected a path, a URL, NAMESPACE/NAME, or an object with "
                                  "\"files_url\" or \"name\".");
    if (json_at(dataset, "name") && !json_at(dataset, "namespace"))
        json_put(dataset, "namespace", json_string(CATALOG_DEFAULT_NAMESPACE));
    *ret_value = take_ptr(&dataset);
    return 0;
}

/* NeMo also takes a whole config here, which would let a user choose any resources. */
static int value_config(const json_t *value, json_t **ret_value, struct error *err)
{
    const char *space = json_text_at(value, "namespace");

    if (!json_is_object(value))
        return value_text(value, ret_value, err);
    if (!*json_text_at(value, "name"))
        return error_invalid(err, "a job cannot bring a config of its own. Name one of those that "
                                  "admins have made (see: gpuslice config list).");
    *ret_value = json_textf("%s%s%s", space, *space ? "/" : "", json_text_at(value, "name"));
    return 0;
}

static const struct key job_keys[] = {
    {"config", value_config, .required = true},
    {"dataset", value_dataset, .required = true},
    {"hyperparameters", .members = hyperparameter_keys, .required = true},
    {"name", value_text},
    {"namespace", value_namespace},
    {"description", value_text},
    {"project", value_text},
    {"output_model", value_text},
    {"dataset_parameters", value_object},
    {"integrations", value_object, .is_list = true},
    {"custom_fields", value_object},
    {"ownership", .members = ownership_keys},
    {0},
};

void tuning_warn(json_t *warnings, json_t *taken_message)
{
    json_array_append_new(warnings, json_pack("{so}", "message", taken_message));
}

int tuning_read(const json_t *document, json_t **ret_request, json_t *warnings, struct error *err)
{
    static const char *const groups[] = {"hyperparameters", "hyperparameters.lora",
                                         "hyperparameters.sft"};
    auto_json json_t *request = NULL;

    *err->field = '\0';
    if (keys_read(job_keys, document, &request, err) < 0 ||
        keys_require(job_keys, request, err) < 0)
        return keys_explain(err);
    drop_nulls(request);
    for (size_t i = 0; i < ARRAY_LEN(groups); i++)
        drop_nulls(json_at(request, groups[i]));
    if (json_is_object(json_at(document, "config")))
        tuning_warn(warnings, json_textf("Only the name of the given config counts: the job runs "
                                         "with %s as admins have defined it.",
                                         json_text_at(request, "config")));
    *ret_request = take_ptr(&request);
    return 0;
}

/* As in NeMo, sft is meant unless another type is stated, or is all that there is. */
static int choose_option(const json_t *config, const json_t *hyperparameters,
                         const json_t **ret_option, struct error *err)
{
    const char *training = json_string_value(json_at(hyperparameters, "training_type"));
    const char *finetuning = json_text_at(hyperparameters, "finetuning_type");

    if (config_find_option(config, training ?: "sft", finetuning, ret_option, err) == 0 ||
        config_find_option(config, training, finetuning, ret_option, err) == 0)
        return 0;
    return error_blame(err, "hyperparameters");
}

static int check_trainer(const json_t *config, const json_t *option, struct error *err)
{
    const char *name = json_text_at(config, "name");

    if (!json_is_object(json_at(config, "target")))
        error_set(err, true, ERANGE, "the config %s has no target, and so no model to tune.", name);
    else if (!json_at(config, "command") && !json_at(config, "image") &&
             !json_at(option, "command") && !json_at(option, "image"))
        error_set(err, true, ERANGE,
                  "the config %s has no trainer. An admin has to give it a command or an image.",
                  name);
    else
        return 0;
    return error_blame(err, "config");
}

/* What says how to train. Where and with what the trainer runs may hold the admin's secrets. */
static json_t *sizes_of(const json_t *option)
{
    static const char *const others[] = {"node_selectors", "tolerations", "resources",
                                         "image",          "command",     "env"};
    json_t *sizes = json_copy((json_t *)option);

    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        json_object_del(sizes, others[i]);
    return sizes;
}

static void add_from_config(json_t *file, const json_t *config, const json_t *option)
{
    static const char *const copied[] = {"target", "max_seq_length", "prompt_template",
                                         "chat_prompt_template", "dataset_schemas"};
    const char *output_dir = json_string_value(json_at(config, "output_dir")) ?: DEFAULT_OUTPUT_DIR;
    auto_free char *key = catalog_key(config);

    json_put(file, "config", json_string(key));
    for (size_t i = 0; i < ARRAY_LEN(copied); i++)
        json_put(file, copied[i], json_incref(json_at(config, copied[i]) ?: json_null()));
    json_put(
        file, "precision",
        json_incref(json_at(config, "training_precision") ?: json_at(config, "target.precision")));
    json_put(file, "training_option", sizes_of(option));
    json_put(file, "hyperparameters.training_type", json_incref(json_at(option, "training_type")));
    json_put(file, "output_path",
             json_textf("%s%s%s", output_dir, text_ends_with(output_dir, "/") ? "" : "/",
                        json_text_at(file, "id")));
}

int tuning_make_file(const json_t *request, const json_t *config, json_t **ret_file,
                     struct error *err)
{
    struct word id = word_format("cust-%s", word_random_hex(ID_DIGITS).text);
    const json_t *option = NULL;

    if ((json_is_object(json_at(config, "target")) &&
         choose_option(config, json_at(request, "hyperparameters"), &option, err) < 0) ||
        check_trainer(config, option, err) < 0)
        return error_result(err);

    json_t *file = json_pack("{ss ss ss}", "id", id.text, "name", id.text, "namespace",
                             CATALOG_DEFAULT_NAMESPACE);

    json_object_update_new(file, json_deep_copy(request));
    add_from_config(file, config, option);
    if (!json_at(file, "output_model"))
        json_put(file, "output_model",
                 json_textf("%s/%s-%s@%s", json_text_at(file, "namespace"),
                            json_text_at(config, "target.name"),
                            json_text_at(option, "finetuning_type"), id.text));
    *ret_file = file;
    return 0;
}
