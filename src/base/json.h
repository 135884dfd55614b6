/* Conveniences over jansson. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#include <jansson.h>

#define auto_json __attribute__((cleanup(json_cleanup)))

static inline void json_cleanup(json_t **value)
{
    json_decref(*value);
}

/* Makes jansson abort like the rest of the program when memory runs out. */
void json_setup(void);

/* Refuses duplicate keys. */
int json_parse(const char *text, size_t length, json_t **ret_value, struct error *err);

/* Returns NULL for a file that is missing, too large or not JSON. */
json_t *json_read_file(int dir_fd, const char *name, size_t max_bytes);

NEVER_NULL char *json_compact(const json_t *value);

/* Text for people: bytes that are not UTF-8 become escapes. NULL becomes null. */
json_t *json_text(const char *text);
json_t *json_textf(const char *format, ...) PRINTF_LIKE(1, 2);

json_t *json_base64(const char *bytes);

/* Bytes for programs, such as arguments and paths: a string if they are UTF-8, and otherwise
 * {"base64": "..."}. json_to_bytes returns NULL for any other value. */
json_t *json_bytes(const char *bytes);
char *json_to_bytes(const json_t *value);
json_t *json_from_strv(const struct strv *list);
bool json_to_strv(const json_t *array, struct strv *list);

/* A negative number becomes null. */
json_t *json_optional(int64_t number);

/* These take a path such as "resources.cpu.limit_millis". What is missing gives NULL, "", -1 and
 * false. */
json_t *json_at(const json_t *object, const char *path);
NEVER_NULL const char *json_text_at(const json_t *object, const char *path);
int64_t json_int_at(const json_t *object, const char *path);
bool json_flag_at(const json_t *object, const char *path);

/* Takes the value, and makes the objects on the way to it. */
void json_put(json_t *object, const char *path, json_t *taken);

/* Whether more objects and lists than that lie one inside the other. */
bool json_nests_deeper(const json_t *value, int levels);

/* About how long its text is, in a small part of the time that writing it takes. */
size_t json_rough_size(const json_t *value);
