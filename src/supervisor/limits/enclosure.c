#include "supervisor/limits/enclosure.h"

#include "base/file.h"
#include "supervisor/limits/capacity.h"
#include "supervisor/limits/memory.h"
#include "supervisor/limits/sampler.h"
#include "supervisor/limits/scratch.h"
#include "supervisor/limits/shm.h"
#include "supervisor/limits/spawn.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

struct enclosure {
    const struct plan *plan;
    struct job_cgroups cgroups;
    struct memory_guard memory;
    struct scratch scratch;
    struct sampler sampler;
    bool own_shm;
    int outer_mounts;  /* the mount namespace that we came from, or -1 */
    struct strv notes; /* what the job has to go without, for its log */
    size_t n_notes_given;
};

json_t *enclosure_traces(const struct plan *plan)
{
    json_t *traces = job_cgroups_traces(plan);

    scratch_add_traces(plan, traces);
    return traces;
}

static int open_cgroups(struct enclosure *enclosure, struct error *err)
{
    const struct plan *plan = enclosure->plan;

    if (job_cgroups_open(&enclosure->cgroups, plan, err) < 0) {
        /* Its GPUs are numbered as they are behind a fence. */
        if (plan->fenced_minors)
            return error_result(err);
        strv_take(
            &enclosure->notes,
            xasprintf("%s. Its memory is watched, and its CPU is not limited.", err->message));
    }

    const char *cgroup = enclosure->cgroups.paths[CONTROLLER_MEMORY];

    if (cgroup)
        enclosure->memory.kernel = oom_watch_open(cgroup);
    enclosure->memory.measures = !cgroup;
    sampler_use_cgroups(&enclosure->sampler, cgroup, enclosure->cgroups.paths[CONTROLLER_CPU]);
    return 0;
}

static int64_t shm_bytes(const struct plan *plan)
{
    const struct resources *resources = &plan->spec.resources;

    if (!resources->shm_auto)
        return resources->shm_bytes;
    return resources->memory_bytes.limit != UNSET ? resources->memory_bytes.limit
                                                  : capacity_memory_bytes(plan->survey);
}

static bool lies_in_shm(const char *path)
{
    const char *rest = path ? text_after(path, SHM_FOLDER) : NULL;

    return rest && (!*rest || *rest == '/');
}

static int open_shm(struct enclosure *enclosure, struct error *err)
{
    const struct plan *plan = enclosure->plan;
    const char *obstacle = lies_in_shm(plan->folder) || lies_in_shm(plan->spec.working_dir)
                               ? "it would hide the job's own folder"
                           : !shm_is_possible() ? "this machine forbids the mount"
                                                : NULL;

    if (obstacle) {
        strv_take(&enclosure->notes, xasprintf("the job shares the machine's " SHM_FOLDER
                                               ", and gets none of its own: %s",
                                               obstacle));
        return 0;
    }

    int64_t bytes = shm_bytes(plan);

    enclosure->outer_mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

    int result = shm_enter(bytes);

    if (result < 0)
        return error_sys(err, -result, "Cannot give the job its own " SHM_FOLDER);
    /* The loader is sent that way to a preload library whose path it could not take. */
    if (text_after(plan->parts, "/proc/"))
        shm_give_up_rights();
    enclosure->own_shm = true;
    enclosure->memory.shm = word_format(SHM_FOLDER);
    return 0;
}

int enclosure_open(const struct plan *plan, int folder_fd, struct enclosure **ret_enclosure,
                   struct error *err)
{
    struct enclosure *enclosure = *ret_enclosure = xcalloc(1, sizeof(*enclosure));

    enclosure->plan = plan;
    enclosure->memory = memory_guard_new(plan);
    enclosure->sampler = sampler_new(plan->spec.image);
    enclosure->outer_mounts = -1;
    /* Before we leave the machine's mount namespace, so that everybody sees the scratch space. */
    if (scratch_open(&enclosure->scratch, plan, folder_fd, err) < 0)
        return error_result(err);
    if (plan->spec.image)
        return 0;
    if (open_cgroups(enclosure, err) < 0)
        return error_result(err);
    return resources_want_shm(&plan->spec.resources) ? open_shm(enclosure, err) : 0;
}

pid_t enclosure_spawn(const struct enclosure *enclosure, int (*child)(void *), void *context,
                      size_t stack_bytes, bool may_share_memory)
{
    return spawn_in_cgroups(&enclosure->cgroups,
                            &(struct spawn){child, context, stack_bytes, may_share_memory,
                                            memory_oom_score(enclosure->plan)});
}

void enclosure_adopt(struct enclosure *enclosure, pid_t pid, bool engine_limits_memory)
{
    memory_guard_adopt(&enclosure->memory, pid, engine_limits_memory);
    sampler_adopt(&enclosure->sampler, pid);
}

int enclosure_change(struct enclosure *enclosure, struct error *err)
{
    const struct plan *plan = enclosure->plan;

    enclosure->memory.measure_at_ms = 0;
    /* This fails only below what its files take, and then the memory limit is what holds. */
    if (enclosure->own_shm && plan->spec.resources.shm_auto)
        shm_resize(shm_bytes(plan));
    if (job_cgroups_change(&enclosure->cgroups, &plan->spec.resources, err) == 0)
        return 0;
    /* Version 1 refuses a limit that the job has passed since the server looked. */
    enclosure->memory.measures = true;
    return error_result(err);
}

int64_t enclosure_deadline_ms(const struct enclosure *enclosure)
{
    if (enclosure->n_notes_given < enclosure->notes.count)
        return 0;
    return min_i64(memory_guard_deadline_ms(&enclosure->memory), enclosure->scratch.measure_at_ms);
}

struct pollfd enclosure_poll(const struct enclosure *enclosure)
{
    return oom_watch_poll(&enclosure->memory.kernel);
}

struct breach enclosure_check(struct enclosure *enclosure, const struct process_tree *job)
{
    struct breach breach = {0};

    if (enclosure->n_notes_given < enclosure->notes.count) {
        snprintf(breach.note, sizeof(breach.note), "%s",
                 enclosure->notes.items[enclosure->n_notes_given++]);
        return breach;
    }
    breach = memory_guard_check(&enclosure->memory, job);
    return breach.note[0] || breach.verdict.reason[0] ? breach
                                                      : scratch_check(&enclosure->scratch, job);
}

struct breach enclosure_evict(struct enclosure *enclosure, const struct process_tree *job,
                              const char *why)
{
    return memory_guard_evict(&enclosure->memory, job, why);
}

struct host_reading enclosure_read(struct enclosure *enclosure, const struct process_tree *job)
{
    const char *shm = enclosure->memory.shm.text;
    struct host_reading reading = sampler_read(&enclosure->sampler, job, *shm ? shm : NULL);

    if (job)
        scratch_sample(&enclosure->scratch);
    reading.disk_bytes = enclosure->scratch.bytes;
    reading.disk_peak_bytes = enclosure->scratch.peak_bytes;
    return reading;
}

void enclosure_conclude(struct enclosure *enclosure, bool engine_saw_oom, struct outcome *outcome)
{
    memory_guard_conclude(&enclosure->memory, engine_saw_oom, outcome);
    scratch_conclude(&enclosure->scratch, outcome);
    outcome->host = enclosure_read(enclosure, NULL);
}

void enclosure_close(struct enclosure *enclosure)
{
    if (!enclosure)
        return;
    /* Only root can go back, and only root has a mount to remove there. */
    if (enclosure->outer_mounts >= 0)
        setns(enclosure->outer_mounts, CLONE_NEWNS);
    fd_close(&enclosure->outer_mounts);
    memory_guard_close(&enclosure->memory);
    sampler_close(&enclosure->sampler);
    job_cgroups_close(&enclosure->cgroups, enclosure->plan);
    scratch_close(&enclosure->scratch);
    strv_clear(&enclosure->notes);
    free(enclosure);
}

bool enclosure_clear(const json_t *traces, int folder_fd)
{
    if (!job_cgroups_clear(traces))
        return false;
    scratch_clear(traces, folder_fd);
    return true;
}
