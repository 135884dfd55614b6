/* The ledger: one file, mapped by all of a job's processes, in which they count their GPU memory.
 *
 * The server writes the grant at offset 0 of an otherwise empty file, which LEDGER_ENV names. It
 * and the warden change single fields later, with pwrite. The job can write all of the file, so
 * other readers use pread and trust nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define LEDGER_ENV "GPUSLICE_LEDGER"
#define LEDGER_FILE "ledger"
#define LEDGER_MAGIC 0x5244474c43494c53ULL
#define LEDGER_VERSION 1
#define LEDGER_MAX_GPUS 16
#define LEDGER_UUID_SIZE 48
#define LEDGER_MAX_SLOTS 1024
#define LEDGER_TERMS_OFFSET 1536
#define LEDGER_USAGE_OFFSET 2048

/* A process that holds no GPU memory and is about to takes a read lock on this byte, waits while
 * the gate is closed, and lets go once its memory is counted. The server closes the gate, looks for
 * such locks and then counts: either it sees the process, or the process sees the gate. */
#define LEDGER_GATE_BYTE LEDGER_MAX_SLOTS

enum ledger_gpu_flags {
    LEDGER_WHOLE = 1 << 0,     /* count, but neither cap nor change what is reported */
    LEDGER_VIEW_CARD = 1 << 1, /* cap, but report the physical total */
};

struct ledger_gpu_grant {
    char uuid[LEDGER_UUID_SIZE]; /* as NVML prints it */
    uint64_t request_bytes;      /* the job may always take this much */
    uint64_t limit_bytes;        /* the size of the card that the job sees */
    uint32_t flags;
    uint32_t unused;
};

/* The warden's word on one GPU. The job may hold min(request + loan, limit) less `unseen_mib`.
 *
 * To take back an unused loan the warden lowers it and then reads what the job holds. So a process
 * reads these after it has published a claim, not only before. */
struct ledger_gpu_terms {
    uint32_t loan_mib;
    uint32_t unseen_mib; /* what NVML shows beyond the job's own count */
    uint32_t recalled;   /* whatever the job holds above request + loan is wanted back */
    uint32_t unused;
};

/* At LEDGER_TERMS_OFFSET. All zeroes means that there is no warden to talk to. */
struct ledger_terms_block {
    uint32_t wait_ms;     /* how long a call may wait for loans to come back */
    uint32_t notices;     /* a futex, raised and woken whenever a loan is recalled */
    uint32_t shares;      /* whether launches need a lease; see abi/lease.h */
    uint32_t gate_closed; /* a futex: the job has given its GPUs back */
    struct ledger_gpu_terms gpus[LEDGER_MAX_GPUS];
};

struct ledger_grant {
    uint64_t magic;
    uint32_t version;
    uint32_t n_gpus;
    struct ledger_gpu_grant gpus[LEDGER_MAX_GPUS];
};

struct ledger_gpu_usage {
    uint64_t peak_bytes;            /* the most that the job's processes have held together */
    uint64_t refusals;              /* by the cap or, of a whole GPU, by the driver */
    uint64_t last_refused_bytes;    /* after rounding; a context can be refused too */
    uint64_t held_at_refusal_bytes; /* what the job held at that moment */
};

/* At LEDGER_USAGE_OFFSET, in the order of the grant. The file ends before it until the job first
 * uses a GPU, so a short read means zeroes. */
struct ledger_usage {
    struct ledger_gpu_usage gpus[LEDGER_MAX_GPUS];
};

/* The whole file, which ends after the last granted GPU's row of held_bytes.
 *
 * A process owns slot N while it holds a write lock (F_OFD_SETLK) on byte N of the file. The job's
 * use of a GPU is the sum of that GPU's row. No total is stored, so there is nothing that a process
 * could leave half updated. Whoever gets a read lock on a slot's byte may zero the slot. */
struct ledger {
    struct ledger_grant grant;
    char after_grant[LEDGER_TERMS_OFFSET - sizeof(struct ledger_grant)];
    struct ledger_terms_block terms;
    char after_terms[LEDGER_USAGE_OFFSET - LEDGER_TERMS_OFFSET - sizeof(struct ledger_terms_block)];
    struct ledger_usage usage;
    uint32_t n_slots;                  /* slots from here on have never had an owner */
    uint8_t exiting[LEDGER_MAX_SLOTS]; /* the owner has called exit() */
    int32_t pids[LEDGER_MAX_SLOTS];    /* the owner's, as it knows it */
    _Alignas(64) uint64_t held_bytes[LEDGER_MAX_GPUS][LEDGER_MAX_SLOTS];
};

_Static_assert(offsetof(struct ledger, usage) == LEDGER_USAGE_OFFSET, "usage has a fixed offset");
