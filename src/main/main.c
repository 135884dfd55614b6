/* Picks the role: command line, server, supervisor, warden, keeper, probe, sweeper or sender. */
#include "base/file.h"
#include "cli/cli.h"
#include "executor/local/keeper.h"
#include "executor/local/snapshots.h"
#include "main/server.h"
#include "probe/probe.h"
#include "supervisor/supervisor.h"
#include "warden/warden.h"
#include "webhook/sender.h"

#include <unistd.h>

/* Otherwise the first files that we open would take their place. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    const char *role = argc > 1 ? argv[1] : "";

    fill_standard_descriptors();
    json_setup();
    if (text_equal(role, SUPERVISOR_ROLE))
        return supervisor_main();
    if (text_equal(role, WARDEN_ROLE))
        return warden_main();
    if (text_equal(role, KEEPER_ROLE))
        return keeper_main();
    if (text_equal(role, PROBE_ROLE))
        return probe_main(argc, argv);
    if (text_equal(role, SWEEPER_ROLE))
        return sweeper_main();
    if (text_equal(role, SENDER_ROLE))
        return sender_main();
    return cli_main(argc, argv, server_run);
}
