/* What this machine refuses at submission, what it warns of, and what holds a job's limits. */
#include "executor/local/private.h"
#include "model/volume.h"
#include "supervisor/container/engine.h"
#include "supervisor/container/variables.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/supervisor.h"

#include <unistd.h>

#define MEANS_ENGINE "the container engine"

json_t *local_logout_warning(const struct local *local)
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
        json_array_append_new(warnings, local_logout_warning(local));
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
