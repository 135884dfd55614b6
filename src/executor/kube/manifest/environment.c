/* The variables of a job's container: its own, its Secrets', and what gpuslice tells every job. */
#include "executor/kube/manifest/private.h"
#include "model/secret.h"

#define MASTER_PORT "29500"

static void set_number(json_t *container, const char *name, int64_t number)
{
    manifest_set_variable(container, name, word_format("%" PRId64, number).text);
}

static void add_own(json_t *container, const struct spec *spec)
{
    /* Python holds back what it writes to a pipe, and the log would stay empty for hours. */
    manifest_set_variable(container, "PYTHONUNBUFFERED", "1");
    for (size_t i = 0; i < spec->env.count; i++) {
        const char *assignment = spec->env.items[i];
        auto_free char *name = xstrndup(assignment, strcspn(assignment, "="));

        manifest_set_variable(container, name,
                              assignment[strlen(name)] ? assignment + strlen(name) + 1 : NULL);
    }
    for (size_t i = 0; i < spec->secrets.count; i++) {
        auto_secret struct secret secret = {0};
        struct error ignored;

        if (secret_parse(spec->secrets.items[i], &secret, &ignored) < 0 || secret.folder)
            continue;
        if (!secret.variable) {
            manifest_append(container, "envFrom",
                            json_pack("{s{ss}}", "secretRef", "name", secret.name));
            continue;
        }
        manifest_set_variable(container, secret.variable, NULL);
        manifest_append(container, "env",
                        json_pack("{ss s{s{ss ss}}}", "name", secret.variable, "valueFrom",
                                  "secretKeyRef", "name", secret.name, "key", secret.key));
    }
}

static void add_shared_cards(const struct draft *draft)
{
    const char *cards = draft->where.cards ? draft->where.cards : "<from its reservation>";
    const char *prefix = draft->site->options->device_prefix;
    auto_strv struct strv uuids = strv_split(cards, ",");
    auto_buf struct buf devices = {0};

    for (size_t i = 0; i < uuids.count; i++)
        buf_printf(&devices, "%s%s%s", i ? "," : "", prefix ? prefix : "", uuids.items[i]);
    manifest_set_variable(draft->main, DEVICES_VARIABLE, buf_text(&devices));
    manifest_set_variable(draft->main, "GPUSLICE_GPU_UUIDS", cards);
    manifest_label(draft->pod, "annotations", ANNOTATION_CARDS, json_text(cards));
}

static void add_gpus(const struct draft *draft)
{
    const struct spec *spec = &draft->order->spec;
    const struct member *member = &draft->order->attempt.members[draft->rank];
    const char *own_preload = strv_getenv(&spec->env, "LD_PRELOAD");
    auto_free char *preload = xasprintf(POD_KIT "/" POD_PRELOAD "%s%s", own_preload ? ":" : "",
                                        own_preload ? own_preload : "");
    auto_buf struct buf indexes = {0};

    for (int i = 0; i < spec->resources.gpu.count; i++)
        buf_join(&indexes, ",", word_format("%d", i).text);
    manifest_set_variable(draft->main, "CUDA_VISIBLE_DEVICES", buf_text(&indexes));
    manifest_set_variable(draft->main, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    /* Many images set it to "all". For whole GPUs the device plugin sets it. */
    if (!spec->resources.gpu.count)
        manifest_set_variable(draft->main, DEVICES_VARIABLE, "none");
    else if (order_shares_gpus(draft->order))
        add_shared_cards(draft);
    if (member->n_gpus)
        manifest_set_variable(draft->main, "GPU_FRACTION",
                              booking_fraction(member->gpus, &spec->resources.gpu).text);
    if (member->n_gpus && member->gpus->limit_mib > 1)
        set_number(draft->main, "GPUSLICE_GPU_LIMIT_BYTES", member->gpus->limit_mib * MIB);
    if (order_has_ledger(draft->site, draft->order, draft->rank)) {
        manifest_set_variable(draft->main, "LD_PRELOAD", preload);
        manifest_set_variable(draft->main, LEDGER_ENV, POD_KIT "/" LEDGER_FILE);
    }
}

/* torchrun takes the default of each of its flags from PET_ and the flag's name. */
static void add_gang(const struct draft *draft)
{
    static const char *const addresses[] = {"MASTER_ADDR", "PET_MASTER_ADDR"};
    const struct spec *spec = &draft->order->spec;
    const char *port = strv_getenv(&spec->env, "MASTER_PORT");
    json_t *container = draft->main;

    for (size_t i = 0; i < ARRAY_LEN(addresses); i++) {
        manifest_set_variable(container, addresses[i],
                              !draft->rank          ? NULL
                              : draft->where.master ? draft->where.master
                                                    : "<the address of rank 0>");
        if (!draft->rank)
            manifest_append(container, "env",
                            json_pack("{ss s{s{ss}}}", "name", addresses[i], "valueFrom",
                                      "fieldRef", "fieldPath", "status.podIP"));
    }
    manifest_set_variable(container, "MASTER_PORT", port ? port : MASTER_PORT);
    manifest_set_variable(container, "PET_MASTER_PORT", port ? port : MASTER_PORT);
    set_number(container, "NODE_RANK", (int64_t)draft->rank);
    set_number(container, "PET_NODE_RANK", (int64_t)draft->rank);
    set_number(container, "NNODES", (int64_t)draft->order->attempt.n_members);
    set_number(container, "PET_NNODES", (int64_t)draft->order->attempt.n_members);
    if (!strv_getenv(&spec->env, "PET_NPROC_PER_NODE"))
        set_number(container, "PET_NPROC_PER_NODE", max_i64(1, spec->resources.gpu.count));
}

void draft_add_environment(const struct draft *draft)
{
    const struct order *order = draft->order;
    const struct member *member = &order->attempt.members[draft->rank];
    const struct kube_options *options = draft->site->options;
    json_t *container = draft->main;

    add_own(container, &order->spec);
    add_gpus(draft);
    if (order->attempt.n_members > 1)
        add_gang(draft);
    manifest_set_variable(container, "GPUSLICE_WORKLOAD", order->spec.name);
    set_number(container, "GPUSLICE_ATTEMPT", order->number);
    manifest_set_variable(container, "GPUSLICE_SCRATCH", POD_SCRATCH);
    manifest_set_variable(container, "GPUSLICE_JOB_FILE",
                          order->spec.job_file ? JOB_FILE_FOLDER "/" JOB_FILE_NAME : NULL);
    manifest_set_variable(container, "GPUSLICE_JOB_URL", options->server_url);
    manifest_set_variable(container, "GPUSLICE_JOB_CA", options->server_ca);
    manifest_set_variable(container, "GPUSLICE_JOB_TOKEN",
                          options->server_url ? order->token : NULL);
    if (order->spec.task.name)
        set_number(container, "GPUSLICE_TASK_ID", order->id);
    if (order->array_index != UNSET)
        set_number(container, "GPUSLICE_ARRAY_INDEX", order->array_index);
    if (member->n_ports) {
        set_number(container, "GPUSLICE_PORT", member->ports->job);
        manifest_set_variable(container, "GPUSLICE_HOST", "0.0.0.0");
    }
}

/* With these, NVIDIA's runtime hands out devices that nobody has counted. */
static int check_variable(const char *assignment, struct error *err)
{
    static const char *const names[] = {DEVICES_VARIABLE "=", "NVIDIA_MIG_CONFIG_DEVICES=",
                                        "NVIDIA_MIG_MONITOR_DEVICES=", "NVIDIA_IMEX_CHANNELS="};

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (text_after(assignment, names[i]))
            return error_invalid(err,
                                 "%.*s would give the job devices that are not booked for it. Ask "
                                 "for GPUs with --gpu.",
                                 (int)strlen(names[i]) - 1, names[i]);
    return 0;
}

int environment_check(const struct spec *spec, struct error *err)
{
    for (size_t i = 0; i < spec->env.count; i++)
        if (check_variable(spec->env.items[i], err) < 0)
            return error_blame(err, "env");
    for (size_t i = 0; i < spec->secrets.count; i++)
        if (check_variable(spec->secrets.items[i], err) < 0)
            return error_blame(err, "secrets");
    return 0;
}
