/* Works out from the tables of commands and flags what belongs at the end of a command line. */
#include "cli/completion/complete.h"

#include "abi/catalog.h"
#include "cli/completion/candidates.h"
#include "cli/flags.h"
#include "model/settings.h"

#include <stdio.h>

/* What the words before the last one amount to. */
struct line {
    const struct command *command;
    struct flag_view open_flag; /* has a name if the last word is its value */
    size_t n_arguments;
    const char *first_argument;
    bool flags_ended;
};

/* What the first word of a command's usage stands for. The first row that fits counts. */
static const struct {
    const char *command, *placeholder; /* beginnings of these */
    enum name_kind kind;
} argument_kinds[] = {
    {"project create", "", NAMES_NONE},
    {"config create", "", NAMES_NONE},
    {"target create", "", NAMES_NONE},
    {"", "REQUEST", NAMES_REQUESTS},
    {"config request", "", NAMES_NONE},
    {"", "NODE", NAMES_NODES},
    {"token ", "ID", NAMES_TOKENS},
    {"project ", "NAME", NAMES_PROJECTS},
    {"describe project", "NAME", NAMES_PROJECTS},
    {"config ", "NAME", NAMES_CONFIGS},
    {"target ", "NAME", NAMES_TARGETS},
    {"exec", "NAME", NAMES_UNFINISHED_WORKLOADS},
    {"attach", "NAME", NAMES_UNFINISHED_WORKLOADS},
    {"update", "NAME", NAMES_UNFINISHED_WORKLOADS},
    {"suspend", "NAME", NAMES_UNFINISHED_WORKLOADS},
    {"resume", "NAME", NAMES_UNFINISHED_WORKLOADS},
    {"cancel", "NAME", NAMES_UNFINISHED_WORKLOADS},
    {"", "NAME", NAMES_WORKLOADS},
    {"list", "PATTERN", NAMES_WORKLOADS},
};

static const struct {
    const char *flag;
    enum name_kind kind;
} value_kinds[] = {
    {"--project", NAMES_PROJECTS},       {"--config", NAMES_CONFIGS},
    {"--default-config", NAMES_CONFIGS}, {"--target", NAMES_TARGETS},
    {"--after", NAMES_WORKLOADS},
};

static bool find_flag(const struct command *command, const char *word, struct flag_view *ret_flag)
{
    auto_free char *name = xstrndup(word, strcspn(word, "="));

    for (size_t cursor = 0; flags_next(command, &cursor, ret_flag);) {
        bool found = text_equal(ret_flag->name, name) || text_equal(ret_flag->letter, name);

        for (const char **alias = ret_flag->aliases; *alias; alias++)
            found |= text_equal(*alias, name);
        if (found)
            return true;
    }
    return false;
}

static void read_line(struct line *line, char **words, struct client *client)
{
    for (; *words && !line->flags_ended; words++) {
        const char *equals = strchr(*words, '=');
        struct flag_view flag;

        if (text_equal(*words, "--")) {
            line->flags_ended = true;
        } else if (**words != '-') {
            line->first_argument = line->first_argument ?: *words;
            line->n_arguments++;
        } else if (find_flag(line->command, *words, &flag) && flag.value_name) {
            if (!equals && !words[1])
                line->open_flag = flag;
            else if (text_equal(flag.name, "--project"))
                client->project = equals ? equals + 1 : words[1];
            words += !equals && words[1] && !text_after(words[1], "--");
        }
    }
}

/* From "json|yaml" or "SIZE|auto", less what stands for something else. */
static void offer_alternatives(struct candidates *candidates, const char *text)
{
    auto_strv struct strv choices = strv_split(text, "|");

    for (size_t i = 0; choices.count > 1 && i < choices.count; i++)
        if (choices.items[i][0] >= 'a')
            candidates_offer(candidates, choices.items[i], "");
}

/* Returns false if the shell is to look for something instead. */
static bool announce(const char *placeholder)
{
    bool is_file = text_equal(placeholder, "FILE") || text_equal(placeholder, "PATH") ||
                   text_equal(placeholder, "CONFIG") || text_after(placeholder, "HOST:INSIDE");
    bool is_folder = text_equal(placeholder, "FOLDER");

    puts(is_file ? "files" : is_folder ? "folders" : "words");
    return !is_file && !is_folder;
}

static void offer_values(struct candidates *candidates, const struct flag_view *flag)
{
    if (!announce(flag->value_name))
        return;
    offer_alternatives(candidates, flag->value_name);
    for (const char *const *choice = flag->choices; *choice; choice++)
        candidates_offer(candidates, *choice, "");
    /* With nothing typed, a list of models would suggest that 0.25 is wrong. */
    if (text_equal(flag->name, "--gpu") && *candidates->typed)
        for (size_t i = 0; i < CATALOG_N_MODELS; i++)
            candidates_offer(candidates, catalog_models[i].family, "");
    for (size_t i = 0; i < ARRAY_LEN(value_kinds); i++)
        if (text_equal(flag->name, value_kinds[i].flag))
            candidates_offer_names(candidates, value_kinds[i].kind);
}

static void offer_flags(struct candidates *candidates, const struct command *command)
{
    struct flag_view flag;

    puts("words");
    for (size_t cursor = 0; flags_next(command, &cursor, &flag);) {
        if (!flag.help)
            continue;
        candidates_offer(candidates, flag.name, flag.help);
        for (const char **alias = flag.aliases; *alias; alias++)
            candidates_offer(candidates, *alias, flag.help);
    }
    candidates_offer(candidates, "--help", "show the flags, and examples");
}

/* With a group, the second words of its commands. */
static void offer_commands(struct candidates *candidates, const char *group)
{
    auto_free char *lead = xasprintf("%s%s", group ?: "", group ? " " : "");

    /* `describe` is a command and a group, and is described as the first. */
    for (const struct command *command = commands; command < commands + n_commands; command++) {
        const char *rest = text_after(command->name, lead);

        if (rest && !strchr(rest, ' '))
            candidates_offer(candidates, rest, command->summary);
    }
    for (size_t i = 0; !group && i < n_commands; i++) {
        struct word first =
            word_format("%.*s", (int)strcspn(commands[i].name, " "), commands[i].name);

        candidates_offer(candidates, first.text, word_format("See: %.50s --help", first.text).text);
    }
}

static void offer_settings(struct candidates *candidates, const char *chosen)
{
    for (const struct setting *setting = all_settings; setting < all_settings + n_settings;
         setting++) {
        if (!chosen)
            candidates_offer(candidates, setting->name, setting->help);
        for (size_t i = 0; text_equal(chosen, setting->name) && i < ARRAY_LEN(setting->choices);
             i++)
            candidates_offer(candidates, setting->choices[i] ?: "", "");
    }
}

static void offer_arguments(struct candidates *candidates, const struct line *line)
{
    const struct command *command = line->command;
    const char *usage = command->usage + (*command->usage == '[');
    auto_free char *placeholder = xstrndup(usage, strcspn(usage, " ]"));

    /* A name for `run` is new, but its pipeline is a file. */
    if (!announce(command->handle == command_run ? "FILE" : placeholder))
        return;
    if (text_equal(placeholder, "SETTING"))
        offer_settings(candidates, line->first_argument);
    if (line->n_arguments && !text_ends_with(placeholder, "..."))
        return;
    offer_alternatives(candidates, placeholder);
    if (!line->n_arguments)
        offer_commands(candidates, command->name);
    for (size_t i = 0; i < ARRAY_LEN(argument_kinds); i++) {
        if (text_after(command->name, argument_kinds[i].command) &&
            text_after(placeholder, argument_kinds[i].placeholder)) {
            candidates_offer_names(candidates, argument_kinds[i].kind);
            return;
        }
    }
}

static void complete_command(struct candidates *candidates, struct line *line)
{
    const char *typed = candidates->typed, *equals = strchr(typed, '=');
    auto_free char *lead = equals ? xstrndup(typed, equals + 1 - typed) : NULL;
    struct flag_view flag;

    if (line->flags_ended && strstr(line->command->usage, "COMMAND")) {
        puts("command");
    } else if (line->open_flag.name && !text_after(typed, "--")) {
        offer_values(candidates, &line->open_flag);
    } else if (equals && find_flag(line->command, typed, &flag) && flag.value_name) {
        candidates->lead = lead;
        candidates->typed = equals + 1;
        offer_values(candidates, &flag);
        candidates->lead = "";
    } else if (*typed == '-' || (!*typed && line->n_arguments >= line->command->max_words)) {
        offer_flags(candidates, line->command);
    } else if (line->n_arguments < line->command->max_words) {
        offer_arguments(candidates, line);
    } else {
        puts("files");
    }
}

int complete_main(char **words)
{
    struct candidates candidates = {.typed = "", .lead = ""};
    size_t count = 0;

    while (words[count])
        count++;
    if (count)
        candidates.typed = take_ptr(&words[count - 1]);

    bool help = text_equal(words[0], "help");
    struct line line = {.command = words[0] && !help ? cli_find_command(words) : NULL};

    if (line.command) {
        read_line(&line, words + 1 + !!strchr(line.command->name, ' '), &candidates.client);
        complete_command(&candidates, &line);
    } else {
        puts("words");
        if (!words[help] || !words[help + 1])
            offer_commands(&candidates, words[help]);
        if (!words[0] && *candidates.typed == '-') {
            candidates_offer(&candidates, "--help", "list the commands");
            candidates_offer(&candidates, "--version", "print the version");
        }
    }
    strv_clear(&candidates.given);
    client_close(&candidates.client);
    return EXIT_DONE;
}
