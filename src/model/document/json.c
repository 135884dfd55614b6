/* JSON, also with comments, trailing commas, or one value after another as jq prints them.
 *
 * libyaml misreads some JSON (surrogate escapes, a leading tab, U+2028 in a string), and jansson
 * keeps neither places nor a number's spelling. So the structure is read here, and strings by
 * jansson. */
#include "model/document/private.h"

#include <ctype.h>
#include <limits.h>

struct scanner {
    struct reading *reading;
    const char *next;
    struct place place;
};

static void advance(struct scanner *scanner, size_t length)
{
    place_advance(&scanner->place, scanner->next, scanner->next + length);
    scanner->next += length;
}

/* Gives the next character that matters. */
static char peek(struct scanner *scanner)
{
    for (size_t length = 1; length; advance(scanner, length)) {
        const char *next = scanner->next;
        const char *end = text_after(next, "/*") ? strstr(next + 2, "*/") : NULL;

        length = end                      ? (size_t)(end + 2 - next)
                 : text_after(next, "//") ? strcspn(next, "\n")
                                          : strspn(next, " \t\n");
    }
    return *scanner->next;
}

static bool take(struct scanner *scanner, char wanted)
{
    bool found = peek(scanner) == wanted;

    advance(scanner, found);
    return found;
}

static struct draft *stuck(struct scanner *scanner, const char *expected)
{
    struct error *err = scanner->reading->err;

    /* No other reading can get further than the end. */
    scanner->reading->stuck = *scanner->next ? scanner->place : (struct place){.line = INT_MAX};
    error_set(err, true, EINVAL, "invalid JSON: expected %s%s.", expected,
              *scanner->next ? "" : ", but the file ends");
    (void)place_prefix(err, scanner->place);
    return NULL;
}

static struct draft *read_string(struct scanner *scanner)
{
    const char *end = scanner->next + 1;
    struct place place = scanner->place;

    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;

    size_t length = end - scanner->next + (*end == '"');
    auto_json json_t *string =
        json_loadb(scanner->next, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    if (!string)
        return stuck(scanner, "a string that ends on its line, with \\\\ for each backslash");
    advance(scanner, length);
    return draft_scalar(scanner->reading, place, json_string_value(string),
                        json_string_length(string));
}

static struct draft *read_literal(struct scanner *scanner)
{
    const char *text = scanner->next;
    struct place place = scanner->place;
    bool number = isdigit((unsigned char)text[*text == '-']);
    size_t length = strspn(text, number ? "0123456789.eE+-" : "aeflnrstu");
    bool null = length == 4 && text_after(text, "null");

    if (!number && !null && !(length == 4 && text_after(text, "true")) &&
        !(length == 5 && text_after(text, "false")))
        return stuck(scanner, "a value");
    advance(scanner, length);

    struct draft *draft = draft_scalar(scanner->reading, place, null ? NULL : text, length);

    if (draft)
        draft->item.bare = true;
    return draft;
}

static struct draft *read_value(struct scanner *scanner);

static struct draft *read_key(struct scanner *scanner)
{
    struct draft *key =
        peek(scanner) == '"' ? read_string(scanner) : stuck(scanner, "a key in double quotes");

    return !key || take(scanner, ':') ? key : stuck(scanner, "a colon after the key");
}

static struct draft *read_collection(struct scanner *scanner, enum item_kind kind)
{
    struct draft *draft = draft_open(scanner->reading, scanner->place, kind);
    char closing = kind == ITEM_MAP ? '}' : ']';

    if (!draft)
        return NULL;
    advance(scanner, 1);
    while (!take(scanner, closing)) {
        const struct draft *key = kind == ITEM_MAP ? read_key(scanner) : NULL;
        const struct draft *value = key || kind == ITEM_LIST ? read_value(scanner) : NULL;

        if (!value || draft_add(scanner->reading, draft, key, value) < 0)
            return NULL;
        if (!take(scanner, ',') && peek(scanner) != closing)
            return stuck(scanner, kind == ITEM_MAP ? "a comma or }" : "a comma or ]");
    }
    draft_close(scanner->reading, draft);
    return draft;
}

static struct draft *read_value(struct scanner *scanner)
{
    switch (peek(scanner)) {
    case '{':
        return read_collection(scanner, ITEM_MAP);
    case '[':
        return read_collection(scanner, ITEM_LIST);
    case '"':
        return read_string(scanner);
    default:
        return read_literal(scanner);
    }
}

int read_json(struct reading *reading, struct draft *list)
{
    struct scanner scanner = {reading, reading->text, {reading->file, 1, 1}};

    for (char first; (first = peek(&scanner));) {
        const struct draft *document = first == '{' || first == '['
                                           ? read_value(&scanner)
                                           : stuck(&scanner, "an object or the end of the file");

        if (!document || draft_add(reading, list, NULL, document) < 0)
            return error_result(reading->err);
    }
    return 0;
}
