#include "base/json.h"

#include "base/file.h"
#include "base/text.h"

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void *allocate(size_t size)
{
    return xreallocarray(NULL, size, 1);
}

void json_setup(void)
{
    json_set_alloc_funcs(allocate, free);
}

int json_parse(const char *text, size_t length, json_t **ret_value, struct error *err)
{
    json_error_t problem;
    json_t *value = json_loadb(text ? text : "", length, JSON_REJECT_DUPLICATES, &problem);

    if (!value)
        return error_invalid(err, "invalid JSON at line %d, column %d: %s", problem.line,
                             problem.column, problem.text);
    *ret_value = value;
    return 0;
}

json_t *json_read_file(int dir_fd, const char *name, size_t max_bytes)
{
    auto_buf struct buf text = {0};
    json_t *value = NULL;
    struct error ignored;

    if (file_read(dir_fd, name, max_bytes, &text) == 0)
        json_parse(text.data, text.length, &value, &ignored);
    return value;
}

char *json_compact(const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

    /* The very largest numbers are rounded up to what cannot be read again. */
    if (text && strstr(text, "1.79769313486232e308"))
        replace_string(&text, json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));
    if (!text)
        abort();
    return text;
}

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    if (text_is_utf8(text))
        return json_string_nocheck(text);

    auto_buf struct buf escaped = {0};

    text_add_utf8(&escaped, text);
    return json_string(buf_text(&escaped));
}

json_t *json_textf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    auto_free char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return json_text(text);
}

json_t *json_base64(const char *bytes)
{
    auto_buf struct buf encoded = {0};
    unsigned bits = 0, held = 0;

    for (; *bytes; bytes++) {
        bits = bits << 8 | (unsigned char)*bytes;
        for (held += 8; held >= 6; held -= 6)
            buf_add(&encoded, &base64_digits[bits >> (held - 6) & 63], 1);
    }
    if (held)
        buf_add(&encoded, &base64_digits[bits << (6 - held) & 63], 1);
    buf_add(&encoded, "==", -encoded.length % 4);
    return json_string(buf_text(&encoded));
}

json_t *json_bytes(const char *bytes)
{
    return !bytes || text_is_utf8(bytes) ? json_text(bytes)
                                         : json_pack("{so}", "base64", json_base64(bytes));
}

char *json_to_bytes(const json_t *value)
{
    if (json_is_string(value))
        return xstrdup(json_string_value(value));

    const char *encoded = json_string_value(json_object_get(value, "base64"));
    auto_buf struct buf bytes = {0};
    unsigned bits = 0, held = 0;

    if (!encoded || json_object_size(value) != 1)
        return NULL;
    for (; encoded[strspn(encoded, "=")]; encoded++) {
        const char *digit = strchr(base64_digits, *encoded);

        if (!digit)
            return NULL;
        bits = bits << 6 | (unsigned)(digit - base64_digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            unsigned char byte = bits >> held;
            if (!byte)
                return NULL;
            buf_add(&bytes, &byte, 1);
        }
    }
    return buf_take(&bytes);
}

json_t *json_from_strv(const struct strv *list)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_bytes(list->items[i]));
    return array;
}

bool json_to_strv(const json_t *array, struct strv *list)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        char *bytes = json_to_bytes(json_array_get(array, i));

        if (!bytes)
            return false;
        strv_take(list, bytes);
    }
    return json_is_array(array);
}

json_t *json_optional(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

json_t *json_at(const json_t *object, const char *path)
{
    struct word key;

    for (const char *dot; object && (dot = strchr(path, '.')); path = dot + 1) {
        size_t length = min_i64(dot - path, sizeof(key.text) - 1);

        memcpy(key.text, path, length);
        key.text[length] = '\0';
        object = json_object_get(object, key.text);
    }
    return json_object_get(object, path);
}

const char *json_text_at(const json_t *object, const char *path)
{
    const char *text = json_string_value(json_at(object, path));

    return text ? text : "";
}

int64_t json_int_at(const json_t *object, const char *path)
{
    const json_t *value = json_at(object, path);

    return json_is_integer(value) ? json_integer_value(value) : -1;
}

bool json_flag_at(const json_t *object, const char *path)
{
    const json_t *value = json_at(object, path);

    return json_is_true(value);
}

void json_put(json_t *object, const char *path, json_t *taken)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        struct word key = word_format("%.*s", (int)(dot - path), path);

        if (!json_object_get(object, key.text))
            json_object_set_new(object, key.text, json_object());
        object = json_object_get(object, key.text);
    }
    json_object_set_new(object, path, taken);
}

bool json_nests_deeper(const json_t *value, int levels)
{
    const char *name;
    json_t *inner;

    if (levels == 0)
        return json_is_object(value) || json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_nests_deeper(json_array_get(value, i), levels - 1))
            return true;
    json_object_foreach((json_t *)value, name, inner)
        if (json_nests_deeper(inner, levels - 1))
            return true;
    return false;
}

size_t json_rough_size(const json_t *value)
{
    size_t bytes = sizeof("null,") + json_string_length(value);
    const char *key;
    json_t *inner;

    json_object_foreach((json_t *)value, key, inner)
        bytes += strlen(key) + json_rough_size(inner);
    for (size_t i = 0; i < json_array_size(value); i++)
        bytes += json_rough_size(json_array_get(value, i));
    return bytes;
}
