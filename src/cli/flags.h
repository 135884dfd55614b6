/* A command's flags as its user sees them, for help, the man pages and completion. */
#pragma once

#include "cli/command.h"

struct flag_view {
    const char *name;
    const char *letter, *value_name; /* or NULL */
    const char *help;                /* NULL for a hidden one */
    const char *aliases[5];          /* other long names, up to a NULL */
    const char *choices[6];          /* likewise */
};

/* args.c. Goes through them in the order of help. `cursor` starts at 0. */
bool flags_next(const struct command *command, size_t *cursor, struct flag_view *ret_flag);
