/* The state folder of a server. */
#pragma once

#include "base/error.h"

#define HOME_SOCKET "server.sock"
#define HOME_LOCK "server.lock"      /* held by the server, and holds its pid and host */
#define HOME_START_LOCK "start.lock" /* held by the command that is starting the server */
#define HOME_LOG "server.log"
#define HOME_DATABASE "state.db"
#define HOME_TLS_SOCKET "tls.sock" /* where connections arrive once TLS is taken off */
#define HOME_LOGIN "login.json"
#define HOME_USUAL_PROJECT "project"
#define HOME_SNAPSHOTS "snapshots"
#define HOME_SHARED_MARK "shared"      /* makes it the folder of a system server */
#define HOME_CLUSTER_MARK "kubernetes" /* makes it that of a cluster's server, and holds its id */

#define HOME_OF_SYSTEM "/var/lib/gpuslice"

/* As GPUSLICE_URL: this machine's server, whatever `login` has chosen. */
#define HOME_LOCAL_URL "local"

struct home {
    char *path; /* absolute */
    int fd;
    bool shared; /* root's, and its server serves every user */
    bool on_cluster;
};

/* Without `create`, a folder that does not exist gives -ENOENT. */
int home_open(struct home *home, bool create, struct error *err);

/* Makes the folder a system server's, if it is not yet. Only for root. */
int home_open_shared(struct home *home, struct error *err);

/* The caller's own folder, also where the server is shared. It need not exist. NULL for an account
 * without a home. */
char *home_personal_path(void);

void home_close(struct home *home);
