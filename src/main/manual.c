/* Writes the man pages from the tables of commands, flags and settings, while gpuslice is built.
 *
 *     gpuslice-manual FOLDER DATE */
#include "base/file.h"
#include "cli/flags.h"
#include "model/settings.h"

#include <stdio.h>

static const char *const variables[][2] = {
    {"GPUSLICE_HOME", "The state folder of a personal server. Without it, commands use the system "
                      "server if one has run here, and else ~/.local/state/gpuslice."},
    {"GPUSLICE_SIMULATE", "GPUs to simulate, such as A100:2. It is read when the server starts."},
    {REMOTE_URL_ENV, "A server on another machine."},
    {REMOTE_TOKEN_ENV, "The token for that server."},
    {REMOTE_CA_FILE_ENV, "The certificate that signed that server's."},
    {"GPUSLICE_PYTHON", "The Python that runs pipelines, instead of python3."},
};

/* So that roff takes nothing for a request, and what is copied from a page works in a shell. */
static void add_text(struct buf *page, const char *text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['~'] = "\\(ti", ['^'] = "\\(ha", ['\n'] = " "};
    bool in_code = false;

    if (*text == '.')
        buf_puts(page, "\\&");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '`')
            buf_puts(page, (in_code = !in_code) ? "\\fB" : "\\fR");
        else if (*c < ARRAY_LEN(escapes) && escapes[*c])
            buf_puts(page, escapes[*c]);
        else
            buf_add(page, c, 1);
    }
}

/* `before` and `after` are roff already. */
static void add(struct buf *page, const char *before, const char *text, const char *after)
{
    buf_puts(page, before);
    add_text(page, text);
    buf_puts(page, after);
}

static struct word page_name(const struct command *command)
{
    struct word name = word_format("gpuslice-%s", command->name);

    for (char *space; (space = strchr(name.text, ' '));)
        *space = '-';
    return name;
}

static void add_head(struct buf *page, const char *name, const char *summary, const char *date)
{
    buf_puts(page, ".TH ");
    for (const char *c = name; *c; c++)
        buf_printf(page, "%c", *c >= 'a' ? *c - 'a' + 'A' : *c);
    buf_printf(page, " 1 %s \"gpuslice " GPUSLICE_VERSION "\" \"gpuslice manual\"\n", date);
    /* A flag that is broken at the end of a line cannot be searched for. */
    add(page, ".nh\n.ad l\n.SH NAME\n", name, " \\- ");
    add(page, "", summary, "\n");
}

/* As in help, an empty line ends a paragraph, and an indented one stands alone. */
static void add_details(struct buf *page, const char *details)
{
    for (const char *line = details; *line;) {
        size_t length = strcspn(line, "\n");
        auto_free char *text = xstrndup(line, length);

        if (!length)
            buf_puts(page, ".PP\n");
        else if (*text == ' ')
            add(page, ".RS 4\n", text + strspn(text, " "), "\n.RE\n");
        else
            add(page, "", text, "\n");
        line += length + !!line[length];
    }
}

static void add_flags(struct buf *page, const struct command *command)
{
    const char *heading = ".SH OPTIONS\n";
    struct flag_view flag;

    for (size_t cursor = 0; flags_next(command, &cursor, &flag);) {
        if (!flag.help)
            continue;
        buf_printf(page, "%s.TP\n", heading);
        heading = "";
        if (flag.letter)
            add(page, "\\fB", flag.letter, "\\fR, ");
        add(page, "\\fB", flag.name, "\\fR");
        for (const char **alias = flag.aliases; *alias; alias++)
            add(page, ", \\fB", *alias, "\\fR");
        if (flag.value_name)
            add(page, " \\fI", flag.value_name, "\\fR");
        add(page, "\n", flag.help, "\n");
    }
}

static void add_command(struct buf *page, const struct command *command, const char *date)
{
    auto_strv struct strv examples = strv_split(command->examples, "\n");

    add_head(page, page_name(command).text, command->summary, date);
    add(page, ".SH SYNOPSIS\n\\fBgpuslice ", command->name, *command->usage ? "\\fR " : "\\fR");
    add(page, "", command->usage, "\n");
    add(page, ".SH DESCRIPTION\n", command->summary, ".\n");
    add_details(page, command->details ?: "");
    add_flags(page, command);
    if (command->handle == command_server_set) {
        buf_puts(page, ".SH SETTINGS\n");
        for (size_t i = 0; i < n_settings; i++) {
            add(page, ".TP\n\\fB", all_settings[i].name, "\\fR\n");
            add(page, "", all_settings[i].help, "\n");
        }
    }
    buf_puts(page, ".SH EXIT STATUS\n");
    buf_puts(page, command->options & EXITS_AS_JOB
                       ? "The job's, or 128 and the number of its signal; 124 if a wait ran out; "
                         "125 for gpuslice's own errors.\n"
                       : "0 when done, 1 on failure, 2 for bad input or a refused request.\n");
    buf_puts(page, ".SH EXAMPLES\n");
    for (size_t i = 0; i < examples.count; i++)
        add(page, ".HP 4\n", examples.items[i], "\n");
    buf_puts(page, ".SH SEE ALSO\n.BR gpuslice (1)\n");
}

static void add_overview(struct buf *page, const char *date)
{
    add_head(page, "gpuslice", "give each job the GPU, CPU and memory that it needs", date);
    buf_puts(page, ".SH SYNOPSIS\n\\fBgpuslice\\fR \\fICOMMAND\\fR [flags]\n.br\n"
                   "\\fBgpuslice \\-\\-help\\fR | \\fB\\-\\-version\\fR\n.SH DESCRIPTION\n");
    add_details(page, "gpuslice queues jobs, starts each when what it asked for is free, and holds "
                      "it to that.\n  gpuslice run --gpu 0.25 -- python train.py\n"
                      "That job sees a card of a quarter the size. It needs no configuration and "
                      "no root: the first command starts a server.");
    buf_puts(page, ".SH COMMANDS\n");
    for (const struct command *command = commands; command < commands + n_commands; command++) {
        add(page, ".TP\n\\fB", page_name(command).text, "\\fR(1)\n");
        add(page, "", command->summary, ".\n");
    }
    buf_puts(page, ".SH ENVIRONMENT\n");
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        add(page, ".TP\n\\fB", variables[i][0], "\\fR\n");
        add(page, "", variables[i][1], "\n");
    }
    buf_puts(page,
             ".SH SEE ALSO\nThe manual is in \\fIshare/doc/gpuslice\\fR under the folder that "
             "gpuslice is installed in, such as \\fI/usr\\fR.\n");
}

/* Empties the page. */
static void save(const char *folder, const char *name, struct buf *page)
{
    auto_free char *path = xasprintf("%s/%s.1", folder, name);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    if (fd < 0 || file_write_all(fd, page->data, page->length) < 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    buf_clear(page);
}

int main(int argc, char **argv)
{
    struct buf page = {0};

    if (argc != 3) {
        fputs("usage: gpuslice-manual FOLDER DATE\n", stderr);
        return EXIT_REFUSED;
    }
    for (const struct command *command = commands; command < commands + n_commands; command++) {
        add_command(&page, command, argv[2]);
        save(argv[1], page_name(command).text, &page);
    }
    add_overview(&page, argv[2]);
    save(argv[1], "gpuslice", &page);
    return EXIT_DONE;
}
