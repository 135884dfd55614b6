/* The job's environment: the submitter's (none of it in a container), then --env, then what
 * gpuslice tells every job. */
#include "abi/sim.h"
#include "supervisor/container/container.h"
#include "supervisor/container/mounts.h"
#include "supervisor/grant.h"
#include "supervisor/plan.h"

#include <inttypes.h>
#include <pwd.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The plan's folders, as the job sees them. */
struct view {
    const char *folder, *parts, *simulation;
    bool only_own_gpus; /* the driver counts only the cards that the job may open */
};

static struct view view_of(const struct plan *plan)
{
    if (plan->spec.image)
        return (struct view){CONTAINER_FOLDER, CONTAINER_PARTS, CONTAINER_SIMULATION,
                             !plan->simulation};
    return (struct view){plan->folder, plan->parts, plan->simulation, plan->fenced_minors};
}

/* For a caller of the API who passed no environment. */
static void add_login_variables(struct strv *env, uid_t uid)
{
    const struct passwd *account = getpwuid(uid);

    strv_setenv(env, "PATH", DEFAULT_PATH);
    if (account) {
        strv_setenv(env, "HOME", account->pw_dir);
        strv_setenv(env, "USER", account->pw_name);
        strv_setenv(env, "LOGNAME", account->pw_name);
    }
}

static void prepend(struct strv *env, const char *name, const char *item)
{
    const char *rest = strv_getenv(env, name);
    auto_free char *value = rest && *rest ? xasprintf("%s:%s", item, rest) : xstrdup(item);

    strv_setenv(env, name, value);
}

/* A job that was submitted by another job must not take over that one's ledger. */
static void remove_outer_job(struct strv *env)
{
    static const char *const not_always_set[] = {LEDGER_ENV,
                                                 SIM_DEVICES_ENV,
                                                 "GPU_FRACTION",
                                                 "GPUSLICE_ARRAY_INDEX",
                                                 "GPUSLICE_HOST",
                                                 "GPUSLICE_PORT",
                                                 "GPUSLICE_GPU_LIMIT_BYTES",
                                                 "GPUSLICE_TASK_ID"};
    const char *preload = strv_getenv(env, "LD_PRELOAD");

    if (preload && strstr(preload, PRELOAD_FILE)) {
        auto_strv struct strv libraries = strv_split(preload, ": ");
        auto_buf struct buf kept = {0};

        for (size_t i = 0; i < libraries.count; i++)
            if (!text_ends_with(libraries.items[i], "/" PRELOAD_FILE))
                buf_join(&kept, ":", libraries.items[i]);
        strv_setenv(env, "LD_PRELOAD", kept.data);
    }
    for (size_t i = 0; i < ARRAY_LEN(not_always_set); i++)
        strv_setenv(env, not_always_set[i], NULL);
}

static void add_gpus(struct strv *env, const struct plan *plan)
{
    const struct view view = view_of(plan);
    auto_buf struct buf indexes = {0}, uuids = {0};

    for (size_t i = 0; i < plan->member->n_gpus; i++) {
        const struct booking *gpu = &plan->member->gpus[i];

        buf_join(&indexes, ",",
                 gpu->mig_uuid[0]
                     ? gpu->mig_uuid
                     : word_format("%d", view.only_own_gpus ? (int)i : gpu->index).text);
        buf_join(&uuids, ",", gpu->mig_uuid[0] ? gpu->mig_uuid : gpu->uuid);
    }
    /* Indexes where there are any, since vLLM fails on UUIDs. NVML's go by the bus. */
    strv_setenv(env, "CUDA_VISIBLE_DEVICES", buf_text(&indexes));
    strv_setenv(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    strv_setenv(env, "GPUSLICE_GPU_UUIDS", buf_text(&uuids));
    if (!plan->member->n_gpus && !plan->simulation)
        return;

    auto_free char *preload = xasprintf("%s/" PRELOAD_FILE, view.parts);
    auto_free char *driver = xasprintf("%s/sim", view.parts);
    auto_free char *ledger = xasprintf("%s/" LEDGER_FILE, view.folder);

    if (plan->simulation) {
        prepend(env, "LD_LIBRARY_PATH", driver);
        auto_free char *devices = xasprintf("%s/" SIM_DEVICES_FOLDER, view.simulation);

        strv_setenv(env, SIM_DIR_ENV, view.simulation);
        strv_setenv(env, SIM_DEVICES_ENV, view.only_own_gpus ? devices : NULL);
    }
    if (plan->member->n_gpus) {
        prepend(env, "LD_PRELOAD", preload);
        strv_setenv(env, LEDGER_ENV, ledger);
        strv_setenv(env, "GPU_FRACTION",
                    booking_fraction(plan->member->gpus, &plan->spec.resources.gpu).text);
        strv_setenv(env, "GPUSLICE_GPU_LIMIT_BYTES",
                    word_format("%" PRId64, plan->member->gpus[0].limit_mib * (int64_t)MIB).text);
    }
}

static void add_submitter(struct strv *env, const struct plan *plan)
{
    const char *folder = plan->snapshot_dir ? plan->snapshot_dir : plan->spec.working_dir;

    for (size_t i = 0; i < plan->inherited.environment.count; i++)
        strv_add(env, plan->inherited.environment.items[i]);
    if (env->count == 0)
        add_login_variables(env, plan->account.uid);
    if (folder)
        strv_setenv(env, "PWD", folder);
    remove_outer_job(env);
}

/* The image has no account for the submitter, and its own home is somebody else's. */
static void add_container_account(struct strv *env, uid_t uid)
{
    auto_free char *user = process_user_name(uid);

    strv_setenv(env, "HOME", CONTAINER_FOLDER "/" ATTEMPT_SCRATCH "/" MOUNTS_HOME);
    strv_setenv(env, "USER", user);
    strv_setenv(env, "LOGNAME", user);
}

static void add_server(struct strv *env, const struct plan *plan)
{
    auto_free char *socket = xasprintf("%s/" ATTEMPT_SERVER, view_of(plan).folder);

    if (plan->spec.task.name)
        strv_setenv(env, "GPUSLICE_TASK_ID", word_format("%" PRId64, plan->id).text);
    strv_setenv(env, "GPUSLICE_JOB_SOCKET", socket);
    strv_setenv(env, "GPUSLICE_JOB_TOKEN", json_text_at(plan->document, "token"));
}

struct strv plan_environment(const struct plan *plan)
{
    const struct spec *spec = &plan->spec;
    auto_free char *scratch = xasprintf("%s/" ATTEMPT_SCRATCH, view_of(plan).folder);
    auto_free char *job_file = xasprintf("%s/" ATTEMPT_JOB_FILE, view_of(plan).folder);
    struct strv env = {0};

    if (spec->image)
        add_container_account(&env, plan->account.uid);
    else
        add_submitter(&env, plan);
    /* Python holds back what it writes to a pipe, and the log would stay empty for hours. */
    if ((!spec->terminal.output || spec->image) && !strv_getenv(&env, "PYTHONUNBUFFERED"))
        strv_setenv(&env, "PYTHONUNBUFFERED", "1");
    for (size_t i = 0; i < spec->env.count; i++)
        strv_putenv(&env, spec->env.items[i]);
    add_gpus(&env, plan);
    strv_setenv(&env, "GPUSLICE_WORKLOAD", spec->name);
    strv_setenv(&env, "GPUSLICE_ATTEMPT", word_format("%" PRId64, plan->attempt_number).text);
    strv_setenv(&env, "GPUSLICE_SCRATCH", scratch);
    strv_setenv(&env, "GPUSLICE_JOB_FILE", spec->job_file ? job_file : NULL);
    add_server(&env, plan);
    if (plan->array_index != UNSET)
        strv_setenv(&env, "GPUSLICE_ARRAY_INDEX", word_format("%" PRId64, plan->array_index).text);
    if (plan->member->n_ports) {
        const struct port *port = plan->member->ports;

        strv_setenv(&env, "GPUSLICE_PORT", word_format("%d", port->job).text);
        strv_setenv(&env, "GPUSLICE_HOST",
                    spec->image               ? "0.0.0.0"
                    : port->job == port->host ? spec_listen_address(spec)
                                              : "127.0.0.1");
    }
    return env;
}
