/* The executor that runs attempts as pods of a Kubernetes cluster. */
#pragma once

#include "base/home.h"
#include "executor/executor.h"

#include <event2/event.h>

/* From the command line. Each may be NULL, and without a kubeconfig the pod's own account is used.
 */
struct kube_choice {
    const char *kubeconfig, *context, *settings_file;
    const char *namespace, *image;
    const char *listen_url;
};

/* Returns once the cluster has answered, and its lease is ours. `fatal` is called, from the loop,
 * if the server cannot go on. The home must outlive the executor. */
int kube_executor_new(struct event_base *loop, const struct home *home,
                      const struct kube_choice *choice, const struct executor_events *events,
                      void (*fatal)(void *context, const char *why), void *context,
                      struct executor **ret_executor, struct error *err);

/* The manifests that would run a workload of one machine on a cluster with the default settings. */
json_t *kube_export_without_cluster(const struct workload *workload);
