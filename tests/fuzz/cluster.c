/* A kubeconfig, a cluster's settings, and the objects that its API server sends.
 *
 * The first two name files, so the linker gives their readers the stand-ins below in place of the
 * file system. A kubeconfig's plugin runs only in credentials_update, which is never called. */
#include "fuzz.h"

#include "base/file.h"
#include "executor/kube/cards.h"
#include "executor/kube/client/credentials.h"
#include "executor/kube/client/values.h"
#include "executor/kube/digest.h"
#include "executor/kube/options.h"
#include "model/url.h"

#include <unistd.h>

static const char input_path[] = "folder/input";
static const struct buf *input_file;

__typeof__(file_read) __wrap_file_read;
__typeof__(access) __wrap_access;

int __wrap_access(const char *path, int mode)
{
    (void)mode;
    errno = ENOENT;
    return text_ends_with(path, ".pem") ? 0 : -1;
}

int __wrap_file_read(int dir_fd, const char *path, size_t max_bytes, struct buf *out)
{
    (void)dir_fd, (void)max_bytes;
    if (path == input_path)
        buf_add(out, input_file->data, input_file->length);
    else if (__wrap_access(path, R_OK) == 0)
        buf_puts(out, "-----BEGIN CERTIFICATE-----\n");
    else
        return -ENOENT;
    return 0;
}

static void as_kubeconfig(void)
{
    struct credentials credentials = credentials_none();
    struct error err;

    if (accepts(credentials_from_kubeconfig(&credentials, input_path, NULL, &err))) {
        require_accepted(url_check(credentials.server, &err));
        /* Both go into the head of a request. */
        require(!strpbrk(credentials.server, " \r\n"));
        require(!credentials.token || !strpbrk(credentials.token, "\r\n"));
    }
    credentials_clear(&credentials);
}

static void lay_out_cards(const json_t *digest)
{
    struct node node = {.name = xstrdup("node")};
    const char *resource;
    json_t *count;

    cards_of_node(&node, digest, true);
    cards_withhold_unhealthy(&node, digest);
    json_object_foreach(json_at(digest, "offers"), resource, count) {
        require(json_integer_value(count) >= 0);
        cards_give_away(&node, digest, resource, 2, "pod");
    }
    for (const struct gpu *gpu = node.gpus; gpu && gpu < node.gpus + node.n_gpus; gpu++)
        require(gpu->usable_mib >= 0 && gpu->usable_mib <= gpu->total_mib);

    auto_json json_t *view = node_to_json(&node);

    require(view);
    node_clear(&node);
}

static void as_settings(void)
{
    struct kube_options options;
    struct error err;

    if (accepts(kube_options_read(&options, input_path, &err)))
        for (size_t i = 0; i < options.n_pools; i++)
            lay_out_cards(options.pools[i].node);
    kube_options_clear(&options);
}

static void as_object(const json_t *object)
{
    auto_json json_t *node = digest_node(object), *pod = digest_own_pod(object);
    auto_json json_t *service = digest_service(object), *foreign = digest_foreign_pod(object);
    const char *resource;
    json_t *amount;

    require(node && pod && service);
    json_object_foreach(json_at(foreign, "requests"), resource, amount)
        require(json_integer_value(amount) >= 0);
    lay_out_cards(node);
}

void fuzz_one(const struct buf *input)
{
    auto_json json_t *object = kube_parse(input->data, input->length);

    input_file = input;
    as_kubeconfig();
    as_settings();
    if (object)
        as_object(object);
}
