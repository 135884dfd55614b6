/* Pieces that manifests of every kind are made of. */
#include "executor/kube/manifest/private.h"

#include <ctype.h>

void manifest_label(json_t *object, const char *group, const char *key, json_t *taken)
{
    json_t *metadata = json_at(object, "metadata");

    if (!json_at(metadata, group))
        json_put(metadata, group, json_object());
    json_object_set_new(json_at(metadata, group), key, taken);
}

json_t *manifest_new(const struct site *site, const char *kind, const char *namespace,
                     const char *name, const char *role)
{
    json_t *object = json_pack("{ss ss s{ss ss} s{}}", "apiVersion", "v1", "kind", kind, "metadata",
                               "name", name, "namespace", namespace, "spec");

    manifest_label(object, "labels", "app.kubernetes.io/managed-by", json_string("gpuslice"));
    manifest_label(object, "labels", "gpuslice/role", json_string(role));
    if (site->server_id)
        manifest_label(object, "labels", LABEL_SERVER, json_string(site->server_id));
    return object;
}

/* Our names may end in a dot or a dash, and those of an array's members have brackets. */
static json_t *label_value(const char *name)
{
    struct word value = word_format("%.63s", name);
    size_t length = strlen(value.text);

    for (char *c = value.text; (c = strchr(c, '['));)
        *c = '-';
    while (length && !isalnum((unsigned char)value.text[length - 1]))
        length--;
    return json_stringn(value.text, length);
}

void manifest_add_pairs(json_t *object, const char *group, const struct strv *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        auto_free char *key = xstrdup(pairs->items[i]);
        char *value = strchr(key, '=');

        *value++ = '\0';
        manifest_label(object, group, key, json_text(value));
    }
}

void manifest_add_workload_labels(json_t *object, const struct order *order)
{
    manifest_add_pairs(object, "labels", &order->spec.labels);
    manifest_label(object, "labels", LABEL_WORKLOAD, json_textf("%" PRId64, order->id));
    manifest_label(object, "labels", "gpuslice/name", label_value(order->spec.name));
    manifest_label(object, "labels", "gpuslice/project", label_value(order->spec.project));
    manifest_label(object, "annotations", "gpuslice/owner", json_text(order->owner));
}

void manifest_append(json_t *object, const char *path, json_t *taken)
{
    if (!json_at(object, path))
        json_put(object, path, json_array());
    json_array_append_new(json_at(object, path), taken);
}

json_t *manifest_literal(const char *text)
{
    auto_buf struct buf doubled = {0};

    for (; *text; text++) {
        buf_add(&doubled, text, 1);
        buf_add(&doubled, text, *text == '$');
    }
    return json_text(buf_text(&doubled));
}

void manifest_set_variable(json_t *container, const char *name, const char *value)
{
    json_t *env = json_at(container, "env");

    for (size_t i = json_array_size(env); i--;)
        if (text_equal(json_text_at(json_array_get(env, i), "name"), name))
            json_array_remove(env, i);
    if (value)
        manifest_append(
            container, "env",
            json_pack("{so so}", "name", json_text(name), "value", manifest_literal(value)));
}

void manifest_ask_for(json_t *container, const char *resource, json_t *taken)
{
    static const char *const sides[] = {"resources.requests", "resources.limits"};

    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        if (!json_at(container, sides[i]))
            json_put(container, sides[i], json_object());
        json_object_set(json_at(container, sides[i]), resource, taken);
    }
    json_decref(taken);
}

void manifest_keep_from_autoscaler(json_t *pod)
{
    manifest_label(pod, "annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict",
                   json_string("false"));
    manifest_label(pod, "annotations", "karpenter.sh/do-not-disrupt", json_string("true"));
}

static void overlay(json_t *base, const json_t *ours);

/* Items of one name are one item, except for mounts, where the name is that of the volume. */
static void overlay_list(json_t *base, const json_t *ours)
{
    json_t *item;
    size_t i;

    json_array_foreach(ours, i, item) {
        const char *key = json_at(item, "mountPath") ? "mountPath" : "name";
        json_t *same = json_at(item, key) ? kube_find(base, key, json_text_at(item, key)) : NULL;

        if (same && !json_at(item, "image"))
            json_object_clear(same);
        if (same)
            overlay(same, item);
        else
            json_array_append(base, item);
    }
}

static void overlay(json_t *base, const json_t *ours)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)ours, key, value) {
        json_t *theirs = json_object_get(base, key);

        if (json_is_object(theirs) && json_is_object(value))
            overlay(theirs, value);
        else if (json_is_array(theirs) && json_is_object(json_array_get(value, 0)))
            overlay_list(theirs, value);
        else
            json_object_set(base, key, value);
    }
}

json_t *manifest_over_template(const json_t *template, const json_t *ours)
{
    json_t *merged = json_pack("{ss ss}", "apiVersion", "v1", "kind", "Pod");
    auto_json json_t *copy = json_deep_copy(template);

    json_object_update(merged, copy);
    overlay(merged, ours);
    return merged;
}

json_t *manifest_bytes(int64_t bytes)
{
    if (bytes % GIB == 0)
        return json_textf("%lldGi", bytes / GIB);
    return bytes % MIB == 0 ? json_textf("%lldMi", bytes / MIB) : json_textf("%" PRId64, bytes);
}

struct word manifest_stem(const char *name)
{
    struct word stem = word_format("%.32s", name);

    for (char *c = stem.text; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)tolower(*c) : '-';
    return stem;
}
