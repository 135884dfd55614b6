/* Joins the streams of an `exec` to the agent's socket. */
#include "base/file.h"
#include "base/sock.h"
#include "executor/kube/node/node.h"

#include <poll.h>
#include <unistd.h>

static bool pass_on(const struct pollfd *from, int to)
{
    char bytes[65536];

    if (!from->revents)
        return true;

    ssize_t got = read(from->fd, bytes, sizeof(bytes));

    return got > 0 && file_write_all(to, bytes, got) == 0;
}

int relay_main(void)
{
    auto_close int folder = open(POD_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int agent = sock_connect(folder, AGENT_SOCKET, SOCK_STREAM);
    struct pollfd polls[] = {{STDIN_FILENO, POLLIN}, {agent, POLLIN}};

    while (agent >= 0 && poll(polls, ARRAY_LEN(polls), -1) > 0)
        if (!pass_on(&polls[0], agent) || !pass_on(&polls[1], STDOUT_FILENO))
            return EXIT_SUCCESS;
    return EXIT_FAILURE;
}
