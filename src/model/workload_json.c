/* A workload as the API shows it. */
#include "base/clock.h"
#include "model/workload.h"

#include <stdio.h>

/* A service that keeps failing has no end of them. */
#define MAX_SHOWN_ATTEMPTS 100

const char *const workload_status_keys[] = {
    "id",         "owner",      "state",        "reason",         "message",     "exit_code",
    "attempt",    "signal",     "series",       "parent",         "node",        "pid",
    "simulated",  "gpus",       "attempts",     "alerts",         "inherit",     "warnings",
    "created_at", "started_at", "finished_at",  "compute_shares", "array_index", "members",
    "url",        "urls",       "snapshot_dir", "failures",       "retry_at",    "enforced",
    "apiVersion", "kind",       "unchanged",    "preemptions",    "over_quota",  "uid",
    "usage",      "asked",      "notes",        "root",           "result",      "progress",
    "kubernetes", "starts_now", NULL,
};

static json_t *time_to_json(int64_t ms)
{
    return ms == UNSET ? json_null() : json_string(clock_format(ms).text);
}

static json_t *booking_to_json(const struct booking *booking, const char *node)
{
    json_t *document =
        json_pack("{so si so so sb sI sI sI so}", "node", json_text(node), "index", booking->index,
                  "uuid", json_text(booking->uuid), "model", json_text(booking->model), "whole",
                  booking->whole, "request_mib", (json_int_t)booking->request_mib, "limit_mib",
                  (json_int_t)booking->limit_mib, "usable_mib", (json_int_t)booking->usable_mib,
                  "peak_mib", json_optional(booking->peak_mib));

    json_put(document, "mig",
             !booking->mig_profile[0]
                 ? json_null()
                 : json_pack("{so so so}", "profile", json_text(booking->mig_profile), "uuid",
                             json_text(booking->mig_uuid), "start",
                             json_optional(booking->mig_start)));
    return document;
}

struct booking booking_from_json(const json_t *document)
{
    struct booking booking = {.index = (int)json_int_at(document, "index"),
                              .whole = json_flag_at(document, "whole"),
                              .request_mib = json_int_at(document, "request_mib"),
                              .limit_mib = json_int_at(document, "limit_mib"),
                              .usable_mib = json_int_at(document, "usable_mib"),
                              .peak_mib = json_int_at(document, "peak_mib"),
                              .mig_start = json_int_at(document, "mig.start")};

    snprintf(booking.uuid, sizeof(booking.uuid), "%s", json_text_at(document, "uuid"));
    snprintf(booking.model, sizeof(booking.model), "%s", json_text_at(document, "model"));
    snprintf(booking.mig_profile, MIG_NAME_SIZE, "%s", json_text_at(document, "mig.profile"));
    snprintf(booking.mig_uuid, MIG_UUID_SIZE, "%s", json_text_at(document, "mig.uuid"));
    return booking;
}

static json_t *add_bookings(json_t *list, const struct member *member)
{
    for (size_t i = 0; i < member->n_gpus; i++)
        json_array_append_new(list, booking_to_json(&member->gpus[i], member->node));
    return list;
}

json_t *member_gpus_to_json(const struct member *member)
{
    return add_bookings(json_array(), member);
}

static json_t *ports_to_json(const struct member *member)
{
    json_t *ports = json_array();

    for (const struct port *port = member->ports; port < member->ports + member->n_ports; port++)
        json_array_append_new(ports, json_pack("{si si}", "host", port->host, "job", port->job));
    return ports;
}

static void ports_from_json(struct member *member, const json_t *ports)
{
    member->n_ports = min_i64(json_array_size(ports), MAX_PORTS);
    for (size_t i = 0; i < member->n_ports; i++)
        member->ports[i] = (struct port){(int)json_int_at(json_array_get(ports, i), "host"),
                                         (int)json_int_at(json_array_get(ports, i), "job")};
}

json_t *attempt_members_to_json(const struct attempt *attempt)
{
    json_t *members = json_array();

    for (size_t rank = 0; rank < attempt->n_members; rank++) {
        const struct member *member = &attempt->members[rank];

        json_array_append_new(
            members,
            json_pack("{si so sI sI sI so so sb so*}", "rank", (int)rank, "node",
                      json_text(member->node), "cpu_millis", (json_int_t)member->cpu_millis,
                      "memory_bytes", (json_int_t)member->memory_bytes, "disk_bytes",
                      (json_int_t)member->disk_bytes, "gpus", member_gpus_to_json(member), "ports",
                      ports_to_json(member), "own_network", member->own_network, "extended",
                      member->extended.count ? json_from_strv(&member->extended) : NULL));
    }
    return members;
}

void attempt_members_from_json(struct attempt *attempt, const json_t *members)
{
    attempt->n_members = json_array_size(members);
    attempt->members = xcalloc(attempt->n_members, sizeof(*attempt->members));
    for (size_t rank = 0; rank < attempt->n_members; rank++) {
        const json_t *document = json_array_get(members, rank), *gpus = json_at(document, "gpus");
        struct member *member = &attempt->members[rank];

        member->node = xstrdup(json_text_at(document, "node"));
        member->cpu_millis = json_int_at(document, "cpu_millis");
        member->memory_bytes = json_int_at(document, "memory_bytes");
        member->disk_bytes = max_i64(0, json_int_at(document, "disk_bytes"));
        member->own_network = json_flag_at(document, "own_network");
        ports_from_json(member, json_at(document, "ports"));
        json_to_strv(json_at(document, "extended"), &member->extended);
        member->n_gpus = json_array_size(gpus);
        member->gpus = xcalloc(member->n_gpus, sizeof(*member->gpus));
        for (size_t i = 0; i < member->n_gpus; i++)
            member->gpus[i] = booking_from_json(json_array_get(gpus, i));
    }
}

/* Of a running attempt, the mean is over the time up to its latest reading. */
static int64_t mean_cpu_millis(const struct attempt *attempt, const struct present_use *now)
{
    int64_t until_ms = attempt->ended_ms == UNSET ? now->at_ms : attempt->ended_ms;

    if (attempt->usage.cpu_ms == UNSET || attempt->started_ms == UNSET ||
        until_ms <= attempt->started_ms)
        return UNSET;
    return (int64_t)((__int128)attempt->usage.cpu_ms * 1000 / (until_ms - attempt->started_ms));
}

json_t *attempt_usage_to_json(const struct attempt *attempt, const struct present_use *now)
{
    const struct usage *usage = &attempt->usage;
    int64_t peak_mib = attempt_gpu_peak_mib(attempt);
    json_t *gpu = !attempt->members->n_gpus
                      ? json_null()
                      : json_pack("{so so so so}", "memory_bytes",
                                  json_optional(now->gpu_memory_bytes), "peak_memory_bytes",
                                  json_optional(peak_mib == UNSET ? UNSET : peak_mib * MIB),
                                  "utilization", json_optional(now->gpu_utilization),
                                  "mean_utilization", json_optional(usage_mean_utilization(usage)));

    return json_pack(
        "{so s{so so so so} s{so so} s{so so} so}", "sampled_at", time_to_json(now->at_ms), "cpu",
        "millis", json_optional(now->cpu_millis), "mean_millis",
        json_optional(mean_cpu_millis(attempt, now)), "busy_millis",
        json_optional(usage->cpu_busy_millis), "total_ms", json_optional(usage->cpu_ms), "memory",
        "bytes", json_optional(now->memory_bytes), "peak_bytes",
        json_optional(usage->memory_peak_bytes), "disk", "bytes", json_optional(now->disk_bytes),
        "peak_bytes", json_optional(usage->disk_peak_bytes), "gpu", gpu);
}

static json_t *past_usage_to_json(const struct attempt *attempt)
{
    struct present_use none = present_use_unknown();

    return attempt->n_members ? attempt_usage_to_json(attempt, &none) : json_null();
}

static json_t *attempts_to_json(const struct workload *workload)
{
    json_t *attempts = json_array();

    for (size_t i = max_i64(0, (int64_t)workload->n_attempts - MAX_SHOWN_ATTEMPTS);
         i < workload->n_attempts; i++) {
        const struct attempt *attempt = &workload->attempts[i];

        json_array_append_new(attempts, json_pack("{si so so so so so so}", "number", (int)i + 1,
                                                  "started_at", time_to_json(attempt->started_ms),
                                                  "ended_at", time_to_json(attempt->ended_ms),
                                                  "exit_code", json_optional(attempt->exit_code),
                                                  "reason", json_text(attempt->reason), "members",
                                                  attempt_members_to_json(attempt), "usage",
                                                  past_usage_to_json(attempt)));
    }
    return attempts;
}

static void add_urls(json_t *document, const struct workload *workload)
{
    const struct member *member =
        workload_is_placed(workload) ? workload_attempt(workload)->members : NULL;
    json_t *urls = json_array();

    for (size_t i = 0; member && i < member->n_ports; i++)
        json_array_append_new(urls, json_textf("http://%s:%d/",
                                               workload->spec.service_type >= SERVICE_NODE_PORT
                                                   ? member->node
                                                   : "127.0.0.1",
                                               member->ports[i].host));
    json_put(document, "url",
             json_array_size(urls) ? json_incref(json_array_get(urls, 0)) : json_null());
    json_put(document, "urls", urls);
}

static void add_tally(json_t *document, const struct array_tally *tally)
{
    json_put(document, "members",
             json_pack("{sI sI sI sI}", "total", (json_int_t)tally->n_members, "succeeded",
                       (json_int_t)tally->n_succeeded, "failed", (json_int_t)tally->n_failed,
                       "cancelled", (json_int_t)tally->n_cancelled));
    json_put(document, "exit_code", json_optional(tally->exit_code));
    json_put(document, "started_at", time_to_json(tally->started_ms));
}

static json_t *result_to_json(const struct workload *workload)
{
    return json_text(workload->task.result.count ? workload->task.result.items[0] : NULL);
}

json_t *task_to_row(const struct workload *workload)
{
    bool waits = workload->state == STATE_PENDING || workload->state == STATE_SUSPENDED;
    const struct attempt *attempt = waits ? NULL : workload_attempt(workload);

    return json_pack("{sI so so so ss so so so so si so so so so}", "id", (json_int_t)workload->id,
                     "parent", json_optional(workload->parent_id), "name",
                     json_text(workload->spec.name), "task", json_text(workload->spec.task.name),
                     "state", workload_state_name(workload->state), "reason",
                     json_text(workload->reason), "message",
                     json_text(workload->message ? workload->message : ""), "exit_code",
                     json_optional(attempt ? attempt->exit_code : UNSET), "result",
                     result_to_json(workload), "attempt", (int)workload->n_attempts, "gpu",
                     json_text(gpu_request_summary(&workload->spec.resources.gpu).text),
                     "created_at", time_to_json(workload->created_ms), "started_at",
                     time_to_json(attempt ? attempt->started_ms : UNSET), "finished_at",
                     time_to_json(workload->finished_ms));
}

json_t *workload_to_json(const struct workload *workload)
{
    static const struct attempt none = {
        .started_ms = UNSET, .pid = UNSET, .exit_code = UNSET, .signal = UNSET};
    const struct attempt *attempt = workload_attempt(workload);
    json_t *document = json_object(), *gpus = json_array();

    if (!attempt || workload->state == STATE_PENDING || workload->state == STATE_SUSPENDED)
        attempt = &none;
    for (size_t i = 0; i < attempt->n_members; i++)
        add_bookings(gpus, &attempt->members[i]);

    json_put(document, "id", json_optional(workload->id));
    json_put(document, "name", json_text(workload->spec.name));
    json_put(document, "series", json_text(workload->series));
    json_put(document, "parent", json_optional(workload->parent_id));
    json_put(document, "root", json_optional(workload->task.root_id ?: UNSET));
    json_put(document, "result", result_to_json(workload));
    json_put(document, "array_index", json_optional(workload->array_index));
    json_put(document, "owner", json_text(workload->owner));
    json_put(document, "uid", json_integer(workload->uid));
    json_put(document, "state", json_string(workload_state_name(workload->state)));
    json_put(document, "reason", json_text(workload->reason));
    json_put(document, "message", json_text(workload->message ? workload->message : ""));
    json_put(document, "exit_code", json_optional(attempt->exit_code));
    json_put(document, "signal", json_optional(attempt->signal));
    json_put(document, "attempt", json_integer((json_int_t)workload->n_attempts));
    json_put(document, "failures", json_integer(workload->n_failures));
    json_put(document, "preemptions", json_integer(workload->n_preemptions));
    json_put(document, "retry_at",
             time_to_json(workload->state == STATE_PENDING ? workload->not_before_ms : UNSET));
    spec_show(&workload->spec, document);
    json_put(document, "asked", workload->asked ? json_deep_copy(workload->asked) : json_null());
    json_put(document, "snapshot_dir",
             workload->snapshot_dir ? json_bytes(workload->snapshot_dir) : json_null());
    add_urls(document, workload);
    json_put(document, "node", json_text(attempt->n_members ? attempt->members[0].node : NULL));
    json_put(document, "pid", json_optional(workload_is_placed(workload) ? attempt->pid : UNSET));
    json_put(document, "gpus", gpus);
    json_put(document, "usage",
             past_usage_to_json(workload->state == STATE_SUSPENDED && workload->n_attempts
                                    ? workload_attempt(workload)
                                    : attempt));
    json_put(document, "progress",
             workload->progress ? json_deep_copy(workload->progress) : json_null());
    json_put(document, "simulated", json_boolean(workload->simulated));
    json_put(document, "created_at", time_to_json(workload->created_ms));
    json_put(document, "started_at", time_to_json(attempt->started_ms));
    json_put(document, "finished_at", time_to_json(workload->finished_ms));
    json_put(document, "attempts", attempts_to_json(workload));
    json_put(document, "alerts",
             workload->alerts ? json_deep_copy(workload->alerts) : json_array());
    json_put(document, "members", json_null());
    if (workload_is_array(workload))
        add_tally(document, &workload->tally);
    return document;
}

void workload_json_redact(json_t *document)
{
    static const char *const secrets[] = {"command",      "env",      "working_dir", "volumes",
                                          "snapshot_dir", "job_file", "progress"};

    for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
        json_put(document, secrets[i], json_null());
    /* A digest would let others test a guess at its content. */
    json_put(document, "result", json_null());
    json_put(document, "task",
             json_pack("{sO? sn sn s[]}", "name", json_at(document, "task.name"), "key",
                       "cache_key", "blobs"));
    /* Other messages may quote the job's command, paths or output. */
    if (!text_equal(json_text_at(document, "state"), "Pending") ||
        json_int_at(document, "attempt") > 0)
        json_put(document, "message", json_text(""));
}
