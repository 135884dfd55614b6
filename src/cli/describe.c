#include "base/clock.h"
#include "cli/command.h"
#include "cli/phrase.h"
#include "cli/tree.h"
#include "cli/use.h"
#include "model/progress.h"

#include <inttypes.h>
#include <time.h>

#define MAX_ATTEMPTS_SHOWN 5

static void add(struct table *table, const char *label, const char *value)
{
    if (!*value)
        return;
    table_add(table, BOLD, "%s%s", label, *label ? ":" : "");
    table_add(table, PLAIN, "%s", value);
}

static void add_number(struct table *table, const char *label, int64_t number)
{
    if (number >= 0)
        add(table, label, word_format("%" PRId64, number).text);
}

static void add_words(struct table *table, const char *label, const json_t *list)
{
    auto_strv struct strv words = {0};
    auto_buf struct buf line = {0};

    json_to_strv(list, &words);
    for (size_t i = 0; i < words.count; i++) {
        buf_join(&line, " ", "");
        text_add_shell_word(&line, words.items[i]);
    }
    add(table, label, buf_text(&line));
}

static struct word local_time(const char *stamp)
{
    time_t seconds = clock_parse(stamp) / 1000;
    struct word local = {""};
    struct tm parts;

    if (seconds)
        strftime(local.text, sizeof(local.text), "%F %T %Z", localtime_r(&seconds, &parts));
    return local;
}

static void add_time(struct table *table, const char *label, const char *stamp)
{
    add(table, label, local_time(stamp).text);
}

static void add_path(struct table *table, const char *label, const json_t *value)
{
    auto_free char *path = json_to_bytes(value);

    add(table, label, path ? path : "");
}

/* How a limit is held is known only while the workload is unfinished. */
static struct word means_of(const json_t *workload, const char *resource)
{
    const json_t *enforced = json_at(workload, "enforced");
    const char *means = json_text_at(enforced, resource);

    if (!json_is_object(enforced))
        return word_format("%s", "");
    return *means ? word_format(" (enforced by %s)", means) : word_format(" (not enforced)");
}

static void add_bounds(struct table *table, const char *label, struct bounds bounds,
                       struct word (*format)(int64_t), struct word means)
{
    table_add(table, BOLD, "%s:", label);
    if (bounds.limit < 0)
        table_add(table, PLAIN, "%s booked, no limit", format(bounds.request).text);
    else
        table_add(table, PLAIN, "%s booked, limit %s%s", format(bounds.request).text,
                  format(bounds.limit).text, means.text);
}

/* "2Gi now, 3Gi at its peak". `so_far` is the path of the second figure. */
static void add_use(struct table *table, const char *label, const json_t *workload,
                    use_format *format, const char *now, const char *so_far)
{
    const json_t *usage = json_at(workload, "usage");
    auto_buf struct buf line = {0};

    if (!json_is_object(usage))
        return;
    if (phrase_state(workload) == STATE_RUNNING && json_int_at(usage, now) >= 0)
        buf_printf(&line, "%s now", format(json_int_at(usage, now)).text);
    else if (phrase_state(workload) == STATE_RUNNING && json_int_at(usage, so_far) >= 0)
        buf_puts(&line, "unknown now");
    if (json_int_at(usage, so_far) >= 0)
        buf_join(&line, ", ",
                 word_format("%s %s", format(json_int_at(usage, so_far)).text,
                             strstr(so_far, "peak") ? "at its peak" : "on average")
                     .text);
    add(table, label, line.length ? line.data : "unknown");
}

static void add_host_use(struct table *table, const json_t *workload)
{
    int64_t busy_millis = json_int_at(workload, "usage.cpu.busy_millis");

    add_use(table, "Cores used", workload, use_cores, "cpu.millis", "cpu.mean_millis");
    if (busy_millis >= 0)
        add(table, "", word_format("%s at the 90th percentile", use_cores(busy_millis).text).text);
    add_use(table, "Memory used", workload, use_bytes, "memory.bytes", "memory.peak_bytes");
    add_use(table, "Disk used", workload, use_bytes, "disk.bytes", "disk.peak_bytes");
}

static void add_host_resources(struct table *table, const json_t *workload)
{
    const json_t *asked = json_at(workload, "resources");
    int64_t disk = json_int_at(asked, "disk.size_bytes"),
            shm = json_int_at(asked, "shm.size_bytes");

    add_bounds(table, "CPU",
               (struct bounds){json_int_at(asked, "cpu.request_millis"),
                               json_int_at(asked, "cpu.limit_millis")},
               quantity_format_cpu, means_of(workload, "cpu"));
    add_bounds(table, "Memory",
               (struct bounds){json_int_at(asked, "memory.request_bytes"),
                               json_int_at(asked, "memory.limit_bytes")},
               quantity_format_bytes, means_of(workload, "memory"));
    if (disk >= 0)
        add(table, "Scratch space",
            word_format("%s%s", quantity_format_bytes(disk).text, means_of(workload, "disk").text)
                .text);
    if (shm >= 0 || json_flag_at(asked, "shm.auto"))
        add(table, "/dev/shm",
            word_format("%s%s", shm >= 0 ? quantity_format_bytes(shm).text : "auto",
                        means_of(workload, "shm").text)
                .text);
}

static void add_what_runs(struct table *table, const json_t *workload)
{
    add(table, "Image", json_text_at(workload, "image"));
    add_words(table, "Command", json_at(workload, "command"));
    add_words(table, "Variables", json_at(workload, "env"));
    add_words(table, "Volumes", json_at(workload, "volumes"));
    add_path(table, "Folder", json_at(workload, "working_dir"));
    add_path(table, "Snapshot", json_at(workload, "snapshot_dir"));
    add_words(table, "Ports", json_at(workload, "ports"));
    add(table, "Service type", json_text_at(workload, "service_type"));
    add_words(table, "Secrets", json_at(workload, "secrets"));
    add_words(table, "Labels", json_at(workload, "labels"));
    add_words(table, "Devices", json_at(workload, "resources.extended"));
    add(table, "Namespace", json_text_at(workload, "kubernetes.namespace"));
    add(table, "Service", json_text_at(workload, "kubernetes.service.name"));
    for (size_t i = 0; i < json_array_size(json_at(workload, "kubernetes.pods")); i++)
        add(table, i ? "" : "Pods",
            json_text_at(json_array_get(json_at(workload, "kubernetes.pods"), i), "name"));
}

static void add_batch(struct table *table, const json_t *workload)
{
    int64_t retries = json_int_at(workload, "retries"),
            timeout_ms = json_int_at(workload, "timeout_ms");
    const json_t *members = json_at(workload, "members");

    if (json_is_object(members)) {
        table_add(table, BOLD, "Array:");
        table_add(table, PLAIN, "%s: %" PRId64 " of %" PRId64 " succeeded",
                  json_text_at(workload, "array"), json_int_at(members, "succeeded"),
                  json_int_at(members, "total"));
    }
    if (json_int_at(workload, "nodes") > 1)
        add_number(table, "Nodes", json_int_at(workload, "nodes"));
    add_words(table, "Selectors", json_at(workload, "node_selectors"));
    add_words(table, "Tolerations", json_at(workload, "tolerations"));
    add_words(table, "After", json_at(workload, "after"));
    if (retries >= 0 && !json_is_object(members))
        add(table, "Retries",
            word_format("%" PRId64 " of %" PRId64 " used", json_int_at(workload, "failures"),
                        retries)
                .text);
    if (timeout_ms >= 0)
        add(table, "Timeout", quantity_format_duration(timeout_ms).text);
}

static void add_earlier_attempts(struct table *table, const json_t *attempts)
{
    size_t count = json_array_size(attempts),
           first = max_i64(0, (int64_t)count - MAX_ATTEMPTS_SHOWN);

    for (size_t i = first; i < count && count > 1; i++) {
        const json_t *attempt = json_array_get(attempts, i);
        const char *reason = json_text_at(attempt, "reason");
        int64_t status = json_int_at(attempt, "exit_code");

        table_add(table, BOLD, "%s", i == first ? "Attempts:" : "");
        table_add(table, PLAIN, "%" PRId64 ": %s%s", json_int_at(attempt, "number"),
                  *reason                              ? reason
                  : *json_text_at(attempt, "ended_at") ? "Succeeded"
                                                       : "under way",
                  status > 0 ? word_format(" (status %" PRId64 ")", status).text : "");
    }
}

static void add_gpus(struct table *table, const json_t *workload)
{
    const json_t *gpus = json_at(workload, "gpus");
    struct word request = phrase_gpu_request(workload);

    add(table, "GPU",
        word_format("%s%s", text_equal(request.text, "-") ? "none" : request.text,
                    json_flag_at(workload, "simulated") ? " (simulated machine)" : "")
            .text);
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *booking = json_array_get(gpus, i);
        auto_free char *phrase = phrase_booking(workload, booking);
        auto_buf struct buf line = {0};

        if (json_int_at(workload, "nodes") > 1)
            buf_printf(&line, "%s: ", json_text_at(booking, "node"));
        buf_printf(&line, "%s%s", phrase, json_flag_at(booking, "whole") ? "" : ", enforced");
        if (json_int_at(booking, "used_mib") >= 0)
            buf_printf(&line, "; uses %" PRId64 " MiB", json_int_at(booking, "used_mib"));
        if (!json_flag_at(booking, "whole") &&
            json_int_at(booking, "used_mib") > json_int_at(booking, "request_mib"))
            buf_printf(&line, ", %" PRId64 " of them borrowed",
                       json_int_at(booking, "used_mib") - json_int_at(booking, "request_mib"));
        if (json_int_at(booking, "peak_mib") >= 0)
            buf_printf(&line, "; peak %" PRId64 " MiB", json_int_at(booking, "peak_mib"));
        if (json_array_size(gpus) > 1 && json_int_at(booking, "utilization") >= 0)
            buf_printf(&line, "; %" PRId64 "%% busy", json_int_at(booking, "utilization"));
        add(table, "", line.data);
    }
    if (json_int_at(workload, "resources.gpu.count") <= 0)
        return;
    if (json_is_object(json_at(workload, "usage")))
        add_use(table, "GPU Utilization", workload, use_percent, "gpu.utilization",
                "gpu.mean_utilization");
    else
        add(table, "GPU Utilization",
            phrase_is_array(workload) ? "see each member" : "none, since it is not running");
}

static void add_shares(struct table *table, const json_t *workload)
{
    const char *mode = json_text_at(workload, "compute_shares");
    const char *meaning =
        text_equal(mode, "fair")
            ? "fair: in proportion to its fraction, and more when others are idle"
        : text_equal(mode, "strict")  ? "strict: its fraction of the time at most"
        : !text_equal(mode, "exempt") ? mode
        : json_int_at(workload, "resources.gpu.count") > 1
            ? "exempt, since a lease on one of several GPUs could stall a collective"
            : "exempt, since it shares with nobody";

    add(table, "Compute shares", meaning);
}

static struct word alert_state(const json_t *alert)
{
    struct word at = local_time(json_text_at(alert, "at"));

    if (alert_is_firing(alert))
        return word_format(", firing since %s", at.text);
    if (*json_text_at(alert, "state"))
        return word_format(", resolved %s", local_time(json_text_at(alert, "resolved_at")).text);
    return word_format("%s%s", *at.text ? ", " : "", at.text);
}

static void add_alerts(struct table *table, const json_t *alerts)
{
    for (size_t i = 0; i < json_array_size(alerts); i++) {
        const json_t *alert = json_array_get(alerts, i);

        table_add(table, BOLD, "%s", i ? "" : "Alerts:");
        table_add(table, text_equal(json_text_at(alert, "state"), "resolved") ? PLAIN : YELLOW,
                  "%s (attempt %" PRId64 ")%s: %s", json_text_at(alert, "kind"),
                  json_int_at(alert, "attempt"), alert_state(alert).text,
                  json_text_at(alert, "message"));
    }
}

static void add_watches(struct table *table, const json_t *workload)
{
    int64_t low = json_int_at(workload, "alert_on_gpu_utilization_low"),
            high = json_int_at(workload, "alert_on_memory_usage_high"),
            idle_ms = json_int_at(workload, "idle_timeout_ms");
    auto_buf struct buf rules = {0};

    if (low >= 0)
        buf_printf(&rules, "GPU utilization below %" PRId64 "%%", low);
    if (high >= 0)
        buf_join(&rules, ", or ", word_format("memory above %" PRId64 "%%", high).text);
    add(table, "Alerts on", buf_text(&rules));
    if (idle_ms >= 0)
        add(table, "Idle timeout", quantity_format_duration(idle_ms).text);
    if (json_flag_at(workload, "auto_size"))
        add(table, "Auto-size", "on");
}

static void add_priority(struct table *table, const json_t *workload)
{
    bool over = json_flag_at(workload, "over_quota");

    table_add(table, BOLD, "Priority:");
    table_add(table, over ? YELLOW : PLAIN, "%" PRId64 "%s%s", json_int_at(workload, "priority"),
              json_flag_at(workload, "preemptible") ? ", preemptible" : "",
              over ? "; it runs above its project's quota, and can be preempted" : "");
}

static void add_state(struct table *table, const json_t *workload)
{
    const char *state = json_text_at(workload, "state"), *reason = json_text_at(workload, "reason");
    bool telling = *reason && !text_equal(reason, state);

    table_add(table, BOLD, "State:");
    table_add(table, phrase_colour(workload), "%s%s%s%s", state, telling ? " (" : "",
              telling ? reason : "", telling ? ")" : "");
    add(table, "Message", json_text_at(workload, "message"));
    add_number(table, "Exit status", json_int_at(workload, "exit_code"));
}

static void add_progress(struct table *table, const json_t *progress)
{
    int64_t step = json_int_at(progress, "step");
    auto_buf struct buf steps = {0}, metrics = {0};
    const char *name;
    json_t *value;

    if (step >= 0)
        buf_printf(&steps, "step %" PRId64, step);
    if (step >= 0 && progress_percent(progress) >= 0)
        buf_printf(&steps, " of %" PRId64 " (%d%%)", json_int_at(progress, "total_steps"),
                   (int)progress_percent(progress));
    if (*json_text_at(progress, "message"))
        buf_join(&steps, ": ", json_text_at(progress, "message"));
    json_object_foreach(json_at(progress, "metrics"), name, value) {
        buf_join(&metrics, ", ", name);
        if (json_is_number(value))
            buf_printf(&metrics, " %.5g", json_number_value(value));
        else
            buf_puts(&metrics, " -");
    }
    add(table, "Progress", buf_text(&steps));
    add(table, "Metrics", buf_text(&metrics));
    add_time(table, "Reported", json_text_at(progress, "at"));
}

static void add_relative(struct table *table, const char *label, int64_t id, const json_t *relative)
{
    if (relative)
        add(table, label,
            word_format("%.100s (%" PRId64 ")", json_text_at(relative, "name"), id).text);
    else
        add_number(table, label, id);
}

static void add_lineage(struct table *table, const json_t *workload, const json_t *relatives)
{
    if (!tree_is_task(workload))
        return;
    add(table, "Task", tree_task_name(workload));
    add_relative(table, "Parent", json_int_at(workload, "parent"), json_at(relatives, "parent"));
    add_relative(table, "Root", json_int_at(workload, "root"), json_at(relatives, "root"));
}

/* `relatives` has a task's "parent" and "root", or is NULL. */
static void print_fields(const json_t *workload, const json_t *relatives)
{
    const json_t *urls = json_at(workload, "urls");
    struct table table = {.n_columns = 2};

    add(&table, "Name", json_text_at(workload, "name"));
    add_number(&table, "Id", json_int_at(workload, "id"));
    add_lineage(&table, workload, relatives);
    add(&table, "Owner", json_text_at(workload, "owner"));
    add(&table, "Project", json_text_at(workload, "project"));
    add(&table, "Config", json_text_at(workload, "config"));
    add(&table, "Config option", json_text_at(workload, "config_option"));
    add(&table, "Type", json_text_at(workload, "type"));
    add_priority(&table, workload);
    add_state(&table, workload);
    add_progress(&table, json_at(workload, "progress"));
    add_alerts(&table, json_at(workload, "alerts"));
    for (size_t i = 0; i < json_array_size(urls); i++)
        add(&table, i ? "" : "URL", json_string_value(json_array_get(urls, i)));
    add_what_runs(&table, workload);
    add_gpus(&table, workload);
    add_shares(&table, workload);
    add_host_resources(&table, workload);
    add_host_use(&table, workload);
    add_watches(&table, workload);
    add_batch(&table, workload);
    add(&table, "Node", json_text_at(workload, "node"));
    add_number(&table, "Process", json_int_at(workload, "pid"));
    add_earlier_attempts(&table, json_at(workload, "attempts"));
    add_time(&table, "Submitted", json_text_at(workload, "created_at"));
    add_time(&table, "Started", json_text_at(workload, "started_at"));
    add_time(&table, "Finished", json_text_at(workload, "finished_at"));
    if (*json_text_at(workload, "started_at"))
        add(&table, "Run time", phrase_elapsed(workload).text);
    table_flush(&table);
}

void describe_print(const json_t *workload)
{
    print_fields(workload, NULL);
}

static int print_task(struct client *client, const json_t *task, struct error *err)
{
    static const char *const fields[] = {"parent", "root"};
    auto_json json_t *relatives = json_object(), *family = NULL;
    struct page page = {0};

    for (size_t i = 0; i < ARRAY_LEN(fields) && json_int_at(task, fields[i]) != UNSET; i++) {
        json_t *relative = NULL;

        if (client_get_workload(client, phrase_id(task, fields[i]).text, &relative, err) < 0)
            return error_result(err);
        json_put(relatives, fields[i], relative);
    }
    if (tree_fetch(client, json_int_at(task, "id"), true, &family, err) < 0)
        return error_result(err);
    print_fields(task, relatives);
    tree_add_table(&page, family);
    page_flush(&page);
    return EXIT_DONE;
}

int command_describe(struct invocation *call, struct error *err)
{
    auto_json json_t *workload = NULL;

    if (client_get_workload(&call->client, call->words.items[0], &workload, err) < 0)
        return error_result(err);
    if (output_data(call->format, workload))
        return EXIT_DONE;
    if (tree_is_task(workload))
        return print_task(&call->client, workload, err);
    describe_print(workload);
    return EXIT_DONE;
}
