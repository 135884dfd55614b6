#include "base/clock.h"

#include <time.h>

#define SECONDS_FORMAT "%Y-%m-%dT%H:%M:%S"
#define SAME_MOMENT_MS 100

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

int64_t clock_wall_at_boot_ms(void)
{
    for (;;) {
        int64_t up_ms = read_ms(CLOCK_BOOTTIME), wall_ms = clock_wall_ms();

        /* We may have been held up between the two. */
        if (read_ms(CLOCK_BOOTTIME) - up_ms <= SAME_MOMENT_MS)
            return wall_ms - up_ms;
    }
}

struct word clock_format(int64_t wall_ms)
{
    time_t seconds = wall_ms / 1000;
    struct tm parts;
    char text[32];

    strftime(text, sizeof(text), SECONDS_FORMAT, gmtime_r(&seconds, &parts));
    return word_format("%s.%03dZ", text, (int)(wall_ms % 1000));
}

int64_t clock_parse(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, SECONDS_FORMAT, &parts);

    if (!rest || *rest != '.')
        return 0;
    return timegm(&parts) * 1000LL + strtol(rest + 1, NULL, 10);
}
