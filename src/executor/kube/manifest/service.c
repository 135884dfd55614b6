/* The Service in front of a workload's ports, which leads to rank 0 of whichever attempt runs. */
#include "executor/kube/manifest/private.h"

#include <ctype.h>

struct word manifest_service_name(const struct order *order)
{
    return word_format("%s%s-%" PRId64, isalpha((unsigned char)*order->spec.name) ? "" : "job-",
                       manifest_stem(order->spec.name).text, order->id);
}

static json_t *service_port(const struct order *order, size_t index)
{
    const struct port *port = &order->attempt.members->ports[index];
    json_t *entry = json_pack("{so si si}", "name", json_textf("port-%d", port->host), "port",
                              port->host, "targetPort", port->job);
    struct port stated = {0};
    struct error ignored;

    port_parse(order->spec.ports.items[index], &stated, NULL, &ignored);
    if (order->spec.service_type == SERVICE_NODE_PORT && stated.host >= PORT_FIRST_CHOSEN &&
        stated.host <= PORT_LAST_CHOSEN)
        json_put(entry, "nodePort", json_integer(stated.host));
    return entry;
}

json_t *manifest_service(const struct site *site, const struct order *order)
{
    int64_t type = order->spec.service_type;
    json_t *service =
        manifest_new(site, "Service", kube_options_namespace(site->options, order->spec.project),
                     manifest_service_name(order).text, "service");

    manifest_add_workload_labels(service, order);
    json_put(service, "spec.type",
             json_string(type == SERVICE_LOAD_BALANCER ? "LoadBalancer"
                         : type == SERVICE_NODE_PORT   ? "NodePort"
                                                       : "ClusterIP"));
    json_put(service, "spec.selector",
             json_pack("{ss* so ss}", LABEL_SERVER, site->server_id, LABEL_WORKLOAD,
                       json_textf("%" PRId64, order->id), "gpuslice/rank", "0"));
    for (size_t i = 0; i < order->attempt.members->n_ports; i++)
        manifest_append(service, "spec.ports", service_port(order, i));
    return service;
}
