/* Stands in for libFuzzer, so that any compiler can run a target on the files that are named. */
#include "fuzz.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    require(argc > 1);
    for (int i = 1; i < argc; i++) {
        auto_buf struct buf input = {0};
        auto_close int fd = open(argv[i], O_RDONLY | O_CLOEXEC);

        fprintf(stderr, "Running: %s\n", argv[i]);
        require(file_read_fd(fd, INT32_MAX, &input) == 0);
        LLVMFuzzerTestOneInput((const uint8_t *)input.data, input.length);
    }
    return 0;
}
