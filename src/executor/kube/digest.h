/* What we keep of the cluster's objects. It is small, and leaves out all that changes without
 * meaning anything, such as heartbeats. */
#pragma once

#include "base/json.h"

/* {"labels", "taints", "ready", "cordoned", "gpus_present", "offers"}. Offers are whole numbers by
 * resource, CPU in thousandths. */
json_t *digest_node(const json_t *node);

/* {"node", "daemon", "requests"}, or NULL for a pod that holds nothing. */
json_t *digest_foreign_pod(const json_t *pod);

/* {"uid", "node", "phase", "reason", "message", "ip", "host_ip", "class", "gated", "deleted_ms",
 * "cards", "unschedulable", "disruption", "resources"}, and the containers "init", "main" and
 * "blocker", which is the first that has yet to succeed. Each is {"name", "image", "id", "state",
 * "reason", "message", "exit_code", "started_ms", "finished_ms"}. */
json_t *digest_own_pod(const json_t *pod);

/* {"uid", "deleted_ms", "workload", "type", "cluster_ip", "address", "ports": [{"port",
 * "node_port"}]} */
json_t *digest_service(const json_t *service);

/* A container's "requests" and "limits" of CPU and memory, as numbers. */
json_t *digest_resources(const json_t *resources);

/* Our pods are made with this scheduling gate, which we remove once they are on record. */
#define RECORD_GATE "gpuslice/unrecorded"
