/* The pod of one member of an attempt. */
#include "base/hash.h"
#include "executor/kube/manifest/private.h"

/* The kubelet signals only the first process. So a line for the shell has all of them told just
 * before, while the shell outlives its command. */
#define PATIENT_SHELL "trap 'exit 143' TERM; "
#define TELL_ALL "kill -TERM -1; :"

#define DELIVERY_PATIENCE_MS 20000
#define INIT_MEMORY_BYTES (16 * MIB)
#define INIT_LEAST_LIMIT_BYTES (256 * MIB)

bool order_has_ledger(const struct site *site, const struct order *order, size_t rank)
{
    const struct gpu_request *gpu = &order->spec.resources.gpu;
    const struct member *member = &order->attempt.members[rank];

    /* A card of unknown size has 1 MiB, and a job's use of that would be nonsense. */
    return site->options->image && gpu->count > 0 && !gpu->mig_profile &&
           (!member->n_gpus || member->gpus->usable_mib > 1);
}

struct word manifest_pod_name(const struct site *site, const struct order *order, size_t rank)
{
    /* Ids repeat between servers, and after a store is restored. */
    unsigned salt = hash_number(hash_text(0, site->server_id), order->placed_ms) & 0xfffff;

    return word_format("%s-%" PRId64 "-%" PRId64 "%s-%05x", manifest_stem(order->spec.name).text,
                       order->id, order->number,
                       order->attempt.n_members > 1 ? word_format("-r%zu", rank).text : "", salt);
}

json_t *manifest_cpu_and_memory(const struct resources *resources)
{
    json_t *sides = json_object();

    json_put(sides, "requests.cpu", json_textf("%" PRId64 "m", resources->cpu_millis.request));
    json_put(sides, "requests.memory", manifest_bytes(resources->memory_bytes.request));
    if (resources->cpu_millis.limit != UNSET)
        json_put(sides, "limits.cpu", json_textf("%" PRId64 "m", resources->cpu_millis.limit));
    if (resources->memory_bytes.limit != UNSET)
        json_put(sides, "limits.memory", manifest_bytes(resources->memory_bytes.limit));
    return sides;
}

/* Under the strategy "single" an instance is a GPU like any other, and under "mixed" each profile
 * is a resource. */
static struct word gpu_resource(const struct draft *draft)
{
    const char *profile = draft->order->spec.resources.gpu.mig_profile;
    const json_t *node =
        manifest_node(draft->site, draft->order->attempt.members[draft->rank].node);
    struct word mixed = word_format(MIG_RESOURCE_PREFIX "%s", profile ? profile : "");

    for (char *c = mixed.text; (c = strchr(c, '+'));)
        *c = '.';
    return profile && !strstr(kube_text_of(json_at(node, "labels"), PRODUCT_LABEL), "-MIG-")
               ? mixed
               : word_format(GPU_RESOURCE);
}

static void ask_for_gpus(const struct draft *draft, json_t *container)
{
    int64_t count = draft->order->spec.resources.gpu.count;

    if (count > 0 && !order_shares_gpus(draft->order))
        manifest_ask_for(container, gpu_resource(draft).text, json_textf("%" PRId64, count));
}

static void add_resources(const struct draft *draft)
{
    const struct resources *resources = &draft->order->spec.resources;

    json_put(draft->main, "resources", manifest_cpu_and_memory(resources));
    if (resources->disk_bytes != UNSET)
        manifest_ask_for(draft->main, "ephemeral-storage", manifest_bytes(resources->disk_bytes));
    for (size_t i = 0; i < resources->extended.count; i++) {
        struct extended part = extended_parse(resources->extended.items[i]);

        manifest_ask_for(draft->main, part.name, json_textf("%" PRId64, part.count));
    }
    ask_for_gpus(draft, draft->main);
}

static void add_command(json_t *container, const struct spec *spec)
{
    char *const *words = spec->command.items;
    bool is_shell_line = spec->replace_entrypoint && spec->command.count == 3 &&
                         text_equal(words[0], "/bin/sh") && text_equal(words[1], "-c");

    for (size_t i = 0; i < spec->command.count; i++) {
        auto_free char *word =
            xasprintf("%s%s", is_shell_line && i == 2 ? PATIENT_SHELL : "", words[i]);

        manifest_append(container, spec->replace_entrypoint ? "command" : "args",
                        manifest_literal(word));
    }
    if (is_shell_line)
        json_put(container, "lifecycle.preStop.exec.command",
                 json_pack("[sss]", "/bin/sh", "-c", TELL_ALL));
    if (spec->working_dir)
        json_put(container, "workingDir", json_text(spec->working_dir));
    if (spec->takes_input || spec->terminal.input) {
        json_put(container, "stdin", json_true());
        json_put(container, spec->terminal.input ? "tty" : "stdinOnce", json_true());
    }
}

/* It asks for the job's GPUs too, and the kubelet then gives both containers the same ones. Its
 * requests are tiny, because the larger of the two is what the pod holds, even after a resize. */
static void add_delivery(const struct draft *draft)
{
    const struct site *site = draft->site;
    const struct resources *resources = &draft->order->spec.resources;
    struct resources small = {
        .cpu_millis = {0, resources->cpu_millis.limit},
        .memory_bytes = {min_i64(INIT_MEMORY_BYTES, resources->memory_bytes.request),
                         resources->memory_bytes.limit == UNSET ? UNSET : INIT_LEAST_LIMIT_BYTES}};
    const json_t *templated =
        kube_find(json_at(site->options->pod_template, "spec.containers"), "name", MAIN_CONTAINER);
    const json_t *devices = kube_find(json_at(draft->main, "env"), "name", DEVICES_VARIABLE);
    auto_json json_t *grant = json_pack(
        "{so sb sI si}", "gpus", member_gpus_to_json(&draft->order->attempt.members[draft->rank]),
        "view_card", resources->gpu.view == GPU_VIEW_CARD, "loan_wait_ms",
        (json_int_t)site->loan_wait_ms, "patience_ms",
        site->has_wardens ? DELIVERY_PATIENCE_MS : 0);
    auto_free char *text = json_compact(grant);
    json_t *container = json_pack(
        "{ss ss s[ss] so s[{ss ss}] ss sO*}", "name", INIT_CONTAINER, "image", site->options->image,
        "command", "gpuslice", DELIVER_ROLE, "resources", manifest_cpu_and_memory(&small),
        "volumeMounts", "name", KIT_VOLUME, "mountPath", POD_KIT, "terminationMessagePolicy",
        "FallbackToLogsOnError", "securityContext", json_at(templated, "securityContext"));

    manifest_set_variable(container, GRANT_VARIABLE, text);
    if (devices)
        manifest_append(container, "env", json_deep_copy(devices));
    ask_for_gpus(draft, container);
    manifest_append(draft->pod, "spec.initContainers", container);
}

static void add_behaviour(json_t *pod, const struct spec *spec, const json_t *template)
{
    json_put(pod, "spec.restartPolicy", json_string("Never"));
    /* With none, the pod would be gone from the API while its processes still ran. */
    json_put(pod, "spec.terminationGracePeriodSeconds",
             json_integer(max_i64(1, (spec->grace_period_ms + 999) / 1000)));
    /* As process 1, the job would ignore every signal that it does not handle. */
    if (!json_flag_at(template, "spec.hostPID"))
        json_put(pod, "spec.shareProcessNamespace", json_true());
    /* A Service called gpuslice would set GPUSLICE_PORT. */
    json_put(pod, "spec.enableServiceLinks", json_false());
    if (!json_at(template, "spec.serviceAccountName") &&
        !json_at(template, "spec.automountServiceAccountToken"))
        json_put(pod, "spec.automountServiceAccountToken", json_false());
    manifest_keep_from_autoscaler(pod);
}

json_t *manifest_pod(const struct site *site, const struct order *order, size_t rank,
                     struct whereabouts where)
{
    const struct spec *spec = &order->spec;
    const struct member *member = &order->attempt.members[rank];
    auto_json json_t *pod =
        manifest_new(site, "Pod", kube_options_namespace(site->options, spec->project),
                     manifest_pod_name(site, order, rank).text, "job");
    struct draft draft = {
        site, order,
        rank, where,
        pod,  json_pack("{ss so}", "name", MAIN_CONTAINER, "image", json_text(spec->image))};

    manifest_add_pairs(pod, "annotations", &spec->pod_annotations);
    manifest_add_workload_labels(pod, order);
    manifest_label(pod, "labels", "gpuslice/attempt", json_textf("%" PRId64, order->number));
    manifest_label(pod, "labels", "gpuslice/rank", json_textf("%zu", rank));
    manifest_label(pod, "annotations", "kubectl.kubernetes.io/default-container",
                   json_string(MAIN_CONTAINER));
    manifest_append(pod, "spec.containers", draft.main);
    add_command(draft.main, spec);
    add_resources(&draft);
    draft_add_environment(&draft);
    draft_add_volumes(&draft);
    for (size_t i = 0; i < member->n_ports; i++)
        manifest_append(draft.main, "ports",
                        json_pack("{si}", "containerPort", member->ports[i].job));
    if (order_has_ledger(site, order, rank))
        add_delivery(&draft);
    if (spec->resources.gpu.count > 0)
        manifest_use_gpu_runtime(pod, site);
    manifest_place(pod, site, &spec->resources, where.node ? where.node : member->node);
    add_behaviour(pod, spec, site->options->pod_template);
    return manifest_over_template(site->options->pod_template, pod);
}
