#include "model/field.h"

#include <inttypes.h>
#include <signal.h>
#include <strings.h>

#define AT(member) offsetof(struct spec, member)

const struct field spec_fields[] = {
    {"name", FIELD_TEXT, AT(name)},
    {"command", FIELD_LIST, AT(command)},

    {"config", FIELD_TEXT, AT(config), "--config", "NAME",
     "take its resources from a config (see: gpuslice config list)"},
    {"config_option", FIELD_TEXT, AT(config_option), "--config-option", "OPTION",
     "which of that config's training options: lora, sft/all_weights"},
    {"resources.gpu", FIELD_GPU, AT(resources.gpu), "--gpu", "AMOUNT",
     "2, 0.25, 25%, 8Gi, A100:2, \"A100 80G:4\" or A100:0.5",
     .aliases = {"-g", "--gpu-request", "--mig-profile"}, .input_only = true},
    {"resources.gpu.count", FIELD_COUNT, AT(resources.gpu.count), "--gpu-devices-request", "N",
     "how many GPUs; with a portion or a size, that much of each", .max = INT32_MAX},
    {"resources.gpu.model", FIELD_TEXT, AT(resources.gpu.model)},
    {"resources.gpu.portion_request", FIELD_PORTION, AT(resources.gpu.portion.request),
     "--gpu-portion-request", "PORTION", "the part of a GPU's memory that is set aside"},
    {"resources.gpu.portion_limit", FIELD_PORTION, AT(resources.gpu.portion.limit),
     "--gpu-portion-limit", "PORTION", "the most that the job may use (default: the request)"},
    {"resources.gpu.memory_request_bytes", FIELD_BYTES, AT(resources.gpu.memory_bytes.request),
     "--gpu-memory-request", "SIZE", "the request as a size", .aliases = {"--gpu-memory"}},
    {"resources.gpu.memory_limit_bytes", FIELD_BYTES, AT(resources.gpu.memory_bytes.limit),
     "--gpu-memory-limit", "SIZE", "the limit as a size"},
    {"resources.gpu.mig_profile", FIELD_TEXT, AT(resources.gpu.mig_profile)},
    {"resources.gpu.request_type", FIELD_CHOICE, AT(gpu_request_type), "--gpu-request-type", "TYPE",
     "portion, memory or migProfile; must agree with the rest",
     .choices = {"portion", "memory", "migProfile"}, .input_only = true},
    {"resources.gpu.view", FIELD_CHOICE, AT(resources.gpu.view), "--gpu-view", "slice|card",
     "card: report the whole card's size, and still cap", .choices = {"slice", "card"}},

    {"resources.cpu.request_millis", FIELD_CPU, AT(resources.cpu_millis.request), "--cpu-request",
     "CORES", "cores set aside: 2, 0.5, 500m", .aliases = {"--cpu", "--cpu-core-request"}},
    {"resources.cpu.limit_millis", FIELD_CPU, AT(resources.cpu_millis.limit), "--cpu-limit",
     "CORES", "the most cores (default: no limit)", .aliases = {"--cpu-core-limit"}},
    {"resources.memory.request_bytes", FIELD_BYTES, AT(resources.memory_bytes.request),
     "--memory-request", "SIZE", "host memory set aside: 4Gi, 512Mi, 1.5G",
     .aliases = {"--memory", "--cpu-memory-request"}},
    {"resources.memory.limit_bytes", FIELD_BYTES, AT(resources.memory_bytes.limit),
     "--memory-limit", "SIZE", "the most host memory (default: no limit)",
     .aliases = {"--cpu-memory-limit"}},
    {"resources.disk.size_bytes", FIELD_BYTES, AT(resources.disk_bytes), "--disk", "SIZE",
     "the most that $GPUSLICE_SCRATCH may hold"},
    {"resources.shm.size_bytes", FIELD_BYTES, AT(resources.shm_bytes), "--shm", "SIZE|auto",
     "a /dev/shm of its own"},
    {"resources.shm.auto", FIELD_SWITCH, AT(resources.shm_auto), "--large-shm", NULL,
     "the same as --shm auto"},
    {"resources.extended", FIELD_LIST, AT(resources.extended), "--resource", "NAME=COUNT",
     "another device of a cluster's nodes: rdma/hca=1", .aliases = {"--extended-resource"}},
    {"auto_size", FIELD_SWITCH, AT(auto_size), "--auto-size", NULL,
     "ask for what earlier runs needed; retry with more if it runs out"},
    {"auto_size_max_gpu_memory_bytes", FIELD_BYTES, AT(most_gpu_bytes),
     "--auto-size-max-gpu-memory", "SIZE",
     "the most that that raises GPU memory to (default: a card)"},
    {"auto_size_max_memory_bytes", FIELD_BYTES, AT(most_memory_bytes), "--auto-size-max-memory",
     "SIZE", "and host memory (default: a node's)"},

    {"image", FIELD_TEXT, AT(image), "--image", "IMAGE", "run in a container, by podman or docker",
     .aliases = {"-i"}},
    {"shell", FIELD_TEXT, AT(shell_line), "--command", "LINE",
     "a line for sh, in place of the image's entrypoint", .input_only = true},
    {"replace_entrypoint", FIELD_SWITCH, AT(replace_entrypoint)},
    {"volumes", FIELD_LIST, AT(volumes), "--volume", "HOST:INSIDE[:ro]",
     "a folder for the container; may be repeated", .aliases = {"-v"}},
    {"env", FIELD_LIST, AT(env), "--env", "NAME=VALUE", "set a variable; may be repeated",
     .aliases = {"-e"}},
    {"secrets", FIELD_LIST, AT(secrets), "--secret", "SECRET",
     "on Kubernetes: NAME, VARIABLE=NAME/KEY or NAME:/FOLDER"},
    {"labels", FIELD_LIST, AT(labels), "--label", "KEY=VALUE",
     "for it and its pods; may be repeated"},
    {"pod_annotations", FIELD_LIST, AT(pod_annotations)},
    {"working_dir", FIELD_TEXT, AT(working_dir), "--working-dir", "FOLDER",
     "where the job starts (default: here, or the image's)"},
    {"job_file", FIELD_TEXT, AT(job_file), .holds_json = true},
    {"snapshot", FIELD_SWITCH, AT(snapshot), "--snapshot", NULL,
     "run from a copy of the code as it is now"},

    {"project", FIELD_TEXT, AT(project), "--project", "NAME", "the project that it belongs to",
     .aliases = {"-p"}},
    {"type", FIELD_CHOICE, AT(type), "--type", "TYPE",
     "training, workspace, or inference, which restarts",
     .choices = {"training", "workspace", "inference"}},
    {"interactive", FIELD_SWITCH, AT(interactive), "--interactive", NULL,
     "a workspace, with a terminal to attach to", .input_only = true},
    {"ports", FIELD_LIST, AT(ports), "--port", "HOST:JOB", "book a port: 8888, 8080:80, auto:80"},
    {"service_type", FIELD_CHOICE, AT(service_type), "--service-type", "TYPE",
     "NodePort or LoadBalancer: open the ports to others",
     .choices = {"portforward", "ClusterIP", "NodePort", "LoadBalancer"}},

    {"priority", FIELD_COUNT, AT(priority), "--priority", "0..100",
     "higher goes first in its project (default: 50)", .max = SPEC_MAX_PRIORITY,
     .changes_freely = true},
    {"preemptible", FIELD_SWITCH, AT(preemptible), "--preemptible", NULL,
     "may be stopped and queued again, even within quota"},
    {"no_preemptible", FIELD_SWITCH, AT(never_preemptible), "--no-preemptible", NULL,
     "wait for quota, rather than run above it"},
    {"nodes", FIELD_COUNT, AT(resources.nodes), "--nodes", "N",
     "the same resources on each of N nodes, all at once", .max = MAX_NODES_PER_WORKLOAD},
    {"node_selectors", FIELD_LIST, AT(resources.node_selectors), "--node-selector", "KEY=VALUE",
     "only on nodes with this label; may be repeated"},
    {"tolerations", FIELD_LIST, AT(resources.tolerations), "--toleration", "KEY[=VALUE]",
     "also on nodes with this taint; may be repeated"},

    {"retries", FIELD_COUNT, AT(retries), "--retries", "N", "after a failure, run it again N times",
     .aliases = {"--backoff-limit"}, .max = SPEC_MAX_RETRIES},
    {"timeout_ms", FIELD_DURATION, AT(timeout_ms), "--timeout", "TIME",
     "end an attempt that has run this long: 30m, 2h"},
    {"idle_timeout_ms", FIELD_DURATION, AT(idle_timeout_ms), "--idle-timeout", "TIME",
     "warn, and then suspend it, when its GPU is idle this long", .changes_freely = true},
    {"alert_on_gpu_utilization_low", FIELD_PERCENT, AT(alert_utilization_low),
     "--alert-on-gpu-utilization-low", "PERCENT", "alert while its GPU is less busy than this",
     .max = 100, .changes_freely = true},
    {"alert_on_memory_usage_high", FIELD_PERCENT, AT(alert_memory_high),
     "--alert-on-memory-usage-high", "PERCENT", "alert while its GPU or host memory is this full",
     .max = 100, .changes_freely = true},
    {"after", FIELD_LIST, AT(after), "--after", "NAME", "start once that job has succeeded"},
    {"array", FIELD_TEXT, AT(array), "--array", "RANGE",
     "a job for each index: 1-1000%8 runs 8 at a time"},
    {"reclaim_signal", FIELD_SIGNAL, AT(reclaim_signal), "--reclaim-signal", "SIGNAL",
     "for its GPU processes when a loan is recalled: USR1"},
    {"grace_period_ms", FIELD_DURATION, AT(grace_period_ms), "--grace-period", "TIME",
     "between SIGTERM and SIGKILL (default: 10s)"},
    {"suffix", FIELD_SWITCH, AT(suffix), "--suffix", NULL, "add the id to the name, to be unique",
     .input_only = true},

    {"task.name", FIELD_TEXT, AT(task.name)},
    {"task.key", FIELD_TEXT, AT(task.key)},
    {"task.cache_key", FIELD_TEXT, AT(task.cache_key)},
    {"task.blobs", FIELD_LIST, AT(task.blobs)},

    {"stdin", FIELD_SWITCH, AT(takes_input), .unlisted = true},
    {"separate_stderr", FIELD_SWITCH, AT(separate_stderr), .unlisted = true},
    {"keep_up", FIELD_SWITCH, AT(keep_up), .unlisted = true},
    {"terminal.stdin", FIELD_SWITCH, AT(terminal.input), .unlisted = true},
    {"terminal.stdout", FIELD_SWITCH, AT(terminal.output), .unlisted = true},
    {"terminal.stderr", FIELD_SWITCH, AT(terminal.errors), .unlisted = true},
    {"terminal.rows", FIELD_COUNT, AT(terminal.rows), .max = UINT16_MAX, .unlisted = true},
    {"terminal.columns", FIELD_COUNT, AT(terminal.columns), .max = UINT16_MAX, .unlisted = true},
};

const size_t spec_n_fields = ARRAY_LEN(spec_fields);

struct word field_format_number(const struct field *field, int64_t value)
{
    switch (field->kind) {
    case FIELD_CHOICE:
        return word_format("%s", field->choices[value]);
    case FIELD_SIGNAL:
        return sigabbrev_np((int)value) ? word_format("SIG%s", sigabbrev_np((int)value))
                                        : word_format("%" PRId64, value);
    case FIELD_CPU:
        return quantity_format_cpu(value);
    case FIELD_BYTES:
        return quantity_format_bytes(value);
    case FIELD_PORTION:
        return quantity_format_thousandths(value);
    case FIELD_DURATION:
        return quantity_format_duration(value);
    default:
        return word_format("%" PRId64, value);
    }
}

int64_t field_largest(const struct field *field)
{
    switch (field->kind) {
    case FIELD_CHOICE:
        return ARRAY_LEN(field->choices);
    case FIELD_SIGNAL:
        return NSIG - 1;
    case FIELD_CPU:
        return QUANTITY_MAX_CPU_MILLIS;
    case FIELD_BYTES:
        return QUANTITY_MAX_BYTES;
    case FIELD_DURATION:
        return QUANTITY_MAX_DURATION_MS;
    default:
        return field->max;
    }
}

int field_set_number(const struct field *field, struct spec *spec, int64_t value, struct error *err)
{
    int64_t *slot = field_slot(field, spec);

    if (value < 0)
        return error_invalid(err, "must not be negative.");
    if (field->kind == FIELD_PORTION && (value == 0 || value > PORTION_WHOLE))
        return error_invalid(err, "a portion lies between 0.001 and 1, as in 0.25 or 25%%.");
    if (field->kind != FIELD_PORTION && value > field_largest(field))
        return field->kind == FIELD_COUNT ? error_invalid(err, "the most is %d.", field->max)
                                          : error_invalid(err, "too large.");
    if (*slot != UNSET && *slot != value)
        return error_invalid(err, "already given as %s.", field_format_number(field, *slot).text);
    *slot = value;
    return 0;
}

static int parse_choice(const struct field *field, const char *text, int64_t *ret_index,
                        struct error *err)
{
    auto_buf struct buf all = {0};

    for (size_t i = 0; i < ARRAY_LEN(field->choices) && field->choices[i]; i++) {
        if (strcasecmp(text, field->choices[i]) == 0) {
            *ret_index = (int64_t)i;
            return 0;
        }
        buf_join(&all, " or ", field->choices[i]);
    }
    return error_invalid(err, "expected %s.", buf_text(&all));
}

static int parse_signal(const char *text, int64_t *ret_number, struct error *err)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    int64_t number = 0;

    for (int candidate = 1; candidate < NSIG && !text_to_count(text, &number); candidate++)
        if (sigabbrev_np(candidate) && strcasecmp(name, sigabbrev_np(candidate)) == 0)
            number = candidate;
    if (!number || number == SIGKILL || number == SIGSTOP)
        return error_invalid(err, "expected a signal that a program can catch, such as USR1.");
    *ret_number = number;
    return 0;
}

static int parse_percent(const char *text, int64_t *ret_percent, struct error *err)
{
    auto_free char *with_sign = xasprintf("%s%s", text, text_ends_with(text, "%") ? "" : "%");
    int64_t thousandths = 0;

    if (quantity_parse_thousandths(with_sign, &thousandths, err) < 0 || thousandths % 10 ||
        thousandths < 10 || thousandths > 1000)
        return error_invalid(err, "expected a whole percentage from 1 to 100, such as 90.");
    *ret_percent = thousandths / 10;
    return 0;
}

static int parse_number(const struct field *field, const char *text, int64_t *ret_value,
                        struct error *err)
{
    switch (field->kind) {
    case FIELD_CHOICE:
        return parse_choice(field, text, ret_value, err);
    case FIELD_SIGNAL:
        return parse_signal(text, ret_value, err);
    case FIELD_PERCENT:
        return parse_percent(text, ret_value, err);
    case FIELD_CPU:
        return quantity_parse_cpu(text, ret_value, err);
    case FIELD_BYTES:
        return quantity_parse_bytes(text, ret_value, err);
    case FIELD_PORTION:
        return quantity_parse_thousandths(text, ret_value, err);
    case FIELD_DURATION:
        return quantity_parse_duration(text, ret_value, err);
    default:
        return text_to_count(text, ret_value) ? 0 : error_invalid(err, "expected a whole number.");
    }
}

static int check_json(const char *text, struct error *err)
{
    auto_json json_t *value = NULL;

    if (strlen(text) > SPEC_MAX_JOB_FILE_KIB * 1024)
        return error_invalid(err, "too large. The most is %d KiB, written without spaces.",
                             SPEC_MAX_JOB_FILE_KIB);
    if (*text != '{' && *text != '[')
        return error_invalid(err, "expected the file's content, as an object or a list.");
    if (json_parse(text, strlen(text), &value, err) < 0)
        return error_result(err);
    if (json_nests_deeper(value, SPEC_MAX_JOB_FILE_DEPTH))
        return error_invalid(err, "nested too deeply. The most is %d levels.",
                             SPEC_MAX_JOB_FILE_DEPTH);
    return 0;
}

int field_set_text(const struct field *field, struct spec *spec, const char *text,
                   struct error *err)
{
    void *slot = field_slot(field, spec);
    char **string = slot;
    int64_t number = 0;

    /* The count's flag is also another name for --gpu. */
    if (field->kind == FIELD_GPU || slot == &spec->resources.gpu.count)
        return gpu_request_parse(&spec->resources.gpu, text, err);
    if (slot == &spec->resources.shm_bytes && strcasecmp(text, "auto") == 0) {
        spec->resources.shm_auto = true;
        return 0;
    }
    switch (field->kind) {
    case FIELD_SWITCH:
        *(bool *)slot = true;
        return 0;
    case FIELD_LIST:
        strv_add(slot, text);
        return 0;
    case FIELD_TEXT:
        if (field->holds_json && check_json(text, err) < 0)
            return error_result(err);
        if (*string && !text_equal(*string, text))
            return error_invalid(err, "already given as %.100s.", *string);
        replace_string(string, xstrdup(text));
        return 0;
    default:
        break;
    }

    int result = parse_number(field, text, &number, err);

    return result < 0 ? result : field_set_number(field, spec, number, err);
}

const struct field *field_at(const struct spec *spec, const void *slot)
{
    const struct field *field = spec_fields;

    while (field->kind == FIELD_GPU || field_slot(field, spec) != slot)
        field++;
    return field;
}

struct word field_mention(const struct spec *spec, const void *slot, enum spec_naming naming)
{
    const struct field *field = field_at(spec, slot);
    const char *name = naming == SPEC_BY_FLAG && field->flag ? field->flag : field->path;

    if (!field_is_number(field))
        return word_format("%s", name);
    return word_format("%s %s", name, field_format_number(field, *(const int64_t *)slot).text);
}

bool field_is_stated(const struct field *field, const struct spec *spec)
{
    const void *slot = field_slot(field, spec);

    switch (field->kind) {
    case FIELD_GPU:
        return false;
    case FIELD_SWITCH:
        return *(const bool *)slot;
    case FIELD_TEXT:
        return *(char *const *)slot;
    case FIELD_LIST:
        return ((const struct strv *)slot)->count;
    default:
        return *(const int64_t *)slot != UNSET;
    }
}

void field_lay_over(const struct field *field, struct spec *to, const struct spec *from)
{
    void *slot = field_slot(field, to);
    const void *source = field_slot(field, from);
    const struct strv *list = source;

    if (field->kind == FIELD_SWITCH)
        *(bool *)slot = true;
    else if (field->kind == FIELD_TEXT)
        replace_string(slot, xstrdup(*(char *const *)source));
    else if (field_is_number(field))
        *(int64_t *)slot = *(const int64_t *)source;
    for (size_t i = 0; field->kind == FIELD_LIST && i < list->count; i++)
        if (slot == &to->env && strchr(list->items[i], '='))
            strv_putenv(slot, list->items[i]);
        else
            strv_add(slot, list->items[i]);
}
