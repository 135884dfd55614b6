#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#define MAX_SUGGESTED_LENGTH 64

struct word word_format(const char *format, ...)
{
    struct word word;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(word.text, sizeof(word.text), format, arguments);
    va_end(arguments);
    return word;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool text_to_count(const char *text, int64_t *ret_count)
{
    size_t digits = strspn(text, "0123456789");

    if (digits == 0 || digits > 18 || text[digits])
        return false;
    *ret_count = strtoll(text, NULL, 10);
    return true;
}

/* Returns the length of the character at `text`, or 0 if it is not valid UTF-8. */
static size_t decode(const char *text, uint32_t *ret_point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t point = (unsigned char)text[0];
    size_t length = point < 0x80 ? 1 : point < 0xc0 ? 0 : point < 0xe0 ? 2 : point < 0xf0 ? 3 : 4;

    if (length == 0 || point >= 0xf8)
        return 0;
    if (length > 1)
        point &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    if (point < least[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    *ret_point = point;
    return length;
}

static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

/* The length of the longest start of `text` that needs no escapes. */
static size_t clean_span(const char *text, bool allow_controls)
{
    size_t span = 0, length;
    uint32_t point;

    while (text[span] && (length = decode(text + span, &point)) &&
           (allow_controls || !is_control(point)))
        span += length;
    return span;
}

static void add_escaped(struct buf *out, const char *text, bool allow_controls)
{
    for (;; text++) {
        size_t span = clean_span(text, allow_controls);

        buf_add(out, text, span);
        text += span;
        if (!*text)
            return;
        if (*text == '\n' || *text == '\t')
            buf_puts(out, *text == '\n' ? "\\n" : "\\t");
        else
            buf_printf(out, "\\x%02x", (unsigned char)*text);
    }
}

bool text_is_utf8(const char *text)
{
    return !text[clean_span(text, true)];
}

void text_add_utf8(struct buf *out, const char *text)
{
    add_escaped(out, text, true);
}

void text_add_printable(struct buf *out, const char *text)
{
    add_escaped(out, text, false);
}

void text_add_shell_word(struct buf *out, const char *text)
{
    const char *end = text;

    while (isalnum((unsigned char)*end) || (*end && strchr("_@%+=:,./-", *end)))
        end++;
    if (end > text && !*end) {
        buf_puts(out, text);
        return;
    }

    bool needs_escapes = text[clean_span(text, false)];
    auto_buf struct buf inner = {0};

    for (; *text; text++) {
        if (*text == '\'')
            buf_puts(&inner, needs_escapes ? "\\'" : "'\\''");
        else if (*text == '\\' && needs_escapes)
            buf_puts(&inner, "\\\\");
        else
            buf_add(&inner, text, 1);
    }
    buf_puts(out, needs_escapes ? "$'" : "'");
    text_add_printable(out, buf_text(&inner));
    buf_puts(out, "'");
}

/* wcwidth would depend on the locale, which is often "C" over ssh while the terminal is not. */
static size_t point_columns(uint32_t point)
{
    static const struct {
        uint32_t first, last, columns;
    } ranges[] = {
        {0x300, 0x36f, 0},   {0x1100, 0x115f, 2},   {0x200b, 0x200f, 0},   {0x2e80, 0xa4cf, 2},
        {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2},   {0xfe00, 0xfe0f, 0},   {0xff00, 0xff60, 2},
        {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2},
    };

    for (size_t i = 0; i < ARRAY_LEN(ranges) && point >= ranges[i].first; i++)
        if (point <= ranges[i].last)
            return ranges[i].columns;
    return 1;
}

size_t text_columns(const char *text)
{
    size_t columns = 0;

    while (*text) {
        uint32_t point = '?';
        size_t length = decode(text, &point);

        columns += point_columns(point);
        text += length ? length : 1;
    }
    return columns;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t n, const char *b, size_t m)
{
    uint8_t cost[MAX_SUGGESTED_LENGTH + 1][MAX_SUGGESTED_LENGTH + 1];

    for (size_t i = 0; i <= n; i++) {
        for (size_t j = 0; j <= m; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int64_t best = min_i64(min_i64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                   cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[n][m];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t typed = strlen(suggestion->typed), length = strlen(candidate);

    if (typed > MAX_SUGGESTED_LENGTH || length > MAX_SUGGESTED_LENGTH)
        return;

    size_t distance = edit_distance(suggestion->typed, typed, candidate, length);
    bool abbreviates = typed >= 3 && text_after(candidate, suggestion->typed);

    if (abbreviates)
        distance = min_i64(distance, 1);
    if (distance <= (typed + 2) / 4 && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool text_same_secret(const char *secret, const char *guess)
{
    size_t length = strlen(secret);
    volatile unsigned char difference = 0;

    if (strlen(guess) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(secret[i] ^ guess[i]);
    return !difference;
}

struct word word_random_hex(int length)
{
    uint64_t bits[3];

    if (getrandom(bits, sizeof(bits), 0) != sizeof(bits))
        abort();
    return word_format(
        "%.*s", length,
        word_format("%016" PRIx64 "%016" PRIx64 "%016" PRIx64, bits[0], bits[1], bits[2]).text);
}
