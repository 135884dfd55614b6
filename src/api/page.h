/* Lists as NeMo's client asks for them: page, page_size, sort and filter[NAME]. */
#pragma once

#include "api/private.h"

/* A name by which a list is sorted or filtered. A table ends with a row without a name. */
struct page_field {
    const char *name;
    const char *path; /* in an item, if it differs from the name */
    const char
        *list; /* or NULL. The path is then in the items of this list, and one must meet all */
    bool is_switch, is_number;
    const char *prefix_path; /* or NULL. A filter may also say PREFIX/VALUE */
};

struct page {
    int64_t number, size; /* the first is 1 */
    const char *sort;     /* as it was given: "-created_at" */
    const struct page_field *sorted_by;
    bool descending;
    const struct page_field *filters;
    json_t *wanted; /* by the filters' names */
};

#define auto_page __attribute__((cleanup(page_clear)))

/* The first of `sorts` is the default. The route must list the parameters. The page must be cleared
 * even on failure. */
int page_read(const struct request *request, const struct page_field *sorts,
              const struct page_field *filters, struct page *page, struct error *err);
void page_clear(struct page *page);

/* Filters and sorts all the items, and gives the reply, with the page's own as "data". */
json_t *page_select(const struct page *page, const json_t *items);

/* The reply, for a caller that has found the page's items itself. */
json_t *page_wrap(const struct page *page, json_t *taken_items, int64_t n_in_all);
