/* Specs to and from JSON, by the table of fields. */
#include "model/spec_json.h"

#include <strings.h>

const char *spec_unit_suffix(const struct field *field)
{
    switch (field->kind) {
    case FIELD_CPU:
        return "_millis";
    case FIELD_BYTES:
        return "_bytes";
    case FIELD_DURATION:
        return "_ms";
    default:
        return "";
    }
}

/* A number goes through its text, so that the rules for quantities stand in one place. */
static int read_typed(const struct field *field, struct spec *spec, const json_t *value,
                      struct error *err)
{
    auto_free char *text = json_is_number(value) ? json_compact(value) : json_to_bytes(value);

    if (!text)
        return error_invalid(err, "expected a number or a string.");
    return field_set_text(field, spec, text, err);
}

/* Also as a calculation or a template leaves it: 500.0 and "500". */
static int read_whole_number(const struct field *field, struct spec *spec, const json_t *value,
                             struct error *err)
{
    const char *text = json_string_value(value);
    int64_t number = 0;

    if (text && text_to_count(text, &number))
        return field_set_number(field, spec, number, err);

    auto_json json_t *unquoted = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    const json_t *given = unquoted ? unquoted : value;
    double real = json_real_value(given);

    if (json_is_integer(given))
        return field_set_number(field, spec, json_integer_value(given), err);
    if (json_is_real(given) && real > -0x1p53 && real < 0x1p53 && real == (double)(int64_t)real)
        return field_set_number(field, spec, (int64_t)real, err);
    if (!*spec_unit_suffix(field))
        return error_invalid(err, "expected a whole number.");
    return error_invalid(err,
                         "expected a whole number. For a value with a unit, take \"%s\" off "
                         "the key.",
                         spec_unit_suffix(field));
}

int spec_read_switch(bool *slot, const json_t *value, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    const char *text =
        json_is_boolean(value) ? words[json_is_true(value)] : json_string_value(value);

    for (size_t i = 0; text && i < ARRAY_LEN(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *slot = i % 2;
            return 0;
        }
    }
    return error_invalid(err, "expected true or false.");
}

/* Unlike 1.10, a whole number has one spelling only. */
static char *to_text(const json_t *value)
{
    return json_is_integer(value) ? json_compact(value) : json_to_bytes(value);
}

static int read_list(struct strv *list, const json_t *value, struct error *err)
{
    bool several = json_is_array(value);

    for (size_t i = 0; i < (several ? json_array_size(value) : 1); i++) {
        char *text = to_text(several ? json_array_get(value, i) : value);

        if (!text)
            return error_invalid(err, "expected a list of strings.");
        strv_take(list, text);
    }
    return 0;
}

static int read_text(const struct field *field, struct spec *spec, const json_t *value,
                     struct error *err)
{
    auto_free char *text = field->holds_json ? json_compact(value) : to_text(value);

    return text ? field_set_text(field, spec, text, err) : error_invalid(err, "expected a string.");
}

int spec_key_read(struct spec_key key, struct spec *spec, const json_t *value, struct error *err)
{
    const struct field *field = key.field;

    if (!field)
        return error_invalid(err, "expected an object.");
    if (key.typed)
        return read_typed(field, spec, value, err);
    if (field_slot(field, spec) == &spec->command && json_is_string(value))
        return read_text(field_at(spec, &spec->shell_line), spec, value, err);
    switch (field->kind) {
    case FIELD_SWITCH:
        return spec_read_switch(field_slot(field, spec), value, err);
    case FIELD_LIST:
        return read_list(field_slot(field, spec), value, err);
    case FIELD_TEXT:
    case FIELD_CHOICE:
        return read_text(field, spec, value, err);
    case FIELD_GPU:
    case FIELD_SIGNAL:
    case FIELD_PERCENT:
    case FIELD_PORTION:
        return read_typed(field, spec, value, err);
    default:
        return read_whole_number(field, spec, value, err);
    }
}

bool spec_key_find(const char *parent, const char *name, struct spec_key *ret_key)
{
    for (size_t i = 0; i < spec_n_fields && *name && !strchr(name, '.'); i++) {
        const struct field *field = &spec_fields[i];
        const char *rest = text_after(field->path, parent);

        rest = rest ? text_after(rest, name) : NULL;
        if (rest && *rest == '.') {
            /* A group that starts with a quantity can stand for it. */
            bool obvious = *spec_unit_suffix(field) && !strchr(rest + 1, '.');

            *ret_key = (struct spec_key){obvious ? field : NULL, .is_group = true, .typed = true};
            return true;
        }
        if (rest && (!*rest || text_equal(rest, spec_unit_suffix(field)))) {
            *ret_key = (struct spec_key){field, field->kind == FIELD_GPU, *rest != '\0'};
            return true;
        }
    }
    return false;
}

void spec_key_list(const char *parent, struct strv *names)
{
    for (size_t i = 0; i < spec_n_fields; i++) {
        const char *rest = text_after(spec_fields[i].path, parent);

        if (!rest || (spec_fields[i].unlisted && !*parent))
            continue;

        size_t length = strcspn(rest, ".");
        size_t unit = rest[length] ? 0 : strlen(spec_unit_suffix(&spec_fields[i]));
        struct word name = word_format("%.*s", (int)length, rest);

        if (unit)
            strv_take(names, xstrndup(rest, length - unit));
        if (!names->count || !text_equal(names->items[names->count - 1], name.text))
            strv_add(names, name.text);
    }
}

int spec_key_refuse(const char *name, const char *where, const struct strv *known,
                    struct error *err)
{
    struct suggestion suggestion = {.typed = name};
    auto_buf struct buf all = {0};

    for (size_t i = 0; i < known->count; i++) {
        suggestion_offer(&suggestion, known->items[i]);
        buf_join(&all, ", ", known->items[i]);
    }
    error_set(err, true, EINVAL, "unknown field \"%.100s\"%s%s.", name, *where ? " in " : "",
              where);
    if (suggestion.best)
        return error_invalid(err, "%s Did you mean \"%s\"?", err->message, suggestion.best);
    return error_invalid(err, "%s The fields are %s.", err->message, buf_text(&all));
}

static int read_key(struct spec *spec, const char *parent, const char *name, const json_t *value,
                    struct error *err)
{
    struct word path = word_format("%s%s", parent, name), group = word_format("%s.", path.text);
    struct spec_key key;
    const char *inner_name;
    json_t *inner;

    if (!spec_key_find(parent, name, &key)) {
        auto_strv struct strv known = {0};
        auto_free char *where = xstrndup(parent, strlen(parent) - (*parent != '\0'));

        spec_key_list(parent, &known);
        spec_key_refuse(name, where, &known, err);
        return error_blame(err, "%s", path.text);
    }
    if (key.is_group && json_is_object(value)) {
        json_object_foreach((json_t *)value, inner_name, inner)
            if (read_key(spec, group.text, inner_name, inner, err) < 0)
                return error_result(err);
    } else if (!json_is_null(value) && spec_key_read(key, spec, value, err) < 0) {
        error_set_prefix(err, "%s: ", path.text);
        return error_blame(err, "%s", key.field ? key.field->path : path.text);
    }
    return 0;
}

int spec_read(struct spec *spec, const json_t *document, const char *const *other_keys,
              struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(document))
        return error_invalid(err, "a workload must be a JSON object.");
    json_object_foreach((json_t *)document, name, value) {
        const char *const *other = other_keys;

        while (other && *other && !text_equal(*other, name))
            other++;
        if (!(other && *other) && read_key(spec, "", name, value, err) < 0)
            return error_result(err);
    }
    return 0;
}

/* Returns NULL for what is not stated. */
static json_t *field_to_json(const struct field *field, const struct spec *spec)
{
    const void *slot = field_slot(field, spec);

    switch (field->kind) {
    case FIELD_GPU:
        return NULL;
    case FIELD_SWITCH:
        return *(const bool *)slot ? json_true() : NULL;
    case FIELD_TEXT:
        if (field->holds_json && *(char *const *)slot)
            return json_loads(*(char *const *)slot, 0, NULL);
        return *(char *const *)slot ? json_bytes(*(char *const *)slot) : NULL;
    case FIELD_LIST:
        return ((const struct strv *)slot)->count ? json_from_strv(slot) : NULL;
    default:
        break;
    }

    int64_t number = *(const int64_t *)slot;

    if (number == UNSET)
        return NULL;
    if (field->kind == FIELD_CHOICE || field->kind == FIELD_SIGNAL)
        return json_string(field_format_number(field, number).text);
    return field->kind == FIELD_PORTION ? json_real((double)number / PORTION_WHOLE)
                                        : json_integer(number);
}

json_t *spec_to_json(const struct spec *spec)
{
    json_t *document = json_object();

    for (size_t i = 0; i < spec_n_fields; i++) {
        json_t *value = field_to_json(&spec_fields[i], spec);

        if (value)
            json_put(document, spec_fields[i].path, value);
    }
    return document;
}

void spec_show(const struct spec *spec, json_t *document)
{
    struct spec shown = *spec;
    struct gpu_request *gpu = &shown.resources.gpu;

    gpu->portion.limit = bounds_ceiling(gpu->portion);
    gpu->memory_bytes.limit = bounds_ceiling(gpu->memory_bytes);
    for (size_t i = 0; i < spec_n_fields; i++) {
        const struct field *field = &spec_fields[i];

        if (field->input_only || field->unlisted)
            continue;

        json_t *value = field_to_json(field, &shown);

        if (!value)
            value = field->kind == FIELD_SWITCH ? json_false()
                    : field->kind == FIELD_LIST ? json_array()
                                                : json_null();
        json_put(document, field->path, value);
    }
    /* Stands for the unlisted fields that it sets. */
    json_put(document, "interactive",
             json_boolean(spec->type == TYPE_WORKSPACE && spec->terminal.input));
}
