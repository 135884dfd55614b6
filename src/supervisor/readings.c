/* When the job's use is read, and passing that on. */
#include "base/clock.h"
#include "base/sock.h"
#include "supervisor/private.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Readings start this far apart and draw away from there, so that a short job has a curve too. */
#define FIRST_GAP_MS 250

/* Readings that a stalled server leaves unread must not crowd out the messages that matter. */
#define MOST_UNREAD_BYTES 16384

/* In step with the other supervisors, so that the server wakes once for all. */
static void plan_next(struct readings *readings)
{
    int64_t now_ms = clock_steady_ms(), interval_ms = readings->interval_ms;

    readings->due_ms = readings->gap_ms < interval_ms
                           ? now_ms + readings->gap_ms
                           : (now_ms + interval_ms / 4) / interval_ms * interval_ms + interval_ms;
}

void readings_start(struct readings *readings)
{
    readings->gap_ms = FIRST_GAP_MS;
    plan_next(readings);
}

void readings_set_interval(struct readings *readings, int64_t interval_ms)
{
    readings->interval_ms = max_i64(1, interval_ms);
    if (readings->gap_ms)
        plan_next(readings);
}

void readings_await_exit(struct readings *readings, pid_t pid)
{
    readings->exit_fd = (int)syscall(SYS_pidfd_open, pid, 0);
}

void readings_take(struct supervisor *self, const struct process_tree *job)
{
    struct readings *readings = &self->readings;
    struct host_reading reading =
        readings->gap_ms ? enclosure_read(self->site.enclosure, job) : host_reading_unknown();
    int unread_bytes = 0;

    if (ioctl(self->server, SIOCOUTQ, &unread_bytes) == 0 && unread_bytes < MOST_UNREAD_BYTES)
        sock_send(self->server, json_pack("{so}", "reading", host_reading_to_json(&reading)), -1);
    if (clock_steady_ms() < readings->due_ms)
        return;
    readings->gap_ms = min_i64(readings->gap_ms * 2, DAY_MS);
    plan_next(readings);
}
