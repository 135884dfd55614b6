/* Reading objects by tables of keys. Numbers and switches may come as text, as YAML gives them. */
#include "model/catalog/private.h"
#include "model/spec_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define MAX_NAMESPACE_LENGTH 63

int keys_blame(struct error *err, const char *step)
{
    struct word rest = word_format("%s", err->field);

    return error_blame(err, "%s%s%s", step, *rest.text && *rest.text != '[' ? "." : "", rest.text);
}

int keys_explain(struct error *err)
{
    return *err->field ? error_prefix(err, "%s: ", err->field) : error_result(err);
}

int value_text(const json_t *value, json_t **ret_value, struct error *err)
{
    if (!json_is_string(value) && !json_is_integer(value))
        return error_invalid(err, "expected a string.");
    *ret_value = json_is_string(value)
                     ? json_incref((json_t *)value)
                     : json_textf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return 0;
}

int value_switch(const json_t *value, json_t **ret_value, struct error *err)
{
    bool on = false;

    if (spec_read_switch(&on, value, err) < 0)
        return error_result(err);
    *ret_value = json_boolean(on);
    return 0;
}

int value_object(const json_t *value, json_t **ret_value, struct error *err)
{
    if (!json_is_object(value))
        return error_invalid(err, "expected an object.");
    if (json_nests_deeper(value, MAX_FREE_DEPTH))
        return error_invalid(err, "nested more than %d deep.", MAX_FREE_DEPTH);
    *ret_value = json_deep_copy(value);
    return 0;
}

int value_text_map(const json_t *value, json_t **ret_value, struct error *err)
{
    auto_json json_t *map = json_object();
    const char *name;
    json_t *given;

    if (!json_is_object(value))
        return error_invalid(err, "expected an object of strings.");
    json_object_foreach((json_t *)value, name, given) {
        auto_free char *text = json_is_string(given) ? json_to_bytes(given) : json_compact(given);

        if (json_is_object(given) || json_is_array(given) || json_is_null(given))
            return error_invalid(err, "expected a string for \"%.100s\".", name);
        json_object_set_new(map, name, json_string(text));
    }
    *ret_value = take_ptr(&map);
    return 0;
}

static int check_word(const char *text, const char *marks, size_t most, struct error *err)
{
    size_t length = strlen(text);

    if (length == 0 || length > most)
        return error_invalid(err, "expected 1 to %zu characters, not %zu.", most, length);
    for (const char *c = text; *c; c++)
        if (!strchr(TEXT_ALPHANUMERIC, *c) && (c == text || !strchr(marks, *c)))
            return error_invalid(err,
                                 "\"%s\" must start with a letter or digit, and hold only those "
                                 "and any of %s",
                                 text, marks);
    return 0;
}

static int read_word(const json_t *value, const char *marks, size_t most, json_t **ret_value,
                     struct error *err)
{
    auto_json json_t *text = NULL;

    if (value_text(value, &text, err) < 0 ||
        check_word(json_string_value(text), marks, most, err) < 0)
        return error_result(err);
    *ret_value = take_ptr(&text);
    return 0;
}

int value_name(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_word(value, "._-@+:", CATALOG_MAX_NAME_LENGTH, ret_value, err);
}

int value_namespace(const json_t *value, json_t **ret_value, struct error *err)
{
    return read_word(value, "._-", MAX_NAMESPACE_LENGTH, ret_value, err);
}

/* Also 8e9 and 1_000, as counts of parameters are written. */
static int read_number(const struct key *key, const json_t *value, json_t **ret_value,
                       struct error *err)
{
    auto_buf struct buf digits = {0};
    double number = json_number_value(value);
    char *end = NULL;

    for (const char *c = json_string_value(value); c && *c; c++)
        if (*c != '_')
            buf_add(&digits, c, 1);
    if (digits.length)
        number = strtod(digits.data, &end);
    if ((!json_is_number(value) && (!end || *end)) ||
        !(number >= (double)key->least && number <= (double)key->most) ||
        number != (double)(int64_t)number)
        return error_invalid(err, "expected a whole number from %" PRId64 " to %" PRId64 ".",
                             key->least, key->most);
    *ret_value = json_integer((int64_t)number);
    return 0;
}

static int read_choice(const struct key *key, const json_t *value, json_t **ret_value,
                       struct error *err)
{
    auto_buf struct buf all = {0};

    for (const char *const *choice = key->choices; *choice; choice++) {
        if (json_is_string(value) && strcasecmp(json_string_value(value), *choice) == 0) {
            *ret_value = json_string(*choice);
            return 0;
        }
        buf_join(&all, choice[1] ? ", " : " or ", *choice);
    }
    return error_invalid(err, "expected %s.", buf_text(&all));
}

static int read_one(const struct key *key, const json_t *value, json_t **ret_value,
                    struct error *err)
{
    if (key->read)
        return key->read(value, ret_value, err);
    if (key->choices)
        return read_choice(key, value, ret_value, err);
    if (!key->members)
        return read_number(key, value, ret_value, err);
    if (keys_read(key->members, value, ret_value, err) < 0)
        return error_result(err);
    return keys_require(key->members, *ret_value, err);
}

static int read_list(const struct key *key, const json_t *value, json_t **ret_list,
                     struct error *err)
{
    bool several = json_is_array(value);

    if (json_array_size(value) > MAX_LIST_ITEMS)
        return error_invalid(err, "the most is %d.", MAX_LIST_ITEMS);
    *ret_list = json_array();
    for (size_t i = 0; i < (several ? json_array_size(value) : 1); i++) {
        auto_json json_t *item = NULL;

        if (read_one(key, several ? json_array_get(value, i) : value, &item, err) < 0)
            return keys_blame(err, word_format("[%zu]", i).text);
        json_array_append(*ret_list, item);
    }
    return 0;
}

bool catalog_same_key(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += *a == '_' || *a == '-';
        b += *b == '_' || *b == '-';
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b) || !*a)
            return !*a && !*b;
    }
}

static const struct key *find_key(const struct key *keys, const char *name, struct error *err)
{
    auto_strv struct strv known = {0};
    struct word several = word_format("%ss", name);

    /* A pod's own spelling is "nodeSelector". */
    for (const struct key *key = keys; key->name; key++)
        if (catalog_same_key(key->name, name) ||
            (key->read == value_selectors && catalog_same_key(key->name, several.text)))
            return key;
    for (const struct key *key = keys; key->name; key++)
        if (key->read || key->choices || key->members || key->most)
            strv_add(&known, key->name);
    spec_key_refuse(name, "", &known, err);
    return NULL;
}

int keys_read(const struct key *keys, const json_t *object, json_t **ret_object, struct error *err)
{
    auto_json json_t *result = json_object();
    const char *name;
    json_t *given;

    if (!json_is_object(object))
        return error_invalid(err, "expected an object.");
    json_object_foreach((json_t *)object, name, given) {
        const struct key *key = find_key(keys, name, err);
        auto_json json_t *value = NULL;

        if (!key)
            return keys_blame(err, name);
        if (!key->read && !key->choices && !key->members && !key->most)
            continue;
        if (json_object_get(result, key->name)) {
            error_set(err, true, EINVAL, "already given, in another spelling.");
            return keys_blame(err, name);
        }
        if (!json_is_null(given) &&
            (key->is_list ? read_list : read_one)(key, given, &value, err) < 0)
            return keys_blame(err, name);
        json_object_set(result, key->name, value ?: json_null());
    }
    *ret_object = take_ptr(&result);
    return 0;
}

int keys_require(const struct key *keys, const json_t *object, struct error *err)
{
    for (const struct key *key = keys; key->name; key++) {
        const json_t *value = json_object_get(object, key->name);

        if (key->required && (!value || json_is_null(value))) {
            error_set(err, true, EINVAL, "this is required.");
            return keys_blame(err, key->name);
        }
    }
    return 0;
}

void keys_merge(json_t *object, const json_t *change)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)change, name, value) {
        if (json_is_null(value))
            json_object_del(object, name);
        else
            json_object_set(object, name, value);
    }
}
