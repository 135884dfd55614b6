/* The warden is the process beside the GPUs. It alone asks NVML, so a hung driver cannot hang the
 * server. It lends idle memory and takes it back, stops jobs that escape their cap, and makes MIG
 * instances. It stays while jobs run, even without a server, until a new warden takes over.
 *
 * The server sends JSON objects on WARDEN_SERVER_FD, each with a rising "serial":
 *
 *     {"settings": {...}}
 *     {"watch": ID, "attempt", "folder", "supervisor", "mounts", "gpus", "workspace",
 *      "reclaim_signal"}   again whenever any of that changes; a descriptor may stand for "folder"
 *     {"forget": ID}
 *     {"synced": true}     every running job has been named
 *     {"look": true}       sample now, and answer
 *
 * The warden sends its whole state, first unasked and then whenever that changes:
 *
 *     {"serial", "gpus", "driver_version", "problem", "pids_unknown",
 *      "jobs": [{"id", "notes": COUNT, "mig_uuid", "mig_error"}]}
 *
 * and every second what the jobs use, with three figures for each of a job's GPUs:
 *
 *     {"use": [[ID, ATTEMPT, USED_MIB, PEAK_MIB, UTILIZATION, ...]]}
 *
 * What it has to say about a job it writes to WARDEN_NOTES in the job's folder before it acts: a
 * list of alerts, of which one with "ends" is the reason for the attempt's end. */
#pragma once

#include "base/process.h"

#define WARDEN_ROLE "_warden"
#define WARDEN_SERVER_FD PROCESS_FIRST_FD
#define WARDEN_HOME_FD (PROCESS_FIRST_FD + 1)

#define WARDEN_NOTES "notes"
#define WARDEN_MAX_NOTES_BYTES 65536

int warden_main(void);
