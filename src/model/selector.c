/* Labels and selectors. */
#include "model/label.h"

#include <ctype.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MAX_NAME_LENGTH 63
#define MAX_PREFIX_LENGTH 253

static bool is_name(const char *text, size_t length, size_t max_length)
{
    return length && length <= max_length && strspn(text, NAME_CHARACTERS) >= length &&
           isalnum((unsigned char)text[0]) && isalnum((unsigned char)text[length - 1]);
}

int label_check_key(const char *key, struct error *err)
{
    const char *slash = strchr(key, '/'), *name = slash ? slash + 1 : key;

    if (is_name(name, strlen(name), MAX_NAME_LENGTH) &&
        (!slash || is_name(key, slash - key, MAX_PREFIX_LENGTH)))
        return 0;
    return error_invalid(err,
                         "\"%.100s\" is no key. One has up to 63 letters, digits, \".\", \"_\" and "
                         "\"-\", perhaps after a domain and a slash.",
                         key);
}

int label_check_value(const char *value, struct error *err)
{
    if (!*value || is_name(value, strlen(value), MAX_NAME_LENGTH))
        return 0;
    return error_invalid(
        err,
        "\"%.100s\" is no value. One has up to 63 letters, digits, \".\", \"_\" and "
        "\"-\", and starts and ends with a letter or digit.",
        value);
}

int label_check_object_name(const char *name, struct error *err)
{
    if (is_name(name, strlen(name), MAX_PREFIX_LENGTH) &&
        !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-")])
        return 0;
    return error_invalid(
        err,
        "\"%.100s\" is no name in Kubernetes, which has small letters, digits, \".\" and \"-\".",
        name);
}

static bool skip(const char **text, const char *token)
{
    const char *rest = text_after(*text + strspn(*text, " "), token);

    if (rest)
        *text = rest + strspn(rest, " ");
    return rest;
}

static char *take_word(const char **text)
{
    const char *start = *text + strspn(*text, " ");
    size_t length = strcspn(start, " ,=!<>()");

    *text = start + length;
    return xstrndup(start, length);
}

static int malformed(struct error *err)
{
    return error_invalid(
        err, "expected KEY=VALUE, KEY!=VALUE, \"KEY in (A,B)\", \"KEY notin (A,B)\", KEY or !KEY.");
}

/* Each of these returns whether the requirement is met by the label's value, which may be NULL. */
static int match_value(const char **text, const char *actual, struct error *err)
{
    auto_free char *value = take_word(text);

    return label_check_value(value, err) < 0 ? error_result(err) : text_equal(value, actual);
}

static int match_set(const char **text, const char *actual, struct error *err)
{
    int found = 0;

    if (!skip(text, "("))
        return malformed(err);
    do {
        int result = match_value(text, actual, err);

        if (result < 0)
            return result;
        found |= result;
    } while (skip(text, ","));
    return skip(text, ")") ? found : malformed(err);
}

static int match_number(const char **text, const char *actual, int sign, struct error *err)
{
    auto_free char *word = take_word(text);
    int64_t bound = 0, number = 0;

    if (!text_to_count(word, &bound))
        return error_invalid(err, "< and > need a whole number.");
    return actual && text_to_count(actual, &number) && sign * (number - bound) > 0;
}

static int negated(int result)
{
    return result < 0 ? result : !result;
}

static int match_requirement(const char **text, const json_t *labels, struct error *err)
{
    bool absent = skip(text, "!");
    auto_free char *key = take_word(text);
    const char *actual = json_string_value(json_object_get(labels, key));

    if (label_check_key(key, err) < 0)
        return error_result(err);
    if (absent)
        return !actual;
    if (skip(text, "==") || skip(text, "="))
        return match_value(text, actual, err);
    if (skip(text, "!="))
        return negated(match_value(text, actual, err));
    if (skip(text, "in"))
        return match_set(text, actual, err);
    if (skip(text, "notin"))
        return negated(match_set(text, actual, err));
    if (skip(text, ">"))
        return match_number(text, actual, 1, err);
    return skip(text, "<") ? match_number(text, actual, -1, err) : actual != NULL;
}

int selector_match(const char *selector, const json_t *labels, struct error *err)
{
    int all = 1;

    do {
        int result = match_requirement(&selector, labels, err);

        if (result < 0)
            return result;
        all &= result;
    } while (skip(&selector, ","));
    return selector[strspn(selector, " ")] ? malformed(err) : all;
}

static const char *take_operator(const char **text)
{
    static const char *const spellings[][2] = {{"==", "In"},    {"=", "In"},        {"in", "In"},
                                               {"!=", "NotIn"}, {"notin", "NotIn"}, {">", "Gt"},
                                               {"<", "Lt"}};

    for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
        if (skip(text, spellings[i][0]))
            return spellings[i][1];
    return NULL;
}

static json_t *take_values(const char **text)
{
    json_t *values = json_array();
    bool is_set = skip(text, "(");

    do {
        auto_free char *value = take_word(text);

        json_array_append_new(values, json_string(value));
    } while (is_set && skip(text, ","));
    skip(text, ")");
    return values;
}

void selector_add_expressions(const char *selector, json_t *expressions)
{
    do {
        bool absent = skip(&selector, "!");
        auto_free char *key = take_word(&selector);
        const char *comparison = take_operator(&selector);

        json_array_append_new(expressions,
                              json_pack("{ss ss so*}", "key", key, "operator",
                                        comparison ? comparison
                                        : absent   ? "DoesNotExist"
                                                   : "Exists",
                                        "values", comparison ? take_values(&selector) : NULL));
    } while (skip(&selector, ","));
}
