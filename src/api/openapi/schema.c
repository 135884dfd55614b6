/* From the short forms of schemas to JSON Schema. */
#include "api/openapi/private.h"
#include "base/text.h"

#include <ctype.h>

json_t *schema_reference(const char *section, const char *name)
{
    return json_pack("{so}", "$ref", json_textf("#/components/%s/%s", section, name));
}

static json_t *or_null(json_t *taken)
{
    json_t *type = json_object_get(taken, "type");

    if (!type)
        return json_pack("{s[o {ss}]}", "anyOf", taken, "type", "null");
    json_object_set_new(taken, "type", json_pack("[O s]", type, "null"));
    return taken;
}

/* "Alert[]? The latest 20": a type or a schema's name, then a list of them, or null. */
static json_t *expand_line(const char *line)
{
    size_t length = strspn(line, TEXT_ALPHANUMERIC);
    struct word name = word_format("%.*s", (int)length, line);
    const char *rest = line + length;
    json_t *schema = text_equal(name.text, "any")    ? json_object()
                     : isupper((unsigned char)*line) ? schema_reference("schemas", name.text)
                                                     : json_pack("{ss}", "type", name.text);

    for (; *rest && *rest != ' '; rest++) {
        if (*rest == '[')
            schema = json_pack("{ss so}", "type", "array", "items", schema);
        else if (*rest == '?')
            schema = or_null(schema);
    }
    if (*rest)
        json_object_set_new(schema, "description", json_string(rest + 1));
    return schema;
}

static json_t *expand_each(const json_t *sources)
{
    json_t *all = json_is_array(sources) ? json_array() : json_object(), *source;
    const char *name;

    for (size_t i = 0; i < json_array_size(sources); i++)
        json_array_append_new(all, schema_expand(json_array_get(sources, i)));
    json_object_foreach((json_t *)sources, name, source)
        json_object_set_new(all, name, schema_expand(source));
    return all;
}

static json_t *all_but(const json_t *properties, const json_t *optional)
{
    auto_strv struct strv left_out = {0};
    json_t *names = json_array(), *property;
    const char *name;

    json_to_strv(optional, &left_out);
    json_object_foreach((json_t *)properties, name, property)
        if (!strv_contains(&left_out, name))
            json_array_append_new(names, json_string(name));
    return names;
}

json_t *schema_expand(const json_t *source)
{
    if (json_is_string(source))
        return expand_line(json_string_value(source));
    if (!json_is_object(source))
        return json_deep_copy(source);

    const json_t *properties = json_object_get(source, "properties");
    json_t *schema = properties ? json_pack("{ss}", "type", "object") : json_object(), *value;
    const char *key;

    json_object_foreach((json_t *)source, key, value) {
        if (text_equal(key, "optional"))
            json_object_set_new(schema, "required", all_but(properties, value));
        else if (text_equal(key, "properties") || text_ends_with(key, "Of"))
            json_object_set_new(schema, key, expand_each(value));
        else if (text_equal(key, "items") || text_equal(key, "additionalProperties"))
            json_object_set_new(schema, key, schema_expand(value));
        else
            json_object_set(schema, key, value);
    }
    return schema;
}
