/* Submitting: what only this process knows is checked and added here. */
#include "cli/command.h"
#include "cli/phrase.h"
#include "model/inherited.h"
#include "model/volume.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where execvp looks without a PATH. */
#define DEFAULT_PATH "/bin:/usr/bin"

static int find_current_dir(char **ret_folder, struct error *err)
{
    /* This keeps the links in the path that the user came by. */
    *ret_folder = get_current_dir_name();
    if (*ret_folder && **ret_folder != '/')
        replace_string(ret_folder, getcwd(NULL, 0));
    return *ret_folder ? 0 : error_invalid(err, "the current folder is gone. Change to another.");
}

/* A shell leaves the tilde in --volume=~/data:/data alone. */
static void make_absolute(char **path, const char *folder)
{
    const char *rest = text_after(*path, "~/");

    if (rest && getenv("HOME"))
        replace_string(path, xasprintf("%s/%s", getenv("HOME"), rest));
    else if (**path != '/' && **path != ':')
        replace_string(path, xasprintf("%s/%s", folder, *path));
}

/* As with docker, --env NAME passes on the value that it has here. */
static void fill_in_variables(struct strv *env)
{
    for (size_t i = 0; i < env->count; i++)
        if (!strchr(env->items[i], '=') && getenv(env->items[i]))
            replace_string(&env->items[i],
                           xasprintf("%s=%s", env->items[i], getenv(env->items[i])));
}

static int check_volumes(const struct spec *spec, struct error *err)
{
    for (size_t i = 0; i < spec->volumes.count; i++) {
        auto_volume struct volume volume = {0};

        if (volume_parse(spec->volumes.items[i], &volume, err) < 0)
            return error_result(err);
        /* Only a warning: it may be there by the time that the job starts. */
        if (!volume.is_claim && access(volume.source, F_OK) < 0)
            output_note("warning: the volume %s: %s.", volume.source, strerror(errno));
    }
    return 0;
}

/* Returns 0, or why the file cannot be run. */
static int obstacle_to_running(int folder, const char *path)
{
    struct stat info;

    if (fstatat(folder, path, &info, 0) < 0)
        return errno;
    if (S_ISDIR(info.st_mode))
        return EISDIR;
    return faccessat(folder, path, X_OK, 0) < 0 ? errno : 0;
}

static bool is_on_path(int folder, const char *search, const char *program)
{
    for (size_t length;; search += length + 1) {
        length = strcspn(search, ":");

        auto_free char *path =
            xasprintf("%.*s%s%s", (int)length, search, length ? "/" : "", program);

        if (obstacle_to_running(folder, path) == 0)
            return true;
        if (!search[length])
            return false;
    }
}

static int refuse_missing_command(int folder, const char *search, const char *program,
                                  struct error *err)
{
    auto_free char *third = xasprintf("%s3", program);
    auto_buf struct buf hint = {0};

    if (is_on_path(folder, search, third)) {
        buf_printf(&hint, " Did you mean %s?", third);
    } else if (obstacle_to_running(folder, program) == 0) {
        buf_printf(&hint, " Did you mean ./%s?", program);
    } else if (strchr(program, ' ')) {
        buf_puts(&hint, " For a line of shell, use: -- sh -c ");
        text_add_shell_word(&hint, program);
    } else if (strchr(program, '=')) {
        buf_printf(&hint, " To set a variable, use: --env %s", program);
    } else if (text_ends_with(program, ".py")) {
        buf_printf(&hint, " Did you mean python %s?", program);
    }
    return error_invalid(err, "the command \"%.200s\" was not found in PATH.%s", program,
                         buf_text(&hint));
}

static int check_command(const struct spec *spec, const char *working_dir, struct error *err)
{
    auto_close int folder = open(working_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *program = spec->command.items[0], *search = getenv("PATH");

    if (folder < 0) {
        error_set(err, true, EINVAL, "--working-dir %.800s: %s.", working_dir, strerror(errno));
        return error_blame(err, "working_dir");
    }
    for (size_t i = 0; i < spec->env.count; i++)
        if (text_after(spec->env.items[i], "PATH="))
            search = text_after(spec->env.items[i], "PATH=");
    search = search ? search : DEFAULT_PATH;
    if (!strchr(program, '/'))
        return is_on_path(folder, search, program)
                   ? 0
                   : refuse_missing_command(folder, search, program, err);

    int obstacle = obstacle_to_running(folder, program);

    if (obstacle)
        return error_invalid(err, "the command \"%.200s\" cannot be run: %s.%s", program,
                             strerror(obstacle),
                             obstacle == EACCES ? " It may need chmod +x." : "");
    return 0;
}

static json_t *what_a_child_would_inherit(char *folder)
{
    struct inherited inherited = {
        .environment = {environ}, .current_dir = folder, .umask = umask(0)};

    umask((mode_t)inherited.umask);
    while (environ && environ[inherited.environment.count])
        inherited.environment.count++;
    for (size_t i = 0; i < INHERITED_N_LIMITS; i++) {
        struct rlimit limit = {0};

        getrlimit(inherited_limits[i].resource, &limit);
        inherited.soft_limits[i] = limit.rlim_cur > INT64_MAX ? INT64_MAX : (int64_t)limit.rlim_cur;
    }
    return inherited_to_json(&inherited);
}

void submit_print_warnings(const json_t *workload)
{
    const json_t *warnings = json_at(workload, "warnings"), *notes = json_at(workload, "notes");

    for (size_t i = 0; i < json_array_size(notes); i++)
        output_note("%s", json_string_value(json_array_get(notes, i)));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        output_note("warning: %s", json_string_value(json_array_get(warnings, i)));
}

/* The server is asked only when the command is not found here, which keeps the usual case quick. */
bool submit_gets_an_image(struct client *client, const struct spec *spec)
{
    auto_json json_t *document = spec_to_json(spec), *workload = NULL;
    struct error err;

    json_object_del(document, "after");
    json_put(document, "suffix", json_true());
    if (client_call(client, "POST", "workloads?dry_run=true", document, &workload, &err) < 0)
        /* Of a config that is refused, that is the news, and it may have had an image. */
        return text_equal(err.field, "image") || spec->config;
    return *json_text_at(workload, "image");
}

/* The server has to know which resources the user stated: the rest may come from a config, from
 * the project's defaults or from --auto-size. */
static int check_as_stated(struct spec *spec, enum spec_naming naming, struct error *err)
{
    auto_spec struct spec stated = spec_copy(spec);
    int result = spec_check(spec, naming, err);

    spec_swap_resources(spec, &stated);
    return result;
}

/* Nothing of this machine means anything there, and its environment may hold secrets. */
static int prepare_for_remote(struct spec *spec, enum spec_naming naming, struct error *err)
{
    const char *terminal = getenv("TERM");

    if (spec->snapshot)
        return error_invalid(err,
                             "--snapshot works only on the server's own machine. From here, use "
                             "an image, or a pipeline, which brings its code along.");
    for (size_t i = 0; i < spec->volumes.count; i++)
        if (spec->volumes.items[i][0] != '/' && !volume_is_claim(spec->volumes.items[i]))
            return error_invalid(
                err, "--volume %.200s: with a remote server, give the full path on its machine.",
                spec->volumes.items[i]);
    if (spec->terminal.output && terminal && !strv_getenv(&spec->env, "TERM"))
        strv_setenv(&spec->env, "TERM", terminal);
    return check_as_stated(spec, naming, err);
}

static int prepare_for_here(struct invocation *call, struct spec *spec, const char *folder,
                            enum spec_naming naming, json_t **ret_inherit, struct error *err)
{
    bool on_host = !spec->image || text_equal(spec->image, SPEC_NO_IMAGE);
    auto_free char *here = xstrdup(folder);

    if (!here && find_current_dir(&here, err) < 0)
        return error_result(err);
    if (spec->working_dir && on_host)
        make_absolute(&spec->working_dir, here);
    for (size_t i = 0; i < spec->volumes.count; i++)
        if (!volume_is_claim(spec->volumes.items[i]))
            make_absolute(&spec->volumes.items[i], here);
    if (check_as_stated(spec, naming, err) < 0 || check_volumes(spec, err) < 0)
        return error_result(err);
    if (on_host && spec->command.count &&
        check_command(spec, spec->working_dir ? spec->working_dir : here, err) < 0 &&
        (spec->image || !submit_gets_an_image(&call->client, spec)))
        return err->field[0] ? error_result(err) : error_blame(err, "command");
    *ret_inherit = what_a_child_would_inherit(here);
    return 0;
}

int submit_prepare(struct invocation *call, struct spec *spec, const char *folder,
                   enum spec_naming naming, json_t **ret_document, struct error *err)
{
    json_t *inherit = NULL;

    fill_in_variables(&spec->env);
    if (!spec->project)
        spec->project = client_usual_project();
    if (client_locate(&call->client, err) < 0 ||
        (client_runs_jobs_elsewhere(&call->client)
             ? prepare_for_remote(spec, naming, err)
             : prepare_for_here(call, spec, folder, naming, &inherit, err)) < 0)
        return error_result(err);
    *ret_document = spec_to_json(spec);
    if (inherit)
        json_put(*ret_document, "inherit", inherit);
    return 0;
}

int submit_spec(struct invocation *call, json_t **ret_workload, struct error *err)
{
    auto_json json_t *document = NULL;

    call->spec.name = call->words.count ? xstrdup(call->words.items[0]) : NULL;
    if (submit_prepare(call, &call->spec, NULL, SPEC_BY_FLAG, &document, err) < 0 ||
        (!call->dry_run && snapshot_take(document, err) < 0))
        return error_result(err);
    if (client_call(&call->client, "POST", call->dry_run ? "workloads?dry_run=true" : "workloads",
                    document, ret_workload, err) < 0) {
        /* A server that went away may have taken the job. */
        if (err->code != ECONNRESET && err->code != ETIMEDOUT)
            snapshot_take_back(document);
        return error_result(err);
    }
    submit_print_warnings(*ret_workload);
    return 0;
}

int command_submit(struct invocation *call, struct error *err)
{
    auto_json json_t *workload = NULL;

    if (submit_spec(call, &workload, err) < 0)
        return error_result(err);
    if (output_data(call->format, workload))
        return EXIT_DONE;

    auto_free char *news = phrase_news(workload);

    if (call->dry_run) {
        describe_print(workload);
        output_note("this was a dry run, and nothing was stored.");
    } else if (call->quiet) {
        output_line("%" PRId64, json_int_at(workload, "id"));
    } else {
        output_line("Submitted as %" PRId64 ". %s", json_int_at(workload, "id"), news);
    }
    return EXIT_DONE;
}
