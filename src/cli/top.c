/* `gpuslice top`: what to fetch, and the page of the whole cluster. */
#include "cli/top.h"

#include "base/clock.h"
#include "cli/cards.h"
#include "cli/command.h"
#include "cli/phrase.h"
#include "cli/screen.h"
#include "cli/tree.h"
#include "cli/use.h"

#include <inttypes.h>

#define USUAL_INTERVAL_MS 1000
#define LEAST_INTERVAL_MS 100

const struct option top_flags[] = {
    {0, "--once", .help = "print once, as when piped", .key = "once"},
    {0, "--interval", "-n", "TIME", "between two looks (default: 1s)", .key = "interval"},
    {0, "--attempt", NULL, "N", "with NAME, that attempt (default: the latest)", args_read_attempt},
    {0},
};

struct top {
    struct invocation *call;
    int64_t id; /* of the workload or array that was named, or UNSET */
    bool of_one_job;
    json_t *document;
};

static int fetch_cluster(const struct top *top, json_t **ret_cluster, struct error *err)
{
    if (cards_fetch(&top->call->client, ret_cluster, err) < 0)
        return error_result(err);

    json_t *running = json_at(*ret_cluster, "running");

    for (size_t i = json_array_size(running); top->id != UNSET && i-- > 0;)
        if (json_int_at(json_array_get(running, i), "parent") != top->id)
            json_array_remove(running, i);
    return 0;
}

/* The history comes first, since asking for it has the job sampled. */
static int fetch_job(const struct top *top, json_t **ret_workload, struct error *err)
{
    struct client *client = &top->call->client;
    struct word route = top->call->attempt == UNSET
                            ? word_format("usage")
                            : word_format("usage?attempt=%" PRId64, top->call->attempt);
    auto_json json_t *history = NULL;
    json_t *tasks = NULL;

    if (client_call(client, "GET", client_path(top->id, route.text).text, NULL, &history, err) <
            0 ||
        client_call(client, "GET", client_path(top->id, NULL).text, NULL, ret_workload, err) < 0)
        return error_result(err);
    json_put(*ret_workload, "history",
             json_pack("{sO sO}", "attempt", json_at(history, "attempt"), "points",
                       json_at(history, "points")));
    if (!tree_is_task(*ret_workload))
        return 0;
    if (tree_fetch(client, top->id, true, &tasks, err) < 0)
        return error_result(err);
    json_put(*ret_workload, "tasks", tasks);
    return 0;
}

static int fetch(struct top *top, struct error *err)
{
    auto_json json_t *document = NULL;

    if ((top->of_one_job ? fetch_job : fetch_cluster)(top, &document, err) < 0)
        return error_result(err);
    json_decref(top->document);
    top->document = take_ptr(&document);
    return 0;
}

/* Watching must not undo a `server stop`, nor hang with a server that does. */
static int fetch_again(void *context, struct error *err)
{
    struct top *top = context;

    top->call->client.never_start = true;
    top->call->client.deadline_ms = clock_steady_ms();
    return fetch(top, err);
}

static void add_cluster(const struct top *top, struct page *page, enum cards_detail detail)
{
    const json_t *cluster = top->document, *running = json_at(cluster, "running");
    bool with_owners = client_is_shared(&top->call->client);
    size_t i, n_gpus = 0;
    json_t *node;

    json_array_foreach(json_at(cluster, "nodes"), i, node) {
        cards_add_node(page, node);
        cards_add_gpus(page, node, detail, with_owners);
        n_gpus += json_array_size(json_at(node, "gpus"));
    }
    if (n_gpus)
        page_add_line(page, DIM, "%s", use_bar_legend(!output_takes_utf8()).text);
    page_add_line(page, PLAIN, "%s", "");
    if (top->id != UNSET)
        page_add_line(page, PLAIN, "Members of %s: %zu running%s", top->call->words.items[0],
                      json_array_size(running),
                      json_array_size(running) ? " (used/requested)" : "");
    else
        page_add_line(page, PLAIN, "Jobs: %zu running%s, %" PRId64 " waiting",
                      json_array_size(running), json_array_size(running) ? " (used/requested)" : "",
                      json_int_at(cluster, "workloads.pending"));
    cards_add_jobs(page, running, with_owners);
}

static void draw(void *context, struct page *page)
{
    const struct top *top = context;

    if (top->of_one_job) {
        top_add_job(page, top->document);
        tree_add_table(page, json_at(top->document, "tasks"));
        return;
    }
    add_cluster(top, page, CARDS_WITH_ROWS);
    if (page->height && page->lines.count > page->height) {
        strv_clear(&page->lines);
        add_cluster(top, page, CARDS_WITH_NAMES);
    }
}

static int read_interval(const struct invocation *call, int64_t *ret_ms, struct error *err)
{
    auto_free char *text = json_to_bytes(json_at(call->fields, "interval"));

    *ret_ms = USUAL_INTERVAL_MS;
    if (text && quantity_parse_duration(text, ret_ms, err) < 0)
        return error_prefix(err, "--interval %.100s: ", text);
    if (*ret_ms < LEAST_INTERVAL_MS || *ret_ms > HOUR_MS)
        return error_invalid(err, "--interval %.100s: expected from 100ms to 1h.", text);
    return 0;
}

static int find_subject(struct top *top, struct error *err)
{
    struct invocation *call = top->call;
    auto_json json_t *workload = NULL;

    if (call->words.count) {
        const char *name = call->words.items[0];
        int result = client_get_workload(&call->client, name, &workload, err);

        /* Run:ai's `top jobs` and `top nodes` are the two halves of ours. */
        if (result < 0 &&
            !(result == -ENOENT && (text_equal(name, "jobs") || text_equal(name, "nodes"))))
            return result;
    } else if (call->client.project) {
        return error_invalid(err, "--project tells jobs of one name apart: gpuslice top NAME "
                                  "--project P. For a project's jobs, see: gpuslice list "
                                  "--show-resources --project P");
    }
    top->id = json_int_at(workload, "id");
    top->of_one_job = workload && !phrase_is_array(workload);
    if (call->attempt != UNSET && !top->of_one_job)
        return error_invalid(err, "--attempt needs the name of one job, such as bert or sweep[7].");
    return 0;
}

int command_top(struct invocation *call, struct error *err)
{
    struct top top = {call};
    struct live_view view = {fetch_again, draw, &top};
    int result = 0;

    if (read_interval(call, &view.interval_ms, err) < 0 || find_subject(&top, err) < 0 ||
        fetch(&top, err) < 0)
        return error_result(err);

    bool is_over =
        top.of_one_job &&
        (workload_state_is_final(phrase_state(top.document)) ||
         (call->attempt != UNSET && call->attempt < json_int_at(top.document, "attempt")));

    if (call->format != OUTPUT_TEXT) {
        output_data(call->format, top.document);
    } else if (screen_is_available() && !is_over && !json_flag_at(call->fields, "once")) {
        result = screen_run(&view, err);
    } else {
        struct page page = screen_page();

        draw(&top, &page);
        page_flush(&page);
    }
    json_decref(top.document);
    return result;
}
