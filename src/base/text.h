#pragma once

#include "base/buf.h"

#include <string.h>

#define TEXT_ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* A short text returned by value. Its `.text` lives to the end of the full expression. */
struct word {
    char text[128];
};

struct word word_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Up to 48 digits that nobody can guess. */
struct word word_random_hex(int length);

static inline bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Reads a number made of decimal digits alone. */
bool text_to_count(const char *text, int64_t *ret_count);

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

bool text_is_utf8(const char *text);

/* Replaces each byte that is not part of valid UTF-8 by an escape such as \xff. */
void text_add_utf8(struct buf *out, const char *text);

/* The same, and also escapes what could steer a terminal or reorder a line. */
void text_add_printable(struct buf *out, const char *text);

/* Quotes, where needed, so that a shell reads the text back as one word. */
void text_add_shell_word(struct buf *out, const char *text);

/* The columns that printable text takes in a terminal. */
size_t text_columns(const char *text);

/* Finds what a mistyped word was meant to be: offer every candidate, then read `best`, which stays
 * NULL if none is close. */
struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Takes as long wherever they differ. */
bool text_same_secret(const char *secret, const char *guess);
