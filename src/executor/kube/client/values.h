/* Values as the API of Kubernetes writes them. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* RFC 3339, with or without fractions and an offset. Anything else gives -1. */
int64_t kube_time_ms(const char *text);

/* A quantity times `scale`, rounded up. What is missing or unreadable gives 0. */
int64_t kube_quantity(const json_t *value, int64_t scale);

/* Adds "&name=value", or "?name=value" to a path that has no query yet. */
void kube_add_parameter(struct buf *path, const char *name, const char *value);

/* A label or an annotation, whose key may have dots. "" if it is missing. */
NEVER_NULL const char *kube_text_of(const json_t *map, const char *key);

/* The item of a list that has this text under that key, or NULL. */
json_t *kube_find(const json_t *list, const char *key, const char *text);

/* Unlike json_parse it takes NULs, which anybody's pod may have in an annotation. */
json_t *kube_parse(const char *text, size_t length);
