/* A snapshot lies in its owner's folder, perhaps on a slow file system. So a process of its own
 * removes it, and as that owner. */
#include "executor/local/snapshots.h"

#include "base/account.h"
#include "base/copy_list.h"
#include "base/file.h"
#include "base/process.h"
#include "executor/local/private.h"

/* Its orders are in its environment, since anybody can read a command line. */
#define FOLDER_ENV "GPUSLICE_SWEEP_FOLDER"
#define UID_ENV "GPUSLICE_SWEEP_UID"
#define GID_ENV "GPUSLICE_SWEEP_GID"

void snapshots_discard(const struct local *local, const struct workload *workload)
{
    auto_strv struct strv env = {0};

    (void)local;
    strv_setenv(&env, FOLDER_ENV, workload->snapshot_dir);
    strv_setenv(&env, UID_ENV, word_format("%u", local_runs_as(local, workload)).text);
    strv_setenv(&env, GID_ENV, word_format("%u", workload->gid).text);

    pid_t pid = process_spawn_self((char *[]){"gpuslice", SWEEPER_ROLE, NULL}, env.items, NULL, 0);

    if (pid < 0)
        log_line("cannot remove the snapshot of %s: %s", workload->spec.name, strerror(-pid));
}

static bool read_id(const char *name, int64_t *ret_id)
{
    const char *text = getenv(name);

    return text && text_to_count(text, ret_id);
}

int sweeper_main(void)
{
    const char *folder = getenv(FOLDER_ENV);
    int64_t uid, gid;

    if (!folder || !read_id(UID_ENV, &uid) || !read_id(GID_ENV, &gid))
        return EXIT_FAILURE;
    file_close_from(PROCESS_FIRST_FD);

    struct account account = account_load((uid_t)uid, (gid_t)gid);
    int result = account_become(&account);

    account_clear(&account);
    if (result == 0)
        result = copy_list_remove(folder);
    if (result < 0 && result != -ENOENT)
        log_line("cannot remove a snapshot of user %u: %s", (uid_t)uid, strerror(-result));
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
