#include "preload/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <time.h>
#include <unistd.h>

#include "preload/glibc.h"
#include "preload/ledger.h"
#include "preload/ledger_file.h"

int gate_enter(void)
{
    /* The server may die between opening the gate and waking us. */
    const struct timespec patience = {.tv_sec = 1};
    struct flock lock = {.l_type = F_RDLCK, .l_start = LEDGER_GATE_BYTE, .l_len = 1};

    if (ledger_count_gpus() <= 0 || ledger_holds_any())
        return -1;

    int saved_errno = errno;
    /* One of our own, since a lock belongs to it and other threads may be passing too. */
    int fd = open(ledger_file_path(), O_RDONLY | O_CLOEXEC);
    uint32_t *closed = &ledger_mapping->terms.gate_closed;

    fcntl(fd, F_OFD_SETLK, &lock);
    while (__atomic_load_n(closed, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, closed, FUTEX_WAIT, 1, &patience, NULL, 0);
    errno = saved_errno;
    return fd;
}

void gate_leave(int ticket)
{
    /* A child that was forked meanwhile shares the lock, so closing alone would not end it. */
    if (ticket >= 0) {
        fcntl(ticket, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        close(ticket);
    }
}
