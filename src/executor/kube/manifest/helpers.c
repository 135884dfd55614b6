/* Our own pods: one that holds each shared GPU, and a warden on each node that has jobs. */
#include "base/hash.h"
#include "executor/kube/manifest/private.h"

#define NOBODY 65534
#define GRACE_S 2

static json_t *helper_container(const struct site *site, const char *name, const char *role,
                                int64_t memory_bytes)
{
    return json_pack("{ss ss s[ss] s{s{ss so}} ss s{sb sb s{s[s]}}}", "name", name, "image",
                     site->options->image, "command", "gpuslice", role, "resources", "requests",
                     "cpu", "0", "memory", manifest_bytes(memory_bytes), "terminationMessagePolicy",
                     "FallbackToLogsOnError", "securityContext", "allowPrivilegeEscalation", false,
                     "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL");
}

static json_t *helper_pod(const struct site *site, const char *name, const char *role)
{
    static const char *const shared[] = {"imagePullSecrets", "priorityClassName"};
    json_t *pod = manifest_new(site, "Pod", site->options->helper_namespace, name, role),
           *spec = json_at(pod, "spec");

    json_put(spec, "terminationGracePeriodSeconds", json_integer(GRACE_S));
    json_put(spec, "automountServiceAccountToken", json_false());
    json_put(spec, "enableServiceLinks", json_false());
    for (size_t i = 0; i < ARRAY_LEN(shared); i++)
        json_object_set(spec, shared[i],
                        json_at(json_at(site->options->pod_template, "spec"), shared[i]));
    return pod;
}

static void tolerate_everything(json_t *pod)
{
    json_put(pod, "spec.tolerations", json_pack("[{ss}]", "operator", "Exists"));
}

struct word manifest_reservation_name(const struct site *site, const struct booking *booking)
{
    return word_format("gpuslice-gpu%d-%012" PRIx64, booking->index,
                       hash_text(hash_text(0, site->server_id), booking->uuid) >> 16);
}

json_t *manifest_reservation(const struct site *site, const struct order *order,
                             const struct member *member, const struct booking *booking,
                             const char *node)
{
    json_t *pod = helper_pod(site, manifest_reservation_name(site, booking).text, "reservation");
    json_t *look = helper_container(site, INIT_CONTAINER, DELIVER_ROLE, RESERVATION_MEMORY_BYTES),
           *hold = helper_container(site, MAIN_CONTAINER, HOLD_ROLE, RESERVATION_MEMORY_BYTES);

    manifest_ask_for(look, GPU_RESOURCE, json_string("1"));
    manifest_ask_for(hold, GPU_RESOURCE, json_string("1"));
    manifest_append(pod, "spec.initContainers", look);
    manifest_append(pod, "spec.containers", hold);
    json_put(pod, "spec.restartPolicy", json_string("Never"));
    json_put(pod, "spec.securityContext",
             json_pack("{sb si s{ss}}", "runAsNonRoot", true, "runAsUser", NOBODY, "seccompProfile",
                       "type", "RuntimeDefault"));
    manifest_use_gpu_runtime(pod, site);
    manifest_keep_from_autoscaler(pod);
    manifest_place(
        pod, site,
        &(struct resources){.gpu.count = 1, .tolerations = order->spec.resources.tolerations},
        node ? node : member->node);
    /* It has to last as long as any sharer, whatever that tolerates. An autoscaler, though, must
     * not count on a node that is leaving. */
    if (!json_at(pod, "spec.nodeSelector"))
        tolerate_everything(pod);
    else
        json_array_extend(json_at(pod, "spec.tolerations"),
                          json_at(site->options->pod_template, "spec.tolerations"));
    return pod;
}

struct word manifest_warden_name(const struct site *site, const char *node)
{
    return word_format("gpuslice-warden-%s-%08" PRIx64, manifest_stem(node).text,
                       hash_text(hash_text(0, site->server_id), node) >> 32);
}

json_t *manifest_warden(const struct site *site, const char *node)
{
    json_t *pod = helper_pod(site, manifest_warden_name(site, node).text, "warden");
    json_t *container = helper_container(site, MAIN_CONTAINER, AGENT_ROLE, WARDEN_MEMORY_BYTES);
    bool has_gpus = json_integer_value(json_object_get(json_at(manifest_node(site, node), "offers"),
                                                       GPU_RESOURCE)) > 0;

    /* To look into the jobs' containers through /proc, use their ledgers, and signal them. */
    json_put(container, "securityContext.capabilities.add",
             json_pack("[sssss]", "SYS_PTRACE", "DAC_OVERRIDE", "FOWNER", "CHOWN", "KILL"));
    json_put(container, "securityContext.runAsUser", json_integer(0));
    manifest_set_variable(container, DEVICES_VARIABLE, has_gpus ? "all" : "none");
    manifest_append(container, "volumeMounts",
                    json_pack("{ss ss}", "name", "own", "mountPath", POD_FOLDER));
    manifest_append(pod, "spec.volumes",
                    json_pack("{ss s{ss}}", "name", "own", "emptyDir", "medium", "Memory"));
    manifest_append(pod, "spec.containers", container);
    manifest_label(pod, "annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict",
                   json_string("true"));
    json_put(pod, "spec.nodeName", json_string(node));
    json_put(pod, "spec.hostPID", json_true());
    tolerate_everything(pod);
    if (has_gpus)
        manifest_use_gpu_runtime(pod, site);
    return pod;
}
