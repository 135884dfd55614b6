#include "base/home.h"

#include "base/file.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

static char *stated_path(void)
{
    const char *stated = getenv("GPUSLICE_HOME"), *user_home = getenv("HOME");

    /* A service file or a quoted assignment leaves the tilde to us. */
    if (stated && user_home && text_after(stated, "~/"))
        return xasprintf("%s%s", user_home, stated + 1);
    return stated && *stated ? xstrdup(stated) : NULL;
}

/* Only root's mark counts, or a user could have others send them their environments. */
static bool is_shared(const char *path)
{
    auto_free char *mark = xasprintf("%s/" HOME_SHARED_MARK, path);
    struct stat file, folder;

    return lstat(mark, &file) == 0 && file.st_uid == 0 && S_ISREG(file.st_mode) &&
           stat(path, &folder) == 0 && folder.st_uid == 0;
}

char *home_personal_path(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *user_home = getenv("HOME");
    auto_free char *stated = stated_path();

    if (stated && !is_shared(stated))
        return take_ptr(&stated);
    if (state && *state == '/')
        return xasprintf("%s/gpuslice", state);
    if (!user_home || !*user_home) {
        const struct passwd *account = getpwuid(geteuid());

        if (!account)
            return NULL;
        user_home = account->pw_dir;
    }
    return xasprintf("%s/.local/state/gpuslice", user_home);
}

static int open_at_path(struct home *home, const char *path, bool create, struct error *err)
{
    bool shared = is_shared(path);
    int made = create && !shared ? file_make_folders(path, 0700) : 0;
    struct stat info;

    if (made < 0)
        return error_sys(err, -made, "cannot make the state folder (GPUSLICE_HOME) %.800s", path);

    auto_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_free char *absolute = fd < 0 || fstat(fd, &info) < 0 ? NULL : realpath(path, NULL);

    if (!absolute)
        return error_sys(err, errno, "cannot open the state folder (GPUSLICE_HOME) %.800s", path);
    /* A server that root started there would leave files that the owner cannot use. */
    if (!shared && info.st_uid != geteuid())
        return error_fail(err, EPERM,
                          "the state folder %.800s belongs to another user. Set GPUSLICE_HOME to "
                          "a folder of your own.",
                          path);
    bool on_cluster = faccessat(fd, HOME_CLUSTER_MARK, F_OK, 0) == 0;

    *home = (struct home){take_ptr(&absolute), take_fd(&fd), shared, on_cluster};
    return 0;
}

int home_open(struct home *home, bool create, struct error *err)
{
    auto_free char *path = stated_path();

    if (!path)
        path = is_shared(HOME_OF_SYSTEM) ? xstrdup(HOME_OF_SYSTEM) : home_personal_path();
    if (!path)
        return error_fail(err, EINVAL, "this account has no home folder. Set GPUSLICE_HOME.");
    return open_at_path(home, path, create, err);
}

int home_open_shared(struct home *home, struct error *err)
{
    auto_free char *stated = stated_path();
    const char *path = stated ? stated : HOME_OF_SYSTEM;

    if (geteuid() != 0)
        return error_refuse(err, EPERM,
                            "only root can run the system server, since jobs run as their owners.");

    mode_t mask = umask(022);
    int made = file_make_folders(path, 0755);

    umask(mask);
    if (made < 0)
        return error_sys(err, -made, "cannot make the state folder %.800s", path);
    if (open_at_path(home, path, false, err) < 0)
        return error_result(err);

    auto_close int mark =
        openat(home->fd, HOME_SHARED_MARK, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (mark < 0 || fchmod(home->fd, 0755) < 0)
        return error_sys(err, errno, "cannot share the state folder %.800s", path);
    home->shared = true;
    return 0;
}

void home_close(struct home *home)
{
    if (home->path)
        fd_close(&home->fd);
    replace_string(&home->path, NULL);
}
