/* Credentials that change: a token in a file, which the kubelet rotates, and exec plugins. */
#include "executor/kube/client/credentials.h"

#include "base/clock.h"
#include "base/file.h"
#include "executor/kube/client/values.h"
#include "model/quantity.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#define ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount/"
#define REREAD_MS 60000
#define PLUGIN_PATIENCE_MS 60000
#define PLUGIN_PAUSE_MS 2000

struct credentials credentials_none(void)
{
    return (struct credentials){
        .authority.fd = -1, .certificate.fd = -1, .key.fd = -1, .plugin_fd = -1};
}

static void pem_clear(struct pem *pem)
{
    replace_string(&pem->path, NULL);
    fd_close(&pem->fd);
}

int pem_set_text(struct pem *pem, const char *text, struct error *err)
{
    /* Before the old one is closed: libcurl tells connections apart by the path. */
    auto_close int fd = memfd_create("pem", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : file_write_all(fd, text, strlen(text));

    if (result < 0)
        return error_sys(err, -result, "cannot keep a certificate");
    pem_clear(pem);
    pem->path = xasprintf("/proc/self/fd/%d", fd);
    pem->fd = take_fd(&fd);
    return 0;
}

static void end_plugin(struct credentials *self, bool by_force)
{
    if (by_force && self->plugin_fd >= 0)
        kill(-self->plugin_pid, SIGKILL);
    fd_close(&self->plugin_fd);
    buf_clear(&self->plugin_output);
}

void credentials_clear(struct credentials *self)
{
    end_plugin(self, true);
    pem_clear(&self->authority);
    pem_clear(&self->certificate);
    pem_clear(&self->key);
    free(self->server);
    free(self->namespace);
    free(self->tls_name);
    free(self->proxy);
    free(self->token);
    free(self->token_file);
    free(self->plugin_problem);
    json_decref(self->plugin);
    *self = credentials_none();
}

static int read_word(const char *path, char **word, struct error *err)
{
    auto_buf struct buf text = {0};
    int result = file_read(AT_FDCWD, path, MIB, &text);

    if (result < 0)
        return error_sys(err, -result, "cannot read %.800s", path);
    replace_string(word, xstrndup(buf_text(&text), strcspn(buf_text(&text), " \t\r\n")));
    return 0;
}

int credentials_from_pod(struct credentials *self, struct error *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!host || !port)
        return error_invalid(err, "--in-cluster works only in a pod, which has "
                                  "KUBERNETES_SERVICE_HOST. From outside, use --kubeconfig FILE.");
    self->server = xasprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    self->direct = true;
    self->authority.path = xstrdup(ACCOUNT_FOLDER "ca.crt");
    self->token_file = xstrdup(ACCOUNT_FOLDER "token");
    return read_word(ACCOUNT_FOLDER "namespace", &self->namespace, err);
}

static int spawn_plugin(struct credentials *self, char **command, char **env)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;

    auto_close int ours = ends[0], theirs = ends[1];

    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO);

    int code = posix_spawnp(&self->plugin_pid, command[0], &actions, &attributes, command, env);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (code == 0 && fcntl(ours, F_SETFL, O_NONBLOCK) == 0)
        self->plugin_fd = take_fd(&ours);
    return -code;
}

static int start_plugin(struct credentials *self, struct error *err)
{
    auto_strv struct strv command = {0}, added = {0}, env = {0};
    auto_free char *request = json_compact(json_at(self->plugin, "request"));

    json_to_strv(json_at(self->plugin, "command"), &command);
    json_to_strv(json_at(self->plugin, "env"), &added);
    for (char **item = environ; *item; item++)
        strv_add(&env, *item);
    for (size_t i = 0; i < added.count; i++)
        strv_putenv(&env, added.items[i]);
    strv_setenv(&env, "KUBERNETES_EXEC_INFO", request);

    int result = spawn_plugin(self, command.items, env.items);

    self->renew_ms = clock_steady_ms() + PLUGIN_PATIENCE_MS;
    return result < 0 ? error_fail(err, -result, "cannot be run: %s. %.500s", strerror(-result),
                                   json_text_at(self->plugin, "hint"))
                      : 0;
}

static int take_plugin_answer(struct credentials *self, struct error *err)
{
    auto_json json_t *answer = kube_parse(self->plugin_output.data, self->plugin_output.length);
    const char *token = json_text_at(answer, "status.token");
    const char *certificate = json_text_at(answer, "status.clientCertificateData");
    int64_t expires_ms = kube_time_ms(json_text_at(answer, "status.expirationTimestamp"));
    int64_t life_ms = expires_ms < 0 ? QUANTITY_MAX_DURATION_MS
                                     : max_i64(PLUGIN_PAUSE_MS, expires_ms - clock_wall_ms());

    end_plugin(self, false);
    if ((!*token && !*certificate) || strpbrk(token, "\r\n"))
        return error_fail(
            err, EKEYREJECTED,
            "gave neither a token nor a certificate. Its own words are in the server's log.");
    if (*certificate &&
        (pem_set_text(&self->certificate, certificate, err) < 0 ||
         pem_set_text(&self->key, json_text_at(answer, "status.clientKeyData"), err) < 0))
        return error_result(err);
    replace_string(&self->token, *token ? xstrdup(token) : NULL);
    replace_string(&self->plugin_problem, NULL);
    self->good_until_ms = clock_steady_ms() + life_ms;
    self->renew_ms = self->good_until_ms - min_i64(REREAD_MS, life_ms / 2);
    return 0;
}

static int follow_plugin(struct credentials *self, struct error *err)
{
    bool is_due = clock_steady_ms() >= self->renew_ms;
    char bytes[4096];
    ssize_t got;

    if (self->plugin_fd < 0)
        return is_due ? start_plugin(self, err) : 0;
    while ((got = read(self->plugin_fd, bytes, sizeof(bytes))) > 0 &&
           self->plugin_output.length < MIB)
        buf_add(&self->plugin_output, bytes, got);
    if (got == 0)
        return take_plugin_answer(self, err);
    if (got < 0 && !is_due)
        return 0;
    end_plugin(self, true);
    return error_fail(err, ETIMEDOUT, "did not finish. It cannot ask questions here.");
}

static int update_by_plugin(struct credentials *self, struct error *err)
{
    if (follow_plugin(self, err) < 0) {
        replace_string(
            &self->plugin_problem,
            xasprintf("the kubeconfig's plugin %s %s",
                      json_string_value(json_array_get(json_at(self->plugin, "command"), 0)),
                      err->message));
        self->renew_ms = clock_steady_ms() + PLUGIN_PAUSE_MS;
    }
    if (clock_steady_ms() < self->good_until_ms)
        return 0;
    if (self->plugin_problem && self->plugin_fd < 0)
        return error_fail(err, EKEYREJECTED, "%s", self->plugin_problem);
    return error_fail(err, EAGAIN, "the kubeconfig's plugin has not answered yet");
}

int credentials_update(struct credentials *self, struct error *err)
{
    if (self->plugin)
        return update_by_plugin(self, err);
    if (!self->token_file || clock_steady_ms() < self->renew_ms)
        return 0;
    if (read_word(self->token_file, &self->token, err) < 0)
        return self->token ? 0 : error_result(err);
    self->renew_ms = clock_steady_ms() + REREAD_MS;
    return 0;
}

void credentials_doubt(struct credentials *self)
{
    /* Many requests may be refused at once, and one renewal serves them all. */
    if (self->plugin_fd < 0 && (self->token_file || self->good_until_ms))
        self->renew_ms = 0;
    self->good_until_ms = 0;
}
