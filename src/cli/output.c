#include "cli/output.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define COLUMN_GAP 2

/* What a last column keeps, before others are left out for it. */
#define LAST_COLUMN_WIDTH 18

bool output_format_named(const char *name, enum output_format *ret_format)
{
    static const char *const names[] = {
        [OUTPUT_TEXT] = "text", [OUTPUT_JSON] = "json", [OUTPUT_YAML] = "yaml"};

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *ret_format = i;
            return true;
        }
    }
    return false;
}

bool output_data(enum output_format format, const json_t *value)
{
    if (format == OUTPUT_YAML) {
        output_yaml(value);
    } else if (format == OUTPUT_JSON) {
        json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15) | JSON_ENSURE_ASCII);
        putchar('\n');
    }
    return format != OUTPUT_TEXT;
}

static bool colour_is_wanted(void)
{
    const char *refusal = getenv("NO_COLOR");

    return isatty(STDOUT_FILENO) && !(refusal && *refusal) && !text_equal(getenv("TERM"), "dumb");
}

/* By its name, since a locale that came over ssh is often not installed. */
bool output_takes_utf8(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        const char *locale = getenv(variables[i]);

        if (locale && *locale)
            return strcasestr(locale, "UTF-8") || strcasestr(locale, "utf8");
    }
    return false;
}

static char *printable_of(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

static char *printable_of(const char *format, va_list arguments)
{
    auto_free char *text = xvasprintf(format, arguments);
    struct buf printable = {0};

    text_add_printable(&printable, text);
    return buf_take(&printable);
}

void output_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    auto_free char *line = printable_of(format, arguments);
    va_end(arguments);
    puts(line);
}

void output_note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    auto_free char *line = printable_of(format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "gpuslice: %s\n", line);
}

void table_add(struct table *table, enum colour colour, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    strv_take(&table->cells, printable_of(format, arguments));
    va_end(arguments);
    buf_add(&table->colours, &(char){(char)colour}, 1);
}

void table_head(struct table *table, const char *headings)
{
    auto_strv struct strv list = strv_split(headings, "\t");

    table->n_columns = list.count;
    table->to_the_right = 0;
    for (size_t i = 0; i < list.count; i++) {
        bool to_the_right = list.items[i][0] == '>';

        table->to_the_right |= (uint64_t)to_the_right << i;
        table_add(table, BOLD, "%s", list.items[i] + to_the_right);
    }
}

void table_flush(struct table *table)
{
    struct page page = {0};

    page_add_table(&page, table, "");
    page_flush(&page);
}

/* One that is being written. */
struct line {
    const struct page *page;
    bool coloured;
    struct buf text;
    size_t columns;
    size_t padding; /* waits for something to follow it, so that no line ends in spaces */
};

/* A cut is marked, or the start of a number would pass for the whole. */
static void add_fitting(struct line *line, const char *printable)
{
    size_t width = line->page->width;
    bool is_cut = width && line->columns + text_columns(printable) > width;

    for (size_t length; *printable; printable += length) {
        char character[8] = "";

        for (length = 1; (printable[length] & 0xc0) == 0x80;)
            length++;
        memcpy(character, printable, length);

        size_t columns = text_columns(character);

        if (is_cut && line->columns + columns >= width) {
            buf_puts(&line->text, line->page->ascii ? ">" : "…");
            line->columns = width;
            return;
        }
        line->columns += columns;
        if (length > 1 && line->page->ascii)
            buf_add(&line->text, "??", columns);
        else
            buf_add(&line->text, character, length);
    }
}

static void line_add(struct line *line, enum colour colour, const char *printable)
{
    bool coloured = colour != PLAIN && line->coloured;

    if (!*printable || (line->page->width && line->columns + line->padding >= line->page->width))
        return;
    buf_printf(&line->text, "%*s", (int)line->padding, "");
    line->columns += line->padding;
    line->padding = 0;
    if (coloured)
        buf_printf(&line->text, "\033[%dm", colour);
    add_fitting(line, printable);
    if (coloured)
        buf_puts(&line->text, "\033[0m");
}

void page_add_line(struct page *page, enum colour colour, const char *format, ...)
{
    struct line line = {page, colour_is_wanted()};
    va_list arguments;

    va_start(arguments, format);
    auto_free char *text = printable_of(format, arguments);
    va_end(arguments);
    line_add(&line, colour, text);
    strv_take(&page->lines, buf_take(&line.text));
}

void page_add_paragraph(struct page *page, enum colour colour, const char *text)
{
    auto_strv struct strv words = strv_split(text, " ");
    auto_buf struct buf line = {0};

    for (size_t i = 0; i < words.count; i++) {
        buf_join(&line, " ", words.items[i]);
        if (i + 1 == words.count ||
            (page->width &&
             text_columns(line.data) + 1 + text_columns(words.items[i + 1]) > page->width)) {
            page_add_line(page, colour, "%s", line.data);
            buf_clear(&line);
        }
    }
}

static size_t needed_width(const size_t *widths, size_t n_columns)
{
    size_t total = min_i64(widths[n_columns - 1], LAST_COLUMN_WIDTH + COLUMN_GAP);

    for (size_t i = 0; i + 1 < n_columns; i++)
        total += widths[i];
    return total - COLUMN_GAP;
}

/* Each has its gap in it, so that 0 is left for a column that is not shown. */
static size_t *column_widths(const struct table *table, size_t room, const char *spare)
{
    auto_strv struct strv spares = strv_split(spare, "\t");
    size_t *widths = xcalloc(table->n_columns, sizeof(*widths));

    for (size_t i = 0; i < table->cells.count; i++) {
        size_t *width = &widths[i % table->n_columns];

        *width = max_i64(*width, text_columns(table->cells.items[i]) + COLUMN_GAP);
    }
    for (size_t i = 0; i < spares.count && room && needed_width(widths, table->n_columns) > room;
         i++)
        for (size_t column = 0; column < table->n_columns; column++)
            if (text_equal(table->cells.items[column], spares.items[i]))
                widths[column] = 0;
    return widths;
}

void page_add_table(struct page *page, struct table *table, const char *spare)
{
    auto_free size_t *widths = table->cells.count ? column_widths(table, page->width, spare) : NULL;
    struct line line = {page, colour_is_wanted()};

    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        size_t column = i % table->n_columns;

        if (widths[column]) {
            size_t slack = widths[column] - COLUMN_GAP - text_columns(cell);
            bool to_the_right = table->to_the_right >> column & 1;

            line.padding += to_the_right ? slack : 0;
            line_add(&line, table->colours.data[i], cell);
            line.padding += (to_the_right ? 0 : slack) + COLUMN_GAP;
        }
        if (column + 1 == table->n_columns) {
            strv_take(&page->lines, buf_take(&line.text));
            line.columns = line.padding = 0;
        }
    }
    buf_clear(&line.text);
    strv_clear(&table->cells);
    buf_clear(&table->colours);
}

void page_flush(struct page *page)
{
    for (size_t i = 0; i < page->lines.count; i++)
        puts(page->lines.items[i]);
    strv_clear(&page->lines);
}
