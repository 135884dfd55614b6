/* The server's side. */
#include "base/sock.h"
#include "tls/private.h"

#include <poll.h>
#include <pthread.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUT_OF_DESCRIPTORS_PAUSE_US 100000
#define MAX_HANDSHAKES 1024

struct identity {
    const char *certificate, *key;
    struct timespec changed[2]; /* of those, when they were last read */
    SSL_CTX *context;
};

struct visit {
    SSL *session;
    const char *socket_name;
    TAILQ_ENTRY(visit) link;
    bool shakes_hands;
};

/* Shared with the visits' threads, which may outlive serve_main. */
static struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(, visit) visits; /* the oldest first */
    long count;
} handshakes = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(handshakes.visits)};

static void unlist(struct visit *visit)
{
    if (!visit->shakes_hands)
        return;
    visit->shakes_hands = false;
    TAILQ_REMOVE(&handshakes.visits, visit, link);
    handshakes.count--;
}

/* The oldest gives way, or clients that say nothing could lock everybody out. */
static void begin_handshake(struct visit *visit)
{
    pthread_mutex_lock(&handshakes.lock);
    if (handshakes.count >= min_i64(MAX_HANDSHAKES, sysconf(_SC_OPEN_MAX) / 8)) {
        shutdown(SSL_get_fd(TAILQ_FIRST(&handshakes.visits)->session), SHUT_RDWR);
        unlist(TAILQ_FIRST(&handshakes.visits));
    }
    visit->shakes_hands = true;
    TAILQ_INSERT_TAIL(&handshakes.visits, visit, link);
    handshakes.count++;
    pthread_mutex_unlock(&handshakes.lock);
}

static void end_handshake(struct visit *visit)
{
    pthread_mutex_lock(&handshakes.lock);
    unlist(visit);
    pthread_mutex_unlock(&handshakes.lock);
}

static int load(struct identity *identity, struct error *err)
{
    SSL_CTX *context = context_new(TLS_server_method());
    int result = 0;

    /* Or a key with a passphrase would have OpenSSL ask a terminal that we do not have. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (SSL_CTX_use_certificate_chain_file(context, identity->certificate) != 1)
        result = error_invalid(err, "--tls-cert %.400s: %s. It must be a certificate in PEM form.",
                               identity->certificate, openssl_reason());
    else if (SSL_CTX_use_PrivateKey_file(context, identity->key, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(context) != 1)
        result = error_invalid(err,
                               "--tls-key %.400s: %s. It must be the certificate's key in PEM "
                               "form, without a passphrase.",
                               identity->key, openssl_reason());
    SSL_CTX_free(result < 0 ? context : identity->context);
    if (result == 0)
        identity->context = context;
    return result;
}

/* So that a certificate can be renewed without a restart. */
static int load_if_changed(struct identity *identity, struct error *err)
{
    struct stat certificate = {0}, key = {0};

    stat(identity->certificate, &certificate);
    stat(identity->key, &key);

    const struct timespec changed[] = {certificate.st_ctim, key.st_ctim};

    if (identity->context && memcmp(changed, identity->changed, sizeof(changed)) == 0)
        return 0;
    memcpy(identity->changed, changed, sizeof(changed));
    return load(identity, err);
}

static void end_visit(struct visit *visit)
{
    end_handshake(visit);
    close(SSL_get_fd(visit->session));
    SSL_free(visit->session);
    free(visit);
}

static void serve_visit(void *context)
{
    struct visit *visit = context;
    auto_close int plain = relay_shake_hands(visit->session)
                               ? sock_connect(TLS_FOLDER_FD, visit->socket_name, SOCK_STREAM)
                               : -1;

    end_handshake(visit);
    if (plain >= 0)
        relay_run(visit->session, plain);
    end_visit(visit);
}

static void accept_one(struct identity *identity, const char *socket_name)
{
    int fd = accept4(TLS_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
    struct error err;

    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE)
            usleep(OUT_OF_DESCRIPTORS_PAUSE_US);
        return;
    }
    if (load_if_changed(identity, &err) < 0)
        log_line("%s The earlier one stays in use.", err.message);

    struct visit *visit = xcalloc(1, sizeof(*visit));

    *visit = (struct visit){SSL_new(identity->context), socket_name};
    if (!visit->session || SSL_set_fd(visit->session, fd) != 1)
        abort();
    SSL_set_accept_state(visit->session);
    begin_handshake(visit);
    if (!thread_start(serve_visit, visit))
        end_visit(visit);
}

void serve_main(const char *certificate, const char *key, const char *socket_name)
{
    struct pollfd polls[] = {{TLS_CONTROL_FD, POLLIN}, {TLS_LISTENER_FD, POLLIN}};
    struct identity identity = {certificate, key};
    struct error err;

    if (chdir("/") < 0)
        abort();
    if (load_if_changed(&identity, &err) < 0) {
        sock_send(TLS_CONTROL_FD, json_pack("{so}", "error", json_text(err.message)), -1);
        return;
    }
    sock_send(TLS_CONTROL_FD, json_object(), -1);
    while (poll(polls, ARRAY_LEN(polls), -1) < 0 || !polls[0].revents)
        accept_one(&identity, socket_name);
    close(TLS_LISTENER_FD);
    SSL_CTX_free(identity.context);
}
