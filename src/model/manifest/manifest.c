/* What stands around a workload's fields: lists, apiVersion, kind, metadata and spec. */
#include "model/manifest/private.h"

#include "model/array.h"

#include <strings.h>

#define RUN_AI_VERSION "run.ai/v1"
#define RUN_AI_NAMESPACE_PREFIX "runai-"

/* The special keys of a document. `spec` has the first three. */
enum {
    COMMAND,
    ARGS,
    LABELS,
    API_VERSION,
    KIND,
    METADATA,
    SPEC,
    STATUS,
    N_KEYS
};

static const char *text_at(const struct item *map, const char *key)
{
    const struct entry *entry = item_find(map, key);

    return entry && entry->value->text ? entry->value->text : "";
}

/* Comes first, since every other complaint about a Deployment would mislead. */
static int check_kind(struct reader *reader, const struct item *document)
{
    for (size_t i = 0; i < document->count; i++) {
        struct setting setting = setting_of(&document->entries[i], "");
        const char *text = setting.value->text ? setting.value->text : "";

        if (text_equal(setting.name.text, "kind") && strcasecmp(text, MANIFEST_KIND) != 0)
            return setting_refuse(reader, &setting,
                                  "expected " MANIFEST_KIND ", Target, Config or List.");
        if (!text_equal(setting.name.text, "api_version"))
            continue;
        reader->run_ai = strcasecmp(text, RUN_AI_VERSION) == 0;
        if (!reader->run_ai && strcasecmp(text, MANIFEST_API_VERSION) != 0)
            return setting_refuse(reader, &setting,
                                  "expected " MANIFEST_API_VERSION " or " RUN_AI_VERSION ".");
    }
    return 0;
}

static int read_section(struct reader *reader, const struct setting *section, const char *parent,
                        struct special_keys special)
{
    if (!setting_is_stated(section))
        return 0;
    if (section->value->kind != ITEM_MAP)
        return setting_refuse(reader, section, "expected fields, indented below it.");
    return fields_read(reader, section->value, section->spelling.text, parent, special);
}

static int read_metadata(struct reader *reader, const struct setting *metadata)
{
    static const char *const names[] = {"name",   "project",     "namespace",
                                        "labels", "annotations", NULL};
    struct setting found[ARRAY_LEN(names)] = {0};
    const struct setting *namespace = &found[2];
    const char *project;

    if (read_section(reader, metadata, NULL, (struct special_keys){names, found}) < 0 ||
        setting_read(reader, &found[0], "") < 0 || setting_read(reader, &found[1], "") < 0 ||
        setting_text(reader, namespace, &project) < 0)
        return error_result(reader->err);
    if (!project || reader->spec->project)
        return 0;
    /* Run:ai keeps the project team-a in the namespace runai-team-a. */
    if (reader->run_ai && text_after(project, RUN_AI_NAMESPACE_PREFIX))
        project += strlen(RUN_AI_NAMESPACE_PREFIX);
    reader->spec->project = xstrdup(project);
    origin_add(reader->manifest, "project", namespace->spelling.text, namespace->value->place,
               NULL);
    return 0;
}

/* A view shows the values in effect. Those that only followed from others should go on doing so. */
static void forget_implied(struct gpu_request *gpu)
{
    if (gpu->portion.limit == gpu->portion.request)
        gpu->portion.limit = UNSET;
    if (gpu->memory_bytes.limit == gpu->memory_bytes.request)
        gpu->memory_bytes.limit = UNSET;
    if (gpu->count == 0)
        gpu->count = UNSET;
}

/* "fit[7]" runs again as an array of that one index. */
static void make_member_an_array(struct spec *spec)
{
    size_t length = spec->name && !spec->array ? array_name_length(spec->name) : 0;

    if (!length)
        return;
    spec->array = xstrndup(spec->name + length + 1, strlen(spec->name + length) - 2);
    spec->name[length] = '\0';
}

static int read_workload(struct manifest *manifest, const struct item *document, struct error *err)
{
    static const char *const names[] = {"command",  "args", "labels", "apiVersion", "kind",
                                        "metadata", "spec", "status", NULL};
    static const char *const names_in_spec[] = {"command", "args", "labels", NULL};
    struct setting found[N_KEYS] = {0};
    struct special_keys in_spec = {names_in_spec, found};
    struct reader reader = {manifest, &manifest->spec, .err = err};

    manifest->printed = item_find(document, "id") || item_find(document, "state") ||
                        item_find(document, "created_at");
    if (check_kind(&reader, document) < 0 ||
        fields_read(&reader, document, "", "", (struct special_keys){names, found}) < 0 ||
        read_section(&reader, &found[SPEC], "", in_spec) < 0 ||
        read_metadata(&reader, &found[METADATA]) < 0 ||
        command_read(&reader, &found[COMMAND], &found[ARGS]) < 0)
        return error_result(err);
    if (manifest->printed) {
        forget_implied(&manifest->spec.resources.gpu);
        make_member_an_array(&manifest->spec);
    }
    return 0;
}

static bool only_holds_anchors(const struct item *document)
{
    for (size_t i = 0; i < document->count; i++)
        if (!key_is_for_anchors(document->entries[i].key->text))
            return false;
    return true;
}

static int read_document(struct manifests *manifests, const struct item *document,
                         struct error *err)
{
    const struct entry *items = item_find(document, "items");

    if (text_ends_with(text_at(document, "kind"), "List")) {
        if (!items || items->value->kind != ITEM_LIST)
            return place_refuse(err, document->place, "a List needs a list of \"items\".");
        document = items->value;
    }
    for (size_t i = 0; document->kind == ITEM_LIST && i < document->count; i++)
        if (read_document(manifests, document->entries[i].value, err) < 0)
            return error_result(err);
    if (document->kind == ITEM_TEXT)
        return place_refuse(err, document->place,
                            "expected a workload's fields, such as \"name: train\", with a space "
                            "after each colon.");
    if (document->kind != ITEM_MAP || only_holds_anchors(document))
        return 0;
    if (catalog_recognizes(document))
        return catalog_items_add(&manifests->catalog, document, err);
    if (manifests->count == MANIFEST_MAX_WORKLOADS)
        return place_refuse(err, document->place,
                            "too many workloads. The most is %d; an array can have more members.",
                            MANIFEST_MAX_WORKLOADS);
    manifests->items =
        xreallocarray(manifests->items, manifests->count + 1, sizeof(struct manifest));
    manifests->items[manifests->count] = (struct manifest){spec_empty(), document->place};
    return read_workload(&manifests->items[manifests->count++], document, err);
}

int manifests_read(struct manifests *manifests, const char *file, const char *bytes, size_t length,
                   struct error *err)
{
    auto_documents struct documents documents = {0};
    size_t n_before = manifests->count + manifests->catalog.count;

    if (documents_read(&documents, file, bytes, length, err) < 0 ||
        read_document(manifests, documents.list, err) < 0)
        return error_result(err);
    return manifests->count + manifests->catalog.count > n_before
               ? 0
               : error_refuse(err, ENODATA, "%s holds no workload.", file);
}

void manifests_clear(struct manifests *manifests)
{
    for (size_t i = 0; i < manifests->count; i++) {
        spec_clear(&manifests->items[i].spec);
        origins_clear(&manifests->items[i]);
    }
    free(manifests->items);
    catalog_items_clear(&manifests->catalog);
    *manifests = (struct manifests){0};
}
