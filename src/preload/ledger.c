/* Each process writes only its own slot, so a kill at any instruction leaves the rest correct.
 *
 * To take memory a process publishes its claim and then adds up all the slots. Of two claims that
 * do not fit together, the later sees the earlier, and withdraws. If both withdraw, both try again.
 */

#include "preload/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/ledger_file.h"

/* The file's fields are plain integers, because other programs read them with pread. */
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)
#define ADD(field, value) __atomic_fetch_add(&(field), value, __ATOMIC_SEQ_CST)
#define SWAP_IF(field, expected, value) \
    __atomic_compare_exchange_n(&(field), expected, value, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

#define MIB (1ULL << 20)
#define NO_SLOT (-1)
#define UUID_PREFIX_SIZE (sizeof("GPU-") - 1)

static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;
struct ledger *ledger_mapping;
static int n_gpus;
static atomic_int own_slot = NO_SLOT;
static int own_slot_fd = -1;

static int count_slots(void)
{
    uint32_t count = LOAD(ledger_mapping->n_slots);

    return count < LEDGER_MAX_SLOTS ? count : LEDGER_MAX_SLOTS;
}

static inline uint64_t sum_slots(int gpu)
{
    const uint64_t *row = ledger_mapping->held_bytes[gpu];
    uint64_t sum = 0;

    for (int slot = 0, count = count_slots(); slot < count; slot++)
        sum += LOAD(row[slot]);
    return sum;
}

/* Slots and their locks */

static int lock_slot(int fd, int slot, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};

    return fcntl(fd, F_OFD_SETLK, &range) < 0 ? -errno : 0;
}

/* Zeroes a slot that has no owner, and leaves it locked. The lock is a shared one, so that two
 * sweepers never mistake each other for an owner. */
static int reap_slot(int fd, int slot)
{
    int result = lock_slot(fd, slot, F_RDLCK);

    if (result < 0)
        return result;
    for (int gpu = 0; gpu < n_gpus; gpu++)
        STORE(ledger_mapping->held_bytes[gpu][slot], 0);
    STORE(ledger_mapping->exiting[slot], 0);
    STORE(ledger_mapping->pids[slot], 0);
    return 0;
}

/* Forgets what dead processes held. Makes no system call if no other process holds anything. */
static void sweep(int gpu)
{
    int fd = -1;

    for (int slot = 0, count = count_slots(); slot < count; slot++) {
        if (slot == own_slot || LOAD(ledger_mapping->held_bytes[gpu][slot]) == 0)
            continue;
        if (fd < 0)
            fd = ledger_file_reopen();
        if (fd < 0)
            return;
        if (reap_slot(fd, slot) == 0)
            lock_slot(fd, slot, F_UNLCK);
    }
    if (fd >= 0)
        close(fd);
}

/* Takes the lowest free slot, which keeps sums short, and sweeps all the others on the way. */
static int lock_free_slot(int fd)
{
    int taken = -EUSERS;

    for (int slot = 0; slot < (taken < 0 ? LEDGER_MAX_SLOTS : count_slots()); slot++) {
        int result = reap_slot(fd, slot);

        if (result == -EAGAIN || result == -EACCES)
            continue;
        if (result < 0)
            return result;
        if (taken < 0 && lock_slot(fd, slot, F_WRLCK) == 0)
            taken = slot;
        else
            lock_slot(fd, slot, F_UNLCK);
    }
    return taken;
}

/* A mapping keeps a description, and so its lock, alive even if the program closes the descriptor.
 * The descriptor is still needed: on overlayfs a mapping holds only the file underneath. */
static void pin_lock(int fd)
{
    void *pin = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);

    if (pin != MAP_FAILED && madvise(pin, 1, MADV_DONTFORK) < 0)
        munmap(pin, 1);
}

static void count_slot(int slot)
{
    uint32_t count = LOAD(ledger_mapping->n_slots);

    while (count <= (uint32_t)slot && !SWAP_IF(ledger_mapping->n_slots, &count, slot + 1))
        ;
}

static int take_slot(void)
{
    int fd = ledger_file_reopen();

    if (fd < 0)
        return fd;

    int slot = lock_free_slot(fd);

    if (slot < 0) {
        close(fd);
        return slot;
    }
    pin_lock(fd);
    STORE(ledger_mapping->pids[slot], getpid());
    count_slot(slot);
    own_slot_fd = fd;
    own_slot = slot;
    return 0;
}

static bool join(void)
{
    pthread_mutex_lock(&setup_lock);
    int result = own_slot == NO_SLOT ? take_slot() : 0;
    pthread_mutex_unlock(&setup_lock);

    if (result < 0)
        ledger_file_complain("has no slot for it", -result);
    return result == 0;
}

/* The life of the process */

static void before_fork(void)
{
    pthread_mutex_lock(&setup_lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&setup_lock);
}

/* The child shares the parent's description, and would keep its slot alive. */
static void after_fork_in_child(void)
{
    if (own_slot != NO_SLOT && ledger_file_is(own_slot_fd))
        close(own_slot_fd);
    own_slot = NO_SLOT;
    pthread_mutex_unlock(&setup_lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* The memory stays charged, since the driver frees it only when the process is gone. */
__attribute__((destructor)) static void note_exit(void)
{
    if (own_slot != NO_SLOT)
        STORE(ledger_mapping->exiting[own_slot], 1);
}

/* The grant */

int ledger_count_gpus(void)
{
    pthread_mutex_lock(&setup_lock);
    if (!ledger_mapping)
        ledger_mapping = ledger_file_map(&n_gpus);

    int count = ledger_mapping ? n_gpus : -EIO;

    pthread_mutex_unlock(&setup_lock);
    return count;
}

int ledger_find_gpu(const char *uuid)
{
    if (ledger_count_gpus() < 0)
        return -EIO;
    for (int gpu = 0; gpu < n_gpus; gpu++) {
        const char *granted = ledger_mapping->grant.gpus[gpu].uuid;

        if (strncmp(granted + UUID_PREFIX_SIZE, uuid, LEDGER_UUID_SIZE - UUID_PREFIX_SIZE) == 0)
            return gpu;
    }
    return -ENODEV;
}

struct ledger_terms ledger_terms(int gpu)
{
    const struct ledger_gpu_grant *grant = &ledger_mapping->grant.gpus[gpu];

    return (struct ledger_terms){
        .request_bytes = LOAD(grant->request_bytes),
        .limit_bytes = LOAD(grant->limit_bytes),
        .unseen_bytes = LOAD(ledger_mapping->terms.gpus[gpu].unseen_mib) * MIB,
        .flags = LOAD(grant->flags),
    };
}

uint32_t ledger_wait_ms(void)
{
    return LOAD(ledger_mapping->terms.wait_ms);
}

const uint32_t *ledger_shares(void)
{
    return &ledger_mapping->terms.shares;
}

uint32_t *ledger_notices(void)
{
    return &ledger_mapping->terms.notices;
}

static inline __attribute__((always_inline)) uint64_t cap_bytes(int gpu)
{
    const struct ledger_gpu_grant *grant = &ledger_mapping->grant.gpus[gpu];
    const struct ledger_gpu_terms *terms = &ledger_mapping->terms.gpus[gpu];

    if (LOAD(grant->flags) & LEDGER_WHOLE)
        return UINT64_MAX;

    uint64_t lent = LOAD(grant->request_bytes) + LOAD(terms->loan_mib) * MIB;
    uint64_t limit = LOAD(grant->limit_bytes);
    uint64_t unseen = LOAD(terms->unseen_mib) * MIB;
    uint64_t cap = lent < limit ? lent : limit;

    return cap > unseen ? cap - unseen : 0;
}

/* Counting */

enum verdict {
    GRANTED,
    NO_ROOM,
    OVERTAKEN, /* published, but another claim or a lower cap came in between */
};

static inline uint64_t sum_others(const uint64_t *row, int own)
{
    uint64_t sum = 0;

    for (int slot = 0, count = count_slots(); slot < count; slot++)
        if (slot != own)
            sum += LOAD(row[slot]);
    return sum;
}

static inline __attribute__((always_inline)) enum verdict publish(int gpu, int own, uint64_t bytes,
                                                                  uint64_t *held_bytes)
{
    uint64_t *row = ledger_mapping->held_bytes[gpu];
    uint64_t cap = cap_bytes(gpu);

    /* Looking first keeps a hopeless claim from turning other processes away. */
    if (bytes > cap || sum_slots(gpu) > cap - bytes)
        return NO_ROOM;

    uint64_t held = ADD(row[own], bytes) + bytes;

    /* The warden lowers a loan and then counts: either it sees this claim, or we see that. */
    *held_bytes = held += sum_others(row, own);
    return held <= cap_bytes(gpu) ? GRANTED : OVERTAKEN;
}

/* Out of line, so that the usual case needs next to no frame. */
static __attribute__((noinline)) bool persist(int gpu, uint64_t bytes, uint64_t *held_bytes,
                                              enum verdict verdict)
{
    if (own_slot == NO_SLOT && !join())
        return false;
    for (bool swept = false; verdict != GRANTED;
         verdict = publish(gpu, own_slot, bytes, held_bytes)) {
        if (verdict == OVERTAKEN) {
            ledger_subtract(gpu, bytes);
            /* If the count of slots was overwritten, the claim could seem to fit for ever. */
            count_slot(own_slot);
        } else if (swept) {
            return false;
        } else {
            sweep(gpu);
            swept = true;
        }
    }
    return true;
}

bool ledger_add(int gpu, uint64_t bytes, uint64_t *held_bytes)
{
    int own = own_slot;
    enum verdict verdict = own == NO_SLOT ? NO_ROOM : publish(gpu, own, bytes, held_bytes);

    return verdict == GRANTED || persist(gpu, bytes, held_bytes, verdict);
}

void ledger_overdraw(int gpu, uint64_t bytes)
{
    if (own_slot != NO_SLOT || join())
        ADD(ledger_mapping->held_bytes[gpu][own_slot], bytes);
}

void ledger_subtract(int gpu, uint64_t bytes)
{
    if (own_slot == NO_SLOT)
        return;

    uint64_t *slot = &ledger_mapping->held_bytes[gpu][own_slot];
    uint64_t held = ADD(*slot, -bytes) - bytes;

    /* Never stays below zero, even if something else has zeroed the file. */
    while ((int64_t)held < 0 && !SWAP_IF(*slot, &held, 0))
        ;
}

uint64_t ledger_held(int gpu)
{
    sweep(gpu);
    return sum_slots(gpu);
}

bool ledger_holds_any(void)
{
    int own = own_slot;

    for (int gpu = 0; own != NO_SLOT && gpu < ledger_count_gpus(); gpu++)
        if (LOAD(ledger_mapping->held_bytes[gpu][own]))
            return true;
    return false;
}

bool ledger_is_over_cap(int gpu)
{
    return sum_slots(gpu) > cap_bytes(gpu) && ledger_held(gpu) > cap_bytes(gpu);
}

uint64_t ledger_owed(int gpu)
{
    if (!LOAD(ledger_mapping->terms.gpus[gpu].recalled))
        return 0;

    struct ledger_terms terms = ledger_terms(gpu);
    uint64_t used = ledger_held(gpu) + terms.unseen_bytes;
    uint64_t kept = terms.request_bytes + LOAD(ledger_mapping->terms.gpus[gpu].loan_mib) * MIB;

    return used > kept ? used - kept : 0;
}

/* A sweep would cost system calls, so the peak leaves out only the dead that said goodbye. */
void ledger_raise_peak(int gpu, uint64_t held_bytes)
{
    uint64_t *peak = &ledger_mapping->usage.gpus[gpu].peak_bytes;
    uint64_t known = LOAD(*peak);
    uint64_t held = 0;

    for (int slot = 0, count = count_slots(); slot < count; slot++)
        if (!LOAD(ledger_mapping->exiting[slot]))
            held += LOAD(ledger_mapping->held_bytes[gpu][slot]);
    /* A later claim may yet be withdrawn, and notes its own peak if it is not. */
    if (held > held_bytes)
        held = held_bytes;
    while (held > known && !SWAP_IF(*peak, &known, held))
        ;
}

void ledger_note_refusal(int gpu, uint64_t bytes)
{
    struct ledger_gpu_usage *usage = &ledger_mapping->usage.gpus[gpu];

    STORE(usage->last_refused_bytes, bytes);
    STORE(usage->held_at_refusal_bytes, sum_slots(gpu));
    ADD(usage->refusals, 1);
}
