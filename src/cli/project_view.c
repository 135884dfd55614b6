/* Projects, for the eye. */
#include "cli/command.h"
#include "model/project.h"

#include <inttypes.h>
#include <stdio.h>

static void add_amount(struct table *table, enum colour colour, enum resource resource,
                       int64_t amount)
{
    table_add(table, colour, "%s", amount < 0 ? "-" : amount_format(resource, amount).text);
}

static void add_row_of(struct table *table, const json_t *project, enum resource resource)
{
    static const char *const keys[] = {"quota", "use", "fair_share", "borrowed", "waiting"};
    const json_t *limit = json_at(project, "gpu_limit");
    struct amounts limits = {
        {json_is_number(limit) ? (int64_t)(json_number_value(limit) * ONE_GPU) : UNSET,
         json_int_at(project, "cpu_limit_millis"), json_int_at(project, "memory_limit_bytes")}};

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        int64_t amount = amounts_from_json(json_at(project, keys[i])).of[resource];

        add_amount(table, amount > 0 && text_equal(keys[i], "borrowed") ? YELLOW : PLAIN, resource,
                   amount);
    }
    add_amount(table, PLAIN, resource, limits.of[resource]);
}

static void add_setting(struct table *table, const char *label, const char *value)
{
    if (!*value)
        return;
    table_add(table, BOLD, "%s:", label);
    table_add(table, PLAIN, "%s", value);
}

static void add_users(struct table *table, const char *label, const json_t *users,
                      const char *if_none)
{
    auto_buf struct buf names = {0};

    for (size_t i = 0; i < json_array_size(users); i++)
        buf_join(&names, ", ", json_string_value(json_array_get(users, i)));
    add_setting(table, label, names.length ? names.data : if_none);
}

/* `kind` is "default" or "max". */
static void add_rules(struct table *table, const char *label, const json_t *project,
                      const char *kind)
{
    static const struct {
        const char *key, *flag;
        struct word (*format)(int64_t);
    } rules[] = {{"config", "--config"},
                 {"gpu", "--gpu"},
                 {"cpu_millis", "--cpu", quantity_format_cpu},
                 {"memory_bytes", "--memory", quantity_format_bytes},
                 {"disk_bytes", "--disk", quantity_format_bytes},
                 {"nodes", "--nodes"}};
    auto_buf struct buf flags = {0};

    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        const json_t *value = json_at(project, word_format("%s_%s", kind, rules[i].key).text);

        if (!value || json_is_null(value))
            continue;
        buf_join(&flags, " ", rules[i].flag);
        buf_puts(&flags, " ");
        if (json_is_string(value))
            text_add_shell_word(&flags, json_string_value(value));
        else if (rules[i].format)
            buf_puts(&flags, rules[i].format(json_integer_value(value)).text);
        else
            buf_printf(&flags, "%.10g", json_number_value(value));
    }
    add_setting(table, label, buf_text(&flags));
}

static void print_users(const json_t *users)
{
    struct table table = {0};

    if (!json_array_size(users))
        return;
    putchar('\n');
    table_head(&table, "USER\tGPUS\tCORES\tMEMORY\tRECENT SHARE\tWAITING");
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);

        table_add(&table, PLAIN, "%s", json_text_at(user, "name"));
        FOR_EACH_RESOURCE(r)
            add_amount(&table, PLAIN, r, amounts_from_json(json_at(user, "use")).of[r]);
        table_add(&table, PLAIN, "%.2f%%", 100 * json_number_value(json_at(user, "recent_share")));
        table_add(&table, PLAIN, "%" PRId64, json_int_at(user, "pending"));
    }
    table_flush(&table);
}

void project_print(const json_t *project)
{
    int64_t max_priority = json_int_at(project, "max_priority");
    int64_t idle_ms = json_int_at(project, "idle_timeout_ms");
    struct table table = {.n_columns = 2};

    add_setting(&table, "Project", json_text_at(project, "name"));
    add_users(&table, "Members", json_at(project, "members"), "everybody");
    add_users(&table, "Default for", json_at(project, "default_for"), "");
    add_setting(&table, "Weight",
                word_format("%g", json_number_value(json_at(project, "weight"))).text);
    add_setting(&table, "Max priority",
                max_priority < 0 ? "" : word_format("%" PRId64, max_priority).text);
    add_setting(&table, "Idle timeout", idle_ms < 0 ? "" : quantity_format_duration(idle_ms).text);
    add_setting(&table, "Default image", json_text_at(project, "default_image"));
    add_setting(&table, "Resources",
                json_flag_at(project, "configs_only") ? "from configs only" : "");
    add_rules(&table, "Defaults", project, "default");
    add_rules(&table, "Most for a job", project, "max");
    add_setting(&table, "Jobs",
                word_format("%" PRId64 " running (%" PRId64 " above quota), %" PRId64 " waiting",
                            json_int_at(project, "workloads.running"),
                            json_int_at(project, "workloads.over_quota"),
                            json_int_at(project, "workloads.pending"))
                    .text);
    table_flush(&table);
    putchar('\n');
    table_head(&table, "RESOURCE\tQUOTA\tUSE\tFAIR SHARE\tBORROWED\tWAITING\tLIMIT");
    FOR_EACH_RESOURCE(r) {
        table_add(&table, PLAIN, "%s", (const char *const[]){"GPUs", "Cores", "Memory"}[r]);
        add_row_of(&table, project, r);
    }
    table_flush(&table);
    print_users(json_at(project, "users"));
}

void project_print_list(const json_t *projects)
{
    auto_free char *usual = client_usual_project();
    struct table table = {0};

    table_head(
        &table,
        "PROJECT\tGPU QUOTA\tUSE\tFAIR SHARE\tBORROWED\tWAITING\tLIMIT\tWEIGHT\tDEFAULT IMAGE");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *project = json_array_get(projects, i);
        const char *name = json_text_at(project, "name");

        table_add(&table, PLAIN, "%s%s", name, text_equal(name, usual) ? " (in use)" : "");
        add_row_of(&table, project, RESOURCE_GPU);
        table_add(&table, PLAIN, "%g", json_number_value(json_at(project, "weight")));
        table_add(&table, PLAIN, "%s", json_text_at(project, "default_image"));
    }
    table_flush(&table);
}
