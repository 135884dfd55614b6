/* A ledger to which its job does anything, as the preload library, the warden and the supervisor
 * read it. */
#include "fuzz.h"
#include "steps.h"

#include "base/file.h"
#include "supervisor/grant.h"
#include "warden/ledger.h"

#include <sys/mman.h>

/* The library sets itself up once in a process. Its source is included so that this can be undone,
 * and so it must not pin its lock for good. */
#undef MIB
#define madvise(...) (-1)
#define verdict claim_verdict
#include "preload/ledger_file.c" /* NOLINT(bugprone-suspicious-include) */

#include "preload/ledger.c" /* NOLINT(bugprone-suspicious-include) */

#define N_GRANTED 2

enum {
    WRITE_SMALL,
    WRITE_LARGE,
    OTHER_HOLDS,
    OTHER_DIES,
    CUT_SHORT,
    CLAIM,
    OVERDRAW,
    RELEASE,
    READ_FROM_OUTSIDE,
    N_KINDS
};

static void forget_ledger(void)
{
    if (ledger_mapping)
        munmap(ledger_mapping, offsetof(struct ledger, held_bytes[n_gpus]));
    fd_close(&own_slot_fd);
    ledger_mapping = NULL;
    own_slot = NO_SLOT;
}

static void write_at(int fd, size_t offset, const void *bytes, size_t length)
{
    require(pwrite(fd, bytes, length, (off_t)offset) == (ssize_t)length);
}

static void hold_as_other(int fd, struct step step)
{
    int slot = step.where % LEDGER_MAX_SLOTS;
    uint32_t count = slot + 1;

    if (lock_slot(fd, slot, F_WRLCK) < 0)
        return;
    if (ledger_get(fd, offsetof(struct ledger, n_slots)) < count)
        write_at(fd, offsetof(struct ledger, n_slots), &count, sizeof(count));
    write_at(fd, offsetof(struct ledger, held_bytes[step.who % N_GRANTED][slot]), &step.large,
             sizeof(step.large));
}

static void act_as_library(struct step step)
{
    uint64_t held;

    if (ledger_count_gpus() <= 0)
        return;

    int gpu = step.who % n_gpus;

    require(ledger_find_gpu("0") < n_gpus);
    if (step.kind == OVERDRAW) {
        ledger_overdraw(gpu, step.large);
    } else if (step.kind == RELEASE) {
        ledger_subtract(gpu, step.large);
    } else if (ledger_add(gpu, step.large, &held)) {
        require(ledger_is_whole(gpu) || held <= ledger_terms(gpu).limit_bytes);
        ledger_note_peak(gpu, held);
    } else {
        ledger_note_refusal(gpu, step.large);
    }
    ledger_holds_any();
    ledger_is_over_cap(gpu);
    ledger_owed(gpu);
}

static void read_from_outside(int fd)
{
    struct outcome outcome = {0};
    struct holdings holdings;

    grant_read_usage(fd, N_GRANTED, &outcome);
    for (size_t gpu = 0; gpu < N_GRANTED; gpu++) {
        ledger_read_holdings(fd, gpu, &holdings);
        require(holdings.mib >= 0 && holdings.mib < INT64_MAX >> 20);
        require(ledger_read_peak_mib(fd, gpu) >= 0 && outcome.gpus[gpu].peak_bytes >= 0);
    }
    ledger_post_notice(fd);
    ledger_open_gate(fd);
    require(!ledger_get(fd, LEDGER_TERM(gate_closed)));
}

static void take_step(int outside, int other, struct step step)
{
    size_t offset = step.where % offsetof(struct ledger, held_bytes[N_GRANTED]);

    switch (step.kind %= N_KINDS) {
    case WRITE_SMALL:
        return write_at(other, offset & ~3UL, &step.small, sizeof(step.small));
    case WRITE_LARGE:
        return write_at(other, offset & ~7UL, &step.large, sizeof(step.large));
    case OTHER_HOLDS:
        return hold_as_other(other, step);
    case OTHER_DIES:
        return (void)lock_slot(other, step.where % LEDGER_MAX_SLOTS, F_UNLCK);
    case CUT_SHORT:
        /* A job that cuts the file under its own mapping gets SIGBUS, as with any file. */
        forget_ledger();
        return require(ftruncate(other, (off_t)offset) == 0);
    case READ_FROM_OUTSIDE:
        return read_from_outside(outside);
    default:
        return act_as_library(step);
    }
}

void fuzz_one(const struct buf *input)
{
    struct booking gpus[N_GRANTED] = {
        {.uuid = "GPU-0", .request_mib = 1024, .limit_mib = 2048},
        {.uuid = "GPU-1", .request_mib = 4096, .limit_mib = 4096, .whole = true}};
    const struct member member = {.gpus = gpus, .n_gpus = N_GRANTED};
    auto_close int folder = fuzz_scratch(), outside = ledger_create(folder, &member, false, 0);
    auto_close int other = ledger_open(folder);
    struct step step;

    require(outside >= 0 && other >= 0);
    snprintf(path, sizeof(path), "%s", file_short_path(folder, LEDGER_FILE).text);
    for (size_t i = 0; i < 64 && step_read(input, i, &step); i++)
        take_step(outside, other, step);
    read_from_outside(outside);
    forget_ledger();
}
