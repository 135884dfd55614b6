#include "base/file.h"
#include "base/process.h"
#include "executor/kube/kube.h"
#include "executor/local/private.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void local_free(struct executor *executor)
{
    struct local *local = local_of(executor);

    attempts_forget_all(local);
    keeper_dismiss(local);
    link_close(local);
    spare_close(local);
    pressure_close(local);
    if (local->survey)
        limits_retire(local->survey);
    json_decref(local->survey);
    fd_close(&local->jobs_fd);
    free(local->parts);
    free(local->parts_for_loader);
    free(local->user);
    free(local->simulation_folder);
    free(local);
}

static json_t *local_export(struct executor *executor, const struct workload *workload)
{
    (void)executor;
    return kube_export_without_cluster(workload);
}

static const struct executor_calls local_calls = {
    .configure = local_configure,
    .resume = local_resume,
    .refresh = local_refresh,
    .sample = local_sample,
    .note = local_note,
    .admit = local_admit,
    .abandon = local_abandon,
    .exec = local_exec,
    .means = local_means,
    .export = local_export,
    .resize = local_resize,
    .measure = local_measure,
    .close_gate = local_close_gate,
    .is_at_gate = local_is_at_gate,
    .rebook = local_rebook,
    .launch = local_launch,
    .adopt = local_adopt,
    .stop = local_stop,
    .signal = local_signal,
    .attach = local_attach,
    .open_output = local_open_output,
    .await_output = local_await_output,
    .discard = local_discard,
    .warn = local_warn,
    .examine = local_examine,
    .free = local_free,
};

static int set_up(struct local *local, const char *simulate, struct error *err)
{
    struct word boot;
    int result = process_boot_id(&boot);

    if (result < 0)
        return error_sys(err, -result, "cannot read the boot id in /proc");
    snprintf(local->executor.epoch, sizeof(local->executor.epoch), "%.36s", boot.text);
    if (mkdirat(local->home->fd, JOBS_FOLDER, 0700) == 0 || errno == EEXIST)
        local->jobs_fd = openat(local->home->fd, JOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* On a shared machine, each job's owner has to reach its ledger and its scratch folder. */
    if (local->jobs_fd < 0 || (local->home->shared && fchmod(local->jobs_fd, 0711) < 0))
        return error_sys(err, errno, "cannot open %.800s/" JOBS_FOLDER, local->home->path);
    trash_empty(local->home);
    if (simulate && machine_simulate(local, simulate, err) < 0)
        return error_result(err);
    local->survey = limits_survey(local->home->path);
    spare_open(local);
    return link_open(local, err);
}

int local_executor_new(struct event_base *loop, const struct home *home, const char *simulate,
                       bool restarts_itself, const struct executor_events *events,
                       struct executor **ret_executor, struct error *err)
{
    struct local *local = xcalloc(1, sizeof(*local));

    *local = (struct local){.executor.calls = &local_calls,
                            .loop = loop,
                            .events = *events,
                            .home = home,
                            .jobs_fd = -1,
                            .parts = process_parts_folder(),
                            .user = process_user_name(geteuid()),
                            .restarts_itself = restarts_itself,
                            .keeper_fd = -1,
                            .warden.fd = -1,
                            .spare.fd = -1};
    local->parts_for_loader = process_path_for_loader(local->parts);
    local->logout = home->shared ? LOGOUT_SURVIVES : logout_fate("", local->user);
    if (set_up(local, simulate, err) < 0) {
        local_free(&local->executor);
        return error_result(err);
    }
    *ret_executor = &local->executor;
    return 0;
}
