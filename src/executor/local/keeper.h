/* A task cannot start the server that it needs, since that would be a part of the task. So while
 * any runs, a personal server has a process beside it that starts another if it is killed. */
#pragma once

#define KEEPER_ROLE "_keeper"

int keeper_main(void);
