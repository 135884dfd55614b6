/* Flags: reading them, and listing them in help. */
#include "cli/flags.h"
#include "model/field.h"

#include <assert.h>
#include <stdio.h>

#define HELP_COLUMN 32
#define SWITCH(member) .offset = offsetof(struct invocation, member)

/* Either kind. */
struct flag {
    const struct option *option;
    const struct field *field;
};

static int read_format(struct invocation *call, const char *value, struct error *err)
{
    return output_format_named(value, &call->format)
               ? 0
               : error_invalid(err, "expected json, yaml or text.");
}

static int read_timeout(struct invocation *call, const char *value, struct error *err)
{
    return quantity_parse_duration(value, &call->timeout_ms, err);
}

static int read_file(struct invocation *call, const char *value, struct error *err)
{
    (void)err;
    strv_add(&call->files, value);
    return 0;
}

static int read_admin_group(struct invocation *call, const char *value, struct error *err)
{
    (void)err;
    replace_string(&call->admin_group, xstrdup(value));
    return 0;
}

int args_read_attempt(struct invocation *call, const char *value, struct error *err)
{
    return text_to_count(value, &call->attempt) && call->attempt
               ? 0
               : error_invalid(err, "attempts are numbered from 1.");
}

static int read_tail(struct invocation *call, const char *value, struct error *err)
{
    return text_to_count(value, &call->tail) ? 0 : error_invalid(err, "expected a whole number.");
}

static int read_no_configs_only(struct invocation *call, const char *value, struct error *err)
{
    (void)value, (void)err;
    json_put(call->fields, "configs_only", json_false());
    return 0;
}

static const struct option options[] = {
    {TAKES_FILES, "--filename", "-f", "FILE", "a file, a folder, or - for stdin; may be repeated",
     read_file},
    {TAKES_FOLLOW, "--attempt", NULL, "N", "that attempt's output (default: the latest's)",
     args_read_attempt},
    {TAKES_FOLLOW, "--tail", NULL, "N", "only the last N lines", read_tail},
    /* By habit from docker and kubectl. Input and a terminal are passed on wherever there are any.
     */
    {TAKES_COMMAND, "--stdin", "-i", SWITCH(ignored)},
    {TAKES_COMMAND, "--tty", "-t", SWITCH(ignored)},
    {TAKES_COMMAND, "-it", "-ti", SWITCH(ignored)},
    {TAKES_SPEC, "--dry-run", .help = "check and print the workload, but store nothing",
     SWITCH(dry_run)},
    {TAKES_RESOURCES, "--restart", .help = "if need be, stop the job and queue it again",
     SWITCH(restart)},
    {TAKES_ALL, "--all", "-a", .help = "finished jobs too", SWITCH(all)},
    {TAKES_FOLLOW, "--follow", "-f", .help = "go on until the job has finished", SWITCH(follow)},
    {TAKES_TIMEOUT, "--timeout", NULL, "TIME", "give up after this long: 30s, 5m, 2h",
     read_timeout},
    {TAKES_NO_WAIT, "--no-wait", .help = "return before the jobs have stopped", SWITCH(no_wait)},
    {TAKES_GPU_TEST, "--gpu", .help = "also prove the cap and loans on a GPU", SWITCH(gpu_test)},
    {TAKES_DETACHED, "--detached", SWITCH(detached)},
    {TAKES_DETACHED, "--system", .help = "as root, serve every user of this machine",
     SWITCH(system)},
    {TAKES_DETACHED, "--admin-group", NULL, "GROUP", "its admins (default: gpuslice-admin)",
     read_admin_group},
    {TAKES_PROJECT_FIELDS, "--gpu-quota", NULL, "GPUS", "promised to it: 2.5 (default: 0)",
     .key = "gpu_quota"},
    {TAKES_PROJECT_FIELDS, "--gpu-limit", NULL, "GPUS", "the most, with what it borrows",
     .key = "gpu_limit"},
    {TAKES_PROJECT_FIELDS, "--cpu-quota", NULL, "CORES",
     "the same for cores (default: no quota needed)", .key = "cpu_quota"},
    {TAKES_PROJECT_FIELDS, "--cpu-limit", NULL, "CORES", "the most cores", .key = "cpu_limit"},
    {TAKES_PROJECT_FIELDS, "--memory-quota", NULL, "SIZE", "the same for host memory",
     .key = "memory_quota"},
    {TAKES_PROJECT_FIELDS, "--memory-limit", NULL, "SIZE", "the most host memory",
     .key = "memory_limit"},
    {TAKES_PROJECT_FIELDS, "--weight", NULL, "W", "its part of what lies idle (default: 1)",
     .key = "weight"},
    {TAKES_PROJECT_FIELDS, "--max-priority", NULL, "0..100",
     "the highest --priority that it allows", .key = "max_priority"},
    {TAKES_PROJECT_FIELDS, "--idle-timeout", NULL, "TIME",
     "suspend its jobs, but for services, whose GPU is idle this long", .key = "idle_timeout"},
    {TAKES_PROJECT_FIELDS, "--members", NULL, "USER,...", "who may submit (default: everybody)",
     .key = "members"},
    {TAKES_PROJECT_FIELDS, "--member", NULL, "USER", .key = "add_members"},
    {TAKES_PROJECT_FIELDS, "--add-member", NULL, "USER", "one more of them", .key = "add_members"},
    {TAKES_PROJECT_FIELDS, "--remove-member", NULL, "USER", "one fewer", .key = "remove_members"},
    {TAKES_PROJECT_FIELDS, "--default-for", NULL, "USER,...",
     "whose jobs go here without --project", .key = "default_for"},
    {TAKES_PROJECT_FIELDS, "--default-image", NULL, "IMAGE", "for jobs that name none",
     .key = "default_image"},
    {TAKES_PROJECT_FIELDS, "--configs-only",
     .help = "refuse resource values: jobs choose a --config", .key = "configs_only"},
    {TAKES_PROJECT_FIELDS, "--no-configs-only", .help = "allow them again",
     .read = read_no_configs_only},
    {TAKES_PROJECT_FIELDS, "--default-config", NULL, "NAME", "for jobs that name none",
     .key = "default_config"},
    {TAKES_PROJECT_FIELDS, "--default-gpu", NULL, "AMOUNT", "for jobs that say nothing of a GPU",
     .key = "default_gpu"},
    {TAKES_PROJECT_FIELDS, "--default-cpu", NULL, "CORES", "the same for cores",
     .key = "default_cpu"},
    {TAKES_PROJECT_FIELDS, "--default-memory", NULL, "SIZE", "for host memory",
     .key = "default_memory"},
    {TAKES_PROJECT_FIELDS, "--default-disk", NULL, "SIZE", "and for scratch space",
     .key = "default_disk"},
    {TAKES_PROJECT_FIELDS, "--max-gpu", NULL, "GPUS",
     "the most for one job, as a request or a limit", .key = "max_gpu"},
    {TAKES_PROJECT_FIELDS, "--max-cpu", NULL, "CORES", "the same for cores", .key = "max_cpu"},
    {TAKES_PROJECT_FIELDS, "--max-memory", NULL, "SIZE", "for host memory", .key = "max_memory"},
    {TAKES_PROJECT_FIELDS, "--max-disk", NULL, "SIZE", "for scratch space", .key = "max_disk"},
    {TAKES_PROJECT_FIELDS, "--max-nodes", NULL, "N", "and for --nodes", .key = "max_nodes"},
    {TAKES_REASON, "--reason", "-m", "TEXT", "why you need it, for the admin", .key = "reason"},
    {TAKES_MESSAGE, "--message", "-m", "TEXT", "kept with the request", .key = "message"},
    {TAKES_MESSAGE, "--reason", NULL, "TEXT", .key = "message"},
    {TAKES_NEW_NAME, "--name", NULL, "NAME", "give the config this name instead", .key = "name"},
    {TAKES_CONSENT, "--yes", "-y", .help = "go ahead even if that puts running jobs at risk",
     SWITCH(yes)},
    {TAKES_OUTPUT, "--output", "-o", "json|yaml", "print for programs", read_format},
    {TAKES_QUIET, "--quiet", "-q", .help = "print ids at most, and no progress", SWITCH(quiet)},
    {0, "--help", "-h", SWITCH(help)},
};

static bool takes(const struct command *command, const struct option *option)
{
    return !option->taken_by || (command->options & option->taken_by);
}

/* Goes through the command's own flags, and then the shared ones that it takes. */
static const struct option *next_option(const struct command *command, size_t *cursor)
{
    size_t n_own = 0;

    while (command->flags && command->flags[n_own].flag)
        n_own++;
    while (*cursor < n_own)
        if (takes(command, &command->flags[(*cursor)++]))
            return &command->flags[*cursor - 1];
    while (*cursor - n_own < ARRAY_LEN(options))
        if (takes(command, &options[(*cursor)++ - n_own]))
            return &options[*cursor - 1 - n_own];
    return NULL;
}

static bool is_of_shape(const struct field *field)
{
    static const char *const paths[] = {"nodes", "node_selectors", "tolerations", "image", "shell",
                                        "env",   "volumes"};

    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        if (text_equal(field->path, paths[i]))
            return true;
    return text_after(field->path, "resources.");
}

static bool takes_field(const struct command *command, const struct field *field)
{
    return field->flag &&
           ((command->options & TAKES_SPEC) ||
            ((command->options & TAKES_SHAPE) && is_of_shape(field)) ||
            ((command->options & TAKES_COMMAND) && text_equal(field->path, "env")) ||
            ((command->options & TAKES_PROJECT) && text_equal(field->path, "project")) ||
            ((command->options & TAKES_RESOURCES) &&
             (text_after(field->path, "resources.") || text_after(field->path, "config") ||
              field->changes_freely)));
}

static bool offer(struct suggestion *suggestion, const char *name)
{
    if (name && name[1] == '-')
        suggestion_offer(suggestion, name);
    return text_equal(suggestion->typed, name);
}

/* Gives -ENOENT for a flag that is not even close to one of ours. */
static int find_flag(const struct command *command, const char *name, struct flag *ret_flag,
                     struct error *err)
{
    struct suggestion suggestion = {.typed = name};
    size_t cursor = 0;

    *ret_flag = (struct flag){0};
    for (const struct option *option; (option = next_option(command, &cursor));)
        if (offer(&suggestion, option->flag) || offer(&suggestion, option->letter))
            ret_flag->option = option;
    for (size_t i = 0; i < spec_n_fields; i++) {
        if (!takes_field(command, &spec_fields[i]))
            continue;

        bool found = offer(&suggestion, spec_fields[i].flag);

        for (size_t j = 0; j < ARRAY_LEN(spec_fields[i].aliases); j++)
            found |= offer(&suggestion, spec_fields[i].aliases[j]);
        if (found)
            ret_flag->field = &spec_fields[i];
    }
    if (ret_flag->option || ret_flag->field)
        return 0;
    if (suggestion.best)
        return error_invalid(err, "unknown flag %s. Did you mean %s?", name, suggestion.best);
    return error_refuse(err, ENOENT, "unknown flag %s. See: gpuslice %s --help", name,
                        command->name);
}

/* A flag that is repeated makes a list, as commas do. */
static void add_field(json_t *fields, const char *key, const char *value)
{
    const char *before = json_text_at(fields, key);

    json_put(fields, key, json_textf("%s%s%s", before, *before ? "," : "", value));
}

static int apply(struct invocation *call, struct flag flag, const char *value, struct error *err)
{
    if (flag.field || !flag.option)
        return field_set_text(flag.field, &call->spec, value, err);
    if (flag.option->read)
        return flag.option->read(call, value, err);
    if (flag.option->key && value &&
        (flag.option->adds || flag.option->taken_by == TAKES_PROJECT_FIELDS))
        add_field(call->fields, flag.option->key, value);
    else if (flag.option->key)
        json_put(call->fields, flag.option->key, value ? json_bytes(value) : json_true());
    else
        *(bool *)((char *)call + flag.option->offset) = true;
    return 0;
}

/* Reads "--flag value", "--flag=value", "-o value" or "-ovalue". Returns the arguments used. */
static int parse_flag(struct invocation *call, char **arguments, struct error *err)
{
    const char *text = arguments[0];
    size_t length = strcspn(text, "=");
    struct word name = word_format("%.*s", (int)min_i64(length, 100), text);
    struct flag flag;
    struct error ignored;

    /* Or it would be read as the image "t". */
    if ((call->command->options & TAKES_SPEC) &&
        (text_equal(text, "-it") || text_equal(text, "-ti")))
        return error_invalid(err,
                             "unknown flag %s. `run` passes on your terminal by itself; for a job "
                             "to attach to later, use --interactive.",
                             text);
    if (find_flag(call->command, name.text, &flag, err) < 0) {
        struct word as_long = word_format("-%s", name.text);

        if (text[1] == '-')
            return error_result(err);
        if (find_flag(call->command, as_long.text, &flag, &ignored) == 0)
            return error_invalid(err, "unknown flag %s. Did you mean %s?", name.text, as_long.text);
        name.text[length = 2] = '\0';
        if (find_flag(call->command, name.text, &flag, &ignored) < 0)
            return error_result(err);
    }

    const char *value_name = flag.field    ? flag.field->value_name
                             : flag.option ? flag.option->value_name
                                           : NULL;
    const char *value = text[length] ? text + length + (text[length] == '=') : NULL;
    int used = 1;

    if (value && !value_name)
        return error_invalid(err, "%s takes no value.", name.text);
    /* Run:ai's newer command line has this as a switch, before the command itself. */
    if (!value && text_equal(name.text, "--command") && (!arguments[1] || arguments[1][0] == '-')) {
        call->spec.replace_entrypoint = true;
        return used;
    }
    if (!value && value_name) {
        value = arguments[used++];
        if (!value || text_after(value, "--"))
            return error_invalid(err, "%s needs a value: %s %s", name.text, name.text, value_name);
    }
    if (apply(call, flag, value, err) < 0)
        return error_prefix(err, "%s %.100s: ", name.text, value && *value ? value : "\"\"");
    return used;
}

static int refuse_words(const struct invocation *call, const char *extra, struct error *err)
{
    const struct command *command = call->command;

    if (extra && (command->options & TAKES_SPEC) && call->words.count)
        return error_invalid(err,
                             "unexpected \"%.100s\" after the name \"%.100s\". The command goes "
                             "after --: gpuslice %s %s",
                             extra, call->words.items[0], command->name, command->usage);
    if (extra)
        return error_invalid(err, "unexpected \"%.100s\". Usage: gpuslice %s %s", extra,
                             command->name, command->usage);
    return error_invalid(err, "%.*s is missing. Usage: gpuslice %s %s",
                         (int)strcspn(command->usage, " ."), command->usage, command->name,
                         command->usage);
}

/* `run python -c ...`: the flag is the program's, and its name was taken for the job's. */
static bool lacks_separator(const struct invocation *call, char **rest)
{
    bool lacks = (call->command->options & TAKES_SPEC) && call->words.count && !call->spec.image &&
                 !call->spec.shell_line;

    for (; *rest; rest++)
        lacks &= !text_equal(*rest, "--");
    return lacks;
}

int args_parse(struct invocation *call, char **arguments, struct error *err)
{
    const struct command *command = call->command;
    bool flags_ended = false;

    for (int used; *arguments && !call->help; arguments += used) {
        used = 1;
        /* Its name comes first, so the command of an `exec` needs no separator. */
        flags_ended |=
            (command->options & TAKES_COMMAND) && call->words.count && arguments[0][0] != '-';
        if (flags_ended && (command->options & (TAKES_SPEC | TAKES_COMMAND | TAKES_SHAPE)))
            strv_add(&call->spec.command, *arguments);
        else if (!flags_ended && text_equal(*arguments, "--"))
            flags_ended = true;
        else if (!flags_ended && arguments[0][0] == '-' && arguments[0][1])
            used = parse_flag(call, arguments, err);
        else if (call->words.count < command->max_words)
            strv_add(&call->words, *arguments);
        else
            used = refuse_words(call, *arguments, err);
        if (used == -ENOENT && lacks_separator(call, arguments))
            return refuse_words(call, *arguments, err);
        if (used < 0)
            return used;
    }
    return call->help || call->words.count >= command->min_words ? 0
                                                                 : refuse_words(call, NULL, err);
}

static struct flag_view view_of_field(const struct field *field)
{
    struct flag_view flag = {field->flag, .value_name = field->value_name, .help = field->help};
    size_t n_aliases = 0;

    for (size_t i = 0; i < ARRAY_LEN(field->aliases) && field->aliases[i]; i++) {
        if (field->aliases[i][1] == '-')
            flag.aliases[n_aliases++] = field->aliases[i];
        else
            flag.letter = field->aliases[i];
    }
    static_assert(sizeof(flag.aliases) > sizeof(field->aliases), "a NULL ends them");
    static_assert(sizeof(flag.choices) > sizeof(field->choices), "a NULL ends them");
    memcpy(flag.choices, field->choices, sizeof(field->choices));
    return flag;
}

bool flags_next(const struct command *command, size_t *cursor, struct flag_view *ret_flag)
{
    while (*cursor < spec_n_fields) {
        if (takes_field(command, &spec_fields[(*cursor)++])) {
            *ret_flag = view_of_field(&spec_fields[*cursor - 1]);
            return true;
        }
    }

    size_t among_options = *cursor - spec_n_fields;
    const struct option *option = next_option(command, &among_options);

    *cursor = spec_n_fields + among_options;
    if (option)
        *ret_flag =
            (struct flag_view){option->flag, option->letter, option->value_name, option->help};
    return option;
}

static void print_flag(const struct flag_view *flag)
{
    auto_buf struct buf others = {0};
    int width = printf("  %s%s%s %s", flag->letter ?: "  ", flag->letter ? ", " : "  ", flag->name,
                       flag->value_name ?: "");

    printf("%*s%s\n", (int)max_i64(HELP_COLUMN + 4 - width, 1), "", flag->help);
    for (const char *const *alias = flag->aliases; *alias; alias++)
        buf_join(&others, ", ", *alias);
    if (others.length)
        printf("%*s(also %s)\n", HELP_COLUMN + 4, "", others.data);
}

void args_print_help(const struct command *command)
{
    auto_strv struct strv examples = strv_split(command->examples, "\n");
    struct flag_view flag;

    printf("Usage: gpuslice %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    if (command->details)
        printf("%s\n", command->details);
    printf("\nExamples:\n");
    for (size_t i = 0; i < examples.count; i++)
        printf("  %s\n", examples.items[i]);
    if (command->options || command->flags)
        printf("\nFlags:\n");
    for (size_t cursor = 0; flags_next(command, &cursor, &flag);)
        if (flag.help)
            print_flag(&flag);
}
