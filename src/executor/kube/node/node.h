/* The roles that gpuslice plays inside pods.
 *
 * The agent is the main process of a node's warden pod, in the node's pid namespace. It finds the
 * jobs' containers, reads what they use, and is the server to a warden. It and the warden go on
 * without the real server, which reaches it by running the relay in its pod. They speak lines of
 * JSON, in which a pod is a number and an attempt:
 *
 *     {"settings": {...}}
 *     {"watch": POD, "attempt", "init", "main", "gpus", "view_card", "workspace", "reclaim_signal"}
 *                          again whenever any of that changes; "init" and "main" are containers'
 * ids
 *     {"synced": true}     every pod has been named since the relay started
 *     {"conclude": POD}    its container has ended
 *     {"forget": POD}
 *
 * The agent says:
 *
 *     {"pod", "attempt", "host" | "gpus": [[USED_MIB, PEAK_MIB, UTILIZATION]] | "notes"}
 *     {"pod", "attempt", "outcome"}             in answer to "conclude"
 *     {"problem", "pids_unknown"}               of the warden */
#pragma once

#define DELIVER_ROLE "_deliver"
#define HOLD_ROLE "_hold"
#define AGENT_ROLE "_agent"
#define RELAY_ROLE "_relay"

/* In a job's container. The kit has the preload library and the ledger. */
#define POD_FOLDER "/gpuslice"
#define POD_SCRATCH POD_FOLDER "/scratch"
#define POD_KIT POD_FOLDER "/kit"
#define POD_PRELOAD "libgpuslice.so"
#define KIT_WATCHED "watched" /* made by the agent, once it holds the kit open */

/* In the warden's pod. */
#define AGENT_SOCKET "agent.sock"

/* {"gpus", "view_card", "loan_wait_ms", "patience_ms"} */
#define GRANT_VARIABLE "GPUSLICE_GRANT"

/* As an init container: says in its termination message which GPUs the pod got, as UUIDs joined by
 * commas. With a grant, it also fills the kit, and waits for the agent. */
int deliver_main(void);

/* Does nothing, until it is told to stop. */
int hold_main(void);

int agent_main(void);
int relay_main(void);
