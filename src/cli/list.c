#include "cli/command.h"
#include "cli/phrase.h"
#include "cli/tree.h"
#include "cli/use.h"

#include <inttypes.h>

const struct option list_flags[] = {
    {0, "--limit", "-n", "N", "only the latest N", .key = "limit"},
    {0, "--show-resources", .help = "what each job uses, against what it asked for", .key = "use"},
    {0},
};

/* Unlike a condition, an event never resolves. Gives "" if there was none. */
static const char *latest_event(const json_t *workload)
{
    const json_t *alerts = json_at(workload, "alerts");

    for (size_t i = json_array_size(alerts); i-- > 0;)
        if (!*json_text_at(json_array_get(alerts, i), "state"))
            return json_text_at(json_array_get(alerts, i), "kind");
    return "";
}

static void add_note(struct table *table, const json_t *workload)
{
    const char *reason = json_text_at(workload, "reason");
    int64_t exit_code = json_int_at(workload, "exit_code");
    auto_buf struct buf firing = {0};

    use_add_firing_alerts(&firing, workload);
    if (firing.length && !*reason)
        table_add(table, YELLOW, "%s", firing.data);
    else if (phrase_state(workload) == STATE_PENDING || text_equal(reason, "Pulling") ||
             (phrase_state(workload) == STATE_RUNNING &&
              json_is_object(json_at(workload, "members"))))
        table_add(table, PLAIN, "%s", json_text_at(workload, "message"));
    else if (phrase_state(workload) == STATE_FAILED && exit_code > 0)
        table_add(table, PLAIN, "%s (status %" PRId64 ")", reason, exit_code);
    else if (!*reason && *latest_event(workload))
        table_add(table, YELLOW, "alert: %s", latest_event(workload));
    else if (!*reason && json_flag_at(workload, "over_quota"))
        table_add(table, YELLOW, "above quota");
    else if (!*reason)
        table_add(table, PLAIN, "%s", json_text_at(workload, "url"));
    else
        table_add(table, PLAIN, "%s",
                  text_equal(reason, json_text_at(workload, "state")) ? "" : reason);
}

/* Those that would be the same in every row are left out. */
struct columns {
    bool owner, project, simulated, use;
};

static void add_row(struct table *table, const json_t *workload, const char *label,
                    struct columns columns)
{
    table_add(table, PLAIN, "%" PRId64, json_int_at(workload, "id"));
    table_add(table, PLAIN, "%s", label);
    if (columns.owner)
        table_add(table, PLAIN, "%s", json_text_at(workload, "owner"));
    if (columns.project)
        table_add(table, PLAIN, "%s", json_text_at(workload, "project"));
    table_add(table, phrase_colour(workload), "%s", json_text_at(workload, "state"));
    table_add(table, PLAIN, "%s", phrase_gpu_request(workload).text);
    if (columns.use) {
        use_add_cells(table, workload);
    } else {
        table_add(table, PLAIN, "%s",
                  quantity_format_cpu(json_int_at(workload, "resources.cpu.request_millis")).text);
        table_add(table, PLAIN, "%s",
                  use_bytes(json_int_at(workload, "resources.memory.request_bytes")).text);
    }
    table_add(table, PLAIN, "%s", phrase_place(workload).text);
    table_add(table, PLAIN, "%s", phrase_elapsed(workload).text);
    add_note(table, workload);
}

static void add_folded_row(struct table *table, const struct tree_row *row)
{
    table_add(table, PLAIN, "%s", "");
    table_add(table, DIM, "%s", row->label);
    for (size_t column = 2; column + 1 < table->n_columns; column++)
        table_add(table, PLAIN, "%s", "");
    table_add(table, PLAIN, "%s", row->states);
}

static void print_table(const json_t *list, enum tree_detail detail, struct columns columns)
{
    auto_tree struct tree tree = tree_of(list, detail);
    struct table table = {0};

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *workload = json_array_get(list, i);

        columns.simulated |= json_flag_at(workload, "simulated");
        columns.project |= !text_equal(json_text_at(workload, "project"), SPEC_DEFAULT_PROJECT);
    }
    table_head(&table,
               word_format("ID\tNAME\t%s%sSTATE\tGPU%s\t%s\tON\tTIME\tNOTE",
                           columns.owner ? "OWNER\t" : "", columns.project ? "PROJECT\t" : "",
                           columns.simulated ? " (simulated)" : "",
                           columns.use ? USE_HEADINGS : "CPU\tMEMORY")
                   .text);
    for (const struct tree_row *row = tree.rows; row < tree.rows + tree.count; row++) {
        if (row->item)
            add_row(&table, row->item, row->label, columns);
        else
            add_folded_row(&table, row);
    }
    table_flush(&table);
}

static int fetch(struct invocation *call, const char *pattern, unsigned filters, json_t **ret_list,
                 struct error *err)
{
    int64_t count;

    if (!json_at(call->fields, "limit"))
        return client_list(&call->client, pattern, filters, ret_list, err);
    if (!text_to_count(json_text_at(call->fields, "limit"), &count))
        return error_invalid(err, "--limit: expected a number of jobs.");
    return client_list_latest(&call->client, pattern, filters, count, ret_list, err);
}

int command_list(struct invocation *call, struct error *err)
{
    const char *pattern = call->words.count ? call->words.items[0] : NULL;
    auto_json json_t *list = NULL;
    unsigned filters = call->all ? 0 : LIST_UNFINISHED;

    if (call->format == OUTPUT_TEXT && !call->quiet && !pattern)
        filters |= LIST_BRIEF;
    if (call->format == OUTPUT_TEXT && !json_flag_at(call->fields, "use"))
        filters |= LIST_SUMMARY;
    if (fetch(call, pattern, filters, &list, err) < 0)
        return error_result(err);
    if (output_data(call->format, list))
        return EXIT_DONE;
    if (call->quiet) {
        for (size_t i = 0; i < json_array_size(list); i++)
            output_line("%" PRId64, json_int_at(json_array_get(list, i), "id"));
    } else if (json_array_size(list)) {
        print_table(list, pattern ? TREE_WHOLE : TREE_FOLDED,
                    (struct columns){.owner = client_is_shared(&call->client),
                                     .use = json_flag_at(call->fields, "use")});
        if (json_flag_at(call->fields, "use"))
            output_line("Used/requested; ? is unknown.%s",
                        call->all ? " A finished job shows its peak memory and disk, and its mean "
                                    "cores and utilization."
                                  : "");
    } else {
        output_line("No %sjobs%s%s%s.%s", call->all ? "" : "unfinished ", pattern ? " match " : "",
                    pattern ? pattern : "",
                    call->client.simulate && *call->client.simulate ? " on this simulated machine"
                                                                    : "",
                    call->all ? "" : " Add --all for finished ones.");
    }
    return EXIT_DONE;
}
