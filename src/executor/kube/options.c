#include "executor/kube/options.h"

#include "base/file.h"
#include "model/document/document.h"
#include "model/gpu_model.h"
#include "model/image.h"
#include "model/label.h"
#include "model/resources.h"
#include "model/url.h"

#include <inttypes.h>

#define DEFAULT_NODE_PATIENCE_MS 60000
#define MAX_POOL_NODES 5000
#define DEFAULT_MAX_PODS 110
#define MAX_CA_BYTES 65536

typedef int text_check(const char *text, struct error *err);

static int check_keys(const struct item *map, const char *const *known, struct error *err)
{
    if (map->kind != ITEM_MAP)
        return place_refuse(err, map->place, "expected keys and values.");
    for (const struct entry *entry = map->entries; entry < map->entries + map->count; entry++) {
        struct suggestion suggestion = {entry->key->text};
        bool is_known = false;

        for (const char *const *key = known; *key; key++) {
            is_known |= text_equal(*key, entry->key->text);
            suggestion_offer(&suggestion, *key);
        }
        if (!is_known)
            return place_refuse(
                err, entry->key->place, "unknown field \"%.100s\".%s", entry->key->text,
                suggestion.best ? word_format(" Did you mean \"%s\"?", suggestion.best).text : "");
    }
    return 0;
}

/* Gives NULL for what is missing, null or empty, as a chart's unset values are. */
static int find(const struct item *map, const char *key, enum item_kind kind,
                const struct item **ret_item, struct error *err)
{
    static const char *const names[] = {
        [ITEM_TEXT] = "a single value", [ITEM_LIST] = "a list", [ITEM_MAP] = "keys and values"};
    const struct entry *entry = map ? item_find(map, key) : NULL;

    *ret_item = NULL;
    if (!entry || entry->value->kind == ITEM_NULL ||
        (entry->value->kind == ITEM_TEXT && !*entry->value->text))
        return 0;
    if (entry->value->kind != kind)
        return place_refuse(err, entry->value->place, "%s: expected %s.", key, names[kind]);
    *ret_item = entry->value;
    return 0;
}

static int check_text(const struct item *item, text_check *check, struct error *err)
{
    if (item->kind != ITEM_TEXT)
        return place_refuse(err, item->place, "expected a single value.");
    return check && check(item->text, err) < 0 ? place_prefix(err, item->place) : 0;
}

static int read_text(const struct item *map, const char *key, text_check *check, char **slot,
                     struct error *err)
{
    const struct item *item;

    if (find(map, key, ITEM_TEXT, &item, err) < 0 || (item && check_text(item, check, err) < 0))
        return error_result(err);
    if (item)
        replace_string(slot, xstrdup(item->text));
    return 0;
}

static int read_number(const struct item *map, const char *key,
                       int (*parse)(const char *, int64_t *, struct error *), int64_t *slot,
                       struct error *err)
{
    const struct item *item;

    if (find(map, key, ITEM_TEXT, &item, err) < 0)
        return error_result(err);
    return item && parse(item->text, slot, err) < 0 ? place_prefix(err, item->place) : 0;
}

/* Adds the texts of a list to an array, or those of a map to an object. */
static int read_texts(const struct item *map, const char *key, text_check *check, json_t *texts,
                      struct error *err)
{
    const struct item *item;

    if (find(map, key, json_is_array(texts) ? ITEM_LIST : ITEM_MAP, &item, err) < 0)
        return error_result(err);
    for (size_t i = 0; item && i < item->count; i++) {
        const struct entry *entry = &item->entries[i];

        if (check_text(entry->value, check, err) < 0)
            return error_result(err);
        if (entry->key)
            json_object_set_new(texts, entry->key->text, json_text(entry->value->text));
        else
            json_array_append_new(texts, json_text(entry->value->text));
    }
    return 0;
}

static int check_taint(const char *text, struct error *err)
{
    struct taint taint;

    return taint_parse(text, &taint, err);
}

static int check_resource(const char *text, struct error *err)
{
    return extended_parse(text).count
               ? 0
               : error_invalid(err,
                               "expected a name with a domain, and a count, as in rdma/hca=1.");
}

static int check_host_path(const char *text, struct error *err)
{
    return *text == '/' ? 0 : error_invalid(err, "expected a full path, perhaps with :ro.");
}

static int parse_max_nodes(const char *text, int64_t *ret_count, struct error *err)
{
    return text_to_count(text, ret_count) && *ret_count <= MAX_POOL_NODES
               ? 0
               : error_invalid(err, "expected a number of nodes, up to %d.", MAX_POOL_NODES);
}

static int read_pool_gpus(const struct item *item, json_t *labels, json_t *offers,
                          struct error *err)
{
    struct gpu_request request = {UNSET, .portion = {UNSET, UNSET}, .memory_bytes = {UNSET, UNSET}};
    int result = gpu_request_parse(&request, item->text, err);
    auto_free char *model = request.model, *profile = request.mig_profile;
    const struct catalog_model *card = result == 0 && model ? gpu_model_find(model) : NULL;

    if (!card || profile || request.count < 0)
        return place_refuse(err, item->place,
                            "gpu: expected a known model and a count, as in \"A100 80G:8\".");

    json_object_set_new(labels, PRODUCT_LABEL, json_string(gpu_model_label(card->nvml_name).text));
    json_object_set_new(labels, MEMORY_LABEL, json_textf("%" PRIu32, card->total_mib));
    json_object_set_new(offers, GPU_RESOURCE, json_integer(request.count));
    return 0;
}

static int read_pool(struct pool *pool, const struct item *map, struct error *err)
{
    static const char *const keys[] = {"name",   "labels", "taints", "max_nodes", "cpu",
                                       "memory", "disk",   "gpu",    "resources", NULL};
    auto_json json_t *resources = json_array();
    int64_t millis = 0, bytes = 0, disk_bytes = 0;
    const struct item *gpu;

    *pool = (struct pool){
        .labels = json_object(),
        .node = json_pack("{s{} s[] sb s{}}", "labels", "taints", "ready", true, "offers"),
        .max_nodes = UNSET};

    json_t *labels = json_at(pool->node, "labels"), *offers = json_at(pool->node, "offers");

    if (check_keys(map, keys, err) < 0 ||
        read_text(map, "name", label_check_object_name, &pool->name, err) < 0 ||
        read_texts(map, "labels", label_check_value, pool->labels, err) < 0 ||
        read_texts(map, "taints", check_taint, json_at(pool->node, "taints"), err) < 0 ||
        read_texts(map, "resources", check_resource, resources, err) < 0 ||
        read_number(map, "max_nodes", parse_max_nodes, &pool->max_nodes, err) < 0 ||
        read_number(map, "cpu", quantity_parse_cpu, &millis, err) < 0 ||
        read_number(map, "memory", quantity_parse_bytes, &bytes, err) < 0 ||
        read_number(map, "disk", quantity_parse_bytes, &disk_bytes, err) < 0 ||
        find(map, "gpu", ITEM_TEXT, &gpu, err) < 0 ||
        (gpu && read_pool_gpus(gpu, labels, offers, err) < 0))
        return error_result(err);
    if (!pool->name || !json_object_size(pool->labels) || pool->max_nodes == UNSET || !millis ||
        !bytes)
        return place_refuse(err, map->place,
                            "a pool needs name, labels, max_nodes, cpu and memory.");
    json_object_update(labels, pool->labels);
    json_put(offers, "cpu", json_integer(millis));
    json_put(offers, "memory", json_integer(bytes));
    json_put(offers, "ephemeral-storage", json_integer(disk_bytes));
    json_put(offers, "pods", json_integer(DEFAULT_MAX_PODS));
    for (size_t i = 0; i < json_array_size(resources); i++) {
        struct extended resource = extended_parse(json_string_value(json_array_get(resources, i)));

        json_object_set_new(offers, resource.name, json_integer(resource.count));
    }
    return 0;
}

static int read_pools(struct kube_options *options, const struct item *map, struct error *err)
{
    const struct item *list;

    if (find(map, "autoscaled_pools", ITEM_LIST, &list, err) < 0)
        return error_result(err);
    options->pools = xcalloc(list ? list->count + 1 : 1, sizeof(*options->pools));
    for (size_t i = 0; list && i < list->count; i++) {
        if (read_pool(&options->pools[options->n_pools++], list->entries[i].value, err) < 0)
            return error_result(err);
        for (size_t j = 0; j < i; j++)
            if (text_equal(options->pools[j].name, options->pools[i].name))
                return place_refuse(err, list->entries[i].value->place,
                                    "there are two pools called %s.", options->pools[i].name);
    }
    return 0;
}

static int read_template(struct kube_options *options, const struct item *map, struct error *err)
{
    static const char *const keys[] = {"metadata", "spec", "apiVersion", "kind", NULL};
    const struct item *item;

    if (find(map, "pod_template", ITEM_MAP, &item, err) < 0 ||
        (item && check_keys(item, keys, err) < 0))
        return error_result(err);
    if (!item)
        return 0;
    json_decref(options->pod_template);
    options->pod_template = item_to_typed_json(item);
    if (json_at(options->pod_template, "spec.nodeName") ||
        json_at(options->pod_template, "spec.affinity.nodeAffinity"))
        return place_refuse(
            err, item->place,
            "pod_template: gpuslice chooses the node. To keep it to some nodes, use nodeSelector.");
    return 0;
}

static int read_authority(struct kube_options *options, const struct item *map, struct error *err)
{
    auto_buf struct buf text = {0};
    const struct item *item;

    if (find(map, "server_ca_file", ITEM_TEXT, &item, err) < 0)
        return error_result(err);

    int result = item ? file_read(AT_FDCWD, item->text, MAX_CA_BYTES, &text) : 0;

    if (result < 0)
        return place_refuse(err, item->place, "cannot read %.500s: %s", item->text,
                            strerror(-result));
    if (item && (!strstr(buf_text(&text), "BEGIN CERTIFICATE") || strstr(text.data, "PRIVATE KEY")))
        return place_refuse(err, item->place,
                            "%.500s must hold certificates and no key, since every job gets it.",
                            item->text);
    options->server_ca = item ? buf_take(&text) : NULL;
    return 0;
}

static int read_all(struct kube_options *options, const struct item *map, struct error *err)
{
    static const char *const keys[] = {"namespace",          "helper_namespace",
                                       "project_namespaces", "image",
                                       "default_image",      "runtime_class",
                                       "device_prefix",      "server_url",
                                       "server_ca_file",     "host_paths",
                                       "pod_template",       "node_patience",
                                       "autoscaled_pools",   NULL};
    auto_json json_t *paths = json_array();

    if ((map && check_keys(map, keys, err) < 0) ||
        read_text(map, "namespace", label_check_object_name, &options->namespace, err) < 0 ||
        read_text(map, "helper_namespace", label_check_object_name, &options->helper_namespace,
                  err) < 0 ||
        read_texts(map, "project_namespaces", label_check_object_name, options->project_namespaces,
                   err) < 0 ||
        read_text(map, "image", image_check, &options->image, err) < 0 ||
        read_text(map, "default_image", image_check, &options->default_image, err) < 0 ||
        read_text(map, "runtime_class", label_check_object_name, &options->runtime_class, err) <
            0 ||
        read_text(map, "device_prefix", NULL, &options->device_prefix, err) < 0 ||
        read_text(map, "server_url", url_check, &options->server_url, err) < 0 ||
        read_texts(map, "host_paths", check_host_path, paths, err) < 0 ||
        read_number(map, "node_patience", quantity_parse_duration, &options->node_patience_ms,
                    err) < 0 ||
        read_authority(options, map, err) < 0 || read_template(options, map, err) < 0)
        return error_result(err);
    json_to_strv(paths, &options->host_paths);
    return read_pools(options, map, err);
}

int kube_options_read(struct kube_options *options, const char *path, struct error *err)
{
    auto_buf struct buf text = {0};
    auto_documents struct documents documents = {0};
    int result = path ? file_read(AT_FDCWD, path, DOCUMENT_MAX_FILE_MIB * MIB, &text) : 0;

    *options = (struct kube_options){.project_namespaces = json_object(),
                                     .pod_template = json_object(),
                                     .node_patience_ms = DEFAULT_NODE_PATIENCE_MS};
    if (result < 0)
        return error_invalid(err, "cannot read %.800s: %s", path, strerror(-result));
    if (documents_read(&documents, path, buf_text(&text), text.length, err) < 0)
        return error_result(err);
    if (documents.list->count > 1)
        return place_refuse(err, documents.list->entries[1].value->place,
                            "the settings are one document.");
    return read_all(options, documents.list->count ? documents.list->entries[0].value : NULL, err);
}

void kube_options_clear(struct kube_options *options)
{
    for (struct pool *pool = options->pools; pool && pool < options->pools + options->n_pools;
         pool++) {
        free(pool->name);
        json_decref(pool->labels);
        json_decref(pool->node);
    }
    free(options->pools);
    free(options->namespace);
    free(options->helper_namespace);
    free(options->image);
    free(options->default_image);
    free(options->runtime_class);
    free(options->device_prefix);
    free(options->server_url);
    free(options->server_ca);
    strv_clear(&options->host_paths);
    json_decref(options->project_namespaces);
    json_decref(options->pod_template);
}

const char *kube_options_namespace(const struct kube_options *options, const char *project)
{
    const char *own = json_string_value(json_object_get(options->project_namespaces, project));

    return own ? own : options->namespace;
}

struct strv kube_options_namespaces(const struct kube_options *options)
{
    struct strv names = {0};
    const char *project;
    json_t *name;

    strv_add(&names, options->namespace);
    json_object_foreach(options->project_namespaces, project, name)
        if (!strv_contains(&names, json_string_value(name)))
            strv_add(&names, json_string_value(name));
    return names;
}

char *pool_node_name(const struct pool *pool, int64_t number)
{
    return xasprintf("%s#%" PRId64, pool->name, number);
}

const struct pool *kube_options_pool_of(const struct kube_options *options, const char *node)
{
    for (size_t i = 0; node && i < options->n_pools; i++) {
        const char *rest = text_after(node, options->pools[i].name);

        if (rest && *rest == '#')
            return &options->pools[i];
    }
    return NULL;
}

bool kube_labels_match(const json_t *labels, const json_t *wanted)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)wanted, key, value)
        if (!json_equal(json_object_get(labels, key), value))
            return false;
    return true;
}
