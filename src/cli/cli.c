/* From the first word to a command, and from its result to an exit status. */
#include "cli/command.h"
#include "cli/completion/complete.h"

#include <stdio.h>

static bool in_group(const struct command *command, const char *group)
{
    const char *rest = text_after(command->name, group);

    return rest && *rest == ' ';
}

static void print_commands(FILE *out, const char *group)
{
    for (const struct command *command = commands; command < commands + n_commands; command++)
        if (!group || in_group(command, group))
            fprintf(out, "  %-17s %s\n", command->name, command->summary);
}

static void print_overview(FILE *out)
{
    fputs("gpuslice gives each job the GPU, CPU and memory that it needs, and holds it to that.\n\n"
          "  gpuslice run --gpu 0.25 -- python train.py\n\nCommands:\n",
          out);
    print_commands(out, NULL);
    fputs("\nEnvironment:\n"
          "  GPUSLICE_HOME       the state folder (default: ~/.local/state/gpuslice)\n"
          "  GPUSLICE_SIMULATE   GPUs to simulate, such as A100:2; read when the server starts\n\n"
          "For a command's flags and examples: gpuslice COMMAND --help\n",
          out);
}

static bool is_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

const struct command *cli_find_command(char **words)
{
    for (const struct command *command = commands; command < commands + n_commands; command++)
        if (text_equal(command->name, words[0]) ||
            (in_group(command, words[0]) && text_equal(strchr(command->name, ' ') + 1, words[1])))
            return command;
    return NULL;
}

/* Run:ai and kubectl put a noun after the verb: `describe job NAME`, `list jobs`, `get workloads`.
 */
static char **without_noun(char **words)
{
    static const char *const lists[][3] = {{"projects", "project", "list"},
                                           {"nodes", "get", "node"}};
    bool lists_things = text_equal(words[0], "list") || text_equal(words[0], "get");
    bool names_one = (text_equal(words[0], "describe") || text_equal(words[0], "top")) &&
                     words[1] && words[2] && words[2][0] != '-';

    for (size_t i = 0; lists_things && i < ARRAY_LEN(lists); i++) {
        if (text_equal(words[1], lists[i][0])) {
            words[0] = (char *)lists[i][1];
            words[1] = (char *)lists[i][2];
            return words;
        }
    }
    if (lists_things && (text_equal(words[1], "jobs") || text_equal(words[1], "workloads")))
        words[1] = "list";
    else if (names_one && (text_equal(words[1], "job") || text_equal(words[1], "workload")))
        words[1] = words[0];
    else
        return words;
    return words + 1;
}

static bool is_group(const char *word)
{
    for (const struct command *command = commands; command < commands + n_commands; command++)
        if (in_group(command, word))
            return true;
    return false;
}

static int refuse_command(char **words, struct error *err)
{
    /* What people who know Docker, Slurm or kubectl try first. */
    static const char *const habits[][2] = {
        {"ps", "list"},     {"ls", "list"},           {"queue", "list"},
        {"status", "list"}, {"kill", "cancel"},       {"rm", "delete"},
        {"stop", "cancel"}, {"show", "describe"},     {"log", "logs"},
        {"start", "run"},   {"info", "cluster-info"}, {"server stat", "server status"},
    };
    struct word typed = is_group(words[0]) ? word_format("%.50s %.50s", words[0], words[1])
                                           : word_format("%.100s", words[0]);
    struct suggestion suggestion = {.typed = typed.text};

    if (words[0][0] == '-')
        return error_invalid(err, "flags such as %s go after the command. See: gpuslice --help",
                             typed.text);
    for (size_t i = 0; i < n_commands; i++)
        suggestion_offer(&suggestion, commands[i].name);
    for (size_t i = 0; i < ARRAY_LEN(habits); i++)
        if (text_equal(habits[i][0], typed.text))
            suggestion.best = habits[i][1];
    if (suggestion.best)
        return error_invalid(err, "unknown command \"%s\". Did you mean \"%s\"?", typed.text,
                             suggestion.best);
    return error_invalid(err, "unknown command \"%s\". See: gpuslice --help", typed.text);
}

static int report(const struct error *err, const struct command *command)
{
    output_note("%s", err->message);
    if (command && (command->options & EXITS_AS_JOB))
        return EXIT_OWN_ERROR;
    return err->refused ? EXIT_REFUSED : EXIT_FAILED;
}

static int invoke(struct invocation *call, char **arguments)
{
    struct error err;

    call->fields = json_object();

    int result = call->help ? 0 : args_parse(call, arguments, &err);

    if (call->command->handle == command_run)
        result = pipeline_divert(call, arguments, result, &err);
    if (call->command->options & TAKES_PROJECT)
        call->client.project = call->spec.project;
    if (result == 0 && call->help)
        args_print_help(call->command);
    else if (result == 0)
        result = call->command->handle(call, &err);
    if (result >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        result = error_sys(&err, errno ? errno : EIO, "cannot write the output");
    strv_clear(&call->words);
    strv_clear(&call->files);
    free(call->admin_group);
    json_decref(call->fields);
    spec_clear(&call->spec);
    client_close(&call->client);
    return result < 0 ? report(&err, call->command) : result;
}

int cli_main(int argc, char **argv, cli_serve *serve)
{
    bool help = argc > 1 && is_help(argv[1]);
    char **words = argv + (argc > 0) + help;
    struct error err;

    if (!words[0] || is_help(words[0])) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    if (text_equal(words[0], "--version") || text_equal(words[0], "version")) {
        puts("gpuslice " GPUSLICE_VERSION);
        return EXIT_DONE;
    }
    if (text_equal(words[0], COMPLETE_WORD))
        return complete_main(words + 1);
    words = without_noun(words);

    struct invocation call = {.command = cli_find_command(words),
                              .spec = spec_empty(),
                              .help = help,
                              .timeout_ms = UNSET,
                              .attempt = UNSET,
                              .tail = UNSET,
                              .serve = serve};

    if (call.command)
        return invoke(&call, words + 1 + in_group(call.command, words[0]));
    if (is_group(words[0]) && (!words[1] || is_help(words[1]))) {
        FILE *out = help || words[1] ? stdout : stderr;

        fprintf(out, "Usage: gpuslice %s COMMAND\n\nCommands:\n", words[0]);
        print_commands(out, words[0]);
        return out == stdout ? EXIT_DONE : EXIT_REFUSED;
    }
    refuse_command(words, &err);
    return report(&err, NULL);
}
