#include "model/catalog/file.h"

#include "model/catalog/private.h"
#include "model/manifest/manifest.h"

#include <strings.h>

static const struct entry *find_field(const struct item *map, const char *name)
{
    for (size_t i = 0; map->kind == ITEM_MAP && i < map->count; i++)
        if (catalog_same_key(map->entries[i].key->text, name))
            return &map->entries[i];
    return NULL;
}

/* N_CATALOG_KINDS for any other document. */
static enum catalog_kind kind_of(const struct item *document)
{
    const struct entry *stated = find_field(document, "kind");

    if (!stated)
        return find_field(document, "training_options") ? CATALOG_CONFIG
               : find_field(document, "num_parameters") ? CATALOG_TARGET
                                                        : N_CATALOG_KINDS;

    const char *text = stated->value->text ?: "";
    enum catalog_kind kind = 0;

    while (kind < N_CATALOG_KINDS &&
           strcasecmp(text_after(text, "Customization") ?: text, catalog_kind_name(kind)) != 0)
        kind++;
    return kind;
}

bool catalog_recognizes(const struct item *document)
{
    return kind_of(document) != N_CATALOG_KINDS;
}

/* No field says what type these values have, so the file's own quoting does. */
static bool is_free_form(const char *key)
{
    return catalog_same_key(key, "custom_fields") || catalog_same_key(key, "dataset_schemas") ||
           catalog_same_key(key, "tokenizer");
}

static json_t *convert(const struct item *value, const char *path, json_t *places);

static json_t *convert_entry(const struct entry *entry, const char *path, json_t *places)
{
    struct place place = (entry->key ?: entry->value)->place;

    if (strlen(path) < sizeof((struct error){0}.field))
        json_object_set_new(places, path, json_pack("[ii]", place.line, place.column));
    if (entry->key && is_free_form(entry->key->text))
        return item_to_typed_json(entry->value);
    return convert(entry->value, path, places);
}

static json_t *convert(const struct item *value, const char *path, json_t *places)
{
    if (value->kind != ITEM_MAP && value->kind != ITEM_LIST)
        return item_to_json(value);

    json_t *result = value->kind == ITEM_MAP ? json_object() : json_array();

    for (size_t i = 0; i < value->count; i++) {
        const struct entry *entry = &value->entries[i];
        struct word inner = entry->key ? word_format("%s.%s", path, entry->key->text)
                                       : word_format("%s[%zu]", path, i);

        if (entry->key)
            json_object_set_new(result, entry->key->text, convert_entry(entry, inner.text, places));
        else
            json_array_append_new(result, convert_entry(entry, inner.text, places));
    }
    return result;
}

/* The fields may stand at the top, or in "metadata" and "spec". */
static int read_fields(struct catalog_item *item, const struct item *map, bool top,
                       struct error *err)
{
    for (const struct entry *entry = map->entries; entry < map->entries + map->count; entry++) {
        const char *key = entry->key->text;
        struct place place = entry->key->place;

        if (top && catalog_same_key(key, "apiVersion") &&
            strcasecmp(entry->value->text ?: "", MANIFEST_API_VERSION) != 0)
            return place_refuse(err, place, "%s: expected " MANIFEST_API_VERSION ".", key);
        if (key_is_for_anchors(key) ||
            (top && (catalog_same_key(key, "apiVersion") || catalog_same_key(key, "kind"))))
            continue;
        if (top && (catalog_same_key(key, "metadata") || catalog_same_key(key, "spec"))) {
            if (entry->value->kind != ITEM_MAP)
                return place_refuse(err, place, "%s: expected fields, indented below it.", key);
            if (read_fields(item, entry->value, false, err) < 0)
                return error_result(err);
        } else if (json_object_get(item->document, key)) {
            return place_refuse(err, place, "%.100s is given twice.", key);
        } else {
            json_object_set_new(item->document, key, convert_entry(entry, key, item->places));
        }
    }
    return 0;
}

void catalog_set_name(json_t *document, const char *reference)
{
    const char *slash = strchr(reference, '/');

    if (slash)
        json_put(document, "namespace", json_textf("%.*s", (int)(slash - reference), reference));
    json_put(document, "name", json_text(slash ? slash + 1 : reference));
}

static int check_item(struct catalog_item *item, struct error *err)
{
    auto_free char *reference = xstrdup(json_text_at(item->document, "name"));
    auto_json json_t *entry = NULL;

    if (*reference && !json_at(item->document, "namespace"))
        catalog_set_name(item->document, reference);
    if (catalog_read(item->kind, NULL, item->document, &entry, err) < 0)
        return error_result(err);
    if (!*reference)
        return error_invalid(err, "a %s in a file needs a \"name\".",
                             catalog_kind_name(item->kind));
    if (!*json_text_at(item->document, "namespace"))
        json_object_set(item->document, "namespace", json_at(entry, "namespace"));
    return 0;
}

static bool are_namesakes(const struct catalog_item *a, const struct catalog_item *b)
{
    return a->kind == b->kind &&
           json_equal(json_at(a->document, "name"), json_at(b->document, "name")) &&
           json_equal(json_at(a->document, "namespace"), json_at(b->document, "namespace"));
}

int catalog_items_add(struct catalog_items *items, const struct item *document, struct error *err)
{
    if (items->count == CATALOG_MAX_ENTRIES)
        return place_refuse(err, document->place, "too many targets and configs. The most is %d.",
                            CATALOG_MAX_ENTRIES);
    items->items = xreallocarray(items->items, items->count + 1, sizeof(*items->items));

    struct catalog_item *item = &items->items[items->count++];

    *item = (struct catalog_item){kind_of(document), json_object(), document->place, json_object()};
    if (read_fields(item, document, true, err) < 0)
        return error_result(err);
    if (check_item(item, err) < 0)
        return catalog_item_locate(item, err);
    for (const struct catalog_item *other = items->items; other < item; other++)
        if (are_namesakes(other, item))
            return place_refuse(err, item->place, "the %s %s is given twice: also at %s:%d.",
                                catalog_kind_name(item->kind), json_text_at(item->document, "name"),
                                other->place.file, other->place.line);
    return 0;
}

void catalog_items_clear(struct catalog_items *items)
{
    for (size_t i = 0; i < items->count; i++) {
        json_decref(items->items[i].document);
        json_decref(items->items[i].places);
    }
    free(items->items);
    *items = (struct catalog_items){0};
}

static const json_t *find_place(json_t *places, const char *wanted)
{
    const char *path;
    json_t *place;

    json_object_foreach(places, path, place)
        if (catalog_same_key(path, wanted))
            return place;
    return NULL;
}

int catalog_item_locate(const struct catalog_item *item, struct error *err)
{
    struct word path = word_format("%s", err->field);
    struct place place = item->place;
    const json_t *found = NULL;

    /* A field that is missing is blamed on what should hold it. */
    for (size_t length = strlen(path.text); length && !found; length--) {
        if (path.text[length] && !strchr(".[", path.text[length]))
            continue;
        path.text[length] = '\0';
        found = find_place(item->places, path.text);
    }
    if (found) {
        place.line = (int)json_integer_value(json_array_get(found, 0));
        place.column = (int)json_integer_value(json_array_get(found, 1));
    }
    return place_prefix(err, place);
}
