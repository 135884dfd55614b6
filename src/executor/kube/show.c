/* A workload's side of the cluster: what it needs to run there, and what there is to show of it. */
#include "executor/kube/private.h"

#define MEANS_KUBELET "the kubelet"
#define EXAMPLE_IMAGE "gpuslice:" GPUSLICE_VERSION

void kube_complete(struct executor *executor, struct spec *spec)
{
    const struct kube_options *options = &kube_of(executor)->options;

    if (!spec->image)
        spec->image = xstrdup(options->default_image ? options->default_image : options->image);
    /* A terminal can only be attached to once it runs, and a job must lose none of its output. */
    if (spec->type != TYPE_WORKSPACE || !spec->terminal.input)
        spec->terminal = spec_empty().terminal;
    spec->separate_stderr = false;
}

int kube_admit(struct executor *executor, const struct workload *workload, struct error *err)
{
    const struct kube_options *options = &kube_of(executor)->options;

    if (workload_is_task(workload) && !options->server_url)
        return error_invalid(err, "a task has to reach the server from its pod. An admin can start "
                                  "the server with --listen, and set server_url.");
    return manifest_check(options, &workload->spec, err);
}

json_t *kube_means(struct executor *executor, const struct workload *workload)
{
    (void)executor, (void)workload;
    return json_pack("{ss ss ss ss ss}", "cpu", MEANS_KUBELET, "memory", MEANS_KUBELET, "disk",
                     MEANS_KUBELET, "shm", MEANS_KUBELET, "devices", "the container runtime");
}

void kube_warn(struct executor *executor, const struct workload *workload, json_t *warnings)
{
    const struct kube *kube = kube_of(executor);
    const struct spec *spec = &workload->spec;
    const struct gpu_request *gpu = &spec->resources.gpu;
    bool borrows = gpu->portion.limit > gpu->portion.request ||
                   gpu->memory_bytes.limit > gpu->memory_bytes.request;
    bool needs_readings = spec->auto_size || spec->idle_timeout_ms != UNSET ||
                          spec->alert_utilization_low != UNSET || spec->alert_memory_high != UNSET;

    if (kube->client.trouble[0])
        json_array_append_new(warnings, json_textf("It starts once the cluster answers again: %s",
                                                   kube->client.trouble));
    if ((borrows || needs_readings) && (!kube->options.image || kube->warden_refused))
        json_array_append_new(warnings, json_text("This cluster has no wardens, so nothing is "
                                                  "measured or lent. See: gpuslice doctor"));
}

static json_t *url_of(const struct object *service, const json_t *port, const struct pod *first)
{
    const char *address = json_text_at(service->seen, "address"),
               *node = json_text_at(first->seen, "host_ip");
    bool by_node = !*address && *node && json_int_at(port, "node_port") > 0;
    auto_free char *host = *address || by_node
                               ? xstrdup(by_node ? node : address)
                               : xasprintf("%s.%s.svc", service->name, service->namespace);

    return json_textf(strchr(host, ':') ? "http://[%s]:%" PRId64 "/" : "http://%s:%" PRId64 "/",
                      host, json_int_at(port, by_node ? "node_port" : "port"));
}

static void describe_service(const struct run *run, json_t *document)
{
    const struct object *service = run->service;
    json_t *shown = json_pack("{ss}", "name", service->name), *port;
    size_t i;

    json_object_update(shown, service->seen);
    json_object_del(shown, "uid");
    json_object_del(shown, "workload");
    json_object_del(shown, "deleted_ms");
    json_put(document, "kubernetes.service", shown);
    json_array_foreach(json_at(service->seen, "ports"), i, port)
        json_array_append_new(json_at(document, "urls"), url_of(service, port, run->pods));
    json_put(document, "url", json_incref(json_array_get(json_at(document, "urls"), 0)));
}

void kube_describe(struct executor *executor, const struct workload *workload, json_t *document)
{
    const struct kube *kube = kube_of(executor);
    const struct run *run = workload_is_placed(workload) ? run_find(kube, workload->id) : NULL;
    json_t *pods = json_array();

    json_put(document, "kubernetes",
             json_pack("{ss so sn}", "namespace",
                       kube_options_namespace(&kube->options, workload->spec.project), "pods", pods,
                       "service"));
    json_put(document, "url", json_null());
    json_put(document, "urls", json_array());
    if (!run)
        return;
    json_put(document, "kubernetes.namespace", json_string(run->pods->object->namespace));
    RUN_FOR_EACH(pod, run) {
        auto_strv struct strv cards = strv_split(pod_cards(pod->seen), ",");

        json_array_append_new(pods, json_pack("{ss ss ss so}", "name", pod->object->name, "node",
                                              json_text_at(pod->seen, "node"), "ip",
                                              json_text_at(pod->seen, "ip"), "gpu_uuids",
                                              json_from_strv(&cards)));
    }
    if (run->service && run->service->exists)
        describe_service(run, document);
}

static json_t *export_running(const struct run *run)
{
    const struct site site = kube_site(run->kube);
    auto_free struct whereabouts *where = xcalloc(run_size(run), sizeof(*where));
    auto_strv struct strv kept = {0};

    RUN_FOR_EACH(pod, run) {
        struct buf cards = {0};

        where[pod->rank] = start_whereabouts(pod, &cards);
        strv_take(&kept, buf_take(&cards));
    }
    return manifest_all(&site, &run->order, where);
}

/* Without the server's mark, or it would delete them as its own orphans if somebody applied them.
 */
static json_t *disown(json_t *manifests)
{
    json_t *manifest;
    size_t i;

    json_array_foreach(manifests, i, manifest) {
        json_object_del(json_at(manifest, "metadata.labels"), LABEL_SERVER);
        json_object_del(json_at(manifest, "spec.selector"), LABEL_SERVER);
    }
    return manifests;
}

static json_t *export_unplaced(const struct site *site, const struct workload *workload)
{
    struct order order = order_of(workload, false);

    if (!order.spec.image)
        order.spec.image = xstrdup("<an image with its program>");

    json_t *manifests = manifest_all(site, &order, NULL);

    order_clear(&order);
    return manifests;
}

json_t *kube_export(struct executor *executor, const struct workload *workload)
{
    const struct kube *kube = kube_of(executor);
    const struct run *run = run_find(kube, workload->id);
    const struct site site = kube_site(kube);

    return disown(run ? export_running(run) : export_unplaced(&site, workload));
}

json_t *kube_export_without_cluster(const struct workload *workload)
{
    bool shares = order_shares_gpus(&(struct order){.spec = workload->spec});
    const struct kube_options options = {.namespace = "default",
                                         .helper_namespace = "default",
                                         .image = shares ? EXAMPLE_IMAGE : NULL,
                                         .runtime_class = shares ? "nvidia" : NULL};

    return export_unplaced(&(struct site){&options}, workload);
}
