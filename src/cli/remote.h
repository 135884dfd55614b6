/* A server on another machine: which one, as whom, and connecting to it. */
#pragma once

#include "base/json.h"
#include "base/tcp.h"

#define REMOTE_URL_ENV "GPUSLICE_URL"
#define REMOTE_TOKEN_ENV "GPUSLICE_TOKEN"
#define REMOTE_CA_FILE_ENV "GPUSLICE_CA_FILE"

struct remote {
    char *url;                  /* without a slash at its end */
    char *host_header, *prefix; /* the second is the URL's path */
    struct tcp_address address;
    bool secure;
    char *token, *ca_file; /* or NULL */
    int tls;               /* to the process that speaks it, or -1 */
};

/* `token` and `ca_file` may be NULL. */
int remote_new(const char *url, const char *token, const char *ca_file, struct remote **ret_remote,
               struct error *err);
void remote_free(struct remote *remote);

/* By the environment, or else by what `login` kept. Gives NULL for this machine's own server. */
int remote_find(struct remote **ret_remote, struct error *err);

/* Where that is kept. NULL for an account without a home. */
char *remote_login_path(void);

/* Returns a descriptor that carries plain HTTP. -ECONNREFUSED means that it is worth trying again.
 */
int remote_connect(struct remote *remote, struct error *err);
