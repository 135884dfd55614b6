/* From a workload to an order, and to all of its manifests. */
#include "executor/kube/manifest/private.h"

static struct member unplaced_member(const struct spec *spec)
{
    struct member member = {.n_ports = min_i64((int64_t)spec->ports.count, MAX_PORTS)};
    struct error ignored;

    for (size_t i = 0; i < member.n_ports; i++) {
        struct port *port = &member.ports[i];

        port_parse(spec->ports.items[i], port, NULL, &ignored);
        port->host = port->host ? port->host : PORT_FIRST_CHOSEN + (int)i;
        port->job = port->job ? port->job : port->host;
    }
    return member;
}

struct order order_of(const struct workload *workload, bool placed)
{
    const struct attempt *attempt = placed ? workload_attempt(workload) : NULL;
    size_t count =
        attempt ? attempt->n_members : (size_t)resources_nodes(&workload->spec.resources);
    struct order order = {workload->id,
                          (int64_t)workload->n_attempts + !attempt,
                          workload->array_index,
                          attempt ? attempt->placed_ms : 0,
                          xstrdup(workload->owner),
                          xstrdup(workload->token),
                          spec_copy(&workload->spec),
                          {.members = xcalloc(count, sizeof(struct member)), count}};

    for (size_t rank = 0; rank < count; rank++)
        order.attempt.members[rank] =
            attempt ? member_copy(&attempt->members[rank]) : unplaced_member(&workload->spec);
    return order;
}

void order_clear(struct order *order)
{
    free(order->owner);
    free(order->token);
    spec_clear(&order->spec);
    attempt_clear(&order->attempt);
}

static bool all_utf8(const struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (!text_is_utf8(list->items[i]))
            return false;
    return true;
}

int manifest_check(const struct kube_options *options, const struct spec *spec, struct error *err)
{
    if (!spec->image)
        return error_invalid(err, "on Kubernetes a job needs an image. Give one with --image, or "
                                  "ask an admin for a default.");
    if (spec->snapshot)
        return error_invalid(err,
                             "--snapshot does not work on Kubernetes. Put the code in the image or "
                             "on a volume, or use a pipeline, which brings its code along.");
    if (!all_utf8(&spec->command) || !all_utf8(&spec->env) || !all_utf8(&spec->volumes) ||
        (spec->working_dir && !text_is_utf8(spec->working_dir)))
        return error_invalid(
            err, "on Kubernetes, a command, its variables and its paths must be UTF-8.");
    return environment_check(spec, err) < 0 ? error_result(err) : volumes_check(options, spec, err);
}

json_t *manifest_all(const struct site *site, const struct order *order,
                     const struct whereabouts *of_each_rank)
{
    struct order public = *order;
    json_t *all = json_array();

    public.token = NULL;
    for (size_t rank = 0; rank < order->attempt.n_members; rank++) {
        const struct member *member = &order->attempt.members[rank];

        for (size_t i = 0; order_shares_gpus(order) && i < (size_t)order->spec.resources.gpu.count;
             i++) {
            const struct booking unplaced = {.index =
                                                 (int)(rank * order->spec.resources.gpu.count + i)};

            json_array_append_new(
                all, manifest_reservation(site, order, member,
                                          i < member->n_gpus ? &member->gpus[i] : &unplaced, NULL));
        }
        json_array_append_new(
            all, manifest_pod(site, &public, rank,
                              of_each_rank ? of_each_rank[rank] : (struct whereabouts){0}));
    }
    if (order->spec.ports.count)
        json_array_append_new(all, manifest_service(site, order));
    return all;
}
