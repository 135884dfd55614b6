/* What the command line prints. Text that may come from a user goes through here, and so reaches a
 * terminal only with its control characters escaped. */
#pragma once

#include "base/json.h"
#include "base/text.h"

enum output_format {
    OUTPUT_TEXT,
    OUTPUT_JSON,
    OUTPUT_YAML
};

enum colour {
    PLAIN = 0,
    BOLD = 1,
    DIM = 2,
    RED = 31,
    GREEN = 32,
    YELLOW = 33,
    CYAN = 36
};

bool output_format_named(const char *name, enum output_format *ret_format);

/* Prints the value unless the format is text, and returns whether it did. */
bool output_data(enum output_format format, const json_t *value);
void output_yaml(const json_t *value);

/* To stdout. */
void output_line(const char *format, ...) PRINTF_LIKE(1, 2);

/* To stderr, after "gpuslice: ". */
void output_note(const char *format, ...) PRINTF_LIKE(1, 2);

/* Cells are added row by row. Colour is used only on a terminal, and not under NO_COLOR. */
struct table {
    size_t n_columns;
    struct strv cells;
    struct buf colours;
    uint64_t to_the_right; /* a bit for each column */
};

void table_add(struct table *table, enum colour colour, const char *format, ...) PRINTF_LIKE(3, 4);

/* Adds a row of headings, given with tabs between them. A ">" before one aligns its column to
 * the right. */
void table_head(struct table *table, const char *headings);

/* Prints with aligned columns, and empties the table. */
void table_flush(struct table *table);

/* Whether the locale says that the terminal takes UTF-8. */
bool output_takes_utf8(void);

/* Lines that are ready for stdout. A zeroed one is empty, and of any width. */
struct page {
    size_t width, height; /* lines are cut at the first; the second is for the writer to heed */
    bool ascii;           /* other characters become "?" */
    struct strv lines;
};

void page_add_line(struct page *page, enum colour colour, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Broken between words to fit. An empty one adds nothing. */
void page_add_paragraph(struct page *page, enum colour colour, const char *text);

/* Empties the table. While it is too wide, it loses the columns whose headings are in `spare`,
 * in that order and with tabs between them. Its last column is cut instead. */
void page_add_table(struct page *page, struct table *table, const char *spare);

/* Prints the page, and empties it. */
void page_flush(struct page *page);
