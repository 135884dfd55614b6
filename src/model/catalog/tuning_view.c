/* A fine-tuning job as NeMo's client expects it. */
#include "base/clock.h"
#include "model/catalog/tuning.h"
#include "model/progress.h"
#include "model/volume.h"

#include <inttypes.h>

const char *tuning_status_name(enum workload_state state, bool cancelling)
{
    switch (state) {
    case STATE_SUCCEEDED:
        return "completed";
    case STATE_FAILED:
        return "failed";
    case STATE_CANCELLED:
        return "cancelled";
    default:
        return cancelling ? "cancelling" : state == STATE_RUNNING ? "running" : "pending";
    }
}

static const char *status_of(const json_t *workload)
{
    return tuning_status_name(workload_state_named(json_text_at(workload, "state")),
                              text_equal(json_text_at(workload, "reason"), "Cancelling"));
}

/* `keys` ends with NULL. */
static json_t *copy_keys(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_at(from, *keys))
            json_object_set(to, *keys, json_at(from, *keys));
    return to;
}

json_t *tuning_summarize(const struct workload *workload)
{
    static const char *const filtered[] = {"training_type", "finetuning_type",   "epochs",
                                           "batch_size",    "log_every_n_steps", NULL};
    auto_json json_t *file = json_loads(workload->spec.job_file, 0, NULL);

    return copy_keys(
        json_pack("{sI ss sO ss sO sO sO*}", "id", (json_int_t)workload->id, "created_at",
                  clock_format(workload->created_ms).text, "namespace", json_at(file, "namespace"),
                  "project", json_string_value(json_at(file, "project")) ?: workload->spec.project,
                  "base_model", json_at(file, "target.base_model"), "dataset",
                  json_at(file, "dataset.files_url") ?: json_at(file, "dataset.name"),
                  "dataset_namespace", json_at(file, "dataset.namespace")),
        json_at(file, "hyperparameters"), filtered);
}

/* Those of one time stay in the order in which they were added. */
static void add_event(json_t *events, const char *at, const char *message, const char *detail)
{
    size_t place = json_array_size(events);

    if (!*at)
        return;
    while (place && strcmp(json_text_at(json_array_get(events, place - 1), "updated_at"), at) > 0)
        place--;
    json_array_insert_new(
        events, place,
        json_pack("{ss ss ss}", "updated_at", at, "message", message, "detail", detail));
}

static const char *latest_time(const json_t *events)
{
    return json_text_at(json_array_get(events, json_array_size(events) - 1), "updated_at");
}

static json_t *events_of(const json_t *workload)
{
    const json_t *attempts = json_at(workload, "attempts");
    const char *finished = json_text_at(workload, "finished_at");
    const char *message = json_text_at(workload, "message");
    json_t *events = json_array();

    add_event(events, json_text_at(workload, "created_at"), "created", "");
    for (size_t i = 0; i < json_array_size(attempts); i++) {
        const json_t *attempt = json_array_get(attempts, i);

        add_event(events, json_text_at(attempt, "started_at"), "running",
                  word_format("Attempt %" PRId64 " started.", json_int_at(attempt, "number")).text);
        if (!*finished || i + 1 < json_array_size(attempts))
            add_event(events, json_text_at(attempt, "ended_at"), "pending",
                      json_text_at(attempt, "reason"));
    }
    if (*json_text_at(workload, "progress.message"))
        add_event(events, json_text_at(workload, "progress.at"), "running",
                  json_text_at(workload, "progress.message"));
    if (*finished || *message)
        add_event(events,
                  strcmp(finished, latest_time(events)) > 0 ? finished : latest_time(events),
                  status_of(workload), message);
    return events;
}

static double seconds_run(const json_t *workload, int64_t now_ms)
{
    const json_t *attempts = json_at(workload, "attempts");
    int64_t total_ms = 0;

    for (size_t i = 0; i < json_array_size(attempts); i++) {
        int64_t started_ms = clock_parse(json_text_at(json_array_get(attempts, i), "started_at"));
        int64_t ended_ms = clock_parse(json_text_at(json_array_get(attempts, i), "ended_at"));

        if (started_ms)
            total_ms += max_i64(0, (ended_ms ?: now_ms) - started_ms);
    }
    return (double)total_ms / 1000;
}

/* NeMo knows these alone. The workload's own route has all. */
static json_t *show_metrics(const json_t *history)
{
    static const char *const known[] = {"train_loss", "val_loss", "train_accuracy", "val_accuracy"};
    json_t *keys = json_array(), *curves = json_object();

    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        const json_t *points = json_at(history, known[i]);
        json_t *curve = json_array();

        for (size_t j = 0; j < json_array_size(points); j++) {
            const json_t *point = json_array_get(points, j);

            json_array_append_new(curve, json_pack("{sO sO sO}", "step", json_at(point, "step"),
                                                   "timestamp", json_at(point, "at"), "value",
                                                   json_at(point, "value")));
        }
        if (points)
            json_array_append_new(keys, json_string(known[i]));
        json_put(curves, known[i], curve);
    }
    return json_pack("{so so}", "keys", keys, "metrics", curves);
}

static json_t *show_status(const json_t *workload, const json_t *history, int64_t now_ms)
{
    const json_t *progress = json_at(workload, "progress");
    const char *status = status_of(workload), *reported = json_text_at(progress, "at");
    json_t *events = events_of(workload);
    double percent = text_equal(status, "completed") ? 100 : progress_percent(progress);

    return json_pack(
        "{ss sO ss sf sf sI sI sO? sO? sO? sO? so? so}", "status", status, "created_at",
        json_at(workload, "created_at"), "updated_at",
        strcmp(reported, latest_time(events)) > 0 ? reported : latest_time(events), "elapsed_time",
        seconds_run(workload, now_ms), "percentage_done", percent < 0 ? 0 : percent,
        "steps_completed", (json_int_t)max_i64(0, json_int_at(progress, "step")),
        "epochs_completed", (json_int_t)max_i64(0, json_int_at(progress, "epochs_completed")),
        "steps_per_epoch", json_at(progress, "steps_per_epoch"), "best_epoch",
        json_at(progress, "best_epoch"), "train_loss", json_at(progress, "metrics.train_loss"),
        "val_loss", json_at(progress, "metrics.val_loss"), "metrics",
        history ? show_metrics(history) : NULL, "status_logs", events);
}

static bool output_is_kept(const json_t *workload)
{
    const char *path = json_text_at(workload, "job_file.output_path");
    auto_strv struct strv volumes = {0};
    bool kept = !*json_text_at(workload, "image");

    json_to_strv(json_at(workload, "volumes"), &volumes);
    for (size_t i = 0; i < volumes.count && !kept; i++) {
        auto_volume struct volume volume = {0};
        struct error ignored;

        if (volume_parse(volumes.items[i], &volume, &ignored) < 0 || volume.read_only)
            continue;

        const char *rest = text_after(path, volume.target);

        kept = rest && (*rest == '/' || text_ends_with(volume.target, "/"));
    }
    return kept;
}

json_t *tuning_show(const json_t *workload, const json_t *history, int64_t now_ms)
{
    static const char *const asked[] = {"id",
                                        "name",
                                        "namespace",
                                        "description",
                                        "project",
                                        "config",
                                        "dataset",
                                        "output_model",
                                        "output_path",
                                        "hyperparameters",
                                        "dataset_parameters",
                                        "integrations",
                                        "custom_fields",
                                        "ownership",
                                        NULL};
    static const char *const of_config[] = {"max_seq_length", "precision", "training_option",
                                            "prompt_template", NULL};
    const json_t *file = json_at(workload, "job_file");
    json_t *job = copy_keys(json_object(), file, asked), *warnings = json_array();
    json_t *status = show_status(workload, history, now_ms);
    json_t *snapshot = json_pack("{sO}", "base_model", json_at(file, "target.base_model"));

    if (!output_is_kept(workload))
        tuning_warn(warnings,
                    json_textf("%s is on no volume, so what the trainer writes there goes "
                               "with its container. An admin can give the config "
                               "\"volumes\" and an \"output_dir\".",
                               json_text_at(file, "output_path")));
    json_object_update_missing_new(
        job,
        json_pack("{sO sO sO sO sO so so so}", "project", json_at(workload, "project"), "workload",
                  json_at(workload, "id"), "created_at", json_at(status, "created_at"),
                  "updated_at", json_at(status, "updated_at"), "status", json_at(status, "status"),
                  "config_snapshot", copy_keys(snapshot, file, of_config), "warnings", warnings,
                  "status_details", status));
    return job;
}

json_t *tuning_show_logs(const json_t *workload, const char *output)
{
    static const char *const of_state[] = {"state", "reason",  "message", "exit_code",
                                           "node",  "attempt", NULL};
    auto_json json_t *events = events_of(workload);
    json_t *shown = json_array(), *failure = json_null();

    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        json_int_t seconds = clock_parse(json_text_at(event, "updated_at")) / 1000;

        json_array_append_new(shown, json_pack("{sO sO sI sI}", "reason", json_at(event, "message"),
                                               "message", json_at(event, "detail"), "first_seen",
                                               seconds, "last_seen", seconds));
    }
    if (text_equal(status_of(workload), "failed"))
        failure =
            json_pack("{sO sO sO}", "exception_type", json_at(workload, "reason"), "message",
                      json_at(workload, "message"), "timestamp", json_at(workload, "finished_at"));
    return json_pack("{s{s{ss so so s{so}}} so}", "entries", json_text_at(workload, "name"),
                     "object", "workload", "status", copy_keys(json_object(), workload, of_state),
                     "events", shown, "logs", "trainer", json_text(output), "error", failure);
}
