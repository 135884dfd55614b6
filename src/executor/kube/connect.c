/* From the command line to a client that holds the cluster's lease. */
#include "base/file.h"
#include "base/process_tree.h"
#include "executor/kube/private.h"
#include "executor/trash.h"
#include "model/image.h"
#include "model/label.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define FIRST_CONTACT_MS 65000
#define LEAST_MINOR_VERSION 27 /* for scheduling gates */
#define USUAL_RUNTIME_CLASS "nvidia"

static int read_options(struct kube *kube, const struct kube_choice *choice, struct error *err)
{
    struct kube_options *options = &kube->options;
    const char *url = choice->listen_url;

    if (kube_options_read(options, choice->settings_file, err) < 0)
        return error_result(err);
    if (choice->namespace && label_check_object_name(choice->namespace, err) < 0)
        return error_prefix(err, "--namespace: ");
    if (choice->image && image_check(choice->image, err) < 0)
        return error_prefix(err, "--image: ");
    if (choice->namespace)
        replace_string(&options->namespace, xstrdup(choice->namespace));
    if (choice->image)
        replace_string(&options->image, xstrdup(choice->image));
    if (!options->server_url && url && !strstr(url, "//127.") && !strstr(url, "//0.0.0.0") &&
        !strstr(url, "//[::") && !strstr(url, "//localhost"))
        options->server_url = xstrdup(url);
    return 0;
}

static int open_client(struct kube *kube, const struct kube_choice *choice, struct error *err)
{
    struct credentials credentials = credentials_none();
    struct kube_options *options = &kube->options;

    if ((choice->kubeconfig
             ? credentials_from_kubeconfig(&credentials, choice->kubeconfig, choice->context, err)
             : credentials_from_pod(&credentials, err)) < 0) {
        credentials_clear(&credentials);
        return error_result(err);
    }
    if (!options->namespace)
        options->namespace = xstrdup(credentials.namespace ? credentials.namespace : "default");
    if (!options->helper_namespace)
        options->helper_namespace = xstrdup(options->namespace);
    kube->namespaces = kube_options_namespaces(options);
    return kube_client_open(&kube->client, kube->loop, credentials, err);
}

static int read_version(struct kube *kube, struct error *err)
{
    struct kube_answer answer;

    kube_call_now(&kube->client,
                  (struct kube_call){.path = "/version", .timeout_ms = FIRST_CONTACT_MS}, &answer);

    auto_json json_t *body = answer.body;

    if (!kube_succeeded(&answer))
        return error_fail(err, ECONNREFUSED, "%s", answer.problem);
    kube->version = xstrdup(json_text_at(body, "gitVersion"));
    kube->minor_version = strtoll(json_text_at(body, "minor"), NULL, 10);
    if (kube->minor_version < LEAST_MINOR_VERSION)
        return error_fail(err, ENOTSUP,
                          "%.200s is not Kubernetes 1.%d or later: its version is \"%.50s\".",
                          kube->client.credentials.server, LEAST_MINOR_VERSION, kube->version);
    return 0;
}

/* Without one, NVIDIA's runtime has to be the nodes' default. */
static void find_runtime_class(struct kube *kube)
{
    struct kube_answer answer = {0};

    if (!kube->options.runtime_class &&
        kube_call_now(&kube->client,
                      (struct kube_call){.path = RUNTIME_CLASSES "/" USUAL_RUNTIME_CLASS},
                      &answer) == 200)
        kube->options.runtime_class = xstrdup(USUAL_RUNTIME_CLASS);
    json_decref(answer.body);
}

/* The id marks what is ours in the cluster, and its file marks the folder as a cluster's. */
static int store_id(const struct kube *kube, struct error *err)
{
    int result = file_replace(kube->home->fd, HOME_CLUSTER_MARK, kube->id, strlen(kube->id));
    auto_close int fd =
        result < 0 ? -1 : openat(kube->home->fd, HOME_CLUSTER_MARK, O_RDONLY | O_CLOEXEC);

    if (result < 0 || fsync(fd) < 0 || fsync(kube->home->fd) < 0)
        return error_sys(err, result < 0 ? -result : errno,
                         "cannot write %.800s/" HOME_CLUSTER_MARK, kube->home->path);
    return 0;
}

/* The folder's lock lets only one server have this at a time, and a copy of the folder has another.
 */
static int take_lease(struct kube *kube, struct error *err)
{
    struct utsname host;
    struct stat folder = {0};

    uname(&host);
    fstat(kube->home->fd, &folder);

    auto_free char *identity = xasprintf("%s:%s (%s-%jx)", host.nodename, kube->home->path,
                                         kube->id, (uintmax_t)folder.st_ino);
    auto_json json_t *text = json_text(identity);

    return kube_lease_take(&kube->lease, &kube->client, json_string_value(text), kube->fatal,
                           kube->context, err);
}

int kube_connect(struct kube *kube, const struct kube_choice *choice, struct error *err)
{
    auto_buf struct buf id = {0};
    int result = file_read(kube->home->fd, HOME_CLUSTER_MARK, 64, &id);

    if (result < 0 && result != -ENOENT)
        return error_sys(err, -result, "cannot read %.800s/" HOME_CLUSTER_MARK, kube->home->path);
    kube->id = id.length ? xstrndup(id.data, strspn(id.data, TEXT_ALPHANUMERIC))
                         : xasprintf("%012" PRIx64, process_tag_new() & 0xffffffffffff);
    if (read_options(kube, choice, err) < 0 || open_client(kube, choice, err) < 0 ||
        read_version(kube, err) < 0 || take_lease(kube, err) < 0 ||
        (!id.length && store_id(kube, err) < 0))
        return error_result(err);
    find_runtime_class(kube);
    if ((mkdirat(kube->home->fd, JOBS_FOLDER, 0700) < 0 && errno != EEXIST) ||
        (kube->jobs_fd = openat(kube->home->fd, JOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) <
            0)
        return error_sys(err, errno, "cannot open %.800s/" JOBS_FOLDER, kube->home->path);
    trash_empty(kube->home);
    log_line("driving Kubernetes %s at %s, with jobs in the namespace %s", kube->version,
             kube->client.credentials.server, kube->options.namespace);
    return 0;
}
