#include "api/private.h"

int route_report(struct request *request, struct error *err)
{
    (void)request;
    return error_fail(err, ENOSYS, "this route is not written yet.");
}
