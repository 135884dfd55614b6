/* What `gpuslice doctor` says of this machine. */
#include "executor/local/private.h"
#include "model/check.h"
#include "supervisor/container/engine.h"
#include "supervisor/supervisor.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LOW_DISK_BYTES (256 * MIB)

static void check_home(const struct home *home, json_t *checks)
{
    struct statfs disk;

    if (fstatfs(home->fd, &disk) < 0) {
        check_add(checks, "State folder", "failed", "%s: %s", home->path, strerror(errno));
        return;
    }

    int64_t free_bytes = (int64_t)disk.f_bavail * disk.f_bsize;

    if (disk.f_type == NFS_SUPER_MAGIC)
        check_add(checks, "State folder", "warning",
                  "%s is on NFS, where the database is not safe. Set GPUSLICE_HOME to a "
                  "folder on a local disk.",
                  home->path);
    else
        check_add(checks, "State folder", free_bytes < LOW_DISK_BYTES ? "warning" : "ok",
                  "%s, with %s free", home->path, quantity_approximate_bytes(free_bytes).text);
}

static void check_gpus(const struct node *node, json_t *checks)
{
    if (node->n_gpus == 0) {
        check_add(checks, "GPUs", "warning",
                  "none (%s). CPU jobs run; " SIMULATE_ENV "=A100:2 simulates GPUs.",
                  node->gpu_problem ? node->gpu_problem : "the driver lists no card");
        return;
    }
    check_add(checks, "GPUs", "ok", "%zu %s, driver %s", node->n_gpus,
              node->simulated ? "simulated" : "found",
              node->driver_version ? node->driver_version : "unknown");
    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
        struct word name = word_format("GPU %d", gpu->index);

        if (gpu->problem[0])
            check_add(checks, name.text, "failed", "takes no work: %s", gpu->problem);
        else if (gpu->excluded)
            check_add(checks, name.text, "ok", "excluded");
        else if (gpu->partitions && !gpu->partitions->may_configure)
            check_add(checks, name.text, "warning",
                      "in MIG mode; without root, only the instances that exist are used");
        else if (gpu->exclusive)
            check_add(checks, name.text, "warning",
                      "in exclusive compute mode, so it is given whole or not at all");
    }
}

/* For a server that lacks a controller. */
static char *how_to_get_cgroups(const struct local *local)
{
    if (geteuid() == 0)
        return xasprintf("For cgroups, run the server where /sys/fs/cgroup is writable, with any "
                         "limit on a cgroup above its own.");
    if (json_int_at(local->survey, "version") != 2)
        return xasprintf("On this machine only root gets cgroups, as the system server does.");
    if (json_at(local->survey, "bases.memory"))
        return xasprintf(
            "An admin can hand it to users, with Delegate=cpu memory pids in a drop-in "
            "for user@.service.");
    return xasprintf("For cgroups, run: loginctl enable-linger %s; gpuslice server stop",
                     local->user);
}

/* The weaker means are no fault of the machine's, so these are never warnings. */
static void check_limits(const struct local *local, json_t *checks)
{
    struct spec spec = spec_empty();

    spec.resources.shm_auto = true;

    auto_json json_t *means = limits_means(local->survey, &spec);
    auto_free char *how = how_to_get_cgroups(local);
    const char *cpu = json_text_at(means, "cpu"), *memory = json_text_at(means, "memory");
    const char *disk = json_text_at(means, "disk"), *shm = json_text_at(means, "shm");

    if (*cpu)
        check_add(checks, "CPU", "ok", "weights and limits are held by %s", cpu);
    else
        check_add(checks, "CPU", "ok", "requests are booked, but limits are not enforced. %s", how);
    check_add(checks, "Memory", "ok", "a job's limit is held by %s%s%s", memory,
              text_equal(memory, MEANS_WATCHING) ? ", so it can overshoot briefly. " : "",
              text_equal(memory, MEANS_WATCHING) ? how : "");
    check_add(
        checks, "Disk", "ok", "a job's --disk is held by %s%s", disk,
        text_equal(disk, MEANS_COUNTING)
            ? ", so it can overshoot briefly. A hard limit takes root, loop devices and mke2fs."
            : "");
    if (*shm)
        check_add(checks, "Shared memory", "ok", "--shm gives %s", shm);
    else
        check_add(checks, "Shared memory", "ok", "jobs share the machine's /dev/shm, since %s",
                  geteuid() == 0 ? "the server may not mount (CAP_SYS_ADMIN)"
                                 : "users may not mount in a user namespace here. --shm works "
                                   "with --image, or under the system server.");
    check_add(checks, "Devices", "ok", "%s",
              local_fences(local, &spec) ? "a job cannot open the GPUs that it was not given"
              : local->home->shared
                  ? "jobs are only told which GPUs are theirs: a fence takes the devices "
                    "controller of cgroup v1, or BPF on v2"
                  : "jobs are told which GPUs are theirs; the system server also fences "
                    "off the others");
}

static void check_engine(const struct local *local, json_t *checks)
{
    auto_json json_t *engine = NULL;
    struct error err;
    auto_free char *detail = engine_choose(local->settings.container_engine, &engine, &err) < 0
                                 ? xasprintf("none: %s", err.message)
                                 : engine_describe(engine);

    if (engine && local->home->shared && !engine_is_podman(engine))
        check_add(checks, "Containers", "warning",
                  "%s. Under docker " DOCKER_RISK ", so install podman%s", detail,
                  local->settings.container_engine == ENGINE_AUTO
                      ? ". Until then only root runs images, unless you accept that "
                        "with: " DOCKER_CONSENT
                      : ", and set container-engine to auto.");
    else
        check_add(checks, "Containers", "ok", "%s", detail);
}

static void check_logout(const struct local *local, json_t *checks)
{
    auto_json json_t *logout = local_logout_warning(local);

    if (local->home->shared && logout_removes_ipc(""))
        check_add(checks, "Logout", "warning",
                  "logind deletes a job's shared memory when its owner logs out. Set "
                  "RemoveIPC=no in logind.conf.");
    else if (local->logout == LOGOUT_SURVIVES)
        check_add(checks, "Logout", "ok", "jobs go on after you log out");
    else
        check_add(checks, "Logout", "warning", "%s", json_string_value(logout));
}

void local_examine(struct executor *executor, const struct cluster *cluster, json_t *checks)
{
    const struct local *local = local_of(executor);
    struct error err;

    check_home(local->home, checks);
    check_gpus(&cluster->nodes[0], checks);
    if (supervisor_check_preload(local->parts_for_loader, &err) < 0)
        check_add(checks, "GPU memory", "failed", "%s", err.message);
    else
        check_add(checks, "GPU memory", "ok", "capped by %s/libgpuslice.so", local->parts);
    if (cluster->nodes[0].pids_unknown)
        check_add(checks, "Warden", "warning",
                  "NVML's pids are not ours, as in a container without the host's pid "
                  "namespace, so a job that escapes its cap is not stopped");
    else if (cluster->nodes[0].n_gpus)
        check_add(checks, "Warden", "ok", "stops a job that escapes its cap");
    if (cluster->nodes[0].n_gpus)
        check_add(checks, "Compute shares", "ok", "%s",
                  compute_shares_name(local->settings.compute_shares));
    check_limits(local, checks);
    check_engine(local, checks);
    check_logout(local, checks);
}
