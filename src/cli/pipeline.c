/* `run FILE.py [TASK] [--arg value]`, which is the Python SDK's to carry out. */
#include "base/file.h"
#include "base/process.h"
#include "cli/command.h"
#include "model/field.h"

#include <sys/stat.h>
#include <unistd.h>

#define MAX_SOURCE_BYTES (16 * MIB)

/* As `-m gpuslice`, with our copy last on the path. In PYTHONPATH it would come before one that is
 * installed, and would reach every job. */
#define BOOTSTRAP                                           \
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); " \
    "runpy.run_module('gpuslice', run_name='__main__', alter_sys=True)"

/* Finding a file's tasks means importing it, and an ordinary script would then do all its work
 * outside any job. What cannot be read is left to the SDK to report. */
static bool may_define_tasks(const char *path)
{
    auto_buf struct buf source = {0};

    if (file_read(AT_FDCWD, path, MAX_SOURCE_BYTES, &source) < 0)
        return true;

    const char *text = buf_text(&source);

    return strstr(text, "TaskEnvironment") || (strchr(text, '@') && strstr(text, ".task")) ||
           (strstr(text, "gpuslice") && strstr(text, ".run("));
}

static bool names_flag(const char *argument, const char *flag)
{
    const char *rest = flag ? text_after(argument, flag) : NULL;

    return rest && (!*rest || *rest == '=' || flag[1] != '-');
}

static bool is_job_flag(const char *argument)
{
    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        bool found = names_flag(argument, field->flag);

        for (size_t i = 0; i < ARRAY_LEN(field->aliases); i++)
            found |= names_flag(argument, field->aliases[i]);
        if (found)
            return !text_equal(field->path, "project");
    }
    return text_equal(argument, "--dry-run");
}

/* Its place among the arguments, or NULL. Parsing may have stopped at a flag of the SDK's own. */
static char **find_file(const struct invocation *call, char **arguments, bool parsed)
{
    const char *name = call->words.count ? call->words.items[0] : NULL;
    char **file = NULL;

    for (; *arguments; arguments++) {
        if (text_equal(*arguments, "--"))
            return NULL;
        if (!file && **arguments != '-' && text_ends_with(*arguments, ".py") &&
            (name ? text_equal(*arguments, name) : !parsed))
            file = arguments;
    }
    return file;
}

static int exec_sdk(char **arguments, struct error *err)
{
    const char *chosen = getenv("GPUSLICE_PYTHON"),
               *python = chosen && *chosen ? chosen : "python3";
    auto_free char *program = process_program_path(), *parts = process_parts_folder();
    auto_strv struct strv command = {0};

    strv_add(&command, python);
    strv_add(&command, "-c");
    strv_add(&command, BOOTSTRAP);
    strv_take(&command, xasprintf("%s/python", parts));
    strv_add(&command, "run");
    while (*arguments)
        strv_add(&command, *arguments++);
    setenv("GPUSLICE_PROGRAM", program, 1);
    execvp(python, command.items);
    return error_fail(err, errno,
                      "a pipeline needs Python, and \"%.400s\" cannot be run: %s. Set "
                      "GPUSLICE_PYTHON to the interpreter that has your packages.",
                      python, strerror(errno));
}

/* The same arguments, with the script as a job's command. */
static char *as_job(char **arguments, char **file, bool parsed)
{
    struct buf line = {0};

    buf_puts(&line, "gpuslice run");
    for (char **word = arguments; *word; word++) {
        /* If all were understood, then the flags after the file are ours too. */
        if (word == file && parsed)
            continue;
        buf_puts(&line, word == file ? " -- python " : " ");
        text_add_shell_word(&line, *word);
    }
    if (parsed) {
        buf_puts(&line, " -- python ");
        text_add_shell_word(&line, *file);
    }
    return buf_take(&line);
}

/* The end of the arguments if there is none. */
static char **find_job_flag(char **arguments)
{
    while (*arguments && !is_job_flag(*arguments))
        arguments++;
    return arguments;
}

int pipeline_divert(struct invocation *call, char **arguments, int parse_result, struct error *err)
{
    bool parsed = parse_result == 0;
    char **file = find_file(call, arguments, parsed), **job_flag = find_job_flag(arguments);
    struct stat info;

    if (!file || (parsed && (call->spec.image || call->spec.shell_line)))
        return parse_result;

    bool exists = stat(*file, &info) == 0 && S_ISREG(info.st_mode);
    bool has_tasks = exists && may_define_tasks(*file);

    if (has_tasks && job_flag > file)
        return exec_sdk(arguments, err);
    /* What is wrong with a job's flag matters more than what we could guess. */
    if (call->help || (!parsed && (!call->words.count || *find_job_flag(file))))
        return parse_result;
    /* A job may be named train.py, and run only its project's default image. */
    if (parsed && !strchr(*file, '/') && submit_gets_an_image(&call->client, &call->spec))
        return parse_result;

    auto_free char *job = as_job(arguments, file, parsed);

    if (!exists)
        return error_invalid(err,
                             "there is no pipeline file %.400s, and no command. A job's command "
                             "goes after --: %.400s",
                             *file, job);
    if (has_tasks)
        return error_invalid(
            err,
            "%.100s does not apply to the pipeline %.300s, whose tasks state their "
            "own needs. To run the file as one job: %.400s",
            *job_flag, *file, job);
    return error_invalid(err, "%.400s defines no tasks. To run it as a job: %.400s", *file, job);
}
