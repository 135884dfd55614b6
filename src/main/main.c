/* Picks the role: the command line, which includes the server, or one that gpuslice starts itself
 * in. */
#include "base/file.h"
#include "cli/cli.h"
#include "control/backup/backup.h"
#include "executor/kube/node/node.h"
#include "executor/local/keeper.h"
#include "executor/local/snapshots.h"
#include "main/server.h"
#include "probe/probe.h"
#include "supervisor/supervisor.h"
#include "warden/warden.h"
#include "webhook/sender.h"

#include <unistd.h>

static const struct {
    const char *name;
    int (*play)(void);
} roles[] = {
    {SUPERVISOR_ROLE, supervisor_main}, {WARDEN_ROLE, warden_main}, {KEEPER_ROLE, keeper_main},
    {SWEEPER_ROLE, sweeper_main},       {BACKUP_ROLE, backup_main}, {SENDER_ROLE, sender_main},
    {DELIVER_ROLE, deliver_main},       {HOLD_ROLE, hold_main},     {AGENT_ROLE, agent_main},
    {RELAY_ROLE, relay_main},
};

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
    for (size_t i = 0; i < ARRAY_LEN(roles); i++)
        if (text_equal(role, roles[i].name))
            return roles[i].play();
    if (text_equal(role, PROBE_ROLE))
        return probe_main(argc, argv);
    return cli_main(argc, argv, server_run);
}
