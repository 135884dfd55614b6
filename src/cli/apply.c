/* Submitting the workloads of files, all of them or none. */
#include "base/file.h"
#include "cli/catalog.h"
#include "cli/phrase.h"
#include "model/manifest/manifest.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define STDIN_NAME "<stdin>"

static int is_manifest(const struct dirent *entry)
{
    const char *name = entry->d_name;

    return *name != '.' && (text_ends_with(name, ".yaml") || text_ends_with(name, ".yml") ||
                            text_ends_with(name, ".json"));
}

/* By name, with 2 before 10. */
static int list_folder(const char *folder, struct strv *files, struct error *err)
{
    auto_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_manifest, versionsort);

    if (count < 0)
        return error_invalid(err, "cannot read %.800s: %s.", folder, strerror(errno));
    if (count == 0)
        return error_invalid(err, "the folder %.800s has no .yaml, .yml or .json file.", folder);
    for (int i = 0; i < count; i++) {
        strv_take(files, xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/",
                                   entries[i]->d_name));
        free(entries[i]);
    }
    return 0;
}

static int list_files(const struct strv *given, struct strv *files, struct error *err)
{
    if (!given->count)
        return error_invalid(err, "-f FILE is missing. Usage: gpuslice apply -f FILE");
    for (size_t i = 0; i < given->count; i++) {
        const char *path = given->items[i];
        struct stat info;

        if (text_equal(path, "-") || stat(path, &info) < 0 || !S_ISDIR(info.st_mode))
            strv_add(files, path);
        else if (list_folder(path, files, err) < 0)
            return error_result(err);
    }
    return 0;
}

static int read_file(const char *path, struct manifests *manifests, struct error *err)
{
    bool standard = text_equal(path, "-");
    const char *name = standard ? STDIN_NAME : path;
    /* It may be a pipe, as in -f <(envsubst < job.yaml). */
    auto_close int fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    auto_buf struct buf bytes = {0};
    int result = fd < 0 ? -errno : file_read_fd(fd, DOCUMENT_MAX_FILE_MIB * MIB, &bytes);

    /* One that is too large is refused by its reader. */
    if (result < 0 && result != -EFBIG)
        return error_invalid(err, "cannot read %.800s: %s.%s", name, strerror(-result),
                             strstr(path, "://") ? " Download it, and pipe it to -f -." : "");
    return manifests_read(manifests, name, bytes.data, bytes.length, err);
}

static int prepare(struct invocation *call, struct manifests *manifests, json_t *documents,
                   struct error *err)
{
    if (manifests_complete(manifests, &call->spec, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < manifests->count; i++) {
        json_t *document;

        if (submit_prepare(call, &manifests->items[i].spec, NULL, SPEC_BY_PATH, &document, err) < 0)
            return manifest_locate(&manifests->items[i], err);
        json_array_append_new(documents, document);
    }
    return 0;
}

/* A document without "inherit" takes that of the one before it. */
static json_t *without_repeats(const json_t *documents)
{
    json_t *body = json_array();

    for (size_t i = 0; i < json_array_size(documents); i++) {
        json_t *document = json_copy(json_array_get(documents, i));

        if (i && json_equal(json_at(document, "inherit"),
                            json_at(json_array_get(documents, i - 1), "inherit")))
            json_object_del(document, "inherit");
        json_array_append_new(body, document);
    }
    return body;
}

static int send_all(struct invocation *call, const struct manifests *manifests, json_t *documents,
                    json_t **ret_workloads, struct error *err)
{
    for (size_t i = 0; i < manifests->count && !call->dry_run; i++) {
        if (snapshot_take(json_array_get(documents, i), err) < 0) {
            error_set_field(err, "snapshot");
            return manifest_locate(&manifests->items[i], err);
        }
    }

    auto_json json_t *body = without_repeats(documents);

    if (client_call(&call->client, "POST", call->dry_run ? "workloads?dry_run=true" : "workloads",
                    body, ret_workloads, err) == 0)
        return 0;
    if (err->index > 0 && (size_t)err->index <= manifests->count)
        return manifest_locate(&manifests->items[err->index - 1], err);
    return error_result(err);
}

static int submit_all(struct invocation *call, struct manifests *manifests, json_t **ret_workloads,
                      struct error *err)
{
    auto_json json_t *documents = json_array();

    if (prepare(call, manifests, documents, err) < 0)
        return error_result(err);

    int result = send_all(call, manifests, documents, ret_workloads, err);

    /* A server that went away may have taken the jobs. */
    for (size_t i = 0; i < manifests->count && result != -ECONNRESET && result != -ETIMEDOUT; i++)
        if (result < 0 || json_flag_at(json_array_get(*ret_workloads, i), "unchanged"))
            snapshot_take_back(json_array_get(documents, i));
    return result;
}

static void print_warnings(const json_t *workload)
{
    const json_t *warnings = json_at(workload, "warnings");
    const char *name = json_text_at(workload, "name");

    for (size_t i = 0; i < json_array_size(warnings); i++)
        output_note("warning: %s: %s", name, json_string_value(json_array_get(warnings, i)));
    if (json_flag_at(workload, "unchanged") && json_flag_at(workload, "snapshot"))
        output_note("warning: %s keeps the snapshot that it has. For the code as it is now, "
                    "cancel it first.",
                    name);
}

static void print_outcome(const struct invocation *call, const json_t *workload)
{
    auto_free char *news = phrase_news(workload);
    int64_t id = json_int_at(workload, "id");

    if (call->quiet && id >= 0)
        output_line("%" PRId64, id);
    else if (json_flag_at(workload, "unchanged"))
        output_line("Unchanged as %" PRId64 ". %s", id, news);
    else if (!call->dry_run)
        output_line("Submitted as %" PRId64 ". %s", id, news);
    else if (!call->quiet)
        describe_print(workload);
}

int command_apply(struct invocation *call, struct error *err)
{
    auto_strv struct strv files = {0};
    auto_manifests struct manifests manifests = {0};
    auto_json json_t *workloads = NULL;

    if (list_files(&call->files, &files, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < files.count; i++)
        if (read_file(files.items[i], &manifests, err) < 0 && err->code != ENODATA)
            return error_result(err);
    if (manifests.catalog.count && manifests.count)
        return place_refuse(err, manifests.items[0].place,
                            "a workload cannot be applied together with targets and configs. Apply "
                            "those first, from a file of their own.");
    if (manifests.catalog.count)
        return catalog_apply(call, &manifests.catalog, err);
    /* A file that is all comments is fine beside others. */
    if (!manifests.count || submit_all(call, &manifests, &workloads, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(workloads); i++)
        print_warnings(json_array_get(workloads, i));
    if (output_data(call->format, workloads))
        return EXIT_DONE;
    for (size_t i = 0; i < json_array_size(workloads); i++) {
        if (i && call->dry_run && !call->quiet)
            output_line("%s", "");
        print_outcome(call, json_array_get(workloads, i));
    }
    if (call->dry_run)
        output_note("this was a dry run, and nothing was stored.");
    return EXIT_DONE;
}
