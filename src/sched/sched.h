/* Questions about one request and the nodes. The queue, which decides, is in scheduler.h. None of
 * this does I/O or reads a clock. */
#pragma once

#include "model/cluster.h"

/* Refuses what would not fit even if nothing were booked, and fills in unstated CPU and memory
 * requests. */
int sched_admit(const struct cluster *cluster, struct resources *resources, struct error *err);

/* For a request that was admitted: refuses it if selectors and taints leave it too few nodes. */
int sched_check_allowed(const struct cluster *cluster, const struct resources *resources,
                        struct error *err);

/* For a request that the packer turned down: adds a sentence with numbers, and returns the reason
 * as one word. */
const char *sched_explain(const struct cluster *cluster, const struct resources *resources,
                          struct buf *message);

/* Gives a placed member the spec's ports, without booking them. Returns 0, or the port that is
 * taken on its node: -1 if any would have done. */
int sched_place_ports(const struct cluster *cluster, const struct spec *spec,
                      struct member *member);

/* What a running member would have with these resources, on the same GPUs. Its own bookings must be
 * released first. A refusal says what stands in the way. */
int sched_resize(const struct cluster *cluster, const struct member *member,
                 const struct resources *resources, struct member *ret_member, struct error *err);

/* The smallest cap that the request could get on this cluster, in MiB, or UNSET. */
int64_t sched_smallest_cap_mib(const struct cluster *cluster, const struct gpu_request *request);
