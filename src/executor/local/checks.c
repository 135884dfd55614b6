/* What a user should know about this machine: warnings at submission, and the doctor's checks. */
#include "executor/local/private.h"
#include "model/volume.h"
#include "supervisor/container/engine.h"
#include "supervisor/container/variables.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/supervisor.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LOW_DISK_BYTES (256 * MIB)
#define MEANS_ENGINE "the container engine"

/* It cannot hold a container between setting it up and running it, for us to make it safe. */
#define DOCKER_RISK "a user's image can gain root's rights"
#define DOCKER_CONSENT "gpuslice server set container-engine docker"

static json_t *logout_warning(const struct local *local)
{
    if (local->logout == LOGOUT_KILLED)
        return json_textf("systemd will end your jobs when you log out. To keep them, run: "
                          "loginctl enable-linger %s; gpuslice server stop",
                          local->user);
    return json_text("systemd will end your jobs with the login session that started the server. "
                     "To move the server out of it, run: gpuslice server stop");
}

int local_choose_engine(const struct local *local, uid_t owner, json_t **ret_engine,
                        struct error *err)
{
    enum container_engine wanted = local->settings.container_engine;
    auto_json json_t *engine = NULL;

    if (engine_choose(wanted, &engine, err) < 0)
        return error_result(err);
    if (owner != geteuid() && wanted == ENGINE_AUTO && !engine_is_podman(engine))
        return error_refuse(err, ERANGE,
                            "this server has only docker, where " DOCKER_RISK ". An admin can "
                            "install podman, or accept that with: " DOCKER_CONSENT);
    *ret_engine = take_ptr(&engine);
    return 0;
}

int local_admit(struct executor *executor, const struct workload *workload, struct error *err)
{
    const struct local *local = local_of(executor);
    auto_json json_t *engine = NULL;

    if (workload->spec.secrets.count)
        return error_invalid(err, "--secret names a Secret of Kubernetes, and this server runs on "
                                  "one machine. Use --env, or --volume with a file.");
    for (size_t i = 0; i < workload->spec.volumes.count; i++)
        if (volume_is_claim(workload->spec.volumes.items[i]))
            return error_invalid(err,
                                 "--volume %.200s names a claim of Kubernetes, and this server "
                                 "runs on one machine. Give a folder.",
                                 workload->spec.volumes.items[i]);
    if (workload->spec.image &&
        (local_choose_engine(local, local_runs_as(local, workload), &engine, err) < 0 ||
         engine_admit(engine, &workload->spec, local->simulation_folder, err) < 0))
        return error_result(err);
    return 0;
}

/* Without root, podman has only the controllers that systemd delegates to the user. */
static bool engine_has(const struct local *local, const char *controller)
{
    struct word manager =
        word_format("/sys/fs/cgroup/user.slice/user-%1$u.slice/user@%1$u.service", geteuid());
    auto_json json_t *engine = NULL;
    struct error ignored;

    return geteuid() == 0 || cgroup_lists(manager.text, "cgroup.controllers", controller) ||
           (engine_choose(local->settings.container_engine, &engine, &ignored) == 0 &&
            !engine_is_podman(engine));
}

json_t *local_means(struct executor *executor, const struct workload *workload)
{
    const struct local *local = local_of(executor);
    json_t *means = limits_means(local->survey, &workload->spec);

    if (workload->spec.image) {
        json_put(means, "cpu", json_text(engine_has(local, "cpu") ? MEANS_ENGINE : NULL));
        json_put(means, "memory",
                 json_text(engine_has(local, "memory") ? MEANS_ENGINE : MEANS_WATCHING));
    }
    json_put(means, "devices",
             json_text(workload->spec.image                   ? MEANS_ENGINE
                       : local_fences(local, &workload->spec) ? "the devices controller"
                                                              : NULL));
    return means;
}

static void warn_of_visible_variables(const struct strv *env, json_t *warnings)
{
    for (size_t i = 0; i < env->count; i++)
        if (!variables_fit_in_file(env->items[i]))
            json_array_append_new(
                warnings,
                json_textf("--env %.*s goes on the container engine's command line, where other "
                           "users can see it for a moment. Pass a secret of several lines in a "
                           "file, with --volume.",
                           (int)strcspn(env->items[i], "="), env->items[i]));
}

void local_warn(struct executor *executor, const struct workload *workload, json_t *warnings)
{
    const struct local *local = local_of(executor);
    const struct resources *resources = &workload->spec.resources;

    if (local->logout != LOGOUT_SURVIVES)
        json_array_append_new(warnings, logout_warning(local));
    if (workload->spec.image && local->home->shared)
        warn_of_visible_variables(&workload->spec.env, warnings);
    if (resources->cpu_millis.limit == UNSET && !resources_want_shm(resources))
        return;

    auto_json json_t *means = local_means(executor, workload);

    if (resources->cpu_millis.limit != UNSET && !*json_text_at(means, "cpu"))
        json_array_append_new(warnings,
                              json_text("The CPU limit is not enforced, since that takes a "
                                        "cgroup. To get one, see: gpuslice doctor"));
    if (resources_want_shm(resources) && !*json_text_at(means, "shm"))
        json_array_append_new(warnings,
                              json_text("--shm is not enforced: the job shares this machine's "
                                        "/dev/shm. For the reason, see: gpuslice doctor"));
}

static void add_check(json_t *checks, const char *name, const char *status, json_t *detail)
{
    json_array_append_new(
        checks, json_pack("{ss ss so}", "name", name, "status", status, "detail", detail));
}

static void check_home(const struct home *home, json_t *checks)
{
    struct statfs disk;

    if (fstatfs(home->fd, &disk) < 0) {
        add_check(checks, "State folder", "failed",
                  json_textf("%s: %s", home->path, strerror(errno)));
        return;
    }

    int64_t free_bytes = (int64_t)disk.f_bavail * disk.f_bsize;

    if (disk.f_type == NFS_SUPER_MAGIC)
        add_check(checks, "State folder", "warning",
                  json_textf("%s is on NFS, where the database is not safe. Set GPUSLICE_HOME to a "
                             "folder on a local disk.",
                             home->path));
    else
        add_check(checks, "State folder", free_bytes < LOW_DISK_BYTES ? "warning" : "ok",
                  json_textf("%s, with %s free", home->path,
                             quantity_approximate_bytes(free_bytes).text));
}

static void check_gpus(const struct node *node, json_t *checks)
{
    if (node->n_gpus == 0) {
        add_check(checks, "GPUs", "warning",
                  json_textf("none (%s). CPU jobs run; " SIMULATE_ENV "=A100:2 simulates GPUs.",
                             node->gpu_problem ? node->gpu_problem : "the driver lists no card"));
        return;
    }
    add_check(checks, "GPUs", "ok",
              json_textf("%zu %s, driver %s", node->n_gpus, node->simulated ? "simulated" : "found",
                         node->driver_version ? node->driver_version : "unknown"));
    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
        struct word name = word_format("GPU %d", gpu->index);

        if (gpu->problem[0])
            add_check(checks, name.text, "failed", json_textf("takes no work: %s", gpu->problem));
        else if (gpu->excluded)
            add_check(checks, name.text, "ok", json_text("excluded"));
        else if (gpu->partitions && !gpu->partitions->may_configure)
            add_check(
                checks, name.text, "warning",
                json_text("in MIG mode; without root, only the instances that exist are used"));
        else if (gpu->exclusive)
            add_check(checks, name.text, "warning",
                      json_text("in exclusive compute mode, so it is given whole or not at all"));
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

    add_check(checks, "CPU", "ok",
              *cpu ? json_textf("weights and limits are held by %s", cpu)
                   : json_textf("requests are booked, but limits are not enforced. %s", how));
    add_check(
        checks, "Memory", "ok",
        json_textf("a job's limit is held by %s%s%s", memory,
                   text_equal(memory, MEANS_WATCHING) ? ", so it can overshoot briefly. " : "",
                   text_equal(memory, MEANS_WATCHING) ? how : ""));
    add_check(
        checks, "Disk", "ok",
        json_textf(
            "a job's --disk is held by %s%s", disk,
            text_equal(disk, MEANS_COUNTING)
                ? ", so it can overshoot briefly. A hard limit takes root, loop devices and mke2fs."
                : ""));
    add_check(
        checks, "Shared memory", "ok",
        *shm ? json_textf("--shm gives %s", shm)
             : json_text(
                   geteuid() == 0
                       ? "jobs share the machine's /dev/shm, since the server may not mount "
                         "(CAP_SYS_ADMIN)"
                       : "jobs share the machine's /dev/shm, since users may not mount in a user "
                         "namespace here. --shm works with --image, or under the system server."));
    add_check(checks, "Devices", "ok",
              json_text(local_fences(local, &spec)
                            ? "a job cannot open the GPUs that it was not given"
                        : local->home->shared
                            ? "jobs are only told which GPUs are theirs: a fence takes the devices "
                              "controller of cgroup v1, or BPF on v2"
                            : "jobs are told which GPUs are theirs; the system server also fences "
                              "off the others"));
}

static void check_engine(const struct local *local, json_t *checks)
{
    auto_json json_t *engine = NULL;
    struct error err;
    auto_free char *detail = engine_choose(local->settings.container_engine, &engine, &err) < 0
                                 ? xasprintf("none: %s", err.message)
                                 : engine_describe(engine);

    if (engine && local->home->shared && !engine_is_podman(engine))
        add_check(checks, "Containers", "warning",
                  json_textf("%s. Under docker " DOCKER_RISK ", so install podman%s", detail,
                             local->settings.container_engine == ENGINE_AUTO
                                 ? ". Until then only root runs images, unless you accept that "
                                   "with: " DOCKER_CONSENT
                                 : ", and set container-engine to auto."));
    else
        add_check(checks, "Containers", "ok", json_text(detail));
}

void local_examine(struct executor *executor, const struct cluster *cluster, json_t *checks)
{
    const struct local *local = local_of(executor);
    struct error err;

    check_home(local->home, checks);
    check_gpus(&cluster->nodes[0], checks);
    if (supervisor_check_preload(local->parts_for_loader, &err) < 0)
        add_check(checks, "GPU memory", "failed", json_text(err.message));
    else
        add_check(checks, "GPU memory", "ok",
                  json_textf("capped by %s/libgpuslice.so", local->parts));
    if (cluster->nodes[0].pids_unknown)
        add_check(checks, "Warden", "warning",
                  json_text("NVML's pids are not ours, as in a container without the host's pid "
                            "namespace, so a job that escapes its cap is not stopped"));
    else if (cluster->nodes[0].n_gpus)
        add_check(checks, "Warden", "ok", json_text("stops a job that escapes its cap"));
    if (cluster->nodes[0].n_gpus)
        add_check(checks, "Compute shares", "ok",
                  json_text(compute_shares_name(local->settings.compute_shares)));
    check_limits(local, checks);
    check_engine(local, checks);
    if (local->home->shared && logout_removes_ipc(""))
        add_check(checks, "Logout", "warning",
                  json_text("logind deletes a job's shared memory when its owner logs out. Set "
                            "RemoveIPC=no in logind.conf."));
    else if (local->logout == LOGOUT_SURVIVES)
        add_check(checks, "Logout", "ok", json_text("jobs go on after you log out"));
    else
        add_check(checks, "Logout", "warning", logout_warning(local));
}
