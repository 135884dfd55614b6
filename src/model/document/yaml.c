/* YAML, from libyaml's events. Its own loader takes repeated keys, and knows no limits. */
#include "model/document/private.h"

#include <ctype.h>
#include <yaml.h>

#define STANDARD_TAG "tag:yaml.org,2002:"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
    struct reading *reading;
    yaml_parser_t yaml;
    yaml_event_t event; /* the current one */
    json_t *anchors;    /* from each name to its position in `anchored` */
    const struct draft **anchored;
    size_t n_anchored;
};

static struct place place_of(const struct parser *parser, yaml_mark_t mark)
{
    return (struct place){parser->reading->file, (int)mark.line + 1, (int)mark.column + 1};
}

/* A mark counts characters. */
static char character_at(const char *text, yaml_mark_t mark)
{
    for (size_t seen = 0; *text; text++)
        if ((*text & 0xc0) != 0x80 && seen++ == mark.index)
            break;
    return *text;
}

static struct word advice(const struct parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    char found = character_at(parser->reading->text, yaml->problem_mark);

    if (found == '\t' || strstr(yaml->problem, "tab character"))
        return word_format(" Indent with spaces, not tabs.");
    if (found == '`')
        return word_format(" Remove Markdown's ``` lines, and put other backticks in quotes.");
    if (strstr(yaml->problem, "escape") || strstr(yaml->problem, "hexdecimal"))
        return word_format(" Within single quotes, a backslash is only a backslash.");
    if (strstr(yaml->problem, "mapping values"))
        return word_format(" Check the indentation, and quote a value that holds \": \".");
    if (!yaml->context || strstr(yaml->context, "next token") || strstr(yaml->context, "alias"))
        return word_format("%s", found ? " If this is text, put it in quotes." : "");
    return word_format(" Check the indentation, quotes and brackets from line %d on.",
                       (int)yaml->context_mark.line + 1);
}

/* Text that was copied from a web page has these, and they cannot be seen. */
static int refuse_no_break_space(const struct reading *reading, struct place place)
{
    return place_refuse(reading->err, place,
                        "a no-break space (U+00A0). Replace each with an ordinary space.");
}

static int refuse_syntax(struct parser *parser)
{
    struct reading *reading = parser->reading;
    const yaml_parser_t *yaml = &parser->yaml;

    if (yaml->error == YAML_MEMORY_ERROR)
        abort();
    if (yaml->error == YAML_READER_ERROR) {
        reading->stuck = (struct place){reading->file, 1, 1};
        place_advance(&reading->stuck, reading->text, reading->text + yaml->problem_offset);
        return place_refuse(reading->err, reading->stuck,
                            "invalid YAML: a control character. Remove it, or write it as "
                            "\"\\u%04x\" in double quotes.",
                            (unsigned)yaml->problem_value);
    }

    const char *space = strstr(reading->text, NO_BREAK_SPACE);
    struct place place = {reading->file, 1, 1};

    reading->stuck = place_of(parser, yaml->problem_mark);
    place_advance(&place, reading->text, space ? space : reading->text);
    if (space && place.line <= reading->stuck.line && place.line + 1 >= reading->stuck.line)
        return refuse_no_break_space(reading, place);
    return place_refuse(reading->err, reading->stuck, "invalid YAML: %s.%s", yaml->problem,
                        advice(parser).text);
}

static int next_event(struct parser *parser)
{
    yaml_event_delete(&parser->event);
    return yaml_parser_parse(&parser->yaml, &parser->event) ? 0 : refuse_syntax(parser);
}

static int check_tag(struct parser *parser, const yaml_char_t *tag)
{
    static const char *const harmless[] = {"str", "int", "float", "bool", "null", "map", "seq"};
    const char *name = tag ? text_after((const char *)tag, STANDARD_TAG) : "str";

    for (size_t i = 0; i < ARRAY_LEN(harmless); i++)
        if (text_equal(name, harmless[i]))
            return 0;
    return place_refuse(parser->reading->err, place_of(parser, parser->event.start_mark),
                        "the tag %s%.60s is not supported. If this is text, put it in quotes.",
                        name ? "!!" : "", name ? name : (const char *)tag);
}

static void set_anchor(struct parser *parser, const char *name, const struct draft *draft)
{
    size_t count = parser->n_anchored++;

    if ((count & (count - 1)) == 0)
        parser->anchored = xreallocarray(parser->anchored, 2 * count + 1, sizeof(draft));
    parser->anchored[count] = draft;
    json_object_set_new(parser->anchors, name, json_integer((json_int_t)count));
}

static const struct draft *read_alias(struct parser *parser)
{
    const char *name = (const char *)parser->event.data.alias.anchor;
    const json_t *position = json_object_get(parser->anchors, name);
    const struct draft *draft = position ? parser->anchored[json_integer_value(position)] : NULL;
    struct place place = place_of(parser, parser->event.start_mark);
    int result = draft ? draft_repeat(parser->reading, place, draft)
                       : place_refuse(parser->reading->err, place,
                                      "*%.60s needs a complete &%.60s before it. If this is "
                                      "text, put it in quotes.",
                                      name, name);

    return result < 0 ? NULL : draft;
}

static bool is_plain(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

/* What looks like syntax would silently become part of the text. */
static int check_lookalikes(const struct reading *reading, struct place place, const char *text)
{
    if (text_after(text, NO_BREAK_SPACE) || text_after(text, "-" NO_BREAK_SPACE) ||
        strstr(text, ":" NO_BREAK_SPACE))
        return refuse_no_break_space(reading, place);
    if (text_after(text, "\u201c") || text_after(text, "\u2018"))
        return place_refuse(reading->err, place, "curly quotes do not quote. Use \" or '.");
    return 0;
}

static const struct draft *read_scalar(struct parser *parser)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};
    const yaml_event_t *event = &parser->event;
    const char *text = (const char *)event->data.scalar.value;
    bool may_be_null =
        is_plain(event) && !text_equal((const char *)event->data.scalar.tag, STANDARD_TAG "str");
    struct draft *draft = draft_scalar(parser->reading, place_of(parser, event->start_mark), text,
                                       event->data.scalar.length);

    if (draft && is_plain(event) && check_lookalikes(parser->reading, draft->item.place, text) < 0)
        return NULL;
    if (draft)
        draft->item.bare = may_be_null;
    for (size_t i = 0; draft && may_be_null && i < ARRAY_LEN(nulls); i++)
        if (text_equal(text, nulls[i]))
            draft->item.kind = ITEM_NULL;
    return draft;
}

static const struct draft *read_item(struct parser *parser);

static const struct draft *read_list(struct parser *parser)
{
    struct reading *reading = parser->reading;
    struct draft *list = draft_open(reading, place_of(parser, parser->event.start_mark), ITEM_LIST);

    while (list && next_event(parser) == 0) {
        if (parser->event.type == YAML_SEQUENCE_END_EVENT) {
            draft_close(reading, list);
            return list;
        }

        const struct draft *value = read_item(parser);

        if (!value || draft_add(reading, list, NULL, value) < 0)
            break;
    }
    return NULL;
}

/* What a map states itself wins over what it merges, and an earlier source over a later one. */
static int merge(struct reading *reading, struct draft *map, const struct item *source, bool listed)
{
    if (source->kind != ITEM_MAP && (listed || source->kind != ITEM_LIST))
        return place_refuse(reading->err, source->place, "<< merges maps, as in <<: *defaults.");
    for (size_t i = 0; i < source->count; i++) {
        /* An item is the first member of its draft. */
        const struct draft *key = (const struct draft *)source->entries[i].key;
        const struct draft *value = (const struct draft *)source->entries[i].value;

        if (!key && merge(reading, map, &value->item, true) < 0)
            return error_result(reading->err);
        if (key && !json_object_get(map->positions, key->item.text))
            draft_add(reading, map, key, value);
    }
    return 0;
}

/* Within braces, YAML reads "request: 0,5" as a request of 0 and a key "5". */
static int check_key(struct reading *reading, const struct item *map, const struct item *key)
{
    const struct item *before = map->count ? map->entries[map->count - 1].value : NULL;
    int length = before && before->text ? (int)strlen(before->text) : 0;

    if (!key->text)
        return place_refuse(reading->err, key->place,
                            "a key must be text. If this is a template, fill it in first.");
    if (length && isdigit((unsigned char)before->text[length - 1]) &&
        isdigit((unsigned char)*key->text) && key->place.line == before->place.line &&
        key->place.column == before->place.column + length + 1)
        return place_refuse(reading->err, before->place,
                            "%.40s,%.40s: a comma is ambiguous. Write decimals with a point, as "
                            "in 0.5, or put the value in quotes.",
                            before->text, key->text);
    return 0;
}

static int read_entry(struct parser *parser, struct draft *map, struct entry *merged)
{
    struct reading *reading = parser->reading;
    bool plain = is_plain(&parser->event);
    const struct draft *key = read_item(parser), *value;

    if (!key || check_key(reading, &map->item, &key->item) < 0 || next_event(parser) < 0 ||
        !(value = read_item(parser)))
        return error_result(reading->err);
    if (!plain || !text_equal(key->item.text, "<<"))
        return draft_add(reading, map, key, value);
    if (merged->key)
        return place_refuse(reading->err, key->item.place,
                            "the key << is repeated: it is on line %d too. Write <<: [*a, *b].",
                            merged->key->place.line);
    *merged = (struct entry){&key->item, &value->item};
    return 0;
}

static const struct draft *read_map(struct parser *parser)
{
    struct reading *reading = parser->reading;
    struct draft *map = draft_open(reading, place_of(parser, parser->event.start_mark), ITEM_MAP);
    struct entry merged = {0};

    while (map && next_event(parser) == 0) {
        if (parser->event.type == YAML_MAPPING_END_EVENT) {
            if (merged.value && merge(reading, map, merged.value, false) < 0)
                break;
            draft_close(reading, map);
            return map;
        }
        if (read_entry(parser, map, &merged) < 0)
            break;
    }
    return NULL;
}

/* Reads the item that starts with the current event, and leaves its last event current. */
static const struct draft *read_item(struct parser *parser)
{
    const yaml_event_t *event = &parser->event;
    bool scalar = event->type == YAML_SCALAR_EVENT, map = event->type == YAML_MAPPING_START_EVENT;

    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(parser);
    if (check_tag(parser, scalar ? event->data.scalar.tag
                          : map  ? event->data.mapping_start.tag
                                 : event->data.sequence_start.tag) < 0)
        return NULL;

    auto_free char *anchor = xstrdup((const char *)(scalar ? event->data.scalar.anchor
                                                    : map  ? event->data.mapping_start.anchor
                                                           : event->data.sequence_start.anchor));
    const struct draft *draft = (scalar ? read_scalar : map ? read_map : read_list)(parser);

    /* Only now, so that nothing can hold itself. */
    if (draft && anchor)
        set_anchor(parser, anchor, draft);
    return draft;
}

static int read_stream(struct parser *parser, struct draft *list)
{
    struct reading *reading = parser->reading;

    while (next_event(parser) == 0) {
        if (parser->event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (parser->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        const struct draft *document = next_event(parser) < 0 ? NULL : read_item(parser);

        if (!document)
            break;
        if (document->item.kind != ITEM_NULL)
            draft_add(reading, list, NULL, document);
    }
    return error_result(reading->err);
}

int read_yaml(struct reading *reading, struct draft *list)
{
    struct parser parser = {reading, .anchors = json_object()};

    if (!yaml_parser_initialize(&parser.yaml))
        abort();
    yaml_parser_set_encoding(&parser.yaml, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&parser.yaml, (const unsigned char *)reading->text,
                                 strlen(reading->text));

    int result = read_stream(&parser, list);

    yaml_event_delete(&parser.event);
    yaml_parser_delete(&parser.yaml);
    json_decref(parser.anchors);
    free(parser.anchored);
    return result;
}
