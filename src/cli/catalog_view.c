/* Targets and configs, for the eye. */
#include "cli/catalog.h"
#include "model/field.h"
#include "sizing/estimate/shape.h"

#include <inttypes.h>
#include <stdio.h>

char *catalog_shown_name(const json_t *entry)
{
    if (!entry || text_equal(json_text_at(entry, "namespace"), CATALOG_DEFAULT_NAMESPACE))
        return xstrdup(json_text_at(entry, "name"));
    return catalog_key(entry);
}

/* `option` may be NULL. */
static struct spec spec_of(const json_t *config, const json_t *option)
{
    struct spec spec = spec_empty();
    struct error ignored;

    config_to_spec(config, option, &spec, &ignored);
    return spec;
}

static void add_flag(struct buf *flags, const char *flag, const char *value)
{
    buf_join(flags, " ", flag);
    buf_puts(flags, " ");
    text_add_shell_word(flags, value);
}

char *catalog_resource_flags(const json_t *config, const json_t *option)
{
    auto_spec struct spec spec = spec_of(config, option);
    const struct resources *resources = &spec.resources;
    struct buf flags = {0};

    if (resources->gpu.count > 0)
        buf_puts(&flags, gpu_request_flags(&resources->gpu).text);
    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        const void *slot = field_slot(field, &spec);
        const struct strv *list = slot;
        bool of_gpu = text_after(field->path, "resources.gpu");

        if (!field->flag || (const char *)slot < (const char *)resources ||
            (const char *)slot >= (const char *)(resources + 1) ||
            (of_gpu && !strstr(field->path, "limit")) ||
            (slot == &resources->nodes && resources->nodes == 1))
            continue;
        if (field_is_number(field) && *(const int64_t *)slot != UNSET)
            add_flag(&flags, field->flag, field_format_number(field, *(const int64_t *)slot).text);
        if (field->kind == FIELD_SWITCH && *(const bool *)slot)
            buf_join(&flags, " ", field->flag);
        for (size_t i = 0; field->kind == FIELD_LIST && i < list->count; i++)
            add_flag(&flags, field->flag, list->items[i]);
    }
    return flags.length ? buf_take(&flags) : xstrdup("no GPU");
}

static void add_line(struct table *table, enum colour colour, const char *label, const char *value)
{
    if (!value || !*value)
        return;
    table_add(table, BOLD, "%s:", label);
    table_add(table, colour, "%s", value);
}

static void add_field(struct table *table, const char *label, const json_t *entry, const char *path)
{
    const json_t *value = json_at(entry, path);
    auto_free char *text = !value ? NULL : json_to_bytes(value) ?: json_compact(value);

    add_line(table, PLAIN, label, text);
}

static void add_words(struct table *table, const char *label, const struct strv *words)
{
    auto_buf struct buf line = {0};

    for (size_t i = 0; i < words->count; i++) {
        buf_puts(&line, i ? " " : "");
        text_add_shell_word(&line, words->items[i]);
    }
    add_line(table, PLAIN, label, line.data);
}

static void add_shape(struct table *table, const json_t *config, const json_t *option)
{
    auto_spec struct spec spec = spec_of(config, option);
    auto_free char *flags = catalog_resource_flags(config, option);
    const json_t *judged = option ?: config;

    add_line(table, PLAIN, "Resources", flags);
    add_line(table, PLAIN, "Image", spec.image);
    add_words(table, "Command", &spec.command);
    add_words(table, "Environment", &spec.env);
    add_words(table, "Volumes", &spec.volumes);
    add_line(table, PLAIN, "Output folder", json_text_at(config, "output_dir"));
    add_line(table, GREEN, "Runs here", json_flag_at(judged, "runnable") ? "yes" : "");
    add_line(table, RED, "Cannot run here", json_text_at(judged, "reason"));
}

static void print_option(const json_t *config, const json_t *option)
{
    struct table table = {.n_columns = 2};

    putchar('\n');
    add_line(&table, PLAIN, "Option", config_option_name(option).text);
    add_line(&table, PLAIN, "Parallel",
             word_format("tensor %" PRId64 ", pipeline %" PRId64 ", data %" PRId64 "%s",
                         json_int_at(option, "tensor_parallel_size"),
                         json_int_at(option, "pipeline_parallel_size"),
                         json_int_at(option, "data_parallel_size"),
                         json_flag_at(option, "use_sequence_parallel") ? ", by sequence" : "")
                 .text);
    add_field(&table, "Expert parallel", option, "expert_model_parallel_size");
    add_field(&table, "Micro batch", option, "micro_batch_size");
    add_shape(&table, config, option);
    table_flush(&table);
}

static void add_target(struct table *table, const json_t *target)
{
    add_field(table, "Base model", target, "base_model");
    add_line(table, PLAIN, "Parameters",
             shape_format_count(json_int_at(target, "num_parameters")).text);
    add_field(table, "Precision", target, "precision");
    add_field(table, "Path", target, "model_path");
    add_field(table, "URI", target, "model_uri");
    add_field(table, "Hub", target, "hf_endpoint");
    add_field(table, "Tokenizer", target, "tokenizer");
    add_line(table, PLAIN, "Enabled", json_flag_at(target, "enabled") ? "yes" : "no");
}

void catalog_print(enum catalog_kind kind, const json_t *entry)
{
    auto_free char *name = catalog_shown_name(entry);
    auto_free char *target = catalog_shown_name(json_at(entry, "target"));
    const json_t *options = json_at(entry, "training_options");
    struct table table = {.n_columns = 2};

    add_line(&table, PLAIN, kind == CATALOG_TARGET ? "Target" : "Config", name);
    add_field(&table, "Description", entry, "description");
    add_line(&table, PLAIN, "Target", target);
    if (json_int_at(entry, "max_seq_length") > 0)
        add_field(&table, "Sequence length", entry, "max_seq_length");
    add_field(&table, "Precision", entry, "training_precision");
    add_field(&table, "Prompt template", entry, "prompt_template");
    if (kind == CATALOG_TARGET)
        add_target(&table, entry);
    else if (!json_array_size(options))
        add_shape(&table, entry, NULL);
    add_field(&table, "Custom fields", entry, "custom_fields");
    add_field(&table, "Updated", entry, "updated_at");
    table_flush(&table);
    for (size_t i = 0; i < json_array_size(options); i++)
        print_option(entry, json_array_get(options, i));
}

static void add_target_row(struct table *table, const char *name, const json_t *target)
{
    bool enabled = json_flag_at(target, "enabled");

    table_add(table, PLAIN, "%s", name);
    table_add(table, PLAIN, "%s", shape_format_count(json_int_at(target, "num_parameters")).text);
    table_add(table, PLAIN, "%s", json_text_at(target, "precision"));
    table_add(table, enabled ? PLAIN : RED, "%s", enabled ? "yes" : "no");
    table_add(
        table, PLAIN, "%s",
        json_text_at(target, *json_text_at(target, "model_path") ? "model_path" : "model_uri"));
}

static void add_config_row(struct table *table, const char *name, const json_t *config,
                           const json_t *option)
{
    auto_spec struct spec spec = spec_of(config, option);
    const struct resources *resources = &spec.resources;
    const int64_t *cpu = bounds_stated(&resources->cpu_millis);
    const int64_t *memory = bounds_stated(&resources->memory_bytes);
    const char *reason = json_text_at(option ?: config, "reason");

    table_add(table, PLAIN, "%s", name);
    table_add(table, PLAIN, "%s", option ? config_option_name(option).text : "-");
    table_add(table, PLAIN, "%s",
              resources->gpu.count > 0 ? gpu_request_summary(&resources->gpu).text : "-");
    table_add(table, PLAIN, "%s", cpu ? quantity_format_cpu(*cpu).text : "-");
    table_add(table, PLAIN, "%s", memory ? quantity_format_bytes(*memory).text : "-");
    table_add(table, PLAIN, "%" PRId64, resources_nodes(resources));
    if (*reason)
        table_add(table, RED, "cannot run here: %s", reason);
    else
        table_add(table, PLAIN, "%s", json_text_at(config, "description"));
}

void catalog_print_list(enum catalog_kind kind, const json_t *entries)
{
    struct table table = {0};

    if (!json_array_size(entries)) {
        output_line("No %ss. Admins make them with: gpuslice %s create", catalog_kind_name(kind),
                    catalog_kind_name(kind));
        return;
    }
    table_head(&table, kind == CATALOG_TARGET ? "TARGET\t>PARAMETERS\tPRECISION\tENABLED\tMODEL"
                                              : "CONFIG\tOPTION\tGPU\tCPU\tMEMORY\tNODES\tNOTE");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i),
                     *options = json_at(entry, "training_options");
        auto_free char *name = catalog_shown_name(entry);

        if (kind == CATALOG_TARGET)
            add_target_row(&table, name, entry);
        for (size_t j = 0; kind == CATALOG_CONFIG && (j == 0 || j < json_array_size(options)); j++)
            add_config_row(&table, name, entry, json_array_get(options, j));
    }
    table_flush(&table);
}

void catalog_print_outcome(enum catalog_kind kind, const json_t *entry, const char *verb)
{
    auto_free char *name = catalog_shown_name(entry);

    if (*json_text_at(entry, "warning_message"))
        output_note("warning: %s: %s", name, json_text_at(entry, "warning_message"));
    if (kind == CATALOG_TARGET || json_array_size(json_at(entry, "training_options"))) {
        output_line("%s the %s %s.", verb, catalog_kind_name(kind), name);
        return;
    }

    auto_free char *flags = catalog_resource_flags(entry, NULL);

    output_line("%s the config %s: %s", verb, name, flags);
}
