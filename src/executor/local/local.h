/* Runs attempts as processes on this machine, each under a supervisor. */
#pragma once

#include "base/home.h"
#include "executor/executor.h"

#include <event2/event.h>

/* `simulate` is the value of GPUSLICE_SIMULATE, or NULL. The home must outlive the executor. A
 * server that no service manager looks after restarts itself; see keeper.h. */
int local_executor_new(struct event_base *loop, const struct home *home, const char *simulate,
                       bool restarts_itself, const struct executor_events *events,
                       struct executor **ret_executor, struct error *err);
