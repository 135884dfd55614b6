/* A job's ledger from outside. The job can do anything to the file, so it is never touched through
 * a mapping, and whatever is read is only a hint. */
#pragma once

#include "model/workload.h"

#include <sys/types.h>

/* Both return a descriptor or a negative errno. */
int ledger_create(int folder_fd, const struct member *member, bool view_card, int64_t wait_ms);
int ledger_open(int folder_fd);

/* Listens on a socket beside the ledger, to which only those who may write that can connect. */
int ledger_listen(int folder_fd, const char *ledger_name, const char *socket_name);

/* Also for a job that is running. */
int ledger_write_grant(int fd, const struct member *member, bool view_card);

#define LEDGER_TERM(field) (LEDGER_TERMS_OFFSET + offsetof(struct ledger_terms_block, field))
#define LEDGER_GPU_TERM(gpu, field) \
    (LEDGER_TERM(gpus[0].field) + (gpu) * sizeof(struct ledger_gpu_terms))

int64_t ledger_get(int fd, size_t term);
void ledger_set(int fd, size_t term, int64_t value);

/* Wakes the job's threads that wait for a notice. */
void ledger_post_notice(int fd);

/* See LEDGER_GATE_BYTE. */
void ledger_open_gate(int fd);
bool ledger_has_one_at_gate(int fd);

/* The most that the job has counted on one GPU. */
int64_t ledger_read_peak_mib(int fd, size_t gpu);

/* What the job's living processes have counted on one GPU. */
struct holdings {
    int64_t mib;
    size_t n_pids;
    pid_t pids[LEDGER_MAX_SLOTS];
};

void ledger_read_holdings(int fd, size_t gpu, struct holdings *ret_holdings);
bool holdings_have(const struct holdings *holdings, pid_t pid);
