/* --snapshot: a copy of the code, in HOME_SNAPSHOTS/TAG/NAME, for the job to start in. */
#include "base/copy_list.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/snapshot_plan.h"

#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

struct copy {
    const char *source; /* without links */
    int from, to;
};

static int copy_file(const struct copy *copy, const char *path)
{
    auto_close int from = openat(copy->from, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;

    if (from < 0 || fstat(from, &info) < 0)
        return -errno;

    auto_close int to = openat(copy->to, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (to < 0)
        return -errno;

    ssize_t sent = ioctl(to, FICLONE, from) == 0 ? 0 : 1;

    /* No further than it was long, since a log may still be growing. */
    for (off_t done = 0; sent > 0 && done < info.st_size;)
        sent = TEMP_FAILURE_RETRY(sendfile(to, from, &done, info.st_size - done));
    if (sent < 0 || fchmod(to, info.st_mode & ACCESSPERMS) < 0 ||
        futimens(to, (struct timespec[]){info.st_atim, info.st_mtim}) < 0)
        return -errno;
    /* NFS reports a full quota only now. */
    return close(take_fd(&to)) < 0 ? -errno : 0;
}

static size_t depth_of(const char *path)
{
    size_t depth = 0;

    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

static bool leaves_folder(const char *target, size_t depth)
{
    auto_strv struct strv parts = strv_split(target, "/");

    for (size_t i = 0; i < parts.count; i++) {
        if (text_equal(parts.items[i], "..") && depth-- == 0)
            return true;
        depth += !text_equal(parts.items[i], "..") && !text_equal(parts.items[i], ".");
    }
    return *target == '/';
}

/* Gives what follows the folder and its slash, or NULL. */
static const char *within(const char *folder, const char *path)
{
    const char *rest = path ? text_after(path, folder) : NULL;

    return rest && *rest == '/' ? rest + 1 : NULL;
}

/* A link to the code leads to its copy, and any other leads where it did. */
static int copy_symlink(const struct copy *copy, const char *path)
{
    auto_free char *original = xasprintf("%s/%s", copy->source, path);
    auto_free char *resolved = realpath(original, NULL);
    const char *inside = within(copy->source, resolved);
    auto_buf struct buf new_target = {0};
    char target[PATH_MAX] = "";

    if (readlink(original, target, sizeof(target) - 1) < 0)
        return -errno;
    if (!leaves_folder(target, depth_of(path)) || (*target == '/' && !inside)) {
        buf_puts(&new_target, target);
    } else if (inside) {
        for (size_t i = depth_of(path); i > 0; i--)
            buf_puts(&new_target, "../");
        buf_puts(&new_target, inside);
    } else {
        buf_printf(&new_target, "%.*s/%s", (int)(strrchr(original, '/') - original), original,
                   target);
    }
    return symlinkat(buf_text(&new_target), copy->to, path) < 0 ? -errno : 0;
}

static int take_step(const struct copy *copy, const struct step *step)
{
    auto_free char *original = xasprintf("%s/%s", copy->source, step->path);
    struct stat info;

    switch (step->kind) {
    case STEP_FILE:
        return copy_file(copy, step->path);
    case STEP_SYMLINK:
        return copy_symlink(copy, step->path);
    case STEP_ORIGINAL:
        return symlinkat(original, copy->to, step->path) < 0 ? -errno : 0;
    default:
        /* It must be writable, to be filled and to be emptied. */
        if (stat(original, &info) < 0 || mkdirat(copy->to, step->path, S_IRWXU) < 0 ||
            fchmodat(copy->to, step->path, (info.st_mode & ACCESSPERMS) | S_IRWXU, 0) < 0)
            return -errno;
        return 0;
    }
}

static int fill(const char *folder, const char *source, const struct snapshot_plan *plan,
                struct error *err)
{
    auto_close int from = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int to =
        from < 0 || mkdir(folder, 0777) < 0 ? -1 : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_buf struct buf list = {0};
    int result = to < 0 ? -errno : 0;

    for (size_t i = 0; i < plan->count && result == 0; i++) {
        const struct step *step = &plan->steps[i];
        struct stat info;

        result = take_step(&(struct copy){source, from, to}, step);
        if (result == 0 && fstatat(to, step->path, &info, AT_SYMLINK_NOFOLLOW) == 0)
            copy_list_add(&list, step->path, &info);
        /* An editor's file, which was there a moment ago. */
        if (result == -ENOENT)
            result = 0;
        if (result < 0)
            return error_sys(err, -result, "--snapshot cannot copy %.400s to %.400s", step->path,
                             folder);
    }
    if (result < 0 || (result = copy_list_save(&list, folder)) < 0)
        return error_sys(err, -result, "--snapshot cannot make %.800s", folder);
    return 0;
}

static int make_copy(const char *source, struct snapshot_plan *plan, char **ret_folder,
                     struct error *err)
{
    auto_free char *stated = home_personal_path();

    if (!stated)
        return error_invalid(err, "--snapshot needs a home folder for the copy. Set HOME.");

    auto_free char *all = xasprintf("%s/" HOME_SNAPSHOTS, stated);
    int result = file_make_folders(all, 0700);
    auto_free char *state = result < 0 ? NULL : realpath(stated, NULL);

    if (!state)
        return error_sys(err, result < 0 ? -result : errno, "--snapshot cannot make %.800s", all);
    if (snapshot_plan_make(plan, source, state, err) < 0)
        return error_result(err);

    auto_free char *parent = xasprintf("%s/" HOME_SNAPSHOTS "/XXXXXX", state);
    const char *name = strrchr(source, '/') + 1;

    if (!mkdtemp(parent))
        return error_sys(err, errno, "--snapshot cannot make a folder in %.800s", all);
    /* It keeps its name, by which a package may import itself. */
    *ret_folder = xasprintf("%s/%s", parent, *name ? name : "root");
    if (fill(*ret_folder, source, plan, err) == 0)
        return 0;
    file_remove_tree(AT_FDCWD, parent);
    return error_result(err);
}

/* Gives the path within the folder, if the snapshot has its own copy of that file. */
static const char *find_copied(const struct snapshot_plan *plan, const char *source,
                               const char *path)
{
    auto_free char *resolved = *path == '/' ? realpath(path, NULL) : NULL;
    const char *inside = within(source, resolved);

    for (size_t i = 0; inside && i < plan->count; i++)
        if (plan->steps[i].kind == STEP_FILE && text_equal(plan->steps[i].path, inside))
            return plan->steps[i].path;
    return NULL;
}

static bool is_program(const char *path)
{
    static const char *const endings[] = {".py", ".sh", ".ipynb", ".R", ".jl"};

    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (text_ends_with(path, endings[i]))
            return true;
    return false;
}

/* Only what is surely code is redirected: another path may be where the results should go. A
 * relative path holds for the next snapshot too, when the workload is applied again. */
static void redirect_command(json_t *command, const struct snapshot_plan *plan, const char *source)
{
    for (size_t i = 0; i < json_array_size(command); i++) {
        auto_free char *argument = json_to_bytes(json_array_get(command, i));
        const char *copied = find_copied(plan, source, argument);
        auto_strv struct strv words = strv_split(argument, " \t\n=:;,'\"");

        if (copied && (i == 0 || is_program(copied))) {
            auto_free char *relative = xasprintf("./%s", copied);

            output_note("%s is run as %s, from the snapshot.", argument, relative);
            json_array_set_new(command, i, json_bytes(relative));
            continue;
        }
        for (size_t j = 0; j < words.count && !copied; j++)
            copied = find_copied(plan, source, words.items[j]);
        if (copied)
            output_note("warning: the command names %s/%s itself, and not its snapshot. For "
                        "the copy, write ./%s",
                        source, copied, copied);
    }
}

static void warn_if_live(const char *what, const char *path, const char *source)
{
    auto_free char *resolved = *path == '/' ? realpath(path, NULL) : NULL;

    if (text_equal(resolved, source))
        output_note("warning: %s leads to %s itself, and not to its snapshot.", what, source);
}

static void warn_of_other_ways_in(const json_t *document, const char *source)
{
    auto_strv struct strv env = {0}, volumes = {0};

    json_to_strv(json_at(document, "env"), &env);
    json_to_strv(json_at(document, "volumes"), &volumes);
    for (size_t i = 0; i < volumes.count; i++) {
        volumes.items[i][strcspn(volumes.items[i], ":")] = '\0';
        warn_if_live("a volume", volumes.items[i], source);
    }

    const char *search = strv_getenv(&env, "PYTHONPATH");

    search = search ? search : getenv("PYTHONPATH");

    auto_strv struct strv folders = strv_split(search ? search : "", ":");

    for (size_t i = 0; i < folders.count; i++)
        warn_if_live("PYTHONPATH", folders.items[i], source);
}

int snapshot_take(json_t *document, struct error *err)
{
    if (!json_flag_at(document, "snapshot"))
        return 0;

    const char *image = json_text_at(document, "image");
    bool on_host = !*image || text_equal(image, SPEC_NO_IMAGE);
    auto_free char *stated = on_host ? json_to_bytes(json_at(document, "working_dir")) : NULL;
    auto_free char *current = json_to_bytes(json_at(document, "inherit.current_dir"));
    /* A folder that is not here is one of the project's default image. */
    bool elsewhere = stated && access(stated, F_OK) == 0;
    auto_free char *source = realpath(elsewhere ? stated : current, NULL);
    auto_snapshot_plan struct snapshot_plan plan = {0};
    auto_free char *folder = NULL;

    if (!source)
        return error_sys(err, errno, "--snapshot cannot find the folder to copy");
    if (make_copy(source, &plan, &folder, err) < 0)
        return error_result(err);
    if (on_host)
        redirect_command(json_at(document, "command"), &plan, source);
    warn_of_other_ways_in(document, source);
    /* A container gets this folder mounted, under the name that the links use. */
    if (!elsewhere)
        json_put(document, "inherit.current_dir", json_bytes(source));
    json_put(document, "inherit.snapshot_dir", json_bytes(folder));
    return 0;
}

void snapshot_take_back(const json_t *document)
{
    auto_free char *folder = json_to_bytes(json_at(document, "inherit.snapshot_dir"));

    if (folder)
        copy_list_remove(folder);
}
