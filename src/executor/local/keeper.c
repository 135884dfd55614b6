#include "executor/local/keeper.h"

#include "base/process.h"
#include "executor/local/private.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* So that a server which keeps crashing does not take a whole core to do it. */
#define PAUSE_US 300000

void keeper_engage(struct local *local)
{
    int ends[2];

    if (!local->restarts_itself || local->keeper_fd >= 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;

    auto_close int ours = ends[0], theirs = ends[1];

    if (process_spawn_self((char *[]){"gpuslice", KEEPER_ROLE, NULL}, environ,
                           (int[]){theirs, local->home->fd}, 2) > 0)
        local->keeper_fd = take_fd(&ours);
}

void keeper_dismiss(struct local *local)
{
    send(local->keeper_fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    fd_close(&local->keeper_fd);
}

int keeper_main(void)
{
    auto_free char *program = process_program_path();
    char farewell;

    prctl(PR_SET_NAME, "gpuslice-keeper");
    if (TEMP_FAILURE_RETRY(read(PROCESS_FIRST_FD, &farewell, 1)) == 1)
        return EXIT_SUCCESS;
    usleep(PAUSE_US);
    /* A server that was stopped since has taken its socket with it. */
    if (faccessat(PROCESS_FIRST_FD + 1, HOME_SOCKET, F_OK, 0) < 0)
        return EXIT_SUCCESS;
    setenv("GPUSLICE_URL", HOME_LOCAL_URL, 1);
    execl(program, "gpuslice", "server", "start", NULL);
    return EXIT_FAILURE;
}
