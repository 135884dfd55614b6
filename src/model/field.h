/* The one description of a spec's fields. To add a field, add a member to struct spec and a row to
 * the table in field.c. */
#pragma once

#include "model/spec.h"

/* The kinds from FIELD_COUNT on are stored as int64_t. */
enum field_kind {
    FIELD_GPU,    /* struct gpu_request, in any form of --gpu */
    FIELD_SWITCH, /* bool */
    FIELD_TEXT,   /* char *, any bytes */
    FIELD_LIST,   /* struct strv; each use of the flag adds one */
    FIELD_COUNT,  /* up to `max` */
    FIELD_PERCENT,
    FIELD_CHOICE, /* an index into `choices` */
    FIELD_SIGNAL, /* a signal's number, but its name in JSON */
    FIELD_CPU,    /* millicores */
    FIELD_BYTES,
    FIELD_PORTION, /* thousandths, but a number from 0 to 1 in JSON */
    FIELD_DURATION /* milliseconds */
};

struct field {
    /* In JSON. A quantity also goes by its path without the unit, and is then written as in the
     * flag: "request": "500m" for "request_millis": 500. */
    const char *path;
    enum field_kind kind;
    size_t offset;
    const char *flag, *value_name, *help;
    const char *aliases[4];
    const char *choices[5];
    int32_t max;
    bool input_only;     /* steers the submission, and is not part of the workload */
    bool changes_freely; /* a number that `update` can set while it runs */
    bool unlisted;       /* stored, but left out of views */
    bool holds_json;     /* a text that documents have as the object or list that it spells */
};

extern const struct field spec_fields[];
extern const size_t spec_n_fields;

static inline void *field_slot(const struct field *field, const struct spec *spec)
{
    return (char *)spec + field->offset;
}

static inline bool field_is_number(const struct field *field)
{
    return field->kind >= FIELD_COUNT;
}

/* Whether it is stored in struct resources. */
static inline bool field_is_resource(const struct field *field)
{
    return field->offset >= offsetof(struct spec, resources) &&
           field->offset < offsetof(struct spec, resources) + sizeof(struct resources);
}

bool field_is_stated(const struct field *field, const struct spec *spec);

/* Copies a field that `from` states. A list is added to. */
void field_lay_over(const struct field *field, struct spec *to, const struct spec *from);

/* Sets a field as its flag would. The message leaves naming the input to the caller. */
int field_set_text(const struct field *field, struct spec *spec, const char *text,
                   struct error *err);

/* Sets a number that is already in the field's own unit. */
int field_set_number(const struct field *field, struct spec *spec, int64_t value,
                     struct error *err);

/* Of a number that is no portion. */
int64_t field_largest(const struct field *field);

struct word field_format_number(const struct field *field, int64_t value);

/* The field that is stored at `slot`. There must be one. */
NEVER_NULL const struct field *field_at(const struct spec *spec, const void *slot);

/* For errors: the flag or path of the field at `slot`, with its value if it is a number. */
struct word field_mention(const struct spec *spec, const void *slot, enum spec_naming naming);
