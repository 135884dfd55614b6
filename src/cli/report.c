/* `gpuslice report`: its flags, and the server's answer as a table or as CSV. */
#include "cli/command.h"
#include "model/document/csv.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

static int read_price(struct invocation *call, const char *value, struct error *err)
{
    (void)err;
    if (!json_at(call->fields, "prices"))
        json_put(call->fields, "prices", json_array());
    return json_array_append_new(json_at(call->fields, "prices"), json_text(value));
}

static int read_format(struct invocation *call, const char *value, struct error *err)
{
    bool csv = strcasecmp(value, "csv") == 0;

    json_put(call->fields, "csv", json_boolean(csv));
    return csv || output_format_named(value, &call->format)
               ? 0
               : error_invalid(err, "expected csv, json, yaml or text.");
}

const struct option report_flags[] = {
    {0, "--since", NULL, "TIME", "7d, 2026-12-01 or RFC 3339 (default: 30 days before the end)",
     .key = "query.since"},
    {0, "--until", NULL, "TIME", "the same; a date means its start, in UTC (default: now)",
     .key = "query.until"},
    {0, "--by", NULL, "KEY,...", "project, user, name, model, day (default: the first three)",
     .key = "query.by", .adds = true},
    {0, "--project", "-p", "PATTERN", "only these projects", .key = "query.project"},
    {0, "--user", "-u", "PATTERN", "only these users", .key = "query.user"},
    {0, "--owner", NULL, "PATTERN", .key = "query.user"},
    {0, "--name", NULL, "PATTERN", "only jobs of these names", .key = "query.name"},
    {0, "--price", NULL, "[MODEL=]PRICE", "of a GPU-hour: 2.50, A100=3.20; may be repeated",
     read_price},
    {0, "--output", "-o", "csv|json|yaml", "print for spreadsheets or programs", read_format},
    {0},
};

static const char *const figures[] = {"booked_gpu_hours",
                                      "used_gpu_hours",
                                      "wasted_gpu_hours",
                                      "unmeasured_gpu_hours",
                                      "busy_gpu_hours",
                                      "wasted_percent",
                                      "cost",
                                      "wasted_cost"};

static void print_csv_row(const json_t *report, const json_t *row)
{
    auto_buf struct buf line = {0};
    json_t *key;
    size_t i;

    buf_printf(&line, "%s,%s,", json_text_at(report, "since"), json_text_at(report, "until"));
    json_array_foreach(json_at(report, "by"), i, key) {
        auto_buf struct buf printable = {0};

        text_add_printable(&printable, json_text_at(row, json_string_value(key)));
        csv_add_text(&line, buf_text(&printable));
        buf_puts(&line, ",");
    }
    buf_puts(&line, json_flag_at(row, "simulated") ? "true" : "false");
    for (i = 0; i < ARRAY_LEN(figures); i++) {
        buf_puts(&line, ",");
        if (json_is_number(json_at(row, figures[i])))
            buf_printf(&line, "%.6f", json_number_value(json_at(row, figures[i])));
    }
    puts(line.data);
}

/* It has no total, so that a column can be summed. */
static void print_csv(const json_t *report)
{
    json_t *item;
    size_t i;

    fputs("since,until,", stdout);
    json_array_foreach(json_at(report, "by"), i, item)
        printf("%s,", json_string_value(item));
    fputs("simulated", stdout);
    for (i = 0; i < ARRAY_LEN(figures); i++)
        printf(",%s", figures[i]);
    putchar('\n');
    json_array_foreach(json_at(report, "rows"), i, item)
        print_csv_row(report, item);
}

static void add_figure(struct table *table, enum colour colour, const json_t *figure)
{
    double number = json_number_value(figure);

    if (!json_is_number(figure))
        table_add(table, colour, "unknown");
    else if (number > 0 && number < 0.005)
        table_add(table, colour, "<0.01");
    else
        table_add(table, colour, "%.2f", number);
}

static void add_row(struct table *table, const json_t *report, const json_t *row, bool is_total)
{
    const json_t *percent = json_at(row, "wasted_percent");
    enum colour colour = is_total ? BOLD : PLAIN;
    json_t *key;
    size_t i;

    json_array_foreach(json_at(report, "by"), i, key)
        table_add(table, colour, "%s",
                  is_total && i == 0 ? "Total" : json_text_at(row, json_string_value(key)));
    add_figure(table, colour, json_at(row, "booked_gpu_hours"));
    add_figure(table, colour, json_at(row, "used_gpu_hours"));
    add_figure(table, colour, json_at(row, "wasted_gpu_hours"));
    if (json_is_number(percent))
        table_add(table, colour, "%.0f%%", json_number_value(percent));
    else
        table_add(table, colour, "unknown");
    add_figure(table, colour, json_at(row, "unmeasured_gpu_hours"));
    if (json_array_size(json_at(report, "prices"))) {
        add_figure(table, colour, json_at(row, "cost"));
        add_figure(table, colour, json_at(row, "wasted_cost"));
    }
}

static void print_table(const json_t *report, const json_t *total)
{
    auto_buf struct buf headings = {0};
    struct table table = {0};
    json_t *item;
    size_t i;

    json_array_foreach(json_at(report, "by"), i, item)
        buf_printf(&headings, "%s\t", json_string_value(item));
    for (i = 0; i < headings.length; i++)
        headings.data[i] = (char)toupper((unsigned char)headings.data[i]);
    buf_puts(&headings, ">BOOKED\t>USED\t>WASTED\t>WASTE\t>UNMEASURED");
    if (json_array_size(json_at(report, "prices")))
        buf_puts(&headings, "\t>COST\t>WASTED COST");
    table_head(&table, headings.data);
    json_array_foreach(json_at(report, "rows"), i, item)
        if (json_flag_at(item, "simulated") == json_flag_at(total, "simulated"))
            add_row(&table, report, item, false);
    add_row(&table, report, total, true);
    table_flush(&table);
}

/* Real hours and simulated ones get a table each. */
static void print_tables(const struct invocation *call, const json_t *report)
{
    const char *since = json_text_at(report, "since"), *until = json_text_at(report, "until");
    const json_t *asked = json_at(call->fields, "query");
    struct word period = word_format("from %.10s %.5s to %.10s %.5s UTC", since,
                                     since + strcspn(since, "T") + !!*since, until,
                                     until + strcspn(until, "T") + !!*until);
    bool filtered = json_at(asked, "project") || json_at(asked, "user") || json_at(asked, "name");
    json_t *total;
    size_t i;

    json_array_foreach(json_at(report, "totals"), i, total) {
        if (i)
            putchar('\n');
        output_line("GPU-hours%s %s", json_flag_at(total, "simulated") ? " (simulated)" : "",
                    period.text);
        print_table(report, total);
    }
    if (!json_array_size(json_at(report, "totals")))
        output_line("No %sjob booked a GPU %s%s.", filtered ? "such " : "", period.text,
                    call->client.simulate && *call->client.simulate ? " on this simulated machine"
                                                                    : "");
}

static int fetch(struct invocation *call, json_t **ret_report, struct error *err)
{
    auto_buf struct buf path = {0};
    const char *name;
    json_t *value;
    size_t i;

    buf_puts(&path, "report");
    json_object_foreach(json_at(call->fields, "query"), name, value) {
        auto_free char *text = json_to_bytes(value);

        client_add_parameter(&path, name, text);
    }
    json_array_foreach(json_at(call->fields, "prices"), i, value)
        client_add_parameter(&path, "price", json_string_value(value));
    if (client_call(&call->client, "GET", path.data, NULL, ret_report, err) == 0)
        return 0;
    /* The message starts with the parameter at fault, which is named as its flag is. */
    return err->field[0] ? error_prefix(err, "--") : error_result(err);
}

int command_report(struct invocation *call, struct error *err)
{
    auto_json json_t *report = NULL;
    json_t *warning;
    size_t i;

    if (fetch(call, &report, err) < 0)
        return error_result(err);
    if (json_flag_at(call->fields, "csv"))
        print_csv(report);
    else if (!output_data(call->format, report))
        print_tables(call, report);
    json_array_foreach(json_at(report, "warnings"), i, warning)
        output_note("warning: %s", json_string_value(warning));
    return EXIT_DONE;
}
