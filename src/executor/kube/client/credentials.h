/* Where a cluster's API server is, and how we prove who we are to it. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#include <sys/types.h>

/* A certificate or key. One that came as text lies in memory, and never on a disk. */
struct pem {
    char *path; /* or NULL */
    int fd;
};

struct credentials {
    char *server;    /* without a trailing slash */
    char *namespace; /* the context's or the pod's own, or NULL */
    char *tls_name, *proxy;
    bool insecure, direct; /* the second overrides proxies in the environment */
    struct pem authority, certificate, key;
    char *token, *token_file;

    /* An exec plugin: "command", "env", and "request" for KUBERNETES_EXEC_INFO. */
    json_t *plugin;
    pid_t plugin_pid;
    int plugin_fd; /* while it runs */
    struct buf plugin_output;
    char *plugin_problem;

    int64_t renew_ms, good_until_ms; /* by the steady clock */
};

/* The result must be cleared even on failure. `context` may be NULL for the current one. */
struct credentials credentials_none(void);
int credentials_from_kubeconfig(struct credentials *self, const char *path, const char *context,
                                struct error *err);
int credentials_from_pod(struct credentials *self, struct error *err);
void credentials_clear(struct credentials *self);

/* Renews them when it is time, and never waits: -EAGAIN means that a plugin is still at it. */
int credentials_update(struct credentials *self, struct error *err);

/* After the API server has refused them. */
void credentials_doubt(struct credentials *self);

int pem_set_text(struct pem *pem, const char *text, struct error *err);
