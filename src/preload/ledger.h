/* This process's side of the count that it shares with the rest of its job.
 *
 * No process ever waits for another, so one that is stopped or killed holds nobody up. `gpu` is an
 * index from ledger_find_gpu. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/ledger.h"

/* For the inline functions below, which lie on the path of every allocation. */
extern struct ledger *ledger_mapping __attribute__((visibility("hidden")));

struct ledger_terms {
    uint64_t request_bytes;
    uint64_t limit_bytes;
    uint64_t unseen_bytes;
    uint32_t flags;
};

/* The number of granted GPUs, or -EIO if the ledger cannot be used. The other calls need this one
 * or ledger_find_gpu to have succeeded. */
int ledger_count_gpus(void);

/* Looks up a UUID without its "GPU-" or "MIG-". Returns its index in the grant, -ENODEV if it was
 * not granted, or -EIO if the ledger cannot be used. */
int ledger_find_gpu(const char *uuid);

/* The grant and the warden's word, as they stand now. */
struct ledger_terms ledger_terms(int gpu);
uint32_t ledger_wait_ms(void);
uint32_t *ledger_notices(void);
const uint32_t *ledger_shares(void);

static inline bool ledger_is_whole(int gpu)
{
    return __atomic_load_n(&ledger_mapping->grant.gpus[gpu].flags, __ATOMIC_RELAXED) & LEDGER_WHOLE;
}

/* Adds to this process's count, unless the job would then be over its cap, and stores what the job
 * then holds. Makes system calls only the first time, and before it says no. */
bool ledger_add(int gpu, uint64_t bytes, uint64_t *held_bytes);

/* Adds whatever the cap is. */
void ledger_overdraw(int gpu, uint64_t bytes);
void ledger_subtract(int gpu, uint64_t bytes);

/* What the job's living processes hold, without unseen memory. */
uint64_t ledger_held(int gpu);

/* Whether this process holds anything, on any GPU. */
bool ledger_holds_any(void);

bool ledger_is_over_cap(int gpu);

/* What the job has to free, if its loan is recalled. */
uint64_t ledger_owed(int gpu);

void ledger_note_refusal(int gpu, uint64_t bytes);
void ledger_raise_peak(int gpu, uint64_t held_bytes);

/* `held_bytes` is from ledger_add, and spares a count when there is no new peak. */
static inline void ledger_note_peak(int gpu, uint64_t held_bytes)
{
    if (held_bytes > __atomic_load_n(&ledger_mapping->usage.gpus[gpu].peak_bytes, __ATOMIC_RELAXED))
        ledger_raise_peak(gpu, held_bytes);
}
