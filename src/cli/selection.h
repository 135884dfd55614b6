/* From the names, ids and patterns on a command line to workloads. */
#pragma once

#include "cli/command.h"

/* Which runs a pattern stands for. */
enum reach {
    LATEST_RUNS,
    UNFINISHED_RUNS,
    UNFINISHED_RUNS_AND_TASKS, /* for an action that a task does not pass on to its children */
    ALL_RUNS
};

/* Gives each once, in the order in which they are named. */
int selection_resolve(struct invocation *call, enum reach reach, json_t **ret_list,
                      struct error *err);

/* By rising index. The list must be released even on failure. */
int selection_list_members(struct client *client, const json_t *array, unsigned filters,
                           json_t **ret_members, struct error *err);
