/* A libevent that was built with glibc 2.36 calls these two, which are new in that release. With
 * them here, a program that is built on Debian 12 also runs on Ubuntu 22.04 and RHEL 9. */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 36)

__attribute__((visibility("hidden"))) void arc4random_buf(void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((char *)bytes + done, length - done, 0));

        if (got < 0)
            abort(); /* as glibc's does, having no way to report it */
        done += got;
    }
}

__attribute__((visibility("hidden"))) uint32_t arc4random(void)
{
    uint32_t value;

    arc4random_buf(&value, sizeof(value));
    return value;
}

#endif
