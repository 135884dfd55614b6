/* A list of owned strings that ends with NULL, as exec wants it. A zeroed one is empty. */
#pragma once

#include "base/mem.h"

struct strv {
    char **items;
    size_t count;
};

#define auto_strv __attribute__((cleanup(strv_clear)))

void strv_add(struct strv *list, const char *text);
void strv_take(struct strv *list, char *text);
void strv_clear(struct strv *list);
struct strv strv_copy(const struct strv *list);
bool strv_contains(const struct strv *list, const char *text);

/* Returns whether it was there. */
bool strv_remove(struct strv *list, const char *text);

/* Splits at any of the separators, leaving out empty pieces. */
struct strv strv_split(const char *text, const char *separators);

/* For lists of NAME=VALUE. Setting NULL removes the name. */
const char *strv_getenv(const struct strv *list, const char *name);
void strv_setenv(struct strv *list, const char *name, const char *value);
void strv_putenv(struct strv *list, const char *assignment);

/* As strv_putenv for each, in a time that grows no faster than the lists. */
void strv_putenv_all(struct strv *list, const struct strv *assignments);
