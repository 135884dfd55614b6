/* The command line: a client of the API. */
#pragma once

#include "base/error.h"

struct server_options {
    /* A command started it, and waits on PROCESS_FIRST_FD for a line: "ready", or the exit status
     * and the error. */
    bool detached;
    bool system;
    bool no_tls;
    const char *admin_group, *listen, *tls_certificate, *tls_key; /* or NULL */

    /* For Kubernetes. The paths are absolute, and each text may be NULL. */
    bool in_cluster;
    const char *kubeconfig, *context, *cluster_settings, *namespace, *image;
};

/* Serves until told to stop. The program supplies it, so that this layer need not know the server.
 */
typedef int cli_serve(const struct server_options *options, struct error *err);

int cli_main(int argc, char **argv, cli_serve *serve);
