/* `cluster-info`, `get node` and `node`. */
#include "cli/cards.h"
#include "cli/command.h"
#include "cli/use.h"

#include <inttypes.h>
#include <strings.h>

#define BAR_WIDTH 20

const struct option cluster_flags[] = {
    {0, "--show-gpu-allocation", .help = "who has booked what of each GPU, and what they use",
     .key = "occupants"},
    {0},
};

const struct option node_flags[] = {
    {0, "--show-workloads", .help = "its jobs, and which of them share a GPU", .key = "occupants"},
    {0},
};

static struct word bar(int64_t part, int64_t whole)
{
    int filled = whole > 0 ? (int)min_i64((part * BAR_WIDTH + whole / 2) / whole, BAR_WIDTH) : 0;

    return word_format("[%.*s%.*s]", filled, "####################", BAR_WIDTH - filled,
                       "....................");
}

static struct word figure(const json_t *object, const char *key)
{
    return json_int_at(object, key) < 0 ? word_format("?")
                                        : word_format("%" PRId64, json_int_at(object, key));
}

static void print_strangers(const json_t *gpus)
{
    struct table table = {0};
    json_t *gpu, *process;
    size_t i, j;

    json_array_foreach(gpus, i, gpu) {
        json_array_foreach(json_at(gpu, "foreign_processes"), j, process) {
            if (!table.n_columns) {
                output_line("Processes that gpuslice did not start:");
                table_head(&table, "GPU\tPID\tNAME\tMIB\tKIND");
            }
            table_add(&table, PLAIN, "%" PRId64, json_int_at(gpu, "index"));
            table_add(&table, PLAIN, "%s", figure(process, "pid").text);
            table_add(&table, PLAIN, "%s",
                      *json_text_at(process, "name") ? json_text_at(process, "name") : "?");
            table_add(&table, PLAIN, "%s", figure(process, "used_mib").text);
            table_add(&table, PLAIN, "%s",
                      json_int_at(process, "pid") < 0     ? "pod"
                      : json_flag_at(process, "graphics") ? "graphics"
                                                          : "compute");
        }
    }
    table_flush(&table);
}

static void add_gpu(struct table *table, const json_t *gpu)
{
    int64_t booked = json_int_at(gpu, "booked_mib"), usable = json_int_at(gpu, "usable_mib");
    auto_buf struct buf note = {0};

    cards_add_note(&note, gpu);
    table_add(table, PLAIN, "%" PRId64, json_int_at(gpu, "index"));
    table_add(table, PLAIN, "%s", json_text_at(gpu, "model"));
    table_add(table, CYAN, "%s", bar(booked, usable).text);
    table_add(table, PLAIN, "%" PRId64 " of %" PRId64, booked, usable);
    table_add(table, PLAIN, "%s", figure(gpu, "used_mib").text);
    table_add(table, PLAIN, "%" PRId64, json_int_at(gpu, "workloads"));
    table_add(table, *json_text_at(gpu, "problem") ? RED : PLAIN, "%s", buf_text(&note));
}

void node_print(const json_t *node)
{
    const json_t *gpus = json_at(node, "gpus");
    struct table table = {0};
    struct page page = {0};

    cards_add_node(&page, node);
    page_flush(&page);
    if (json_array_size(gpus))
        table_head(&table, "GPU\tMODEL\tBOOKED\tMIB\tUSED\tJOBS\tNOTE");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        add_gpu(&table, json_array_get(gpus, i));
    table_flush(&table);
    print_strangers(gpus);
}

static bool shows_occupants(const struct invocation *call)
{
    return json_flag_at(call->fields, "occupants");
}

static int fetch(struct invocation *call, json_t **ret_cluster, struct error *err)
{
    return shows_occupants(call)
               ? cards_fetch(&call->client, ret_cluster, err)
               : client_call(&call->client, "GET", "cluster", NULL, ret_cluster, err);
}

static void print_node_as_asked(const struct invocation *call, const json_t *node)
{
    struct page page = {0};

    if (!shows_occupants(call)) {
        node_print(node);
        return;
    }
    cards_add_node(&page, node);
    cards_add_gpus(&page, node, CARDS_WITH_ROWS, client_is_shared(&call->client));
    if (json_array_size(json_at(node, "gpus")))
        page_add_line(&page, DIM, "%s", use_bar_legend(!output_takes_utf8()).text);
    page_flush(&page);
}

int command_cluster_info(struct invocation *call, struct error *err)
{
    auto_json json_t *cluster = NULL;

    if (fetch(call, &cluster, err) < 0)
        return error_result(err);
    json_object_del(cluster, "running");
    if (output_data(call->format, cluster))
        return EXIT_DONE;
    for (size_t i = 0; i < json_array_size(json_at(cluster, "nodes")); i++)
        print_node_as_asked(call, json_array_get(json_at(cluster, "nodes"), i));
    output_line("Jobs: %" PRId64 " running, %" PRId64 " waiting",
                json_int_at(cluster, "workloads.running"),
                json_int_at(cluster, "workloads.pending"));
    return EXIT_DONE;
}

static void print_node_in_full(const struct invocation *call, const json_t *node)
{
    const json_t *running = json_at(node, "running");
    auto_buf struct buf labels = {0};
    struct page page = {0};
    const char *key;
    json_t *value;

    json_object_foreach(json_at(node, "labels"), key, value)
        buf_printf(&labels, " %s=%s", key, json_string_value(value));
    print_node_as_asked(call, node);
    page_add_line(&page, PLAIN, "Labels:%s", buf_text(&labels));
    if (running) {
        page_add_line(&page, PLAIN, "Jobs: %zu running%s", json_array_size(running),
                      json_array_size(running) ? " (used/requested)" : "");
        cards_add_jobs(&page, running, client_is_shared(&call->client));
    }
    page_flush(&page);
}

static int refuse_node(const json_t *nodes, const char *name, struct error *err)
{
    if (json_array_size(nodes) == 1)
        return error_refuse(err, ENOENT, "there is no node \"%.100s\". This one is called %s.",
                            name, json_text_at(json_array_get(nodes, 0), "name"));
    return error_refuse(err, ENOENT, "there is no node \"%.100s\". See: gpuslice node list", name);
}

/* All of them if `name` is NULL. */
static int show_nodes(struct invocation *call, const char *name, struct error *err)
{
    auto_json json_t *cluster = NULL, *chosen = json_array();
    json_t *node;
    size_t i;

    if (fetch(call, &cluster, err) < 0)
        return error_result(err);
    json_array_foreach(json_at(cluster, "nodes"), i, node) {
        if (name && strcasecmp(name, json_text_at(node, "name")) != 0)
            continue;
        if (shows_occupants(call))
            json_put(node, "running", cards_workloads_on(cluster, node));
        json_array_append(chosen, node);
    }
    if (name && !json_array_size(chosen))
        return refuse_node(json_at(cluster, "nodes"), name, err);
    if (!output_data(call->format, name ? json_array_get(chosen, 0) : chosen))
        json_array_foreach(chosen, i, node)
            print_node_in_full(call, node);
    return EXIT_DONE;
}

int command_node_list(struct invocation *call, struct error *err)
{
    return show_nodes(call, NULL, err);
}

int command_get_node(struct invocation *call, struct error *err)
{
    return show_nodes(call, call->words.count ? call->words.items[0] : NULL, err);
}

static int find_gpu(const json_t *nodes, const char *word, const char **ret_uuid, struct error *err)
{
    json_t *node, *gpu;
    size_t i, j;

    json_array_foreach(nodes, i, node) {
        const char *rest = text_after(word, word_format("%s:", json_text_at(node, "name")).text);
        int64_t index = UNSET;

        if (rest || json_array_size(nodes) == 1)
            text_to_count(rest ? rest : word, &index);
        json_array_foreach(json_at(node, "gpus"), j, gpu) {
            *ret_uuid = json_text_at(gpu, "uuid");
            if (json_int_at(gpu, "index") == index || strcasecmp(*ret_uuid, word) == 0)
                return 0;
        }
    }
    return error_refuse(err, ENOENT,
                        "there is no GPU \"%.100s\". Name one by its index, as NODE:INDEX, or by "
                        "its UUID. See: gpuslice node list",
                        word);
}

static int set_excluded(struct invocation *call, bool excluded, struct error *err)
{
    auto_json json_t *cluster = NULL, *change = json_pack("{s{}}", "excluded_gpus");

    if (client_call(&call->client, "GET", "cluster", NULL, &cluster, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < call->words.count; i++) {
        auto_strv struct strv words = strv_split(call->words.items[i], ",");
        const char *uuid = "";

        for (size_t j = 0; j < words.count; j++) {
            if (find_gpu(json_at(cluster, "nodes"), words.items[j], &uuid, err) < 0)
                return error_result(err);
            json_object_set_new(json_at(change, "excluded_gpus"), uuid, json_boolean(excluded));
        }
    }
    if (client_call(&call->client, "PATCH", "settings", change, NULL, err) < 0)
        return error_result(err);
    return command_node_list(call, err);
}

int command_node_exclude(struct invocation *call, struct error *err)
{
    return set_excluded(call, true, err);
}

int command_node_include(struct invocation *call, struct error *err)
{
    return set_excluded(call, false, err);
}
