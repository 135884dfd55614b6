#include "warden/ledger.h"

#include "base/file.h"
#include "base/sock.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No card is larger, and the sum of all slots cannot overflow. */
#define MAX_SLOT_BYTES (1ULL << 44)

int ledger_write_grant(int fd, const struct member *member, bool view_card)
{
    struct ledger_grant grant = {LEDGER_MAGIC, LEDGER_VERSION, member->n_gpus};

    for (size_t i = 0; i < member->n_gpus; i++) {
        const struct booking *booking = &member->gpus[i];
        struct ledger_gpu_grant *gpu = &grant.gpus[i];
        /* Drivers that do not give an instance a UUID of its own report the card's. */
        bool own_uuid = booking->mig_uuid[0] && !text_after(booking->mig_uuid, "MIG-GPU-");

        memcpy(gpu->uuid, own_uuid ? booking->mig_uuid : booking->uuid, sizeof(gpu->uuid) - 1);
        gpu->request_bytes = booking->request_mib * MIB;
        gpu->limit_bytes = booking->limit_mib * MIB;
        gpu->flags = (booking->whole ? LEDGER_WHOLE : 0) | (view_card ? LEDGER_VIEW_CARD : 0);
    }

    ssize_t wrote = pwrite(fd, &grant, sizeof(grant), 0);

    return wrote == sizeof(grant) ? 0 : wrote < 0 ? -errno : -ENOSPC;
}

int ledger_create(int folder_fd, const struct member *member, bool view_card, int64_t wait_ms)
{
    auto_close int fd = openat(folder_fd, LEDGER_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : ledger_write_grant(fd, member, view_card);

    if (result < 0)
        return result;
    ledger_set(fd, LEDGER_TERM(wait_ms), wait_ms);
    return take_fd(&fd);
}

/* Its owner may hold a lease on it, for which an open that blocks would wait. */
int ledger_open(int folder_fd)
{
    int fd = openat(folder_fd, LEDGER_FILE, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

/* In a pod the job can write the folder, and could put a link in the socket's place. */
int ledger_listen(int folder_fd, const char *ledger_name, const char *socket_name)
{
    auto_close int fd = sock_listen(folder_fd, socket_name, SOCK_SEQPACKET);
    auto_close int place = openat(folder_fd, socket_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat ledger, made;

    if (fd < 0)
        return fd;
    if (fstatat(folder_fd, ledger_name, &ledger, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstat(place, &made) < 0)
        return -errno;
    if (!S_ISSOCK(made.st_mode))
        return -ENOTSOCK;
    if (chmod(word_format("/proc/self/fd/%d", place).text, ledger.st_mode & S_IWOTH ? 0666 : 0600) <
            0 ||
        fchownat(place, "", ledger.st_uid, -1, AT_EMPTY_PATH) < 0)
        return -errno;
    return take_fd(&fd);
}

/* What lies beyond the end of the file reads as zeroes. */
static void read_at(int fd, void *bytes, size_t size, size_t offset)
{
    ssize_t got = max_i64(0, pread(fd, bytes, size, (off_t)offset));

    memset((char *)bytes + got, 0, size - got);
}

int64_t ledger_get(int fd, size_t term)
{
    uint32_t value;

    read_at(fd, &value, sizeof(value), term);
    return value;
}

void ledger_set(int fd, size_t term, int64_t value)
{
    uint32_t stored = (uint32_t)max_i64(0, min_i64(value, UINT32_MAX));

    /* The fence orders this before a later read of what the job holds. */
    if (pwrite(fd, &stored, sizeof(stored), (off_t)term) == sizeof(stored))
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void set_and_wake(int fd, size_t term, int64_t value)
{
    char *page = mmap(NULL, LEDGER_USAGE_OFFSET, PROT_READ, MAP_SHARED, fd, 0);

    ledger_set(fd, term, value);
    /* Only the kernel looks at the page, and it answers a truncated file with an error. */
    if (page != MAP_FAILED) {
        syscall(SYS_futex, page + term, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
        munmap(page, LEDGER_USAGE_OFFSET);
    }
}

void ledger_post_notice(int fd)
{
    set_and_wake(fd, LEDGER_TERM(notices), (uint32_t)(ledger_get(fd, LEDGER_TERM(notices)) + 1));
}

void ledger_open_gate(int fd)
{
    if (ledger_get(fd, LEDGER_TERM(gate_closed)))
        set_and_wake(fd, LEDGER_TERM(gate_closed), false);
}

bool ledger_has_one_at_gate(int fd)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = LEDGER_GATE_BYTE, .l_len = 1};

    return fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

int64_t ledger_read_peak_mib(int fd, size_t gpu)
{
    struct ledger_gpu_usage usage;

    read_at(fd, &usage, sizeof(usage), LEDGER_USAGE_OFFSET + gpu * sizeof(usage));
    return (int64_t)((usage.peak_bytes < MAX_SLOT_BYTES ? usage.peak_bytes : MAX_SLOT_BYTES) + MIB -
                     1) /
           MIB;
}

static bool slot_has_owner(int fd, size_t slot)
{
    struct flock range = {
        .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = (off_t)slot, .l_len = 1};

    return fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void ledger_read_holdings(int fd, size_t gpu, struct holdings *holdings)
{
    uint64_t held[LEDGER_MAX_SLOTS], sum = 0;
    int32_t pids[LEDGER_MAX_SLOTS];
    size_t count = min_i64(ledger_get(fd, offsetof(struct ledger, n_slots)), LEDGER_MAX_SLOTS);

    read_at(fd, held, count * sizeof(*held),
            offsetof(struct ledger, held_bytes) + gpu * sizeof(held));
    read_at(fd, pids, count * sizeof(*pids), offsetof(struct ledger, pids));
    holdings->n_pids = 0;
    for (size_t slot = 0; slot < count; slot++) {
        if (held[slot] && slot_has_owner(fd, slot)) {
            sum += held[slot] < MAX_SLOT_BYTES ? held[slot] : MAX_SLOT_BYTES;
            holdings->pids[holdings->n_pids++] = pids[slot];
        }
    }
    holdings->mib = (int64_t)((sum + MIB - 1) / MIB);
}

bool holdings_have(const struct holdings *holdings, pid_t pid)
{
    for (size_t i = 0; i < holdings->n_pids; i++)
        if (holdings->pids[i] == pid)
            return true;
    return false;
}
