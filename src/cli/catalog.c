/* The `target` and `config` commands. */
#include "cli/catalog.h"

#include <event2/http.h>
#include <inttypes.h>

#define ROUTES "/v1/customization/"

static enum catalog_kind kind_of(const struct invocation *call)
{
    return text_after(call->command->name, "target") ? CATALOG_TARGET : CATALOG_CONFIG;
}

char *catalog_path(enum catalog_kind kind, const json_t *document, bool dry_run)
{
    const char *namespace = json_text_at(document, "namespace");
    auto_free char *first =
        evhttp_uriencode(*namespace ? namespace : CATALOG_DEFAULT_NAMESPACE, -1, 0);
    auto_free char *second = evhttp_uriencode(json_text_at(document, "name"), -1, 0);

    return xasprintf(ROUTES "%ss/%s/%s%s", catalog_kind_name(kind), first, second,
                     dry_run ? "?dry_run=true" : "");
}

/* Adds every page to `list`. */
static int list_entries(struct invocation *call, const json_t *filters, json_t *list,
                        struct error *err)
{
    for (int64_t number = 1, n_pages = 1; number <= n_pages; number++) {
        auto_buf struct buf path = {0};
        auto_json json_t *page = NULL;
        const char *name;
        json_t *value;

        buf_printf(&path, ROUTES "%ss?sort=namespace&page_size=1000&page=%" PRId64,
                   catalog_kind_name(kind_of(call)), number);
        json_object_foreach((json_t *)filters, name, value)
            client_add_parameter(&path, word_format("filter%%5B%s%%5D", name).text,
                                 json_string_value(value) ?: "");
        if (client_call(&call->client, "GET", path.data, NULL, &page, err) < 0)
            return error_result(err);
        json_array_extend(list, json_at(page, "data"));
        n_pages = json_int_at(page, "pagination.total_pages");
    }
    return 0;
}

/* As for --config, a bare name may be in any one namespace. */
static int find_entry(struct invocation *call, const char *reference, json_t **ret_entry,
                      struct error *err)
{
    auto_json json_t *named = json_object(), *namesakes = json_array();
    auto_buf struct buf names = {0};

    catalog_set_name(named, reference);
    if (!*json_text_at(named, "name") || strlen(reference) > 2 * (size_t)CATALOG_MAX_NAME_LENGTH)
        return error_invalid(err, "expected NAME or NAMESPACE/NAME, not \"%.100s\".", reference);

    auto_free char *path = catalog_path(kind_of(call), named, false);
    int result = client_call(&call->client, "GET", path, NULL, ret_entry, err);
    struct error ignored;

    if (result != -ENOENT || strchr(reference, '/') ||
        list_entries(call, named, namesakes, &ignored) < 0 || !json_array_size(namesakes))
        return result;
    if (json_array_size(namesakes) == 1) {
        *ret_entry = json_incref(json_array_get(namesakes, 0));
        return 0;
    }
    for (size_t i = 0; i < json_array_size(namesakes); i++)
        buf_join(&names, ", ", json_text_at(json_array_get(namesakes, i), "namespace"));
    return error_invalid(err, "several namespaces have a %s of that name: %s. Say NAMESPACE/%s.",
                         catalog_kind_name(kind_of(call)), names.data, reference);
}

static int save(struct invocation *call, const char *method, const char *path,
                const json_t *document, const char *verb, struct error *err)
{
    auto_json json_t *entry = NULL;

    if (client_call(&call->client, method, path, document, &entry, err) < 0)
        return error_result(err);
    if (!output_data(call->format, entry))
        catalog_print_outcome(kind_of(call), entry, verb);
    return EXIT_DONE;
}

int command_catalog_create(struct invocation *call, struct error *err)
{
    auto_json json_t *document = NULL;

    if (catalog_flags_document(call, &document, err) < 0)
        return error_result(err);
    if (kind_of(call) == CATALOG_TARGET && !json_at(document, "num_parameters"))
        return error_invalid(err, "--params is missing: the model's size, such as 8B.");
    if (kind_of(call) == CATALOG_TARGET && !json_at(document, "precision"))
        return error_invalid(err, "--precision is missing: that of its weights, such as bf16.");
    catalog_set_name(document, call->words.items[0]);
    return save(call, "POST", word_format(ROUTES "%ss", catalog_kind_name(kind_of(call))).text,
                document, "Created", err);
}

int command_catalog_update(struct invocation *call, struct error *err)
{
    auto_json json_t *document = NULL, *entry = NULL;

    if (catalog_flags_document(call, &document, err) < 0)
        return error_result(err);
    if (!json_object_size(document))
        return error_invalid(err, "nothing to change. See: gpuslice %s --help",
                             call->command->name);
    if (find_entry(call, call->words.items[0], &entry, err) < 0)
        return error_result(err);

    auto_free char *path = catalog_path(kind_of(call), entry, false);

    return save(call, "PATCH", path, document, "Updated", err);
}

int command_catalog_delete(struct invocation *call, struct error *err)
{
    auto_json json_t *entries = json_array();

    /* A mistyped name stops it before anything is gone. */
    for (size_t i = 0; i < call->words.count; i++) {
        auto_json json_t *entry = NULL;
        bool repeated = false;

        if (find_entry(call, call->words.items[i], &entry, err) < 0)
            return error_result(err);
        for (size_t j = 0; j < json_array_size(entries); j++)
            repeated |= json_equal(json_at(json_array_get(entries, j), "id"), json_at(entry, "id"));
        if (!repeated)
            json_array_append(entries, entry);
    }
    for (size_t i = 0; i < json_array_size(entries); i++) {
        auto_free char *path = catalog_path(kind_of(call), json_array_get(entries, i), false);
        auto_json json_t *receipt = NULL;

        if (client_call(&call->client, "DELETE", path, NULL, &receipt, err) < 0)
            return error_result(err);
        if (call->format == OUTPUT_TEXT)
            output_line("%s", json_text_at(receipt, "message"));
    }
    output_data(call->format, entries);
    return EXIT_DONE;
}

int command_catalog_describe(struct invocation *call, struct error *err)
{
    auto_json json_t *entry = NULL;

    if (find_entry(call, call->words.items[0], &entry, err) < 0)
        return error_result(err);
    if (!output_data(call->format, entry))
        catalog_print(kind_of(call), entry);
    return EXIT_DONE;
}

int command_catalog_list(struct invocation *call, struct error *err)
{
    auto_json json_t *entries = json_array();
    bool only_runnable = json_object_del(call->fields, "runnable") == 0;

    if (list_entries(call, call->fields, entries, err) < 0)
        return error_result(err);
    for (size_t i = json_array_size(entries); only_runnable && i-- > 0;)
        if (!json_flag_at(json_array_get(entries, i), "runnable"))
            json_array_remove(entries, i);
    if (!output_data(call->format, entries))
        catalog_print_list(kind_of(call), entries);
    return EXIT_DONE;
}
