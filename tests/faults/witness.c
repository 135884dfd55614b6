/* Usage: witness JOURNAL LABEL GPU_MIB MILLISECONDS N_FAILURES
 *
 * A job that writes down what really happened to it, as lines of JSON. For as long as any of its
 * processes lives it holds a lock on the last byte of its first line, so the kernel can tell each
 * newcomer who else is running. Its first N_FAILURES attempts end with status 3. */
#include "abi/cuda.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLANNED_FAILURE 3
#define N_ARGUMENTS 6

static const char *variable(const char *name)
{
    return getenv(name) ?: "";
}

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static long append(int journal, const char *line)
{
    if (write(journal, line, strlen(line)) != (ssize_t)strlen(line))
        abort();
    return lseek(journal, 0, SEEK_CUR) - 1;
}

/* They all started before we did and still live, so they ran together with us at our start. */
static void list_holders(int journal, long from, long to, FILE *out)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = from, .l_len = to - from};

    if (from >= to || fcntl(journal, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return;
    fprintf(out, ", %ld", (long)lock.l_start);
    list_holders(journal, from, lock.l_start, out);
    list_holders(journal, lock.l_start + 1, to, out);
}

static long sign_in(int journal, const char *label)
{
    char line[8192];

    snprintf(line, sizeof(line),
             "{\"label\": \"%s\", \"id\": %ld, \"attempt\": %s, \"cards\": \"%s\"}\n", label,
             number(variable("GPUSLICE_JOB_TOKEN")), variable("GPUSLICE_ATTEMPT"),
             variable("CUDA_VISIBLE_DEVICES"));

    long place = append(journal, line);
    struct flock lock = {.l_type = F_WRLCK, .l_start = place, .l_len = 1};
    FILE *out = fmemopen(line, sizeof(line), "w");

    if (!out || fcntl(journal, F_OFD_SETLK, &lock) < 0)
        abort();
    fprintf(out, "{\"of\": %ld, \"together\": [%ld", place, place);
    list_holders(journal, 0, place, out);
    fprintf(out, "]}\n");
    fclose(out);
    append(journal, line);
    return place;
}

static void note(int journal, long place, const char *key, long value)
{
    char line[128];

    snprintf(line, sizeof(line), "{\"of\": %ld, \"%s\": %ld}\n", place, key, value);
    append(journal, line);
}

/* A daemon, as careless jobs leave them. It keeps the lock until gpuslice has ended it. */
static void leave_a_stray(void)
{
    if (fork() != 0)
        return;
    setsid();
    if (fork() == 0)
        execve("/bin/sleep", (char *[]){"sleep", "1000", NULL}, (char *[]){NULL});
    _exit(0);
}

static CUresult take_gpu_memory(long mib)
{
    CUcontext context;
    CUdeviceptr address;

    return cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, 0)
                     ?: cuCtxSetCurrent(context)
                     ?: cuMemAlloc_v2(&address, (size_t)mib << 20);
}

int main(int argc, char **argv)
{
    int journal = argc == N_ARGUMENTS ? open(argv[1], O_RDWR | O_APPEND) : -1;

    if (journal < 0)
        return EXIT_FAILURE;

    long place = sign_in(journal, argv[2]);
    int status = number(variable("GPUSLICE_ATTEMPT")) <= number(argv[5]) ? PLANNED_FAILURE : 0;

    leave_a_stray();
    if (number(argv[3]))
        note(journal, place, "allocation", take_gpu_memory(number(argv[3])));
    usleep(number(argv[4]) * 1000);
    printf("%s ends\n", argv[2]);
    fflush(stdout);
    note(journal, place, "status", status);
    return status;
}
