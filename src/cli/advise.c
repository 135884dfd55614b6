#include "cli/command.h"

int command_advise(struct invocation *call, struct error *err)
{
    (void)call;
    return error_fail(err, ENOSYS, "this command is not written yet.");
}
