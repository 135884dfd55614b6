/* The tree of items, and the limits on it. */
#include "model/document/private.h"

#include <limits.h>
#include <math.h>
#include <strings.h>

#include "model/quantity.h"

/* What an item counts for, beside its text. */
#define ITEM_BYTES 16

static int charge(struct reading *reading, struct place place, size_t bytes, int height)
{
    reading->bytes += bytes;
    if (reading->bytes > DOCUMENT_MAX_EXPANDED_MIB * MIB)
        return place_refuse(reading->err, place,
                            "too many values: with every alias written out, the most is %d MiB.",
                            DOCUMENT_MAX_EXPANDED_MIB);
    if (reading->depth + height > DOCUMENT_MAX_DEPTH)
        return place_refuse(reading->err, place, "nested too deeply. The most is %d levels.",
                            DOCUMENT_MAX_DEPTH);
    return 0;
}

static struct draft *draft_new(struct documents *documents, struct place place, enum item_kind kind)
{
    struct draft *draft = xcalloc(1, sizeof(*draft));

    *draft = (struct draft){.item = {kind, place}, .next = documents->owned, .bytes = ITEM_BYTES};
    documents->owned = draft;
    return draft;
}

struct draft *draft_scalar(struct reading *reading, struct place place, const char *text,
                           size_t length)
{
    struct draft *draft = draft_new(reading->documents, place, text ? ITEM_TEXT : ITEM_NULL);
    int result;

    draft->item.text = text ? xstrndup(text, length) : NULL;
    draft->bytes += length;
    if (text && strlen(draft->item.text) != length)
        result = place_refuse(reading->err, place, "a text cannot hold a NUL character.");
    else if (text && strstr(draft->item.text, UNDECODABLE))
        result = place_refuse(reading->err, place, "this is not UTF-8. Save the file as UTF-8.");
    else
        result = charge(reading, place, draft->bytes, 0);
    return result < 0 ? NULL : draft;
}

struct draft *draft_open(struct reading *reading, struct place place, enum item_kind kind)
{
    struct draft *draft = draft_new(reading->documents, place, kind);

    draft->positions = kind == ITEM_MAP ? json_object() : NULL;
    draft->height = 1;
    reading->depth++;
    return charge(reading, place, draft->bytes, 0) < 0 ? NULL : draft;
}

void draft_close(struct reading *reading, struct draft *draft)
{
    json_decref(take_ptr(&draft->positions));
    reading->depth--;
}

int draft_repeat(struct reading *reading, struct place place, const struct draft *draft)
{
    return charge(reading, place, draft->bytes, draft->height);
}

int draft_add(struct reading *reading, struct draft *parent, const struct draft *key,
              const struct draft *value)
{
    struct item *item = &parent->item;

    if (key) {
        const json_t *earlier = json_object_get(parent->positions, key->item.text);

        if (earlier)
            return place_refuse(reading->err, key->item.place,
                                "the key \"%.100s\" is repeated: it is on line %d too. Keep one.",
                                key->item.text,
                                item->entries[json_integer_value(earlier)].key->place.line);
        json_object_set_new_nocheck(parent->positions, key->item.text,
                                    json_integer((json_int_t)item->count));
    }
    if (item->count == parent->capacity) {
        parent->capacity = parent->capacity * 2 + 2;
        item->entries = xreallocarray(item->entries, parent->capacity, sizeof(*item->entries));
    }
    item->entries[item->count++] = (struct entry){key ? &key->item : NULL, &value->item};
    parent->bytes += value->bytes + (key ? key->bytes : 0);
    parent->height = (int)max_i64(parent->height, value->height + 1);
    return 0;
}

static int read_as(int (*read)(struct reading *, struct draft *), struct reading *reading)
{
    struct draft *list;

    documents_clear(reading->documents);
    list = draft_new(reading->documents, (struct place){reading->file, 1, 1}, ITEM_LIST);
    reading->documents->list = &list->item;
    return read(reading, list);
}

static bool is_before(struct place a, struct place b)
{
    return a.line < b.line || (a.line == b.line && a.column < b.column);
}

int documents_read(struct documents *documents, const char *file, const char *bytes, size_t length,
                   struct error *err)
{
    auto_buf struct buf text = {0};
    struct error json_err;

    *documents = (struct documents){0};
    if (length > DOCUMENT_MAX_FILE_MIB * MIB)
        return error_invalid(err, "%s is too large. The most is %d MiB.", file,
                             DOCUMENT_MAX_FILE_MIB);
    if (decode_text(file, bytes, length, &text, err) < 0)
        return error_result(err);

    struct reading as_json = {documents, file, buf_text(&text), .err = &json_err};
    struct reading as_yaml = {documents, file, buf_text(&text), .err = err};

    if (read_as(read_json, &as_json) == 0)
        return 0;
    if (as_json.stuck.line) {
        if (read_as(read_yaml, &as_yaml) == 0)
            return 0;
        /* It was meant as the language that made sense for longer. */
        if (!as_yaml.stuck.line || !as_json.bytes || is_before(as_json.stuck, as_yaml.stuck))
            return error_result(err);
    }
    *err = json_err;
    return error_result(err);
}

void documents_clear(struct documents *documents)
{
    while (documents->owned) {
        struct draft *draft = documents->owned;

        documents->owned = draft->next;
        json_decref(draft->positions);
        free(draft->item.entries);
        free(draft->item.text);
        free(draft);
    }
    documents->list = NULL;
}

const struct entry *item_find(const struct item *map, const char *key)
{
    for (size_t i = 0; map->kind == ITEM_MAP && i < map->count; i++)
        if (text_equal(map->entries[i].key->text, key))
            return &map->entries[i];
    return NULL;
}

static json_t *bare_to_json(const char *text)
{
    char *end;
    /* As Kubernetes reads a file's mode, 0400 is octal. */
    long long number = strtoll(text, &end, 0);

    if (!strcasecmp(text, "true") || !strcasecmp(text, "false"))
        return json_boolean(!strcasecmp(text, "true"));
    if (*text && !*end && number > LLONG_MIN && number < LLONG_MAX)
        return json_integer(number);

    double real = strtod(text, &end);
    bool is_real = !*end && strpbrk(text, ".eE") && !strpbrk(text, "xX") && isfinite(real);

    return is_real ? json_real(real) : json_text(text);
}

static json_t *convert(const struct item *item, bool typed)
{
    if (typed && item->kind == ITEM_TEXT && item->bare)
        return bare_to_json(item->text);
    if (item->kind == ITEM_NULL || item->kind == ITEM_TEXT)
        return json_text(item->kind == ITEM_TEXT ? item->text : NULL);

    json_t *value = item->kind == ITEM_MAP ? json_object() : json_array();

    for (const struct entry *entry = item->entries; entry < item->entries + item->count; entry++) {
        if (entry->key)
            json_object_set_new(value, entry->key->text, convert(entry->value, typed));
        else
            json_array_append_new(value, convert(entry->value, typed));
    }
    return value;
}

json_t *item_to_json(const struct item *item)
{
    return convert(item, false);
}

json_t *item_to_typed_json(const struct item *item)
{
    return convert(item, true);
}
