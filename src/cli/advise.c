/* `advise`, and the line that `run` ends with when most of a request went unused. */
#include "base/clock.h"
#include "cli/command.h"
#include "cli/phrase.h"

#include <inttypes.h>
#include <stdio.h>

/* A shorter run may be a trial, unless it came as far as using its GPU. */
#define TELLING_MS 5000

#define BUSY_PERCENT 50
#define NOTABLE_BYTES GIB
#define NOTABLE_MILLIS 2000

static struct word size_at(const json_t *document, const char *path)
{
    int64_t bytes = json_int_at(document, path);

    return bytes < 0 ? word_format("unknown") : quantity_approximate_bytes(bytes);
}

static struct word peak_at(const json_t *advice, const char *path)
{
    return word_format("%s %s", size_at(advice, path).text,
                       json_flag_at(advice, "lower_bound") ? "or more" : "at its peak");
}

static struct word cores(int64_t millis)
{
    return millis < 0 ? word_format("unknown")
                      : quantity_format_thousandths((millis + 5) / 10 * 10);
}

static struct word gpu_of(const json_t *advice, const char *key, int64_t bytes)
{
    auto_json json_t *workload = json_pack("{sO}", "resources", json_at(advice, key));

    if (json_int_at(workload, "resources.gpu.count") <= 0)
        return word_format("none");
    if (bytes <= 0 || json_int_at(workload, "resources.gpu.memory_request_bytes") > 0)
        return phrase_gpu_request(workload);
    return word_format("%s (%s)", phrase_gpu_request(workload).text,
                       quantity_approximate_bytes(bytes).text);
}

static struct word gpu_use_of(const json_t *advice)
{
    int64_t utilization = json_int_at(advice, "used.gpu.mean_utilization");

    if (!json_is_object(json_at(advice, "used.gpu")))
        return word_format("-");
    return word_format("%s%s", peak_at(advice, "used.gpu.peak_memory_bytes").text,
                       utilization < 0 ? ""
                                       : word_format(", %" PRId64 "%% busy", utilization).text);
}

static void add_row(struct table *table, const char *name, struct word asked, struct word used,
                    struct word advised)
{
    table_add(table, PLAIN, "%s", name);
    table_add(table, PLAIN, "%s", asked.text);
    table_add(table, PLAIN, "%s", used.text);
    table_add(table, text_equal(asked.text, advised.text) ? PLAIN : GREEN, "%s", advised.text);
}

static void print_figures(const json_t *advice)
{
    struct table table = {0};

    table_head(&table, "RESOURCE\tASKED\tUSED\tADVICE");
    if (json_is_object(json_at(advice, "used.gpu")) || json_int_at(advice, "asked.gpu.count") > 0)
        add_row(&table, "GPU", gpu_of(advice, "asked", UNSET), gpu_use_of(advice),
                gpu_of(advice, "resources", json_int_at(advice, "gpu_memory_bytes")));
    add_row(&table, "CPU", cores(json_int_at(advice, "asked.cpu.request_millis")),
            word_format("%s when busy", cores(json_int_at(advice, "used.cpu.busy_millis")).text),
            cores(json_int_at(advice, "resources.cpu.request_millis")));
    add_row(&table, "Memory", size_at(advice, "asked.memory.request_bytes"),
            peak_at(advice, "used.memory.peak_bytes"),
            size_at(advice, "resources.memory.request_bytes"));
    if (json_int_at(advice, "asked.disk.size_bytes") > 0)
        add_row(&table, "Disk", size_at(advice, "asked.disk.size_bytes"),
                word_format("%s seen", size_at(advice, "used.disk.peak_bytes").text),
                size_at(advice, "resources.disk.size_bytes"));
    table_flush(&table);
}

static struct word gpu_time(double hours)
{
    return hours >= 0.1        ? word_format("%.1f GPU-hours", hours)
           : hours >= 1.0 / 60 ? word_format("%.1f GPU-minutes", hours * 60)
                               : word_format("%.1f GPU-seconds", hours * 3600);
}

static void print_savings(const json_t *advice)
{
    double booked = json_number_value(json_at(advice, "gpu_hours.booked"));
    double saved = json_number_value(json_at(advice, "gpu_hours.saved"));

    if (saved * 3600 >= 1)
        output_line("Saving: %s a run, %.0f%% of the %s booked so far.",
                    gpu_time(json_number_value(json_at(advice, "gpu_hours.saved_per_run"))).text,
                    100 * saved / booked, gpu_time(booked).text);
}

static void print_alternatives(const json_t *alternatives)
{
    for (size_t i = 0; i < json_array_size(alternatives); i++) {
        const json_t *other = json_array_get(alternatives, i);

        if (!json_flag_at(other, "available"))
            output_line("It would also fit a %s, if you had one.", json_text_at(other, "gpu"));
        else
            output_line("It also fits %s: %s",
                        text_equal(json_text_at(other, "kind"), "mig") ? "a MIG instance"
                                                                       : "another card",
                        json_text_at(other, "flags"));
    }
}

static void print_advice(const json_t *advice)
{
    const json_t *notes = json_at(advice, "notes");
    int64_t n_runs = (int64_t)json_array_size(json_at(advice, "runs"));

    if (text_equal(json_text_at(advice, "confidence"), "none")) {
        output_line(
            "No run of %s has been measured yet. Before a first run, see: gpuslice estimate",
            json_text_at(advice, "name"));
        return;
    }
    output_line("%s, from %" PRId64 " run%s%s", json_text_at(advice, "name"), n_runs,
                plural(n_runs), json_flag_at(advice, "simulated") ? " (simulated)" : "");
    putchar('\n');
    print_figures(advice);
    putchar('\n');
    for (size_t i = 0; i < json_array_size(notes); i++)
        output_line("%s", json_string_value(json_array_get(notes, i)));
    output_line("Confidence: %s. %s", json_text_at(advice, "confidence"),
                json_text_at(advice, "confidence_reason"));
    print_savings(advice);
    print_alternatives(json_at(advice, "alternatives"));
    output_line("Ask for:");
    output_line("  %s", json_text_at(advice, "flags"));
}

int command_advise(struct invocation *call, struct error *err)
{
    auto_json json_t *workload = NULL, *advice = NULL;

    if (client_get_workload(&call->client, call->words.items[0], &workload, err) < 0 ||
        client_call(&call->client, "GET", client_path(json_int_at(workload, "id"), "advice").text,
                    NULL, &advice, err) < 0)
        return error_result(err);
    if (!output_data(call->format, advice))
        print_advice(advice);
    return EXIT_DONE;
}

static bool mostly_unused(int64_t used, int64_t asked, int64_t notable)
{
    return used >= 0 && used < asked / 2 && asked - used >= notable;
}

/* What went unused, and where the advice has what is to take its place. "" if nothing did. */
static struct word waste_of(const json_t *workload, const char **ret_path, int64_t *ret_asked)
{
    const json_t *gpu = json_array_get(json_at(workload, "gpus"), 0);
    int64_t gpu_bytes = json_int_at(workload, "usage.gpu.peak_memory_bytes");
    int64_t memory_bytes = json_int_at(workload, "usage.memory.peak_bytes");
    int64_t cpu_millis = json_int_at(workload, "usage.cpu.busy_millis");
    bool telling = clock_parse(json_text_at(workload, "finished_at")) -
                       clock_parse(json_text_at(workload, "started_at")) >=
                   TELLING_MS;

    *ret_path = "gpu_memory_bytes";
    *ret_asked = json_int_at(gpu, "request_mib") * MIB;
    if (gpu && gpu_bytes == 0 && telling)
        return word_format("never used its GPU");
    if (gpu && gpu_bytes > 0 && mostly_unused(gpu_bytes, *ret_asked, NOTABLE_BYTES) &&
        json_int_at(workload, "usage.gpu.mean_utilization") < BUSY_PERCENT)
        return word_format("used %s of its %s of GPU memory",
                           quantity_approximate_bytes(gpu_bytes).text,
                           quantity_approximate_bytes(*ret_asked).text);
    /* Beside a GPU that is well used, these are small change, and often defaults. */
    if (gpu || !telling)
        return word_format("%s", "");
    *ret_path = "resources.memory.request_bytes";
    *ret_asked = json_int_at(workload, *ret_path);
    if (mostly_unused(memory_bytes, *ret_asked, NOTABLE_BYTES))
        return word_format("used %s of its %s of memory",
                           quantity_approximate_bytes(memory_bytes).text,
                           quantity_approximate_bytes(*ret_asked).text);
    *ret_path = "resources.cpu.request_millis";
    *ret_asked = json_int_at(workload, *ret_path);
    if (mostly_unused(cpu_millis, *ret_asked, NOTABLE_MILLIS))
        return word_format("used %s of its %s cores", cores(cpu_millis).text,
                           cores(*ret_asked).text);
    return word_format("%s", "");
}

void advise_after_run(struct client *client, const json_t *workload)
{
    auto_json json_t *advice = NULL;
    const char *path;
    int64_t asked;
    struct word waste = waste_of(workload, &path, &asked);
    struct error ignored;

    /* Its other runs may have needed all of it. */
    if (!waste.text[0] || json_flag_at(workload, "auto_size") ||
        client_call(client, "GET", client_path(json_int_at(workload, "id"), "advice").text, NULL,
                    &advice, &ignored) < 0 ||
        json_int_at(advice, path) < 0 || json_int_at(advice, path) >= asked)
        return;
    output_note(
        "%s %s%s. Next time, try %s (see: gpuslice advise %s).", json_text_at(workload, "name"),
        waste.text, json_flag_at(workload, "simulated") ? " (simulated)" : "",
        *json_text_at(workload, "config") ? "a smaller config" : json_text_at(advice, "flags"),
        json_text_at(advice, "name"));
}
