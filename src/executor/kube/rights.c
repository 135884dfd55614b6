/* The doctor's checks that have to ask the cluster: our permissions, the runtime class, and whether
 * it would take our pods. The server waits for the answers, so they have little time and are kept a
 * moment. */
#include "executor/kube/private.h"
#include "model/check.h"

#define PATIENCE_MS 2000
#define KEPT_MS 2000

enum scope {
    EVERYWHERE = 1,
    WITH_JOBS = 2,
    WITH_HELPERS = 4
};

static const struct right {
    unsigned scope;
    const char *resource, *subresource, *verbs;
} rights[] = {
    {EVERYWHERE, "nodes", "", "watch"},
    {EVERYWHERE, "pods", "", "watch"},
    {WITH_JOBS | WITH_HELPERS, "pods", "", "create delete"},
    {WITH_JOBS | WITH_HELPERS, "pods", "exec", "get create"},
    {WITH_JOBS | WITH_HELPERS, "events", "", "list"},
    {WITH_JOBS, "pods", "", "patch"},
    {WITH_JOBS, "pods", "log", "get"},
    {WITH_JOBS, "pods", "attach", "get create"},
    {WITH_JOBS, "pods", "resize", "patch"},
    {WITH_JOBS, "services", "", "watch create delete"},
};

struct survey {
    struct kube *kube;
    int64_t until_ms;
    struct kube_answer answer;
    struct buf missing;
    bool is_partial;
};

static int ask(struct survey *self, const char *path, json_t *taken)
{
    int64_t left_ms = self->until_ms - clock_steady_ms();

    json_decref(self->answer.body);
    self->answer = (struct kube_answer){.problem = "the cluster was too slow to say"};
    if (left_ms > 0)
        kube_call_now(&self->kube->client,
                      (struct kube_call){taken ? "POST" : NULL, path, taken, .timeout_ms = left_ms},
                      &self->answer);
    else
        json_decref(taken);
    return self->answer.status;
}

static void check_right(struct survey *self, const struct right *right, const char *namespace)
{
    auto_strv struct strv verbs = strv_split(right->verbs, " ");
    auto_buf struct buf denied = {0};

    for (size_t i = 0; i < verbs.count; i++) {
        ask(self, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            json_pack("{s{s{ss ss ss ss}}}", "spec", "resourceAttributes", "namespace", namespace,
                      "verb", verbs.items[i], "resource", right->resource, "subresource",
                      right->subresource));
        self->is_partial |= !kube_succeeded(&self->answer);
        if (kube_succeeded(&self->answer) && !json_flag_at(self->answer.body, "status.allowed"))
            buf_join(&denied, " and ", verbs.items[i]);
    }
    if (denied.length)
        buf_printf(&self->missing, "%s%s %s%s%s in %s", self->missing.length ? "; " : "",
                   denied.data, right->resource, *right->subresource ? "/" : "", right->subresource,
                   *namespace ? namespace : "the cluster");
}

static void check_rights(struct survey *self, json_t *checks)
{
    const struct strv *namespaces = &self->kube->namespaces;
    const struct kube_options *options = &self->kube->options;

    for (const struct right *right = rights; right < rights + ARRAY_LEN(rights); right++) {
        if (right->scope & EVERYWHERE)
            check_right(self, right, "");
        for (size_t i = 0; (right->scope & WITH_JOBS) && i < namespaces->count; i++)
            check_right(self, right, namespaces->items[i]);
        if ((right->scope & WITH_HELPERS) && options->image &&
            !strv_contains(namespaces, options->helper_namespace))
            check_right(self, right, options->helper_namespace);
    }
    if (self->missing.length)
        check_add(checks, "Permissions", "failed", "the server may not %s", self->missing.data);
    else
        check_add(checks, "Permissions", self->is_partial ? "warning" : "ok",
                  self->is_partial ? "the cluster did not answer for all of them in time"
                                   : "the server has all that it needs");
}

static void check_runtime_class(struct survey *self, json_t *checks)
{
    const char *name = self->kube->options.runtime_class;
    auto_free char *path = xasprintf(RUNTIME_CLASSES "/%s", name ? name : "nvidia");
    int status = ask(self, path, NULL);

    if (name && status == 200)
        check_add(checks, "Runtime class", "ok", "pods with GPUs use %s", name);
    else if (status == 200)
        check_add(checks, "Runtime class", "warning",
                  "nvidia was made after the server started. Restart the server to use it.");
    else if (status != KUBE_NOT_FOUND)
        check_add(checks, "Runtime class", "warning", "cannot be looked up: %s",
                  self->answer.problem);
    else if (name)
        check_add(checks, "Runtime class", "failed",
                  "there is no RuntimeClass %s, so no pod with a GPU can start. Make it, or "
                  "set runtime_class.",
                  name);
    else
        check_add(checks, "Runtime class", "warning",
                  "there is no RuntimeClass nvidia, so fractions work only where NVIDIA's "
                  "runtime is the nodes' default. If it has another name, set runtime_class.");
}

/* Admission runs as ever, and nothing is stored. */
static bool would_take(struct survey *self, json_t *taken)
{
    auto_free char *path = xasprintf("/api/v1/namespaces/%s/pods?dryRun=All&fieldValidation=Strict",
                                     json_text_at(taken, "metadata.namespace"));

    json_put(taken, "metadata.name", json_string("gpuslice-doctor"));
    ask(self, path, taken);
    return kube_succeeded(&self->answer);
}

static void check_job_pods(struct survey *self, json_t *checks)
{
    const struct site site = kube_site(self->kube);
    struct order order = {.array_index = UNSET,
                          .owner = "doctor",
                          .spec = spec_empty(),
                          .attempt = {.members = &(struct member){0}, 1}};

    order.spec.name = order.spec.project = order.spec.image = "doctor";
    order.spec.resources.gpu.count = 0;
    order.spec.resources.cpu_millis = (struct bounds){100, 100};
    order.spec.resources.memory_bytes = (struct bounds){256 * MIB, 256 * MIB};
    for (size_t i = 0; i < self->kube->namespaces.count; i++) {
        json_t *pod = manifest_pod(&site, &order, 0, (struct whereabouts){0});

        json_put(pod, "metadata.namespace", json_string(self->kube->namespaces.items[i]));
        if (!would_take(self, pod)) {
            check_add(checks, "Job pods", self->answer.status ? "failed" : "warning",
                      "a trial one is not taken in %s: %s", self->kube->namespaces.items[i],
                      self->answer.problem);
            return;
        }
    }
    check_add(checks, "Job pods", "ok", "are taken in %s%s", self->kube->options.namespace,
              self->kube->namespaces.count > 1 ? " and the projects' namespaces" : "");
}

static void check_warden_pods(struct survey *self, json_t *checks)
{
    const struct site site = kube_site(self->kube);
    const char *namespace = site.options->helper_namespace;

    if (would_take(self, manifest_warden(&site, "doctor")))
        check_add(checks, "Warden pods", "ok", "are taken in %s, with hostPID", namespace);
    else
        check_add(checks, "Warden pods", "warning",
                  "are not taken, so nothing is measured or lent. They need hostPID, as with: "
                  "kubectl label namespace %s pod-security.kubernetes.io/enforce=privileged "
                  "--overwrite. The cluster said: %s",
                  namespace, self->answer.problem);
}

void rights_examine(struct kube *kube, json_t *checks)
{
    struct survey self = {kube, clock_steady_ms() + PATIENCE_MS};

    if (!kube->rights || clock_steady_ms() - kube->rights_ms >= KEPT_MS) {
        json_decref(kube->rights);
        kube->rights = json_array();
        check_runtime_class(&self, kube->rights);
        check_job_pods(&self, kube->rights);
        if (kube->options.image)
            check_warden_pods(&self, kube->rights);
        check_rights(&self, kube->rights);
        kube->rights_ms = clock_steady_ms();
        json_decref(self.answer.body);
        buf_clear(&self.missing);
    }
    json_array_extend(checks, kube->rights);
}
