#include "supervisor/limits/scratch.h"

#include "base/clock.h"
#include "base/file.h"
#include "supervisor/container/container.h"
#include "supervisor/limits/disk_image.h"
#include "supervisor/limits/figures.h"
#include "supervisor/limits/pace.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

/* In the home. Each supervisor notes there how much of its --disk is in use. */
#define NOTES_FOLDER "scratch-use"

/* The job's output waits while we walk. */
#define WALK_SLICE_MS 5
#define LAST_WALK_MS 5000

/* Without a limit to hold, walking takes at most one part in this many of a core. */
#define SAMPLING_SHARE 500

static char *notes_folder(const json_t *survey)
{
    auto_free char *home = json_to_bytes(json_at(survey, "home"));

    return xasprintf("%s/" NOTES_FOLDER, home ? home : "");
}

static char *note_path(const struct plan *plan)
{
    auto_free char *folder = notes_folder(plan->survey);

    return xasprintf("%s/%" PRIx64, folder, plan->tag);
}

void scratch_add_traces(const struct plan *plan, json_t *traces)
{
    auto_free char *note = plan->spec.resources.disk_bytes == UNSET ? NULL : note_path(plan);

    if (note)
        json_put(traces, "scratch_note", json_bytes(note));
}

static char *path_for_job(const struct plan *plan)
{
    auto_free char *folder =
        plan->spec.image ? xstrdup(CONTAINER_FOLDER) : realpath(plan->folder, NULL);

    return xasprintf("%s/" ATTEMPT_SCRATCH, folder ? folder : plan->folder);
}

int scratch_open(struct scratch *scratch, const struct plan *plan, int folder_fd, struct error *err)
{
    int64_t limit = plan->spec.resources.disk_bytes;

    *scratch = (struct scratch){
        folder_fd, -1, limit, .measure_at_ms = INT64_MAX, .bytes = UNSET, .peak_bytes = UNSET};
    if (mkdirat(folder_fd, ATTEMPT_SCRATCH, 0700) < 0 && errno != EEXIST)
        return error_sys(err, errno, "Cannot make the job's scratch folder");
    if (limit != UNSET && json_flag_at(plan->survey, "disk_images")) {
        int result = disk_image_mount(folder_fd, limit);

        scratch->mounted = result == 0;
        if (result < 0)
            log_line("job %" PRId64
                     " gets no file system for its --disk, so its files are counted: %s",
                     plan->id, strerror(-result));
    }
    scratch->fd =
        openat(folder_fd, ATTEMPT_SCRATCH, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (scratch->fd < 0 || fchmod(scratch->fd, 0700) < 0 ||
        account_give(&plan->account, scratch->fd) < 0)
        return error_sys(err, errno, "Cannot give the job its scratch folder");
    if (limit != UNSET) {
        scratch->path = path_for_job(plan);
        scratch->note = note_path(plan);
        scratch->measure_at_ms = clock_steady_ms() + PACE_LEAST_MS;
    }
    return 0;
}

void scratch_close(struct scratch *scratch)
{
    disk_walk_end(&scratch->walk);
    fd_close(&scratch->fd);
    if (scratch->mounted)
        disk_image_remove(scratch->folder_fd);
    if (scratch->noted_bytes)
        unlink(scratch->note);
    free(scratch->note);
    free(scratch->path);
}

void scratch_clear(const json_t *traces, int folder_fd)
{
    auto_free char *note = json_to_bytes(json_at(traces, "scratch_note"));

    if (!note)
        return;
    unlink(note);
    disk_image_remove(folder_fd);
}

int64_t scratch_held_bytes(const json_t *survey)
{
    auto_free char *path = notes_folder(survey);
    DIR *notes = opendir(path);
    int64_t bytes = 0;

    if (!notes)
        return 0;
    for (const struct dirent *entry; (entry = readdir(notes));)
        if (!strchr(entry->d_name, '.'))
            bytes += max_i64(0, figures_get(path, entry->d_name, ""));
    closedir(notes);
    return bytes;
}

static void note_bytes(struct scratch *scratch, int64_t bytes)
{
    struct word text = word_format("%" PRId64 "\n", min_i64(bytes, scratch->limit_bytes));

    if (llabs(bytes - scratch->noted_bytes) <= scratch->limit_bytes / 32)
        return;

    auto_free char *folder = xstrndup(scratch->note, strrchr(scratch->note, '/') - scratch->note);

    mkdir(folder, 0700);
    if (file_replace(AT_FDCWD, scratch->note, text.text, strlen(text.text)) == 0)
        scratch->noted_bytes = max_i64(1, bytes);
}

/* A file system that has no inode left is as full as one that has no block. */
static int64_t bytes_in_mount(const struct scratch *scratch)
{
    struct statvfs files;

    if (fstatvfs(scratch->fd, &files) < 0)
        return 0;
    return (int64_t)((files.f_blocks - (files.f_ffree ? files.f_bfree : 0)) * files.f_frsize);
}

/* Returns UNSET while a walk is under way. */
static int64_t count(struct scratch *scratch, const struct process_tree *job, int64_t until_ms)
{
    if (scratch->mounted)
        return bytes_in_mount(scratch);
    if (!scratch->walk.depth) {
        /* These first, or a file that is deleted meanwhile would count twice. */
        int64_t deleted_bytes = job ? disk_deleted_bytes(job, scratch->path) : 0;

        disk_walk_begin(&scratch->walk, scratch->fd);
        scratch->walk.bytes += deleted_bytes;
    }
    return disk_walk_on(&scratch->walk, until_ms) ? scratch->walk.bytes : UNSET;
}

static int64_t measure(struct scratch *scratch, const struct process_tree *job, int64_t until_ms)
{
    int64_t bytes = count(scratch, job, until_ms);

    if (bytes != UNSET)
        scratch->bytes = bytes;
    scratch->peak_bytes =
        max_i64(scratch->peak_bytes, bytes == UNSET ? scratch->walk.bytes : bytes);
    return bytes;
}

/* A large tree takes several slices, and then earns a long rest. */
static void walk_for_sample(struct scratch *scratch)
{
    int64_t began_ms = clock_steady_ms();
    bool finished = measure(scratch, NULL, began_ms + WALK_SLICE_MS) != UNSET;

    if (!finished)
        scratch->rest_until_ms =
            max_i64(scratch->rest_until_ms, began_ms) + WALK_SLICE_MS * SAMPLING_SHARE;
    scratch->measure_at_ms = finished ? INT64_MAX : began_ms + pace_pause_ms(0, WALK_SLICE_MS);
}

void scratch_sample(struct scratch *scratch)
{
    if (scratch->mounted)
        measure(scratch, NULL, 0);
    else if (scratch->limit_bytes == UNSET && clock_steady_ms() >= scratch->rest_until_ms)
        walk_for_sample(scratch);
}

/* The file system's own first blocks, such as that of its top folder, are not the job's. */
static bool is_over(const struct scratch *scratch, int64_t bytes)
{
    return bytes > scratch->limit_bytes + 64 * 1024;
}

static struct verdict over_limit(const struct scratch *scratch)
{
    struct verdict verdict = {.reason = VERDICT_DISK_EXCEEDED};

    snprintf(
        verdict.message, sizeof(verdict.message),
        "Its files in $GPUSLICE_SCRATCH passed its --disk of %s. Raise that, as with --disk %s.",
        quantity_format_bytes(scratch->limit_bytes).text,
        quantity_format_bytes(2 * scratch->limit_bytes).text);
    return verdict;
}

struct breach scratch_check(struct scratch *scratch, const struct process_tree *job)
{
    int64_t now = clock_steady_ms(), limit = scratch->limit_bytes;

    if (now < scratch->measure_at_ms)
        return (struct breach){0};
    if (limit == UNSET) {
        walk_for_sample(scratch);
        return (struct breach){0};
    }

    clock_t began = clock();
    int64_t bytes = measure(scratch, job, now + WALK_SLICE_MS);
    int64_t cost_ms = (clock() - began) * 1000 / CLOCKS_PER_SEC;

    scratch->measure_at_ms = now + pace_pause_ms(bytes == UNSET ? 0 : limit - bytes, cost_ms);
    if (bytes == UNSET)
        return (struct breach){0};
    note_bytes(scratch, bytes);
    if (scratch->breach_bytes) {
        /* Its grace period is not for filling the machine's disk. */
        if (bytes > scratch->breach_bytes + limit / 8 + 8 * MIB)
            process_tree_signal(job, SIGKILL);
        return (struct breach){0};
    }

    /* One walk can meet a file twice, if the job moves it. */
    bool confirmed = is_over(scratch, bytes) && (scratch->mounted || scratch->was_over);

    scratch->was_over = is_over(scratch, bytes);
    if (scratch->was_over && !confirmed)
        scratch->measure_at_ms = now;
    if (!confirmed)
        return (struct breach){0};
    scratch->breach_bytes = bytes;
    return (struct breach){.verdict = over_limit(scratch)};
}

void scratch_conclude(struct scratch *scratch, struct outcome *outcome)
{
    bool judges = scratch->limit_bytes != UNSET && !outcome->verdict.reason[0];

    disk_walk_end(&scratch->walk);

    int64_t bytes =
        measure(scratch, NULL, clock_steady_ms() + (judges ? LAST_WALK_MS : WALK_SLICE_MS));

    if (judges &&
        (scratch->breach_bytes || is_over(scratch, bytes == UNSET ? scratch->walk.bytes : bytes)))
        outcome->verdict = over_limit(scratch);
}
