/* An attempt's GPUs, as the warden and the job's ledger have them. */
#include "base/file.h"
#include "executor/local/private.h"
#include "warden/ledger.h"
#include "warden/warden.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

void gpus_watch(const struct supervised *self)
{
    link_send(self->local,
              json_pack("{sI si so so sI so sb so}", "watch", (json_int_t)self->id, "attempt",
                        (int)self->attempt_number, "folder",
                        json_textf(JOBS_FOLDER "/%s",
                                   attempt_folder_name(self->id, self->attempt_number).text),
                        "supervisor", json_optional(self->supervisor), "mounts",
                        (json_int_t)self->mounts, "gpus",
                        member_gpus_to_json(self->attempt.members), "workspace", self->workspace,
                        "reclaim_signal", json_optional(self->reclaim_signal)));
}

static void pass_on_notes(const struct supervised *self, struct verdict *verdict)
{
    const struct executor_events *events = &self->local->events;
    auto_json json_t *notes = json_read_file(self->folder_fd, WARDEN_NOTES, WARDEN_MAX_NOTES_BYTES);
    auto_json json_t *alerts = attempt_alerts(notes, self->attempt_number, verdict);

    if (notes)
        events->alerts(events->context, self->id, alerts);
}

void gpus_forget(struct supervised *self, struct verdict *ret_verdict)
{
    pass_on_notes(self, ret_verdict);
    link_send(self->local, json_pack("{sI}", "forget", (json_int_t)self->id));
    if (self->attempt.members[0].n_gpus)
        self->local->warden.fresh_until_ms = 0;
}

static void take_instance(struct supervised *self, const char *uuid)
{
    const struct executor_events *events = &self->local->events;
    struct booking *booking = self->attempt.members[0].gpus;

    snprintf(booking->mig_uuid, sizeof(booking->mig_uuid), "%s", uuid);
    events->partitioned(events->context, self->id, uuid);
    launch_now(self);
}

void gpus_take_news(struct local *local, const json_t *news)
{
    struct supervised *self = supervised_find(local, json_int_at(news, "id"));
    struct verdict ignored;

    if (!self || (int64_t)self->attempt_number != json_int_at(news, "attempt"))
        return;
    if (self->plan && *json_text_at(news, "mig_uuid"))
        take_instance(self, json_text_at(news, "mig_uuid"));
    else if (self->plan && *json_text_at(news, "mig_error"))
        launch_fail(self, xstrdup(json_text_at(news, "mig_error")));
    if (self->n_notes != json_int_at(news, "notes"))
        pass_on_notes(self, &ignored);
    self->n_notes = json_int_at(news, "notes");
}

/* An earlier server may have died between a change of bookings and its commit. */
void gpus_restore_grant(const struct supervised *self)
{
    const struct member *member = self->attempt.members;
    auto_close int ledger = ledger_open(self->folder_fd);

    if (ledger >= 0 && member->n_gpus && !member->gpus[0].mig_profile[0])
        ledger_write_grant(ledger, member, self->view_card);
    if (ledger >= 0 && member->n_gpus)
        ledger_open_gate(ledger);
}

static struct gpu_use read_use(int ledger, size_t gpu)
{
    struct holdings holdings;

    ledger_read_holdings(ledger, gpu, &holdings);

    int64_t used_mib = holdings.mib + ledger_get(ledger, LEDGER_GPU_TERM(gpu, unseen_mib));

    return (struct gpu_use){used_mib, max_i64(used_mib, ledger_read_peak_mib(ledger, gpu))};
}

bool local_measure(struct executor *executor, int64_t id, size_t gpu, struct gpu_use *ret_use)
{
    const struct supervised *self = supervised_find(local_of(executor), id);
    auto_close int ledger = self ? ledger_open(self->folder_fd) : -1;

    if (ledger >= 0)
        *ret_use = read_use(ledger, gpu);
    return ledger >= 0;
}

/* The new limits are in force as we look, so the job cannot pass them afterwards. */
static int check_use(int ledger, const struct member *member, const struct member *before,
                     struct error *err)
{
    for (size_t i = 0; i < member->n_gpus; i++) {
        const struct booking *gpu = &member->gpus[i];
        int64_t used_mib = read_use(ledger, i).used_mib;
        bool tighter =
            !gpu->whole && (before->gpus[i].whole || gpu->limit_mib < before->gpus[i].limit_mib);

        if (tighter && used_mib > gpu->limit_mib)
            return error_refuse(err, EBUSY,
                                "it holds %" PRId64
                                " MiB of GPU %d, more than the new limit of %" PRId64 " MiB.",
                                used_mib, gpu->index, gpu->limit_mib);
    }
    return 0;
}

static int regrant(const struct supervised *self, const struct workload *workload,
                   struct error *err)
{
    const struct member *member = workload_attempt(workload)->members;

    if (!member->n_gpus || member->gpus[0].mig_profile[0])
        return 0;

    auto_close int ledger = ledger_open(self->folder_fd);
    int result = ledger < 0
                     ? ledger
                     : ledger_write_grant(ledger, member,
                                          workload->spec.resources.gpu.view == GPU_VIEW_CARD);

    if (result < 0)
        return error_refuse(err, EBUSY, "its ledger cannot be written: %s.", strerror(-result));
    if (check_use(ledger, member, self->attempt.members, err) < 0) {
        gpus_restore_grant(self);
        return error_result(err);
    }
    return 0;
}

int local_resize(struct executor *executor, const struct workload *workload, struct error *err)
{
    struct supervised *self = supervised_find(local_of(executor), workload->id);
    int64_t limit_bytes = workload->spec.resources.memory_bytes.limit;

    if (!self)
        return 0;
    if ((limit_bytes != UNSET && limit_bytes != self->memory_bytes.limit &&
         pressure_check_limit(self, limit_bytes, err) < 0) ||
        regrant(self, workload, err) < 0)
        return error_result(err);
    supervised_copy_bookings(self, workload);
    supervised_tell_resources(self);
    gpus_watch(self);
    return 0;
}

bool local_close_gate(struct executor *executor, int64_t id)
{
    const struct supervised *self = supervised_find(local_of(executor), id);
    auto_close int ledger = self ? ledger_open(self->folder_fd) : -1;

    if (ledger < 0)
        return false;

    bool was_open = !ledger_get(ledger, LEDGER_TERM(gate_closed));

    ledger_set(ledger, LEDGER_TERM(gate_closed), true);

    bool in_use = ledger_has_one_at_gate(ledger);

    for (size_t i = 0; i < self->attempt.members->n_gpus && !in_use; i++)
        in_use = read_use(ledger, i).used_mib > 0;
    if (in_use && was_open)
        ledger_open_gate(ledger);
    return !in_use;
}

bool local_is_at_gate(struct executor *executor, int64_t id)
{
    const struct supervised *self = supervised_find(local_of(executor), id);
    auto_close int ledger = self ? ledger_open(self->folder_fd) : -1;

    return ledger >= 0 && ledger_has_one_at_gate(ledger);
}

void local_rebook(struct executor *executor, const struct workload *workload)
{
    struct supervised *self = supervised_find(local_of(executor), workload->id);

    if (!self || !workload->spec.resources.gpu.count)
        return;
    supervised_copy_bookings(self, workload);
    /* The warden first, or it would take the job's new context for a trespass. */
    gpus_watch(self);
    gpus_restore_grant(self);
}
