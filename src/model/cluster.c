#include "model/cluster.h"

#include "base/hash.h"
#include "model/gpu_model.h"

#include <stdio.h>

void gpu_derive(struct gpu *gpu)
{
    snprintf(gpu->model, sizeof(gpu->model), "%.*s", (int)sizeof(gpu->model) - 1,
             gpu_model_of_card(gpu->name, gpu->total_mib).text);
    gpu->usable_mib =
        max_i64(0, gpu->total_mib - gpu->reserved_mib - (gpu->display ? DISPLAY_ALLOWANCE_MIB : 0));
}

json_t *gpu_to_json(const struct gpu *gpu)
{
    json_t *document = json_object();

    json_put(document, "index", json_integer(gpu->index));
    json_put(document, "uuid", json_text(gpu->uuid));
    json_put(document, "minor", json_optional(gpu->minor));
    json_put(document, "model", json_text(gpu->model));
    json_put(document, "name", json_text(gpu->name));
    json_put(document, "total_mib", json_integer(gpu->total_mib));
    json_put(document, "reserved_mib", json_integer(gpu->reserved_mib));
    json_put(document, "usable_mib", json_integer(gpu->usable_mib));
    json_put(document, "booked_mib", json_integer(gpu->booked_mib));
    json_put(document, "used_mib", json_optional(gpu->used_mib));
    json_put(document, "utilization", json_optional(gpu->utilization));
    json_put(document, "lent_mib", json_integer(gpu->lent_mib));
    json_put(document, "foreign_mib", json_integer(gpu->foreign_mib));
    json_put(document, "foreign_compute", json_integer(gpu->n_foreign_compute));
    json_put(document, "foreign_processes",
             gpu->foreign_processes ? json_incref(gpu->foreign_processes) : json_array());
    json_put(document, "workloads", json_integer(gpu->n_bookings));
    json_put(document, "display", json_boolean(gpu->display));
    json_put(document, "mig", json_boolean(gpu->mig));
    json_put(document, "exclusive", json_boolean(gpu->exclusive));
    json_put(document, "partitions",
             gpu->partitions ? mig_card_to_json(gpu->partitions) : json_null());
    json_put(document, "excluded", json_boolean(gpu->excluded));
    json_put(document, "problem", json_text(gpu->problem));
    return document;
}

/* Sums and percentages of these cannot overflow, whatever was reported. */
static int64_t mib_at(const json_t *document, const char *key)
{
    return max_i64(UNSET, min_i64(json_int_at(document, key), INT32_MAX));
}

struct gpu gpu_from_json(const json_t *document)
{
    struct gpu gpu = {.index = (int)json_int_at(document, "index"),
                      .minor = (int)json_int_at(document, "minor"),
                      .total_mib = mib_at(document, "total_mib"),
                      .reserved_mib = mib_at(document, "reserved_mib"),
                      .used_mib = mib_at(document, "used_mib"),
                      .utilization = json_int_at(document, "utilization"),
                      .lent_mib = mib_at(document, "lent_mib"),
                      .foreign_mib = max_i64(0, mib_at(document, "foreign_mib")),
                      .n_foreign_compute =
                          (int)max_i64(0, json_int_at(document, "foreign_compute")),
                      .foreign_processes = json_incref(json_at(document, "foreign_processes")),
                      .display = json_flag_at(document, "display"),
                      .mig = json_flag_at(document, "mig"),
                      .exclusive = json_flag_at(document, "exclusive")};

    snprintf(gpu.uuid, sizeof(gpu.uuid), "%s", json_text_at(document, "uuid"));
    snprintf(gpu.name, sizeof(gpu.name), "%s", json_text_at(document, "name"));
    snprintf(gpu.problem, sizeof(gpu.problem), "%s", json_text_at(document, "problem"));
    if (json_at(document, "partitions.profiles"))
        gpu.partitions = mig_card_from_json(json_at(document, "partitions"));
    gpu_derive(&gpu);
    return gpu;
}

void gpu_clear(struct gpu *gpu)
{
    free(take_ptr(&gpu->partitions));
    json_decref(take_ptr(&gpu->foreign_processes));
}

json_t *node_to_json(const struct node *node)
{
    json_t *document = json_object(), *gpus = json_array();

    for (size_t i = 0; i < node->n_gpus; i++)
        json_array_append_new(gpus, gpu_to_json(&node->gpus[i]));
    json_put(document, "name", json_text(node->name));
    json_put(document, "simulated", json_boolean(node->simulated));
    json_put(document, "cpu.total_millis", json_integer(node->cpu_millis));
    json_put(document, "cpu.booked_millis", json_integer(node->booked_cpu_millis));
    json_put(document, "memory.total_bytes", json_integer(node->memory_bytes));
    json_put(document, "memory.booked_bytes", json_integer(node->booked_memory_bytes));
    json_put(document, "disk.total_bytes", json_integer(node->disk_bytes));
    json_put(document, "disk.booked_bytes", json_integer(node->booked_disk_bytes));
    json_put(document, "driver_version", json_text(node->driver_version));
    json_put(document, "gpu_problem", json_text(node->gpu_problem));
    json_put(document, "labels", node->labels ? json_copy(node->labels) : json_object());
    json_put(document, "taints", json_from_strv(&node->taints));
    json_put(document, "gpus", gpus);
    json_put(document, "autoscaled", json_boolean(node->autoscaled));
    json_put(document, "extended", json_object());
    for (const struct stock *stock = node->stocks; stock < node->stocks + node->n_stocks; stock++)
        json_object_set_new(json_at(document, "extended"), stock->has.name,
                            json_pack("{sI sI}", "total", (json_int_t)stock->has.count, "booked",
                                      (json_int_t)stock->booked));
    return document;
}

void node_clear(struct node *node)
{
    for (size_t i = 0; i < node->n_gpus; i++)
        gpu_clear(&node->gpus[i]);
    free(node->name);
    free(node->driver_version);
    free(node->gpu_problem);
    free(node->gpus);
    json_decref(node->labels);
    strv_clear(&node->taints);
    free(node->booked_ports);
    free(node->stocks);
    *node = (struct node){0};
}

bool cluster_is_simulated(const struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->n_nodes; i++)
        if (cluster->nodes[i].simulated)
            return true;
    return false;
}

static struct node **name_slot(const struct cluster *cluster, const char *name)
{
    for (size_t at = hash_text(0, name);; at++) {
        struct node **slot = &cluster->by_name[at & (cluster->n_name_slots - 1)];

        if (!*slot || text_equal((*slot)->name, name))
            return slot;
    }
}

struct node *cluster_node(const struct cluster *cluster, const char *name)
{
    if (cluster->by_name) {
        struct node *named = *name_slot(cluster, name), *local = cluster->first_local;

        return named && (!local || named < local) ? named : local;
    }
    for (size_t i = 0; i < cluster->n_nodes; i++)
        if (cluster->nodes[i].local || text_equal(cluster->nodes[i].name, name))
            return &cluster->nodes[i];
    return NULL;
}

struct gpu *node_gpu(const struct node *node, const char *uuid)
{
    for (size_t i = 0; i < node->n_gpus; i++)
        if (text_equal(node->gpus[i].uuid, uuid))
            return &node->gpus[i];
    return NULL;
}

struct stock *node_stock(const struct node *node, const char *name)
{
    for (size_t i = 0; i < node->n_stocks; i++)
        if (text_equal(node->stocks[i].has.name, name))
            return &node->stocks[i];
    return NULL;
}

/* A card keeps its index unless the hardware changes. */
static struct gpu *booked_gpu(const struct node *node, const struct booking *booking)
{
    size_t index = (size_t)booking->index;

    if (index < node->n_gpus && text_equal(node->gpus[index].uuid, booking->uuid))
        return &node->gpus[index];
    return node_gpu(node, booking->uuid);
}

static void count_booking(struct gpu *gpu, const struct booking *booking, int sign)
{
    /* A whole card stays whole, even if its usable size has grown since. */
    bool whole_card = booking->whole && !booking->mig_profile[0];

    gpu->booked_mib += sign * (whole_card ? gpu->usable_mib : booking->request_mib);
    gpu->n_bookings += sign;
    if (gpu->partitions && booking->mig_profile[0])
        mig_card_count(gpu->partitions, booking, sign);
}

bool node_has_booked_port(const struct node *node, int port)
{
    for (size_t i = 0; i < node->n_booked_ports; i++)
        if (node->booked_ports[i] == port)
            return true;
    return false;
}

static void count_port(struct node *node, int port, int sign)
{
    if (sign > 0) {
        node->booked_ports =
            xreallocarray(node->booked_ports, node->n_booked_ports + 1, sizeof(int));
        node->booked_ports[node->n_booked_ports++] = port;
        node->port_cursor++;
        return;
    }
    for (size_t i = 0; i < node->n_booked_ports; i++) {
        if (node->booked_ports[i] == port) {
            node->booked_ports[i] = node->booked_ports[--node->n_booked_ports];
            return;
        }
    }
}

void node_count(struct node *node, const struct member *member, int sign)
{
    node->booked_cpu_millis += sign * member->cpu_millis;
    node->booked_memory_bytes += sign * member->memory_bytes;
    node->booked_disk_bytes += sign * member->disk_bytes;
    node->n_pods += sign;
    for (size_t i = 0; i < member->extended.count; i++) {
        struct extended part = extended_parse(member->extended.items[i]);
        struct stock *stock = node_stock(node, part.name);

        if (stock)
            stock->booked += sign * part.count;
    }
    for (const struct port *port = member->ports;
         !node->has_pods && port < member->ports + member->n_ports; port++) {
        count_port(node, port->host, sign);
        if (!member->own_network && port->job != port->host)
            count_port(node, port->job, sign);
    }
    for (size_t i = 0; i < member->n_gpus; i++) {
        struct gpu *gpu = booked_gpu(node, &member->gpus[i]);

        if (gpu)
            count_booking(gpu, &member->gpus[i], sign);
    }
}

void cluster_count(struct cluster *cluster, const struct member *member, int sign)
{
    struct node *node = cluster_node(cluster, member->node);

    if (!node)
        return;
    node_count(node, member, sign);
    if (cluster->journal)
        journal_note(cluster->journal, (size_t)(node - cluster->nodes));
}

void cluster_touch(struct cluster *cluster)
{
    journal_drop(cluster->journal);
    free(cluster->by_name);
    cluster->journal = journal_new(cluster->n_nodes);
    cluster->n_name_slots = hash_slots_for(cluster->n_nodes);
    cluster->by_name = xcalloc(cluster->n_name_slots, sizeof(*cluster->by_name));
    cluster->first_local = NULL;
    for (size_t i = cluster->n_nodes; i-- > 0;) {
        *name_slot(cluster, cluster->nodes[i].name) = &cluster->nodes[i];
        if (cluster->nodes[i].local)
            cluster->first_local = &cluster->nodes[i];
    }
}

static void count_attempt(struct cluster *cluster, const struct attempt *attempt, int sign)
{
    for (size_t rank = 0; rank < attempt->n_members; rank++)
        cluster_count(cluster, &attempt->members[rank], sign);
}

void cluster_book(struct cluster *cluster, const struct attempt *attempt)
{
    count_attempt(cluster, attempt, 1);
}

void cluster_release(struct cluster *cluster, const struct attempt *attempt)
{
    count_attempt(cluster, attempt, -1);
}

void cluster_clear(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->n_nodes; i++)
        node_clear(&cluster->nodes[i]);
    free(cluster->nodes);
    free(cluster->by_name);
    journal_drop(cluster->journal);
    *cluster = (struct cluster){0};
}
