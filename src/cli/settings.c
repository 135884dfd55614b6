/* `server settings` and `server set`. */
#include "model/settings.h"
#include "cli/command.h"

#include <ctype.h>
#include <stdio.h>

/* A terminal is seen and copied from, so even an admin gets the whole of a URL only as data. */
static struct word show_value(const struct setting *setting, const json_t *settings)
{
    const char *text = json_text_at(settings, setting->key);

    if (setting->secret_url && !*text)
        return word_format("none");
    if (setting->secret_url && !text_equal(text, SETTING_HIDDEN))
        return word_format("%.110s/...", url_origin(text).text);
    if (setting->secret_url || setting->choices[0])
        return word_format("%.100s", text);
    return setting_format(setting, json_int_at(settings, setting->key));
}

static int print_settings(const struct invocation *call, const json_t *settings)
{
    struct table table = {0};

    if (output_data(call->format, settings))
        return EXIT_DONE;
    table_head(&table, "SETTING\tVALUE\tMEANING");
    for (const struct setting *setting = all_settings; setting < all_settings + n_settings;
         setting++) {
        table_add(&table, PLAIN, "%s", setting->name);
        table_add(&table, PLAIN, "%s", show_value(setting, settings).text);
        table_add(&table, PLAIN, "%s", setting->help);
    }
    table_flush(&table);
    return EXIT_DONE;
}

int command_server_settings(struct invocation *call, struct error *err)
{
    auto_json json_t *settings = NULL;

    if (client_call(&call->client, "GET", "settings", NULL, &settings, err) < 0)
        return error_result(err);
    return print_settings(call, settings);
}

static int find_setting(const char *name, const struct setting **ret_setting, struct error *err)
{
    struct suggestion suggestion = {.typed = name};

    for (size_t i = 0; i < n_settings; i++) {
        *ret_setting = &all_settings[i];
        if (text_equal(name, all_settings[i].name) || text_equal(name, all_settings[i].key))
            return 0;
        suggestion_offer(&suggestion, all_settings[i].name);
    }
    if (suggestion.best)
        return error_invalid(err, "unknown setting \"%s\". Did you mean \"%s\"?", name,
                             suggestion.best);
    return error_invalid(err, "unknown setting \"%.100s\". See: gpuslice server settings", name);
}

/* The first line, without the white space around it. */
static int read_stdin(char **ret_value, struct error *err)
{
    char line[2 * URL_MAX_BYTES];

    if (!fgets(line, sizeof(line), stdin))
        return error_invalid(err, "- means that the value is on stdin, but that is empty.");

    const char *start = line + strspn(line, " \t");
    size_t length = strlen(start);

    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    *ret_value = xstrndup(start, length);
    return 0;
}

int command_server_set(struct invocation *call, struct error *err)
{
    char *name = call->words.items[0], *equals = call->words.count == 1 ? strchr(name, '=') : NULL;
    const char *value = equals ? equals + 1 : call->words.items[1];
    const struct setting *setting = all_settings;

    if (equals)
        *equals = '\0';
    if (find_setting(name, &setting, err) < 0)
        return error_result(err);
    if (!value)
        return error_invalid(err, "%s needs a value: %s.", name, setting->help);

    auto_free char *typed = NULL;

    if (text_equal(value, "-") && read_stdin(&typed, err) < 0)
        return error_result(err);

    auto_json json_t *change = json_pack("{so}", setting->key, json_text(typed ? typed : value)),
                     *settings = NULL;

    if (client_call(&call->client, "PATCH", "settings", change, &settings, err) < 0)
        return error_result(err);
    if (json_int_at(settings, "loan_grace_ms") >= json_int_at(settings, "loan_wait_ms"))
        output_note("warning: loan-grace is not below loan-wait, so an owner gives up before a "
                    "borrower that ignores its notice is ended.");
    if (setting->secret_url && *json_text_at(settings, setting->key))
        output_note("to try it: gpuslice webhook test");
    return print_settings(call, settings);
}
