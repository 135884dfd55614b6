/* Everything is reached through /proc/PID/root, so the warden's pod needs none of the host's
 * folders. */
#include "executor/kube/node/ward.h"

#include "base/clock.h"
#include "base/file.h"
#include "executor/kube/node/node.h"
#include "supervisor/grant.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/figures.h"
#include "warden/ledger.h"
#include "warden/warden.h"

#include <unistd.h>

#define START_TIME_FIELD 19 /* of /proc/PID/stat, after the name */
#define WALK_MS 5

struct ward *ward_new(int64_t pod, int64_t attempt)
{
    struct ward *ward = xcalloc(1, sizeof(*ward));

    *ward = (struct ward){.pod = pod,
                          .attempt = attempt,
                          .kit_fd = -1,
                          .sampler = sampler_new(true),
                          .disk_bytes = UNSET,
                          .disk_peak_bytes = UNSET};
    return ward;
}

void ward_free(struct ward *ward)
{
    sampler_close(&ward->sampler);
    disk_walk_end(&ward->walk);
    fd_close(&ward->kit_fd);
    json_decref(ward->told);
    free(ward);
}

static struct buf read_proc(int64_t pid, const char *file)
{
    return figures_read(word_format("/proc/%d", (int)pid).text, file);
}

static int64_t start_time_of(int64_t pid)
{
    auto_buf struct buf stat = read_proc(pid, "stat");
    const char *after_name = strrchr(buf_text(&stat), ')');
    auto_strv struct strv fields = strv_split(after_name ? after_name + 1 : "", " ");

    return fields.count > START_TIME_FIELD && *fields.items[0] != 'Z'
               ? strtoll(fields.items[START_TIME_FIELD], NULL, 10)
               : INT64_MAX;
}

/* Every runtime has the container's id in the name of its cgroup. CRI-O's monitor has it too. */
static pid_t first_process_of(const char *container)
{
    DIR *proc = *container ? opendir("/proc") : NULL;
    int64_t first = 0, earliest = INT64_MAX, pid;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        if (!text_to_count(entry->d_name, &pid))
            continue;

        auto_buf struct buf cgroups = read_proc(pid, "cgroup");
        int64_t started = strstr(buf_text(&cgroups), container) && !strstr(cgroups.data, "conmon")
                              ? start_time_of(pid)
                              : INT64_MAX;

        if (started < earliest) {
            earliest = started;
            first = pid;
        }
    }
    if (proc)
        closedir(proc);
    return (pid_t)first;
}

static int open_inside(pid_t pid, const char *folder)
{
    return open(word_format("/proc/%d/root%s", pid, folder).text,
                O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* The container's own view of it. */
static char *cgroup_inside(pid_t pid, const char *controller)
{
    auto_buf struct buf membership = read_proc(pid, "cgroup"), mounts = read_proc(pid, "mountinfo");
    auto_free char *folder = cgroup_locate(buf_text(&membership), buf_text(&mounts), controller);

    return folder ? xasprintf("/proc/%d/root%s", pid, folder) : NULL;
}

static bool open_kit(struct ward *ward, pid_t pid)
{
    if (ward->kit_fd >= 0 || !pid || (ward->kit_fd = open_inside(pid, POD_KIT)) < 0)
        return false;
    file_replace(ward->kit_fd, KIT_WATCHED, "", 0);
    return true;
}

bool ward_find(struct ward *ward)
{
    if (!*json_text_at(ward->told, "main"))
        return ward->kit_fd < 0 &&
               open_kit(ward, first_process_of(json_text_at(ward->told, "init")));
    if (ward->has_run || !(ward->pid = first_process_of(json_text_at(ward->told, "main"))))
        return false;

    auto_free char *memory = cgroup_inside(ward->pid, "memory"),
                   *cpu = cgroup_inside(ward->pid, "cpuacct");

    ward->has_run = true;
    ward->mounts = process_mounts_of(ward->pid);
    sampler_use_cgroups(&ward->sampler, memory, cpu);
    open_kit(ward, ward->pid);
    return true;
}

void ward_regrant(const struct ward *ward)
{
    const json_t *bookings = json_at(ward->told, "gpus");
    struct booking gpus[MAX_GPUS_PER_MEMBER];
    struct member member = {.gpus = gpus,
                            .n_gpus = min_i64(json_array_size(bookings), MAX_GPUS_PER_MEMBER)};
    auto_close int ledger = member.n_gpus ? ledger_open(ward->kit_fd) : -1;

    for (size_t i = 0; i < member.n_gpus; i++)
        gpus[i] = booking_from_json(json_array_get(bookings, i));
    if (ledger >= 0)
        ledger_write_grant(ledger, &member, json_flag_at(ward->told, "view_card"));
}

/* A little at each reading, so that a large scratch folder holds up nothing. */
static void measure_disk(struct ward *ward)
{
    if (!ward->walk.depth) {
        auto_close int scratch = open_inside(ward->pid, POD_SCRATCH);

        if (scratch < 0)
            return;
        disk_walk_begin(&ward->walk, scratch);
    }
    if (disk_walk_on(&ward->walk, clock_steady_ms() + WALK_MS))
        ward->disk_bytes = ward->walk.bytes;
    ward->disk_peak_bytes = max_i64(ward->disk_peak_bytes, ward->disk_bytes);
}

bool ward_read(struct ward *ward, struct host_reading *ret_reading)
{
    if (ward->pid && process_mounts_of(ward->pid) != ward->mounts) {
        ward->pid = 0;
        disk_walk_end(&ward->walk);
    }
    if (!ward->pid)
        return false;
    measure_disk(ward);
    *ret_reading =
        sampler_read(&ward->sampler, &(struct process_tree){.mounts = ward->mounts}, NULL);
    ret_reading->disk_bytes = ward->sampler.last.disk_bytes = ward->disk_bytes;
    ret_reading->disk_peak_bytes = ward->sampler.last.disk_peak_bytes = ward->disk_peak_bytes;
    return true;
}

json_t *ward_notes(const struct ward *ward)
{
    auto_json json_t *notes =
        ward->kit_fd < 0 ? NULL
                         : json_read_file(ward->kit_fd, WARDEN_NOTES, WARDEN_MAX_NOTES_BYTES);

    return json_is_array(notes) ? take_ptr(&notes) : json_array();
}

json_t *ward_outcome(const struct ward *ward)
{
    struct outcome outcome = outcome_abnormal(OUTCOME_EXITED, "", 0);
    auto_close int ledger = ward->kit_fd < 0 ? -1 : ledger_open(ward->kit_fd);

    outcome.host = ward->sampler.last;
    grant_read_usage(ledger,
                     min_i64(json_array_size(json_at(ward->told, "gpus")), MAX_GPUS_PER_MEMBER),
                     &outcome);
    return outcome_to_json(&outcome);
}
