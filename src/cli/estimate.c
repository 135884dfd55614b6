#include "cli/command.h"

const struct option estimate_flags[] = {{0}};

int command_estimate(struct invocation *call, struct error *err)
{
    (void)call;
    return error_fail(err, ENOSYS, "this command is not written yet.");
}
