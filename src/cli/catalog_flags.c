/* The flags of targets and configs. */
#include "cli/catalog.h"
#include "sizing/estimate/shape.h"

static int read_parameters(struct invocation *call, const char *value, struct error *err)
{
    int64_t count = 0;

    if (shape_parse_parameters(value, &count, err) < 0)
        return error_result(err);
    json_put(call->fields, "num_parameters", json_integer(count));
    return 0;
}

static int read_disable(struct invocation *call, const char *value, struct error *err)
{
    (void)value, (void)err;
    json_put(call->fields, "enabled", json_false());
    return 0;
}

static int refuse_both(const char *field, struct error *err)
{
    return error_invalid(err, "%s is both given and unset. Do one after the other.", field);
}

static int read_unset(struct invocation *call, const char *value, struct error *err)
{
    auto_strv struct strv names = strv_split(value, ", ");

    if (!names.count)
        return error_invalid(err, "expected the name of a field, such as description.");
    for (size_t i = 0; i < names.count; i++) {
        const json_t *given = json_object_get(call->fields, names.items[i]);

        if (given && !json_is_null(given))
            return refuse_both(names.items[i], err);
        if (json_object_set_new(call->fields, names.items[i], json_null()) < 0)
            return error_invalid(err, "this is not UTF-8.");
    }
    return 0;
}

static void add_setting(json_t *option, const char *key, const char *value)
{
    static const char *const resources[] = {"gpu", "cpu", "memory", "disk", "shm"};

    for (size_t i = 0; i < ARRAY_LEN(resources); i++) {
        if (text_equal(key, resources[i])) {
            json_put(option, word_format("resources.%s", key).text, json_text(value));
            return;
        }
    }
    json_object_set_new(option, key, json_text(value));
}

/* "lora" or "dpo/all_weights,num_gpus=8". */
static int add_option(json_t *fields, const char *list, const char *text, struct error *err)
{
    auto_strv struct strv parts = strv_split(text, ",");

    if (!parts.count || strchr(parts.items[0], '=') || !text_is_utf8(text))
        return error_invalid(err, "expected its types first, as in sft/lora,num_gpus=2.");

    char *second = parts.items[0], *first = strsep(&second, "/");
    auto_json json_t *option = json_pack("{ss ss}", "training_type", second ? first : "sft",
                                         "finetuning_type", second ?: first);

    for (size_t i = 1; i < parts.count; i++) {
        char *value = parts.items[i] + strspn(parts.items[i], " "), *key = strsep(&value, "=");

        if (!value)
            return error_invalid(err, "expected KEY=VALUE after a comma, as in num_gpus=2.");
        add_setting(option, key, value);
    }
    if (json_is_null(json_at(fields, list)))
        return refuse_both(list, err);
    if (!json_at(fields, list))
        json_put(fields, list, json_array());
    return json_array_append(json_at(fields, list), option);
}

static int read_option(struct invocation *call, const char *value, struct error *err)
{
    return add_option(call->fields, "training_options", value, err);
}

static int read_removal(struct invocation *call, const char *value, struct error *err)
{
    return add_option(call->fields, "remove_training_options", value, err);
}

const struct option target_flags[] = {
    {TAKES_EDITS, "--unset", NULL, "FIELD", "remove a field, such as description", read_unset},
    {TAKES_EDITS, "--enable", .help = "let jobs use it again", .key = "enabled"},
    {0, "--disable", .help = "refuse new jobs for it", .read = read_disable},
    {0, "--params", NULL, "COUNT", "its parameters: 8B, 110M", read_parameters},
    {0, "--num-parameters", NULL, "COUNT", .read = read_parameters},
    {0, "--precision", NULL, "TYPE", "bf16, bf16-mixed, fp16, fp32, fp8-mixed or int8",
     .key = "precision"},
    {0, "--model-path", NULL, "PATH", "where the trainer finds its files", .key = "model_path"},
    {0, "--model-uri", NULL, "URI", "or fetches them: hf://ORG/MODEL", .key = "model_uri"},
    {0, "--hf-endpoint", NULL, "URL", "the hub for that", .key = "hf_endpoint"},
    {0, "--base-model", NULL, "NAME", "the model that it is (default: its name)",
     .key = "base_model"},
    {0, "--description", NULL, "TEXT", "for those who choose", .key = "description"},
    {0},
};

const struct option config_flags[] = {
    {TAKES_EDITS, "--unset", NULL, "FIELD", "remove a field: image, resources, tolerations",
     read_unset},
    {TAKES_EDITS, "--remove-option", NULL, "TYPE/TYPE", "remove a training option", read_removal},
    {0, "--option", NULL, "TYPE/TYPE[,K=V]",
     "a training option: sft/lora,num_gpus=2; may be repeated", read_option},
    {0, "--target", NULL, "NAME", "the model that it fine-tunes", .key = "target"},
    {0, "--max-seq-length", NULL, "N", "the longest example, in tokens", .key = "max_seq_length"},
    {0, "--output-dir", NULL, "FOLDER", "where its fine-tuning jobs write", .key = "output_dir"},
    {0, "--training-precision", NULL, "TYPE", "as a target's --precision",
     .key = "training_precision"},
    {0, "--description", NULL, "TEXT", "for those who choose", .key = "description"},
    {0},
};

const struct option target_list_flags[] = {
    {0, "--namespace", NULL, "NAME", "only those in it", .key = "namespace"},
    {0},
};

const struct option config_list_flags[] = {
    {0, "--runnable", .help = "only those that can run here", .key = "runnable"},
    {0, "--target", NULL, "NAME", "only those for this target", .key = "target_name"},
    {0, "--namespace", NULL, "NAME", "only those in it", .key = "namespace"},
    {0},
};

int catalog_flags_document(const struct invocation *call, json_t **ret_document, struct error *err)
{
    static const char *const renamed[][2] = {{"nodes", "num_nodes"}, {"shell", "command"}};
    auto_json json_t *document = spec_to_json(&call->spec);
    auto_spec struct spec checked = spec_copy(&call->spec);

    /* Here, so that errors name flags. */
    if (spec_check(&checked, SPEC_BY_FLAG, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < ARRAY_LEN(renamed); i++) {
        if (json_at(document, renamed[i][0]))
            json_object_set(document, renamed[i][1], json_at(document, renamed[i][0]));
        json_object_del(document, renamed[i][0]);
    }
    json_object_del(document, "replace_entrypoint");

    const char *key;
    json_t *value;

    json_object_foreach(call->fields, key, value) {
        if (json_object_get(document, key))
            return refuse_both(key, err);
        json_object_set(document, key, value);
    }
    *ret_document = take_ptr(&document);
    return 0;
}
