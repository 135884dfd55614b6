/* The routes for pages that show many things at once. */
#include "control/views.h"
#include "api/private.h"

#define DEFAULT_ROWS 50
#define MAX_ROWS 500
#define DEFAULT_QUEUED 20
#define MAX_TEXT_BYTES 256

/* Returns the place of the name among the choices, in either case. */
static int choose(const char *parameter, const char *name, const char *const *choices, int count,
                  struct error *err)
{
    auto_buf struct buf all = {0};

    for (int i = 0; i < count; i++) {
        if (strcasecmp(name, choices[i]) == 0)
            return i;
        buf_join(&all, ", ", choices[i]);
    }
    return error_invalid(err, "%s: \"%.100s\" is none of %s.", parameter, name, buf_text(&all));
}

/* A form's empty field is no filter. */
static const char *filter_at(const struct request *request, const char *parameter)
{
    const char *text = evhttp_find_header(&request->parameters, parameter);

    return text && *text ? text : NULL;
}

int request_choices(const struct request *request, const char *parameter,
                    const char *const *choices, int count, unsigned *ret_bits, struct error *err)
{
    auto_free char *text = xstrdup(filter_at(request, parameter));

    *ret_bits = text ? 0 : ~0U;
    for (char *rest = text; rest;) {
        int chosen = choose(parameter, strsep(&rest, ","), choices, count, err);

        if (chosen < 0)
            return chosen;
        *ret_bits |= 1U << chosen;
    }
    return 0;
}

static int read_words(const struct request *request, struct strv *words, struct error *err)
{
    auto_free char *text = xstrdup(filter_at(request, "q") ?: "");

    if (strlen(text) > MAX_TEXT_BYTES)
        return error_invalid(err, "q: a search has at most %d bytes.", MAX_TEXT_BYTES);
    for (char *rest = text, *word; (word = strsep(&rest, " \t"));)
        if (*word)
            strv_add(words, word);
    if (words->count > SEARCH_MAX_WORDS)
        return error_invalid(err, "q: a search has at most %d words.", SEARCH_MAX_WORDS);
    return 0;
}

static int read_order(const struct request *request, struct workload_search *search,
                      struct error *err)
{
    static const char *const orders[] = {[ORDER_ID] = "id",
                                         [ORDER_NAME] = "name",
                                         [ORDER_STATE] = "state",
                                         [ORDER_OWNER] = "owner",
                                         [ORDER_PROJECT] = "project",
                                         [ORDER_TYPE] = "type",
                                         [ORDER_STARTED] = "started_at",
                                         [ORDER_FINISHED] = "finished_at",
                                         [ORDER_DURATION] = "duration"};
    const char *text = filter_at(request, "sort") ?: "-id";

    search->descending = *text == '-';

    int order = choose("sort", text + search->descending, orders, ARRAY_LEN(orders), err);

    if (order >= 0)
        search->order = order;
    return order;
}

static int read_search(const struct request *request, struct workload_search *search,
                       struct error *err)
{
    static const char *const types[] = {[TYPE_TRAINING] = "training",
                                        [TYPE_WORKSPACE] = "workspace",
                                        [TYPE_INFERENCE] = "inference"};
    const char *states[N_STATES];
    bool mine = false;

    for (int state = 0; state < N_STATES; state++)
        states[state] = workload_state_name(state);
    if (read_words(request, &search->words, err) < 0 || read_order(request, search, err) < 0 ||
        request_choices(request, "state", states, N_STATES, &search->states, err) < 0 ||
        request_choices(request, "type", types, ARRAY_LEN(types), &search->types, err) < 0 ||
        request_flag(request, "mine", &mine, err) < 0 ||
        request_flag(request, "top_level", &search->top_level, err) < 0 ||
        request_number(request, "parent", &search->parent_id, err) < 0 ||
        request_number(request, "offset", &search->offset, err) < 0 ||
        request_number(request, "limit", &search->limit, err) < 0)
        return error_result(err);
    if (search->limit > MAX_ROWS)
        return error_invalid(err, "limit: a page has at most %d rows.", MAX_ROWS);
    search->owner = mine ? request->caller.name : filter_at(request, "owner");
    search->project = filter_at(request, "project");
    return 0;
}

int route_search(struct request *request, struct error *err)
{
    struct workload_search search = {.limit = DEFAULT_ROWS};
    json_t *page = NULL;
    int result = read_search(request, &search, err);

    if (result == 0)
        result = control_search(request->api->control, &request->caller, &search, &page, err);
    strv_clear(&search.words);
    return result < 0 ? result : reply_json(request, HTTP_OK, page);
}

int route_overview(struct request *request, struct error *err)
{
    struct overview_query query = {filter_at(request, "node"), .n_queued = DEFAULT_QUEUED};
    json_t *overview;

    if (request_flag(request, "brief", &query.brief, err) < 0 ||
        request_number(request, "queue", &query.n_queued, err) < 0)
        return error_result(err);
    if (query.n_queued > MAX_ROWS)
        return error_invalid(err, "queue: at most %d rows.", MAX_ROWS);
    control_refresh(request->api->control);
    if (control_show_overview(request->api->control, &request->caller, &query, &overview, err) < 0)
        return error_result(err);
    return reply_json(request, HTTP_OK, overview);
}
