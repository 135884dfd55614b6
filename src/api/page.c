#include "api/page.h"

#define DEFAULT_PAGE_SIZE 10
#define MAX_PAGE_SIZE 1000

static int read_sort(const struct request *request, const struct page_field *sorts,
                     struct page *page, struct error *err)
{
    auto_buf struct buf all = {0};

    page->sort = evhttp_find_header(&request->parameters, "sort") ?: sorts->name;
    page->descending = *page->sort == '-';
    for (page->sorted_by = sorts; page->sorted_by->name; page->sorted_by++) {
        if (text_equal(page->sorted_by->name, page->sort + page->descending))
            return 0;
        buf_join(&all, ", ", page->sorted_by->name);
    }
    return error_invalid(err, "sort: expected one of %s, with \"-\" in front to reverse it.",
                         buf_text(&all));
}

int page_read(const struct request *request, const struct page_field *sorts,
              const struct page_field *filters, struct page *page, struct error *err)
{
    *page = (struct page){1, DEFAULT_PAGE_SIZE, .filters = filters, .wanted = json_object()};
    if (request_number(request, "page", &page->number, err) < 0 ||
        request_number(request, "page_size", &page->size, err) < 0)
        return error_result(err);
    if (page->number < 1 || page->number > INT32_MAX)
        return error_invalid(err, "page: expected a number from 1 to %d.", INT32_MAX);
    if (page->size < 1 || page->size > MAX_PAGE_SIZE)
        return error_invalid(err, "page_size: a page has 1 to %d entries.", MAX_PAGE_SIZE);
    for (const struct page_field *filter = filters; filter->name; filter++) {
        struct word parameter = word_format("filter[%s]", filter->name);
        const char *text = evhttp_find_header(&request->parameters, parameter.text);
        int64_t number = 0;
        bool on = false;

        if (filter->is_switch && request_flag(request, parameter.text, &on, err) < 0)
            return error_result(err);
        if (filter->is_number && request_number(request, parameter.text, &number, err) < 0)
            return error_result(err);
        if (text)
            json_object_set_new(page->wanted, filter->name,
                                filter->is_switch   ? json_boolean(on)
                                : filter->is_number ? json_integer(number)
                                                    : json_text(text));
    }
    return read_sort(request, sorts, page, err);
}

void page_clear(struct page *page)
{
    json_decref(take_ptr(&page->wanted));
}

static bool meets(const struct page *page, const struct page_field *filter, const json_t *item)
{
    const json_t *wanted = json_object_get(page->wanted, filter->name);
    const json_t *value = json_at(item, filter->path ?: filter->name);

    if (!wanted || json_equal(wanted, value))
        return true;

    const char *rest = filter->prefix_path ? text_after(json_string_value(wanted),
                                                        json_text_at(item, filter->prefix_path))
                                           : NULL;

    return rest && *rest == '/' && text_equal(rest + 1, json_string_value(value));
}

/* `list` is NULL for the item itself. */
static bool meets_all_of(const struct page *page, const char *list, const json_t *item)
{
    for (const struct page_field *filter = page->filters; filter->name; filter++)
        if ((list ? text_equal(filter->list, list) : !filter->list) && !meets(page, filter, item))
            return false;
    return true;
}

static bool passes(const struct page *page, const json_t *item)
{
    for (const struct page_field *filter = page->filters; filter->name; filter++) {
        if (!filter->list || !json_object_get(page->wanted, filter->name))
            continue;

        const json_t *list = json_at(item, filter->list);
        bool any = false;

        for (size_t i = 0; i < json_array_size(list) && !any; i++)
            any = meets_all_of(page, filter->list, json_array_get(list, i));
        if (!any)
            return false;
    }
    return meets_all_of(page, NULL, item);
}

/* What is missing comes first. */
static int compare_at(const json_t *a, const json_t *b, const char *path)
{
    int64_t first = json_flag_at(a, path)             ? 1
                    : json_is_false(json_at(a, path)) ? 0
                                                      : json_int_at(a, path);
    int64_t second = json_flag_at(b, path)             ? 1
                     : json_is_false(json_at(b, path)) ? 0
                                                       : json_int_at(b, path);

    return strcmp(json_text_at(a, path), json_text_at(b, path))
               ?: (first > second) - (first < second);
}

/* No two items tie, so that none shows on two pages. */
static int compare_items(const void *first, const void *second, void *context)
{
    const struct page *page = context;
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    int order = compare_at(a, b, page->sorted_by->path ?: page->sorted_by->name)
                    ?: compare_at(a, b, "name")
                    ?: compare_at(a, b, "id");

    return page->descending ? -order : order;
}

json_t *page_select(const struct page *page, const json_t *items)
{
    auto_free json_t **passed = xcalloc(json_array_size(items) + 1, sizeof(json_t *));
    json_t *data = json_array();
    int64_t count = 0, end = page->number * page->size;

    for (size_t i = 0; i < json_array_size(items); i++)
        if (passes(page, json_array_get(items, i)))
            passed[count++] = json_array_get(items, i);
    qsort_r(passed, count, sizeof(json_t *), compare_items, (void *)page);
    for (int64_t i = end - page->size; i < min_i64(end, count); i++)
        json_array_append(data, passed[i]);
    return page_wrap(page, data, count);
}

json_t *page_wrap(const struct page *page, json_t *taken_items, int64_t n_in_all)
{
    json_int_t n_here = (json_int_t)json_array_size(taken_items);

    return json_pack("{ss so s{sI sI sI sI sI} ss sO}", "object", "list", "data", taken_items,
                     "pagination", "page", (json_int_t)page->number, "page_size",
                     (json_int_t)page->size, "current_page_size", n_here, "total_pages",
                     (json_int_t)((n_in_all + page->size - 1) / page->size), "total_results",
                     (json_int_t)n_in_all, "sort", page->sort, "filter", page->wanted);
}
