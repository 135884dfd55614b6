/* The keys that the table of fields describes, however they are spelt. */
#include "model/manifest/private.h"

#include "model/workload.h"

#include <ctype.h>

/* "workingDir" and "working-dir" give "working_dir". */
static struct word api_spelling(const char *key)
{
    struct word name = {""};
    size_t length = 0;

    for (const char *c = key; *c && length < sizeof(name.text) - 2; c++) {
        if (c > key && isupper((unsigned char)*c) && islower((unsigned char)c[-1]))
            name.text[length++] = '_';
        name.text[length++] = (char)(*c == '-' ? '_' : tolower((unsigned char)*c));
    }
    return name;
}

struct setting setting_of(const struct entry *entry, const char *where)
{
    static const char *const synonyms[][2] = {
        {"backoff_limit", "retries"}, {"environment", "env"},
        {"workdir", "working_dir"},   {"port", "ports"},
        {"volume", "volumes"},        {"profile", "mig_profile"},
    };
    struct setting setting = {entry->key, entry->value, api_spelling(entry->key->text),
                              word_format("%s%s%s", where, *where ? "." : "", entry->key->text)};

    for (size_t i = 0; i < ARRAY_LEN(synonyms); i++)
        if (text_equal(setting.name.text, synonyms[i][0]))
            setting.name = word_format("%s", synonyms[i][1]);
    return setting;
}

int setting_blame(struct reader *reader, const struct setting *setting, const struct item *value)
{
    const char *text = value->text ? value->text : "";

    error_set_prefix(reader->err, "%s%s%.100s: ", setting->spelling.text, *text ? " " : "", text);
    return place_prefix(reader->err, value->place);
}

int setting_text(struct reader *reader, const struct setting *setting, const char **ret_text)
{
    *ret_text = setting_is_stated(setting) ? setting->value->text : NULL;
    if (setting_is_stated(setting) && !*ret_text)
        return setting_refuse(reader, setting, "expected a single value.");
    return 0;
}

int setting_read(struct reader *reader, const struct setting *setting, const char *parent)
{
    struct word path = word_format("%s%s", parent, setting->name.text);
    const struct item *value = setting->value;
    struct spec_key key;

    if (!value)
        return 0;
    /* A template's variable was not set. A made-up name would hide that. */
    if (value->text && !*value->text && text_equal(path.text, "name"))
        return setting_refuse(reader, setting, "this is empty. Give a name, or leave the key out.");
    if (value->kind == ITEM_NULL || !spec_key_find(parent, setting->name.text, &key))
        return 0;
    if (key.is_group)
        origin_add(reader->manifest, path.text, setting->spelling.text, setting->key->place, NULL);
    if (key.is_group && value->kind == ITEM_MAP)
        return key.field && key.field->kind == FIELD_GPU
                   ? gpu_read(reader, setting)
                   : fields_read(reader, value, setting->spelling.text,
                                 word_format("%s.", path.text).text, (struct special_keys){0});
    if (key.field && key.field->kind == FIELD_LIST)
        return list_read(reader, setting, key.field);

    if (!key.field)
        return setting_refuse(
            reader, setting,
            "expected fields, indented below it and with a space after each colon.");
    if (value->kind == ITEM_LIST && text_equal(path.text, "array"))
        return setting_refuse(reader, setting, "write the indexes without brackets: 1,3,10-12.");

    auto_json json_t *json =
        key.field->holds_json ? item_to_typed_json(value) : item_to_json(value);

    if (spec_key_read(key, reader->spec, json, reader->err) < 0)
        return setting_blame(reader, setting, value);
    origin_add(reader->manifest, key.field->path, setting->spelling.text, value->place, NULL);
    return 0;
}

static int refuse_unknown(struct reader *reader, const struct setting *setting, const char *where,
                          const char *parent, struct special_keys special)
{
    const char *name = setting->name.text, *written = setting->key->text;
    struct word singular = word_format("%.*s", (int)strlen(name) - text_ends_with(name, "s"), name);
    auto_strv struct strv known = {0};
    struct spec_key key;

    for (size_t i = 0; special.names && special.names[i]; i++)
        if (!parent || !spec_key_find(parent, special.names[i], &key))
            strv_add(&known, special.names[i]);
    if (parent)
        spec_key_list(parent, &known);
    if (parent && !*parent && spec_key_find("resources.", singular.text, &key))
        return place_refuse(reader->err, setting->key->place,
                            "unknown field \"%s\"%s%s. Did you mean \"%s\", under \"resources\"?",
                            written, *where ? " in " : "", where, singular.text);
    if (text_equal(parent, "resources.") &&
        (text_equal(singular.text, "request") || text_equal(singular.text, "limit")))
        return place_refuse(
            reader->err, setting->key->place,
            "unknown field \"%s\" in %s. It goes below each of gpu, cpu and memory, "
            "as in \"memory: {%s: 4Gi}\".",
            written, where, singular.text);
    if (!parent && spec_key_find("", name, &key))
        return place_refuse(reader->err, setting->key->place,
                            "unknown field \"%s\" in %s. It belongs under \"spec\".", written,
                            where);
    spec_key_refuse(written, where, &known, reader->err);
    return place_prefix(reader->err, setting->key->place);
}

static struct setting *find_special(struct special_keys special, const char *name)
{
    for (size_t i = 0; special.names && special.names[i]; i++)
        if (text_equal(api_spelling(special.names[i]).text, name))
            return &special.found[i];
    return NULL;
}

static bool is_passed_over(const struct reader *reader, const struct setting *setting,
                           const char *where)
{
    const char *written = setting->key->text;

    if (key_is_for_anchors(written))
        return true;
    for (const char *const *key = workload_status_keys; *key; key++)
        if (reader->manifest->printed && !*where && text_equal(*key, written))
            return true;
    return false;
}

/* Without a `parent`, there are only the special keys. */
int fields_read(struct reader *reader, const struct item *map, const char *where,
                const char *parent, struct special_keys special)
{
    auto_json json_t *lines = json_object();

    for (size_t i = 0; i < map->count; i++) {
        struct setting setting = setting_of(&map->entries[i], where);
        struct setting *slot = find_special(special, setting.name.text);
        int earlier = slot && slot->key
                          ? slot->key->place.line
                          : (int)json_integer_value(json_object_get(lines, setting.name.text));
        struct spec_key key;

        if (!slot && is_passed_over(reader, &setting, where))
            continue;
        if (!slot && !(parent && spec_key_find(parent, setting.name.text, &key)))
            return refuse_unknown(reader, &setting, where, parent, special);
        if (earlier)
            return place_refuse(reader->err, setting.key->place,
                                "\"%s\" repeats what line %d states. Keep one.", setting.key->text,
                                earlier);
        json_object_set_new(lines, setting.name.text, json_integer(setting.key->place.line));
        if (slot)
            *slot = setting;
        else if (setting_read(reader, &setting, parent) < 0)
            return error_result(reader->err);
    }
    return 0;
}
