/* JSON values as YAML. */
#include "model/document/document.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>
#include <yaml.h>

/* Whether a reader of YAML 1.1 or 1.2 takes this for a string without quotes. libyaml adds the
 * quotes that syntax calls for, but knows nothing of types. */
static bool reads_as_string(const char *text)
{
    static const char *const special[] = {"null", "true", "false", "yes", "no",
                                          "on",   "off",  "y",     "n"};

    for (size_t i = 0; i < ARRAY_LEN(special); i++)
        if (strcasecmp(text, special[i]) == 0)
            return false;
    /* At the start of a file, our own reader takes these for comments in JSON. */
    if (text_after(text, "//") || text_after(text, "/*"))
        return false;
    return (isalpha((unsigned char)*text) || *text == '/') && !strchr(text, '\n');
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, bool plain)
{
    yaml_event_t event;

    yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
                                 plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    yaml_emitter_emit(emitter, &event);
}

static void emit(yaml_emitter_t *emitter, const json_t *value)
{
    yaml_event_t event;
    const char *key;
    json_t *item;

    if (json_is_object(value)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE);
        yaml_emitter_emit(emitter, &event);
        json_object_foreach((json_t *)value, key, item) {
            emit_scalar(emitter, key, reads_as_string(key));
            emit(emitter, item);
        }
        yaml_mapping_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_array(value)) {
        yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE);
        yaml_emitter_emit(emitter, &event);
        for (size_t i = 0; i < json_array_size(value); i++)
            emit(emitter, json_array_get(value, i));
        yaml_sequence_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_string(value)) {
        emit_scalar(emitter, json_string_value(value), reads_as_string(json_string_value(value)));
    } else {
        auto_free char *text = json_compact(value);

        emit_scalar(emitter, text, true);
    }
}

static int collect(void *text, unsigned char *bytes, size_t length)
{
    buf_add(text, bytes, length);
    return 1;
}

char *document_to_yaml(const json_t *value)
{
    struct buf text = {0};
    yaml_emitter_t emitter;
    yaml_event_t event;

    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, collect, &text);
    yaml_emitter_set_width(&emitter, -1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1);
    yaml_emitter_emit(&emitter, &event);
    emit(&emitter, value);
    yaml_document_end_event_initialize(&event, 1);
    yaml_emitter_emit(&emitter, &event);
    yaml_stream_end_event_initialize(&event);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_delete(&emitter);
    return buf_take(&text);
}
