/* What admins say of the nodes: labels, taints, and the GPUs to leave alone. */
#include "control/private.h"
#include "model/gpu_model.h"
#include "model/label.h"

#include <inttypes.h>

#define KIND "node"

/* This machine's marks stay with it if its host name changes. */
static const char *key_of(const struct node *node)
{
    return node->local ? "." : node->name;
}

int control_load_nodes(struct control *control, struct error *err)
{
    control->node_marks = json_object();
    return store_load_documents(control->store, KIND, control->node_marks, err);
}

/* The labels that a kubelet and NVIDIA's feature discovery would give it. */
static json_t *own_labels(const struct node *node)
{
    json_t *labels = json_pack("{so ss}", "kubernetes.io/hostname", json_text(node->name),
                               "kubernetes.io/os", "linux");

    if (!node->n_gpus)
        return labels;

    struct word product = gpu_model_label(node->gpus[0].name);

    json_object_set_new(labels, "nvidia.com/gpu.product", json_text(product.text));
    json_object_set_new(labels, "nvidia.com/gpu.count", json_textf("%zu", node->n_gpus));
    json_object_set_new(labels, "nvidia.com/gpu.memory",
                        json_textf("%" PRId64, node->gpus[0].total_mib));
    return labels;
}

static void mark(const struct control *control, struct node *node, const json_t *marks)
{
    for (struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
        gpu->excluded = json_object_get(control->excluded_gpus, gpu->uuid);
    if (node->has_pods)
        return;
    json_decref(node->labels);
    node->labels = own_labels(node);
    json_object_update(node->labels, json_at(marks, "labels"));
    strv_clear(&node->taints);
    json_to_strv(json_at(marks, "taints"), &node->taints);
}

void control_mark_nodes(struct control *control)
{
    for (struct node *node = control->cluster.nodes;
         node < control->cluster.nodes + control->cluster.n_nodes; node++)
        mark(control, node, json_object_get(control->node_marks, key_of(node)));
    scheduler_note_nodes(control->scheduler);
}

static int change_labels(json_t *labels, const json_t *changes, struct error *err)
{
    const char *key;
    json_t *value;

    if (changes && !json_is_object(changes))
        return error_invalid(err, "labels: expected an object.");
    json_object_foreach((json_t *)changes, key, value) {
        if (json_is_null(value) && json_object_del(labels, key) < 0)
            return error_invalid(err, "nobody has given the node a label \"%.100s\".", key);
        if (json_is_null(value))
            continue;
        if (!json_is_string(value))
            return error_invalid(err, "labels: expected strings, and null to remove one.");
        if (label_check_key(key, err) < 0 || label_check_value(json_string_value(value), err) < 0)
            return error_result(err);
        json_object_set(labels, key, value);
    }
    return json_object_size(labels) > MAX_SELECTORS
               ? error_invalid(err, "a node has at most %d labels.", MAX_SELECTORS)
               : 0;
}

/* A taint is known by its key and effect. Returns whether there was any such. */
static bool remove_taints(struct strv *taints, const struct taint *pattern)
{
    size_t before = taints->count;
    struct error ignored;

    for (size_t i = taints->count; i--;) {
        struct taint taint;

        if (taint_parse(taints->items[i], &taint, &ignored) == 0 &&
            text_equal(taint.key, pattern->key) &&
            (pattern->effect == TAINT_ANY_EFFECT || pattern->effect == taint.effect))
            strv_remove(taints, taints->items[i]);
    }
    return taints->count < before;
}

static int change_taints(struct strv *taints, const json_t *document, struct error *err)
{
    const json_t *additions = json_at(document, "add_taints"),
                 *removals = json_at(document, "remove_taints");
    auto_strv struct strv added = {0}, removed = {0};
    struct taint taint;

    if ((additions && !json_to_strv(additions, &added)) ||
        (removals && !json_to_strv(removals, &removed)))
        return error_invalid(err, "add_taints and remove_taints are lists of strings.");
    for (size_t i = 0; i < removed.count; i++) {
        if (toleration_parse(removed.items[i], &taint, err) < 0)
            return error_prefix(err, "%.200s: ", removed.items[i]);
        if (!remove_taints(taints, &taint))
            return error_invalid(err, "the node has no taint %.200s.", removed.items[i]);
    }
    for (size_t i = 0; i < added.count; i++) {
        if (taint_parse(added.items[i], &taint, err) < 0)
            return error_prefix(err, "%.200s: ", added.items[i]);
        remove_taints(taints, &taint);
        strv_add(taints, added.items[i]);
        if (taints->count > MAX_SELECTORS)
            return error_invalid(err, "a node has at most %d taints.", MAX_SELECTORS);
    }
    return 0;
}

static int read_marks(const json_t *before, const json_t *document, json_t **ret_marks,
                      struct error *err)
{
    auto_json json_t *labels = json_object();
    auto_strv struct strv taints = {0};
    size_t n_known = !!json_at(document, "labels") + !!json_at(document, "add_taints") +
                     !!json_at(document, "remove_taints");

    if (!n_known || n_known != json_object_size(document))
        return error_invalid(err, "a change to a node has labels, add_taints or remove_taints.");
    json_object_update(labels, json_at(before, "labels"));
    json_to_strv(json_at(before, "taints"), &taints);
    if (change_labels(labels, json_at(document, "labels"), err) < 0 ||
        change_taints(&taints, document, err) < 0)
        return error_result(err);
    *ret_marks = json_pack("{sO so}", "labels", labels, "taints", json_from_strv(&taints));
    return 0;
}

/* The NoExecute taint that a running workload has to leave the node for, or NULL. */
static const char *taint_against(const struct control *control, const struct node *node,
                                 const struct strv *taints, const struct workload *workload)
{
    const struct attempt *attempt = workload_attempt(workload);

    for (size_t rank = 0; workload_is_placed(workload) && !workload_is_stopping(workload) &&
                          rank < attempt->n_members;
         rank++)
        if (cluster_node(&control->cluster, attempt->members[rank].node) == node)
            return taint_untolerated(taints, &workload->spec.resources.tolerations,
                                     TAINT_NO_EXECUTE);
    return NULL;
}

static int evict(struct control *control, const struct node *node, const json_t *workloads,
                 struct error *err)
{
    for (size_t i = 0; i < json_array_size(workloads); i++) {
        struct live *live = live_find(control, json_int_at(json_array_get(workloads, i), "id"));
        auto_free char *message =
            xasprintf("It had to leave %s, which was given the taint %s.", node->name,
                      taint_against(control, node, &node->taints, live->workload));

        live_preempt(control, live, message);
    }
    return control_settle(control, err);
}

static struct node *find_node(const struct cluster *cluster, const char *name, struct error *err)
{
    for (size_t i = 0; i < cluster->n_nodes; i++)
        if (text_equal(cluster->nodes[i].name, name))
            return &cluster->nodes[i];
    if (cluster->n_nodes == 1)
        error_set(err, true, ENOENT, "there is no node \"%.100s\". This one is called %s.", name,
                  cluster->nodes->name);
    else
        error_set(err, true, ENOENT, "there is no node \"%.100s\". See: gpuslice node list", name);
    return NULL;
}

int control_change_node(struct control *control, const struct change_request *request,
                        json_t **ret_node, struct error *err)
{
    struct node *node = find_node(&control->cluster, request->name, err);
    auto_json json_t *marks = NULL, *exposed = json_array();
    auto_strv struct strv taints = {0};

    if (node && node->has_pods)
        return error_invalid(err, "a cluster's nodes have their labels and taints from Kubernetes. "
                                  "Change them with kubectl label and kubectl taint.");
    if (!node || read_marks(json_object_get(control->node_marks, key_of(node)), request->document,
                            &marks, err) < 0)
        return error_result(err);
    json_to_strv(json_at(marks, "taints"), &taints);
    for (size_t i = 0; i < control->n_live; i++)
        if (taint_against(control, node, &taints, control->live[i]->workload))
            json_array_append_new(exposed, control_to_json(control, control->live[i]->workload));
    if (control_ask_consent(request, exposed, "stop these running jobs, and queue them again",
                            err) < 0)
        return error_result(err);
    if (!request->dry_run) {
        if (store_save_document(control->store, KIND, key_of(node), marks, err) < 0)
            return error_result(err);
        json_object_set(control->node_marks, key_of(node), marks);
        control_mark_nodes(control);
        if (evict(control, node, exposed, err) < 0)
            return error_result(err);
    }
    *ret_node = node_to_json(node);
    json_put(*ret_node, "exposed", take_ptr(&exposed));
    return 0;
}
