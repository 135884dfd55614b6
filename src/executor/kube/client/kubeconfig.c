/* Reading a kubeconfig, as kubectl does. */
#include "base/file.h"
#include "executor/kube/client/credentials.h"
#include "executor/kube/client/values.h"
#include "model/document/document.h"
#include "model/quantity.h"
#include "model/url.h"

#include <strings.h>
#include <unistd.h>

static char *text_or_null(const json_t *object, const char *key)
{
    return *json_text_at(object, key) ? xstrdup(json_text_at(object, key)) : NULL;
}

static bool is_true(const json_t *object, const char *key)
{
    return strcasecmp(json_text_at(object, key), "true") == 0;
}

static char *beside(const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');

    return *path == '/' || !slash ? xstrdup(path)
                                  : xasprintf("%.*s/%s", (int)(slash - file), file, path);
}

static int find_named(const json_t *config, const char *kind, const char *name, json_t **ret_found,
                      struct error *err)
{
    const json_t *list = json_at(config, word_format("%ss", kind).text);
    auto_buf struct buf names = {0};

    if ((*ret_found = json_at(kube_find(list, "name", name), kind)))
        return 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        buf_join(&names, ", ", json_text_at(json_array_get(list, i), "name"));
    return error_invalid(err, "it has no %s \"%.200s\"%s%.500s.", kind, name,
                         names.length ? ", only " : "", buf_text(&names));
}

static int read_pem(struct pem *pem, const json_t *object, const char *key, const char *file,
                    struct error *err)
{
    auto_strv struct strv lines =
        strv_split(json_text_at(object, word_format("%s-data", key).text), " \r\n");
    auto_buf struct buf digits = {0};

    for (size_t i = 0; i < lines.count; i++)
        buf_puts(&digits, lines.items[i]);
    if (digits.length) {
        auto_json json_t *encoded = json_pack("{ss}", "base64", digits.data);
        auto_free char *text = json_to_bytes(encoded);

        return text ? pem_set_text(pem, text, err)
                    : error_invalid(err, "%s-data is not base64.", key);
    }
    if (*json_text_at(object, key) &&
        access(pem->path = beside(file, json_text_at(object, key)), R_OK) < 0)
        return error_invalid(err, "cannot read its %s, %.800s: %s", key, pem->path,
                             strerror(errno));
    return 0;
}

static int read_cluster(struct credentials *self, const json_t *cluster, const char *file,
                        struct error *err)
{
    const char *server = json_text_at(cluster, "server");

    self->server = xasprintf("%s%.*s", strstr(server, "://") ? "" : "https://",
                             (int)strlen(server) - text_ends_with(server, "/"), server);
    if (url_check(self->server, err) < 0)
        return error_prefix(err, "its cluster's server: ");
    self->tls_name = text_or_null(cluster, "tls-server-name");
    self->proxy = text_or_null(cluster, "proxy-url");
    self->insecure = is_true(cluster, "insecure-skip-tls-verify");
    return read_pem(&self->authority, cluster, "certificate-authority", file, err);
}

static json_t *cluster_for_plugin(const json_t *cluster, const char *authority_path)
{
    auto_buf struct buf authority = {0};
    bool has_authority =
        authority_path && file_read(AT_FDCWD, authority_path, MIB, &authority) == 0;
    json_t *info =
        json_pack("{sO* sO* so* sO* sb}", "server", json_at(cluster, "server"), "tls-server-name",
                  json_at(cluster, "tls-server-name"), "certificate-authority-data",
                  has_authority ? json_base64(buf_text(&authority)) : NULL, "proxy-url",
                  json_at(cluster, "proxy-url"), "insecure-skip-tls-verify",
                  is_true(cluster, "insecure-skip-tls-verify"));
    json_t *extension =
        kube_find(json_at(cluster, "extensions"), "name", "client.authentication.k8s.io/exec");

    json_object_set(info, "config", json_at(extension, "extension"));
    return info;
}

static int read_plugin(struct credentials *self, const json_t *exec, const json_t *cluster,
                       const char *file, struct error *err)
{
    const char *name = json_text_at(exec, "command");
    auto_free char *program = strchr(name, '/') ? beside(file, name) : xstrdup(name);
    json_t *command = json_pack("[o]", json_bytes(program)), *env = json_array(), *variable;
    size_t i;

    self->plugin = json_pack("{so so ss s{ss ss s{sb}}}", "command", command, "env", env, "hint",
                             json_text_at(exec, "installHint"), "request", "apiVersion",
                             json_text_at(exec, "apiVersion"), "kind", "ExecCredential", "spec",
                             "interactive", false);
    if (!*name)
        return error_invalid(err, "its user's exec has no command.");
    json_array_extend(command, json_at(exec, "args"));
    json_array_foreach(json_at(exec, "env"), i, variable)
        json_array_append_new(env, json_textf("%s=%s", json_text_at(variable, "name"),
                                              json_text_at(variable, "value")));
    if (is_true(exec, "provideClusterInfo"))
        json_put(self->plugin, "request.spec.cluster",
                 cluster_for_plugin(cluster, self->authority.path));
    return 0;
}

static int read_user(struct credentials *self, const json_t *user, const json_t *cluster,
                     const char *file, struct error *err)
{
    const char *token = json_text_at(user, "token");

    if (json_is_object(json_at(user, "auth-provider")) || *json_text_at(user, "username") ||
        *json_text_at(user, "as"))
        return error_invalid(err, "its user has auth-provider, username or as. Use a token, a "
                                  "client certificate or an exec plugin.");
    if (read_pem(&self->certificate, user, "client-certificate", file, err) < 0 ||
        read_pem(&self->key, user, "client-key", file, err) < 0)
        return error_result(err);
    if (self->certificate.path && !self->key.path)
        return error_invalid(err, "its user has a client-certificate but no client-key.");
    if (*json_text_at(user, "tokenFile"))
        self->token_file = beside(file, json_text_at(user, "tokenFile"));
    if (*token)
        self->token = xstrndup(token, strcspn(token, "\r\n"));
    if (!self->token && !self->token_file && json_is_object(json_at(user, "exec")))
        return read_plugin(self, json_at(user, "exec"), cluster, file, err);
    return 0;
}

static int read_context(struct credentials *self, const json_t *config, const char *name,
                        const char *file, struct error *err)
{
    json_t *context = NULL, *cluster = NULL, *user = NULL;

    if (!name && !*(name = json_text_at(config, "current-context")))
        return error_invalid(err, "it has no current-context. Choose one with --context.");
    if (find_named(config, "context", name, &context, err) < 0 ||
        find_named(config, "cluster", json_text_at(context, "cluster"), &cluster, err) < 0 ||
        (*json_text_at(context, "user") &&
         find_named(config, "user", json_text_at(context, "user"), &user, err) < 0))
        return error_result(err);
    self->namespace = text_or_null(context, "namespace");
    return read_cluster(self, cluster, file, err) < 0 ? error_result(err)
                                                      : read_user(self, user, cluster, file, err);
}

int credentials_from_kubeconfig(struct credentials *self, const char *path, const char *context,
                                struct error *err)
{
    auto_buf struct buf text = {0};
    auto_documents struct documents documents = {0};
    int result = file_read(AT_FDCWD, path, DOCUMENT_MAX_FILE_MIB * MIB, &text);

    if (result < 0)
        return error_invalid(err, "cannot read the kubeconfig %.800s: %s", path, strerror(-result));
    if (documents_read(&documents, path, buf_text(&text), text.length, err) < 0)
        return error_result(err);

    auto_json json_t *list = item_to_json(documents.list);

    return read_context(self, json_array_get(list, 0), context, path, err) < 0
               ? error_prefix(err, "the kubeconfig %.300s: ", path)
               : 0;
}
