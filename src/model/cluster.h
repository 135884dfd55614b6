/* The machines, their GPUs, and how much of each is booked. */
#pragma once

#include "model/journal.h"
#include "model/mig_card.h"

/* Left to the desktop on a card that drives a display. */
#define DISPLAY_ALLOWANCE_MIB 1024

struct gpu {
    int index;
    char uuid[LEDGER_UUID_SIZE];
    char name[96];  /* NVML's */
    char model[64]; /* ours */
    int64_t total_mib, reserved_mib, usable_mib;
    bool display, mig;
    bool exclusive;    /* its compute mode admits one process, so it cannot be shared */
    char problem[160]; /* why it takes no work, or "" */
    int minor;         /* the N of /dev/nvidiaN, or -1 */

    bool excluded;
    struct mig_card *partitions; /* in MIG mode; may be NULL */

    /* As last sampled. Foreign processes are those that gpuslice did not start. */
    int64_t used_mib, lent_mib, foreign_mib;
    int64_t utilization; /* a percentage, or UNSET */
    int n_foreign_compute;
    json_t *foreign_processes; /* for showing; may be NULL */

    int64_t booked_mib;
    int n_bookings;
};

/* Of an extended resource. */
struct stock {
    struct extended has;
    int64_t booked;
};

struct node {
    char *name;
    bool local; /* bookings made under an earlier host name are its too */
    bool simulated;
    int64_t cpu_millis, memory_bytes;
    int64_t disk_bytes; /* for scratch space */
    bool pids_unknown;  /* NVML's pids mean nothing here, so nobody is checked from outside */
    char *driver_version;
    char *gpu_problem; /* why no GPU was found, or NULL */
    struct gpu *gpus;
    size_t n_gpus;
    json_t *labels; /* may be NULL */
    struct strv taints;

    /* On Kubernetes. */
    bool has_pods;   /* each with an address, and so with ports, of its own */
    bool autoscaled; /* it stands for a node that a pool has, or can grow */
    int64_t max_pods, n_pods;
    struct stock *stocks;
    size_t n_stocks;

    int64_t booked_cpu_millis, booked_memory_bytes, booked_disk_bytes;
    int *booked_ports;
    size_t n_booked_ports;
    unsigned port_cursor; /* where the search for any free port starts */
};

struct cluster {
    struct node *nodes;
    size_t n_nodes;

    /* cluster_touch makes these anew. A cluster without them works too, but slowly. */
    struct journal *journal;
    struct node **by_name;
    size_t n_name_slots;
    struct node *first_local;
};

/* Derives `model` and `usable_mib` from what the driver reported. */
void gpu_derive(struct gpu *gpu);
json_t *gpu_to_json(const struct gpu *gpu);

/* Reads what the driver reported, and derives the rest. */
struct gpu gpu_from_json(const json_t *document);
void gpu_clear(struct gpu *gpu);

json_t *node_to_json(const struct node *node);
void node_clear(struct node *node);

/* These give NULL for what is not there. */
struct node *cluster_node(const struct cluster *cluster, const char *name);
struct gpu *node_gpu(const struct node *node, const char *uuid);
struct stock *node_stock(const struct node *node, const char *name);

bool node_has_booked_port(const struct node *node, int port);
bool cluster_is_simulated(const struct cluster *cluster);

/* Hardware that has gone since the attempt was placed is passed over. */
void cluster_book(struct cluster *cluster, const struct attempt *attempt);
void cluster_release(struct cluster *cluster, const struct attempt *attempt);

/* The same for one member, with a sign of 1 or -1. */
void cluster_count(struct cluster *cluster, const struct member *member, int sign);

/* The same for trying something out on a node. It must be undone before the cluster is used. */
void node_count(struct node *node, const struct member *member, int sign);

/* After any change to the nodes other than a booking. */
void cluster_touch(struct cluster *cluster);

void cluster_clear(struct cluster *cluster);
