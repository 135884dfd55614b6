/* The schemas of a workload's fields and of the settings, from their tables. */
#include "api/openapi/private.h"
#include "model/settings.h"
#include "model/spec_json.h"

static json_t *choice_of(const char *const *choices, size_t most)
{
    json_t *names = json_array();

    for (size_t i = 0; i < most && choices[i]; i++)
        json_array_append_new(names, json_string(choices[i]));
    return json_pack("{ss so}", "type", "string", "enum", names);
}

static json_t *number_within(int64_t least, int64_t most)
{
    json_t *schema = json_pack("{ss sI}", "type", "integer", "minimum", (json_int_t)least);

    /* Readers that keep numbers as doubles would change a larger one. */
    if (most < (1LL << 53))
        json_put(schema, "maximum", json_integer(most));
    return schema;
}

/* Null means unstated. */
static json_t *value_of(const struct field *field)
{
    json_t *schema;

    if (field->holds_json)
        return json_pack("{s[sss]}", "type", "object", "array", "null");
    switch (field->kind) {
    case FIELD_SWITCH:
        return json_pack("{ss}", "type", "boolean");
    case FIELD_LIST:
        return json_pack("{s[ss] ss}", "type", "array", "null", "items", "Bytes");
    case FIELD_TEXT:
        return json_pack("{s[s {ss}]}", "anyOf", "Bytes", "type", "null");
    case FIELD_CHOICE:
        schema = choice_of(field->choices, ARRAY_LEN(field->choices));
        json_array_append_new(json_at(schema, "enum"), json_null());
        break;
    case FIELD_SIGNAL:
        schema = json_pack("{ss}", "type", "string");
        break;
    case FIELD_PORTION:
        schema = json_pack("{ss sf si}", "type", "number", "minimum", 0.001, "maximum", 1);
        break;
    default:
        schema = number_within(field->kind == FIELD_PERCENT, field_largest(field));
    }
    json_put(schema, "type", json_pack("[O s]", json_at(schema, "type"), "null"));
    return schema;
}

static json_t *described(json_t *taken, const struct field *field)
{
    if (field->flag)
        json_put(taken, "description", json_textf("As `%s`: %s", field->flag, field->help));
    return taken;
}

/* Makes the groups on the way to it. What is sent may have nothing else, and what is shown has all.
 */
static void put_property(json_t *properties, const char *path, bool is_sent, json_t *taken)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        struct word name = word_format("%.*s", (int)(dot - path), path);

        if (!json_at(properties, name.text))
            json_put(properties, name.text,
                     is_sent ? json_pack("{s{} sb}", "properties", "additionalProperties", false)
                             : json_pack("{s{} s[]}", "properties", "optional"));
        properties = json_at(json_at(properties, name.text), "properties");
    }
    json_put(properties, path, taken);
}

static void put_sent(json_t *properties, const struct field *field, const char *path)
{
    const char *unit = spec_unit_suffix(field);
    const char *dot = strrchr(path, '.');
    struct word plain = word_format("%.*s", (int)(strlen(path) - strlen(unit)), path);

    put_property(properties, path, true, described(value_of(field), field));
    if (*unit)
        put_property(properties, plain.text, true,
                     json_textf("Quantity? In place of `%s`", dot ? dot + 1 : path));
}

/* `group` is a path with its dot, or "" for all but the resources, which have their own schemas. */
static json_t *spec_properties(const char *group, bool is_sent, bool only_free)
{
    json_t *properties = json_object();

    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        const char *path = text_after(field->path, group);

        if (!path || text_after(path, "resources.") || field->kind == FIELD_GPU ||
            (only_free && !field->changes_freely))
            continue;
        if (is_sent && !only_free)
            put_sent(properties, field, path);
        else if (is_sent || !(field->input_only || field->unlisted))
            put_property(properties, path, is_sent, described(value_of(field), field));
    }
    return properties;
}

/* "gpu": "A100:2" and "memory": "4Gi" stand for their groups. */
static json_t *sent_resources(void)
{
    json_t *properties = spec_properties("resources.", true, false), *group;
    const char *name;

    json_object_foreach(properties, name, group) {
        struct spec_key key;

        if (spec_key_find("resources.", name, &key) && key.is_group && key.field)
            json_object_set_new(properties, name,
                                json_pack("{s[O s]}", "anyOf", group, "Quantity?"));
    }
    return properties;
}

static json_t *setting_properties(bool is_sent)
{
    json_t *properties = json_object();

    for (const struct setting *one = all_settings; one < all_settings + n_settings; one++) {
        json_t *schema = one->secret_url   ? json_pack("{s[ss]}", "type", "string", "null")
                         : one->choices[0] ? choice_of(one->choices, ARRAY_LEN(one->choices))
                                           : number_within(one->least, one->most);

        if (is_sent && one->most)
            schema = json_pack("{s[o s]}", "anyOf", schema, "string With a unit: 10s, 4Gi");
        json_put(schema, "description", json_string(one->help));
        json_put(properties, one->key, schema);
    }
    return properties;
}

json_t *fields_of_schema(const char *name)
{
    if (text_equal(name, "Workload"))
        return spec_properties("", false, false);
    if (text_equal(name, "NewWorkload"))
        return spec_properties("", true, false);
    if (text_equal(name, "WorkloadChange"))
        return spec_properties("", true, true);
    if (text_equal(name, "Resources"))
        return spec_properties("resources.", false, false);
    if (text_equal(name, "NewResources"))
        return sent_resources();
    if (text_equal(name, "Settings") || text_equal(name, "SettingsChange"))
        return setting_properties(text_ends_with(name, "Change"));
    return NULL;
}
