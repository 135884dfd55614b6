#include "simgpu/machine/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Numbered by layout, so that builds which disagree about it never share a file. */
#define STATE_FILE "state.2"

static bool fail(const char *subject, const char *problem)
{
    fprintf(stderr, "gpuslice: simulated driver: %s: %s\n", subject, problem);
    return false;
}

static bool read_cards(struct machine *machine, const char *path)
{
    FILE *file = fopen(path, "re");
    char line[512];
    bool ok = true;
    unsigned n = 0;

    if (!file)
        return fail(path, strerror(errno));
    for (; ok && fgets(line, sizeof(line), file); n++)
        ok = n < SIM_MAX_CARDS && card_parse(&machine->cards[n], n, line);
    fclose(file);

    if (!ok) {
        snprintf(line, sizeof(line), "line %u is %s", n,
                 n > SIM_MAX_CARDS ? "one card too many" : "not a card");
        return fail(path, line);
    }
    machine->n_cards = n;
    return true;
}

/* The file has no driver behind it to open. The devices controller is asked by access() as well,
 * even on a nodev mount, and it alone answers EPERM. */
bool machine_forbids(const struct machine *machine, const char *device_file)
{
    char path[PATH_MAX];

    return *machine->devices_path &&
           snprintf(path, sizeof(path), "%s/%s", machine->devices_path, device_file) < PATH_MAX &&
           access(path, R_OK) < 0 && errno == EPERM;
}

static void find_reachable(struct machine *machine)
{
    machine->n_reachable = 0;
    for (unsigned i = 0; i < machine->n_cards; i++) {
        char file[32];

        snprintf(file, sizeof(file), SIM_DEVICE_FILE, machine->cards[i].index);
        if (!machine_forbids(machine, file))
            machine->reachable[machine->n_reachable++] = &machine->cards[i];
    }
}

/* The file appears whole or not at all. Jobs of every user write it, as they do /dev/nvidia0; the
 * folder's mode decides who gets that far. */
static int create_state(const char *path)
{
    char draft[PATH_MAX + 8];
    int result = 0;

    snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (fchmod(fd, 0666) < 0 || ftruncate(fd, sizeof(struct machine_state)) < 0)
        result = -errno;
    /* Closed first, because closing it under its real name could drop this process's slot. */
    close(fd);
    if (result == 0 && link(draft, path) < 0 && errno != EEXIST)
        result = -errno;
    unlink(draft);
    return result;
}

static bool map_state(struct machine *machine, const char *path)
{
    struct stat status;
    int result = access(path, F_OK) == 0 ? 0 : create_state(path);

    if (result < 0)
        return fail(path, strerror(-result));
    if (stat(path, &status) == 0 && status.st_size != sizeof(struct machine_state))
        return fail(path, "damaged; stop the simulated machine's jobs and remove it");

    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return fail(path, strerror(errno));

    void *state = mmap(NULL, sizeof(*machine->state), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (state == MAP_FAILED) {
        fail(path, strerror(errno));
        close(fd);
        return false;
    }
    /* The file is mostly holes, which read-ahead would fill. */
    madvise(state, sizeof(*machine->state), MADV_RANDOM);
    machine->fd = fd;
    machine->state = state;
    machine->slot = MACHINE_NO_SLOT;
    return true;
}

bool machine_open(struct machine *machine)
{
    const char *folder = getenv(SIM_DIR_ENV), *devices = getenv(SIM_DEVICES_ENV);
    char cards[PATH_MAX], state[PATH_MAX];

    if (machine->state)
        return true;
    if (!folder || !*folder) {
        folder = SIM_DEFAULT_DIR;
        devices = SIM_DEFAULT_DIR "/" SIM_DEVICES_FOLDER;
        if (access(folder, F_OK) < 0)
            return fail(SIM_DIR_ENV, "not set; run this as a job of a simulated server");
    }
    if (snprintf(cards, sizeof(cards), "%s/" SIM_CARDS_FILE, folder) >= PATH_MAX ||
        snprintf(machine->faults_path, PATH_MAX, "%s/" SIM_FAULTS_FILE, folder) >= PATH_MAX ||
        snprintf(state, sizeof(state), "%s/" STATE_FILE, folder) >= PATH_MAX)
        return fail(SIM_DIR_ENV, strerror(ENAMETOOLONG));
    if (snprintf(machine->devices_path, PATH_MAX, "%s", devices ?: "") >= PATH_MAX)
        return fail(SIM_DEVICES_ENV, strerror(ENAMETOOLONG));
    if (!read_cards(machine, cards))
        return false;
    find_reachable(machine);
    return map_state(machine, state);
}
