/* Starting this program again in another role. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <sys/types.h>

/* The descriptors given to process_spawn_self arrive from this number up. */
#define PROCESS_FIRST_FD 3
#define PROCESS_MAX_FDS 4

/* Starts the running executable, even if an upgrade has replaced its file, in a session of its own
 * with default signal handling. Returns the pid or a negative errno. */
pid_t process_spawn_self(char *const argv[], char *const envp[], const int *fds, size_t n_fds);

/* The same for the program argv[0] of the parts folder. Its first descriptor is a socket for
 * messages, whose other end this returns. */
int process_spawn_part(char *const argv[], const int *fds, size_t n_fds, struct error *err);

/* Gives every signal its default action and unblocks all. */
void process_reset_signals(void);

/* Where the executable was started from. After an upgrade, the new one is there. */
NEVER_NULL char *process_program_path(void);

/* Finds the folder with the preload library and the simulated driver, from where the executable
 * lies. The result need not exist. */
NEVER_NULL char *process_parts_folder(void);

/* The loader splits its variables at spaces and colons, and expands "$". For a folder whose path
 * has those, this returns another path that holds as long as the calling process lives. */
NEVER_NULL char *process_path_for_loader(const char *folder);

/* Differs after each restart of the machine. Gives "" with a negative errno. */
int process_boot_id(struct word *ret_id);

/* The account's name, or else its number. */
NEVER_NULL char *process_user_name(uid_t uid);
