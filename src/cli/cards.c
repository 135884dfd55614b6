#include "cli/cards.h"

#include "cli/phrase.h"
#include "cli/tree.h"
#include "cli/use.h"

#include <inttypes.h>

#define LEAST_BAR_WIDTH 8
#define USUAL_BAR_WIDTH 20
#define MOST_BAR_WIDTH 40
#define WIDTH_BESIDE_BAR 64
#define LEAST_NAME_WIDTH 12
#define MOST_NAMES_UNCOUNTED 2

static json_t *allocation_of(const json_t *workload, const json_t *booking)
{
    static const char *const own[] = {"id", "name", "owner", "project"};
    static const char *const booked[] = {"whole",    "mig",      "request_mib", "limit_mib",
                                         "used_mib", "peak_mib", "utilization"};
    json_t *allocation = json_object();

    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        json_object_set(allocation, own[i], json_at(workload, own[i]));
    for (size_t i = 0; i < ARRAY_LEN(booked); i++)
        json_object_set(allocation, booked[i], json_at(booking, booked[i]));
    return allocation;
}

int cards_fetch(struct client *client, json_t **ret_cluster, struct error *err)
{
    auto_json json_t *by_uuid = json_object();
    json_t *node, *gpu, *workload;
    size_t i, j;

    if (client_call(client, "GET", "top", NULL, ret_cluster, err) < 0)
        return error_result(err);
    json_array_foreach(json_at(*ret_cluster, "nodes"), i, node) {
        json_array_foreach(json_at(node, "gpus"), j, gpu) {
            json_put(gpu, "allocations", json_array());
            json_object_set(by_uuid, json_text_at(gpu, "uuid"), json_at(gpu, "allocations"));
        }
    }
    json_array_foreach(json_at(*ret_cluster, "running"), i, workload)
        json_array_foreach(json_at(workload, "gpus"), j, gpu)
            json_array_append_new(json_object_get(by_uuid, json_text_at(gpu, "uuid")),
                                  allocation_of(workload, gpu));
    return 0;
}

json_t *cards_workloads_on(const json_t *cluster, const json_t *node)
{
    json_t *list = json_array(), *workload, *member;
    size_t i, j;

    json_array_foreach(json_at(cluster, "running"), i, workload) {
        const json_t *attempts = json_at(workload, "attempts");
        /* A machine may have been renamed under its jobs. */
        bool is_here = json_array_size(json_at(cluster, "nodes")) == 1;

        json_array_foreach(
            json_at(json_array_get(attempts, json_array_size(attempts) - 1), "members"), j, member)
            is_here |= text_equal(json_text_at(member, "node"), json_text_at(node, "name"));
        if (is_here)
            json_array_append(list, workload);
    }
    return list;
}

void cards_add_note(struct buf *note, const json_t *gpu)
{
    json_t *instance;
    size_t i;

    buf_puts(note, json_text_at(gpu, "problem"));
    if (json_flag_at(gpu, "excluded"))
        buf_join(note, "; ", "excluded");
    if (json_int_at(gpu, "lent_mib") > 0)
        buf_join(note, "; ",
                 word_format("%" PRId64 " MiB lent", json_int_at(gpu, "lent_mib")).text);
    if (json_flag_at(gpu, "display"))
        buf_join(note, "; ", "drives a display");
    if (json_flag_at(gpu, "mig"))
        buf_join(note, "; ", "in MIG mode");
    json_array_foreach(json_at(gpu, "partitions.instances"), i, instance)
        buf_printf(note, "%s%s", i ? ", " : ": ", json_text_at(instance, "profile"));
    if (json_flag_at(gpu, "exclusive"))
        buf_join(note, "; ", "cannot be shared");
}

void cards_add_node(struct page *page, const json_t *node)
{
    const char *problem = json_text_at(node, "gpu_problem");
    auto_buf struct buf taints = {0};

    for (size_t i = 0; i < json_array_size(json_at(node, "taints")); i++)
        buf_join(&taints, ", ", json_string_value(json_array_get(json_at(node, "taints"), i)));
    page_add_line(page, PLAIN, "%s%s: %s of %s cores and %s of %s memory booked",
                  json_text_at(node, "name"), json_flag_at(node, "simulated") ? " (simulated)" : "",
                  quantity_format_thousandths(json_int_at(node, "cpu.booked_millis")).text,
                  quantity_format_thousandths(json_int_at(node, "cpu.total_millis")).text,
                  use_bytes(json_int_at(node, "memory.booked_bytes")).text,
                  use_bytes(json_int_at(node, "memory.total_bytes")).text);
    if (taints.length)
        page_add_line(page, PLAIN, "Taints: %s", taints.data);
    if (json_array_size(json_at(node, "gpus")) == 0)
        page_add_line(page, PLAIN,
                      "No GPU%s%s. To simulate some, see GPUSLICE_SIMULATE in: gpuslice --help",
                      *problem ? ": " : "", problem);
}

/* A long name loses its middle, since a suffix or an index tells it from its siblings. */
static struct word fitting_name(const struct page *page, const char *name)
{
    int length = (int)strlen(name), room = (int)max_i64(LEAST_NAME_WIDTH, (int64_t)page->width / 4);

    if (!page->width || length <= room || text_columns(name) != (size_t)length)
        return word_format("%s", name);
    return word_format("%.*s~%s", room - room / 2 - 1, name, name + length - room / 2);
}

struct card_table {
    struct table table;
    const struct page *page;
    struct bar bar; /* of the card whose rows are being added */
    bool with_owners;
};

static void add_bar(struct card_table *rows, enum colour colour, int64_t used_mib,
                    int64_t booked_mib)
{
    rows->bar.used = used_mib;
    rows->bar.booked = booked_mib;

    auto_free char *bar = use_bar(rows->bar);

    table_add(&rows->table, colour, "%s", bar);
}

static void add_allocation(struct card_table *rows, const json_t *allocation)
{
    int64_t used = json_int_at(allocation, "used_mib"),
            booked = json_int_at(allocation, "request_mib");
    const char *profile = json_text_at(allocation, "mig.profile");
    bool borrows = used > booked && !json_flag_at(allocation, "whole");
    auto_buf struct buf note = {0};

    if (rows->with_owners)
        buf_puts(&note, json_text_at(allocation, "owner"));
    if (*profile)
        buf_join(&note, "; ", word_format("MIG %s", profile).text);
    if (borrows)
        buf_join(&note, "; ", word_format("borrows %s", use_mib(used - booked).text).text);
    table_add(&rows->table, PLAIN, "  %s",
              fitting_name(rows->page, json_text_at(allocation, "name")).text);
    add_bar(rows, borrows ? YELLOW : GREEN, used, booked);
    table_add(&rows->table, PLAIN, "%s", use_mib(used).text);
    table_add(&rows->table, PLAIN, "%s", use_mib(booked).text);
    table_add(&rows->table, PLAIN, "%s", "");
    table_add(&rows->table, PLAIN, "%s", use_percent(json_int_at(allocation, "utilization")).text);
    table_add(&rows->table, PLAIN, "%s", buf_text(&note));
}

static const char *stranger_name(const json_t *process)
{
    return *json_text_at(process, "name") ? json_text_at(process, "name") : "?";
}

static void add_stranger(struct card_table *rows, const json_t *process)
{
    table_add(&rows->table, YELLOW, "  (%s)", stranger_name(process));
    add_bar(rows, YELLOW, json_int_at(process, "used_mib"), 0);
    table_add(&rows->table, PLAIN, "%s", use_mib(json_int_at(process, "used_mib")).text);
    table_add(&rows->table, PLAIN, "-");
    table_add(&rows->table, PLAIN, "%s", "");
    table_add(&rows->table, PLAIN, "?");
    if (json_int_at(process, "pid") < 0)
        table_add(&rows->table, YELLOW, "foreign pod");
    else
        table_add(&rows->table, YELLOW, "foreign%s, pid %" PRId64,
                  json_flag_at(process, "graphics") ? " graphics" : "",
                  json_int_at(process, "pid"));
}

static void add_names(struct buf *note, const json_t *gpu)
{
    size_t count = json_array_size(json_at(gpu, "allocations"));
    auto_buf struct buf names = {0};
    json_t *occupant;
    size_t i;

    json_array_foreach(json_at(gpu, "foreign_processes"), i, occupant)
        buf_join(&names, ", ", word_format("(%s)", stranger_name(occupant)).text);
    json_array_foreach(json_at(gpu, "allocations"), i, occupant)
        buf_join(&names, ", ", json_text_at(occupant, "name"));
    if (count > MOST_NAMES_UNCOUNTED)
        buf_join(note, "; ", word_format("%zu jobs", count).text);
    if (names.length)
        buf_join(note, count > MOST_NAMES_UNCOUNTED ? ": " : "; ", names.data);
}

static void add_card(struct card_table *rows, const json_t *gpu, enum cards_detail detail)
{
    bool has_problem = *json_text_at(gpu, "problem");
    int64_t booked = json_int_at(gpu, "booked_mib"), used = json_int_at(gpu, "used_mib");
    auto_buf struct buf note = {0};

    cards_add_note(&note, gpu);
    if (detail == CARDS_WITH_NAMES)
        add_names(&note, gpu);
    rows->bar.whole = json_int_at(gpu, "usable_mib");
    rows->bar.part_of_card = false;
    table_add(&rows->table, has_problem ? RED : BOLD, "%" PRId64 " %s", json_int_at(gpu, "index"),
              json_text_at(gpu, "model"));
    /* What foreign processes hold is used, but comes out of nobody's booking. */
    add_bar(rows, CYAN, used, booked + max_i64(0, json_int_at(gpu, "foreign_mib")));
    table_add(&rows->table, PLAIN, "%s", use_mib(used).text);
    table_add(&rows->table, PLAIN, "%s", use_mib(booked).text);
    table_add(&rows->table, PLAIN, "%s", use_mib(rows->bar.whole).text);
    table_add(&rows->table, PLAIN, "%s", use_percent(json_int_at(gpu, "utilization")).text);
    table_add(&rows->table, has_problem ? RED : PLAIN, "%s", buf_text(&note));
    rows->bar.part_of_card = true;
}

void cards_add_gpus(struct page *page, const json_t *node, enum cards_detail detail,
                    bool with_owners)
{
    int64_t room = page->width ? (int64_t)page->width - WIDTH_BESIDE_BAR : USUAL_BAR_WIDTH;
    struct card_table rows = {
        .page = page,
        .bar = {.width = min_i64(max_i64(room, LEAST_BAR_WIDTH), MOST_BAR_WIDTH),
                .ascii = !output_takes_utf8()},
        .with_owners = with_owners};
    json_t *gpu, *occupant;
    size_t i, j;

    json_array_foreach(json_at(node, "gpus"), i, gpu) {
        if (i == 0)
            table_head(&rows.table, "GPU\tMEMORY\t>USED\t>BOOKED\t>OF\t>UTIL\tNOTE");
        add_card(&rows, gpu, detail);
        if (detail != CARDS_WITH_ROWS)
            continue;
        json_array_foreach(json_at(gpu, "allocations"), j, occupant)
            add_allocation(&rows, occupant);
        json_array_foreach(json_at(gpu, "foreign_processes"), j, occupant)
            add_stranger(&rows, occupant);
    }
    page_add_table(page, &rows.table,
                   detail == CARDS_WITH_NAMES ? "OF\tBOOKED\tNOTE\tUSED"
                                              : "OF\tNOTE\tBOOKED\tUSED");
}

static void add_job(struct table *table, const struct page *page, const struct tree_row *row,
                    bool with_owner)
{
    const json_t *workload = row->item;
    const char *name = json_text_at(workload, "name");
    auto_buf struct buf note = {0};

    use_add_firing_alerts(&note, workload);
    if (*json_text_at(workload, "reason"))
        buf_join(&note, "; ", json_text_at(workload, "reason"));
    else if (phrase_state(workload) != STATE_RUNNING)
        buf_join(&note, "; ", json_text_at(workload, "state"));
    if (json_flag_at(workload, "over_quota"))
        buf_join(&note, "; ", "above quota");
    table_add(table, PLAIN, "%" PRId64, json_int_at(workload, "id"));
    /* A narrow window may have no room for the note. */
    table_add(table, note.length ? YELLOW : PLAIN, "%.*s%s",
              (int)(strlen(row->label) - strlen(name)), row->label, fitting_name(page, name).text);
    if (with_owner)
        table_add(table, PLAIN, "%s", json_text_at(workload, "owner"));
    table_add(table, PLAIN, "%s", phrase_place(workload).text);
    use_add_cells(table, workload);
    table_add(table, PLAIN, "%s", phrase_elapsed(workload).text);
    table_add(table, YELLOW, "%s", buf_text(&note));
}

void cards_add_jobs(struct page *page, const json_t *workloads, bool with_owners)
{
    auto_tree struct tree tree = tree_of(workloads, TREE_WHOLE);
    struct table table = {0};

    if (!tree.count)
        return;
    table_head(&table, with_owners ? "ID\tNAME\tOWNER\tON\t" USE_HEADINGS "\tTIME\tNOTE"
                                   : "ID\tNAME\tON\t" USE_HEADINGS "\tTIME\tNOTE");
    for (size_t i = 0; i < tree.count; i++)
        add_job(&table, page, &tree.rows[i], with_owners);
    page_add_table(page, &table, "DISK\tTIME\tID\tON\tOWNER\tNOTE\tMEMORY\tCORES\tGPU UTIL");
}
