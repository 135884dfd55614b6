#include "executor/kube/digest.h"

#include "executor/kube/client/values.h"
#include "executor/kube/manifest/manifest.h"

static int64_t amount_of(const json_t *amounts, const char *resource)
{
    return json_integer_value(json_object_get(amounts, resource));
}

static json_t *to_amounts(const json_t *quantities)
{
    json_t *amounts = json_object(), *quantity;
    const char *resource;

    json_object_foreach((json_t *)quantities, resource, quantity)
        json_object_set_new(
            amounts, resource,
            json_integer(kube_quantity(quantity, text_equal(resource, "cpu") ? 1000 : 1)));
    return amounts;
}

json_t *digest_node(const json_t *node)
{
    const json_t *ready = kube_find(json_at(node, "status.conditions"), "type", "Ready"), *taint;
    json_t *labels = json_at(node, "metadata.labels"), *taints = json_array();
    size_t i;

    json_array_foreach(json_at(node, "spec.taints"), i, taint)
        json_array_append_new(taints, json_textf("%s%s%s:%s", json_text_at(taint, "key"),
                                                 *json_text_at(taint, "value") ? "=" : "",
                                                 json_text_at(taint, "value"),
                                                 json_text_at(taint, "effect")));
    return json_pack("{so so sb sb sI so}", "labels", labels ? json_incref(labels) : json_object(),
                     "taints", taints, "ready", text_equal(json_text_at(ready, "status"), "True"),
                     "cordoned", json_flag_at(node, "spec.unschedulable"), "gpus_present",
                     (json_int_t)kube_quantity(
                         json_object_get(json_at(node, "status.capacity"), GPU_RESOURCE), 1),
                     "offers", to_amounts(json_at(node, "status.allocatable")));
}

static void add_amounts(json_t *sum, const json_t *amounts)
{
    const char *resource;
    json_t *amount;

    json_object_foreach((json_t *)amounts, resource, amount)
        json_object_set_new(
            sum, resource,
            json_integer(min_i64(QUANTITY_MAX_BYTES,
                                 amount_of(sum, resource) + json_integer_value(amount))));
}

static void raise_amounts(json_t *most, const json_t *amounts)
{
    const char *resource;
    json_t *amount;

    json_object_foreach((json_t *)amounts, resource, amount)
        if (json_integer_value(amount) > amount_of(most, resource))
            json_object_set(most, resource, amount);
}

/* As the scheduler has it: init containers run one at a time, beside the sidecars that came before.
 */
static json_t *requests_of(const json_t *spec)
{
    auto_json json_t *at_start = json_object(),
                     *whole = to_amounts(json_at(spec, "resources.requests")),
                     *overhead = to_amounts(json_at(spec, "overhead"));
    json_t *sum = json_object(), *container;
    size_t i;

    json_array_foreach(json_at(spec, "initContainers"), i, container) {
        auto_json json_t *own = to_amounts(json_at(container, "resources.requests"));

        add_amounts(own, sum);
        raise_amounts(at_start, own);
        if (text_equal(json_text_at(container, "restartPolicy"), "Always"))
            raise_amounts(sum, own);
    }
    json_array_foreach(json_at(spec, "containers"), i, container) {
        auto_json json_t *own = to_amounts(json_at(container, "resources.requests"));

        add_amounts(sum, own);
    }
    raise_amounts(sum, at_start);
    json_object_update(sum, whole);
    add_amounts(sum, overhead);
    return sum;
}

json_t *digest_foreign_pod(const json_t *pod)
{
    const char *phase = json_text_at(pod, "status.phase"),
               *node = json_text_at(pod, "spec.nodeName");
    const json_t *owners = json_at(pod, "metadata.ownerReferences");

    if (!*node || text_equal(phase, "Succeeded") || text_equal(phase, "Failed"))
        return NULL;
    return json_pack("{ss sb so}", "node", node, "daemon",
                     kube_find(owners, "kind", "DaemonSet") || kube_find(owners, "kind", "Node"),
                     "requests", requests_of(json_at(pod, "spec")));
}

static json_t *digest_container(const json_t *status)
{
    static const char *const states[] = {"terminated", "running", "waiting"};
    const json_t *details = NULL;
    size_t i = 0;

    while (i < ARRAY_LEN(states) && !(details = json_at(json_at(status, "state"), states[i])))
        i++;
    if (!details)
        return json_null();

    const char *id = strstr(json_text_at(status, "containerID"), "://");

    return json_pack("{ss ss ss ss ss ss sI sI sI}", "name", json_text_at(status, "name"), "image",
                     json_text_at(status, "image"), "id", id ? id + 3 : "", "state", states[i],
                     "reason", json_text_at(details, "reason"), "message",
                     json_text_at(details, "message"), "exit_code",
                     (json_int_t)json_int_at(details, "exitCode"), "started_ms",
                     (json_int_t)kube_time_ms(json_text_at(details, "startedAt")), "finished_ms",
                     (json_int_t)kube_time_ms(json_text_at(details, "finishedAt")));
}

static const json_t *find_blocker(const json_t *status)
{
    const json_t *container;
    size_t i;

    json_array_foreach(json_at(status, "initContainerStatuses"), i, container)
        if (json_int_at(container, "state.terminated.exitCode") != 0 &&
            !json_at(container, "state.running"))
            return container;
    return kube_find(json_at(status, "containerStatuses"), "name", MAIN_CONTAINER);
}

/* When it was asked for, which is its grace period before the time that is stated. */
static int64_t deletion_ms(const json_t *object)
{
    int64_t due_ms = kube_time_ms(json_text_at(object, "metadata.deletionTimestamp"));
    int64_t grace_s = max_i64(0, json_int_at(object, "metadata.deletionGracePeriodSeconds"));

    return due_ms < 0 ? UNSET : due_ms - 1000 * min_i64(grace_s, due_ms / 1000);
}

json_t *digest_resources(const json_t *resources)
{
    static const char *const paths[] = {"requests.cpu", "requests.memory", "limits.cpu",
                                        "limits.memory"};
    json_t *numbers = json_object();

    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        if (json_at(resources, paths[i]))
            json_put(numbers, paths[i],
                     json_integer(kube_quantity(json_at(resources, paths[i]),
                                                text_ends_with(paths[i], "cpu") ? 1000 : 1)));
    return numbers;
}

json_t *digest_own_pod(const json_t *pod)
{
    static const char *const texts[][2] = {
        {"uid", "metadata.uid"},      {"node", "spec.nodeName"},     {"phase", "status.phase"},
        {"reason", "status.reason"},  {"message", "status.message"}, {"ip", "status.podIP"},
        {"host_ip", "status.hostIP"}, {"class", "status.qosClass"}};
    const json_t *status = json_at(pod, "status"), *conditions = json_at(status, "conditions");
    const json_t *scheduled = kube_find(conditions, "type", "PodScheduled"),
                 *disrupted = kube_find(conditions, "type", "DisruptionTarget");
    json_t *digest = json_object();

    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        json_put(digest, texts[i][0], json_text(json_text_at(pod, texts[i][1])));
    json_put(digest, "gated",
             json_boolean(kube_find(json_at(pod, "spec.schedulingGates"), "name", RECORD_GATE)));
    json_put(digest, "deleted_ms", json_optional(deletion_ms(pod)));
    json_put(digest, "cards",
             json_text(kube_text_of(json_at(pod, "metadata.annotations"), ANNOTATION_CARDS)));
    if (text_equal(json_text_at(scheduled, "reason"), "Unschedulable"))
        json_put(digest, "unschedulable", json_text(json_text_at(scheduled, "message")));
    if (text_equal(json_text_at(disrupted, "status"), "True"))
        json_put(digest, "disruption",
                 json_pack("{ss ss}", "reason", json_text_at(disrupted, "reason"), "message",
                           json_text_at(disrupted, "message")));
    json_put(digest, "resources",
             digest_resources(json_at(
                 kube_find(json_at(pod, "spec.containers"), "name", MAIN_CONTAINER), "resources")));
    json_put(digest, "init",
             digest_container(
                 kube_find(json_at(status, "initContainerStatuses"), "name", INIT_CONTAINER)));
    json_put(
        digest, "main",
        digest_container(kube_find(json_at(status, "containerStatuses"), "name", MAIN_CONTAINER)));
    json_put(digest, "blocker", digest_container(find_blocker(status)));
    return digest;
}

json_t *digest_service(const json_t *service)
{
    const json_t *ingress = json_array_get(json_at(service, "status.loadBalancer.ingress"), 0),
                 *port;
    json_t *ports = json_array();
    size_t i;

    json_array_foreach(json_at(service, "spec.ports"), i, port)
        json_array_append_new(ports,
                              json_pack("{sI so}", "port", (json_int_t)json_int_at(port, "port"),
                                        "node_port", json_optional(json_int_at(port, "nodePort"))));
    return json_pack(
        "{ss so sI ss ss ss so}", "uid", json_text_at(service, "metadata.uid"), "deleted_ms",
        json_optional(deletion_ms(service)), "workload",
        (json_int_t)strtoll(kube_text_of(json_at(service, "metadata.labels"), LABEL_WORKLOAD), NULL,
                            10),
        "type", json_text_at(service, "spec.type"), "cluster_ip",
        json_text_at(service, "spec.clusterIP"), "address",
        json_text_at(ingress, json_at(ingress, "ip") ? "ip" : "hostname"), "ports", ports);
}
