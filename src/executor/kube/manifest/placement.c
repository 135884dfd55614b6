/* Where a pod may run: its node, or failing that its kind of node. */
#include "executor/kube/manifest/private.h"
#include "model/gpu_model.h"
#include "model/label.h"

const json_t *manifest_node(const struct site *site, const char *node)
{
    const struct pool *pool = kube_options_pool_of(site->options, node);

    return pool ? pool->node : node ? json_object_get(site->nodes, node) : NULL;
}

void manifest_use_gpu_runtime(json_t *pod, const struct site *site)
{
    if (site->options->runtime_class)
        json_put(pod, "spec.runtimeClassName", json_string(site->options->runtime_class));
}

static void add_toleration(json_t *pod, const char *text)
{
    struct taint taint;
    struct error ignored;

    if (toleration_parse(text, &taint, &ignored) == 0)
        manifest_append(pod, "spec.tolerations",
                        json_pack("{ss* ss ss* ss*}", "key", taint.key[0] ? taint.key : NULL,
                                  "operator", taint.any_value ? "Exists" : "Equal", "value",
                                  taint.any_value ? NULL : taint.value, "effect",
                                  taint.effect ? taint_effect_name(taint.effect) : NULL));
}

static void add_if_model(struct strv *products, const char *models, const char *product,
                         int64_t total_mib)
{
    auto_strv struct strv wanted = strv_split(models, "|");

    for (size_t i = 0; i < wanted.count && *product && !strv_contains(products, product); i++)
        if (gpu_model_matches(wanted.items[i], product, total_mib))
            strv_add(products, product);
}

/* As feature discovery names them: those of the cluster, or where it has none, of the catalog. */
static struct strv products_of(const struct site *site, const char *models)
{
    struct strv products = {0};
    const char *name;
    json_t *node;

    json_object_foreach((json_t *)site->nodes, name, node)
        add_if_model(&products, models, kube_text_of(json_at(node, "labels"), PRODUCT_LABEL),
                     strtoll(kube_text_of(json_at(node, "labels"), MEMORY_LABEL), NULL, 10));
    for (size_t i = 0, n_found = products.count; i < CATALOG_N_MODELS && !n_found; i++) {
        struct word product = gpu_model_label(catalog_models[i].nvml_name);

        add_if_model(&products, models, product.text, catalog_models[i].total_mib);
    }
    return products;
}

static void require_model(json_t *term, const struct site *site, const char *models,
                          const char *node)
{
    const char *own = kube_text_of(json_at(manifest_node(site, node), "labels"), PRODUCT_LABEL);
    auto_strv struct strv products = node ? strv_split(own, "") : products_of(site, models);

    if (products.count)
        manifest_append(term, "matchExpressions",
                        json_pack("{ss ss so}", "key", PRODUCT_LABEL, "operator", "In", "values",
                                  json_from_strv(&products)));
}

void manifest_place(json_t *pod, const struct site *site, const struct resources *resources,
                    const char *node)
{
    const struct pool *pool = kube_options_pool_of(site->options, node);
    auto_json json_t *term = json_object();

    for (size_t i = 0; i < resources->tolerations.count; i++)
        add_toleration(pod, resources->tolerations.items[i]);
    if (resources->gpu.count > 0)
        add_toleration(pod, GPU_TAINT);
    /* The rest has been checked against the pool, and an autoscaler may know only these labels. */
    if (pool) {
        json_put(pod, "spec.nodeSelector", json_copy(pool->labels));
        return;
    }
    if (resources->node_selectors.count)
        json_put(term, "matchExpressions", json_array());
    for (size_t i = 0; i < resources->node_selectors.count; i++)
        selector_add_expressions(resources->node_selectors.items[i],
                                 json_at(term, "matchExpressions"));
    if (resources->gpu.model)
        require_model(term, site, resources->gpu.model, node);
    if (node)
        manifest_append(
            term, "matchFields",
            json_pack("{ss ss s[s]}", "key", "metadata.name", "operator", "In", "values", node));
    if (json_object_size(term))
        manifest_append(pod,
                        "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution."
                        "nodeSelectorTerms",
                        take_ptr(&term));
}
