/* The command line's side. */
#include "base/file.h"
#include "base/sock.h"
#include "base/tcp.h"
#include "tls/private.h"

#include <openssl/x509v3.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

struct call {
    SSL *session;
    struct tcp_address address;
    int plain;
};

static void answer(int plain, enum tls_failure failure, const char *message)
{
    auto_free char *line = xasprintf("%c%s\n", failure, message);

    file_write_all(plain, line, strlen(line));
}

static void explain_handshake(const struct call *call)
{
    long verdict = SSL_get_verify_result(call->session);
    auto_free char *shown = tcp_address_format(&call->address);
    bool is_ours = verdict == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
                   verdict == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
                   verdict == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY;
    auto_free char *message =
        verdict == X509_V_OK
            ? xasprintf("cannot set up TLS with %s: %s. If that server has none, use http://.",
                        shown, openssl_reason())
            : xasprintf("the certificate of %s cannot be trusted: %s.%s", shown,
                        X509_verify_cert_error_string(verdict),
                        is_ours
                            ? " Name the certificate that signed it in GPUSLICE_CA_FILE, or with "
                              "`gpuslice login --ca-file`."
                            : "");

    answer(call->plain, verdict == X509_V_OK ? TLS_UNREACHABLE : TLS_REFUSED, message);
}

/* An address is checked as one, and is not sent as the server's name. */
static bool expect_host(SSL *session, const char *host)
{
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) == 1 ||
           (SSL_set1_host(session, host) == 1 && SSL_set_tlsext_host_name(session, host) == 1);
}

static void end_call(struct call *call)
{
    close(call->plain);
    SSL_free(call->session);
    free(call);
}

static void make_call(void *context)
{
    struct call *call = context;
    struct error err;
    auto_close int fd = tcp_connect(&call->address, &err);

    SSL_set_connect_state(call->session);
    if (fd < 0)
        answer(call->plain, fd == -ENXIO ? TLS_REFUSED : TLS_UNREACHABLE, err.message);
    else if (SSL_set_fd(call->session, fd) != 1 ||
             !expect_host(call->session, call->address.host) || !relay_shake_hands(call->session))
        explain_handshake(call);
    else if (file_write_all(call->plain, "\n", 1) == 0)
        relay_run(call->session, call->plain);
    end_call(call);
}

/* Returns -1 once the command has ended. */
static int next_socket(void)
{
    for (;;) {
        auto_json json_t *message = NULL;
        int plain = -1;

        poll(&(struct pollfd){TLS_CONTROL_FD, POLLIN}, 1, -1);
        if (sock_receive(TLS_CONTROL_FD, &message, &plain) == -EPIPE || plain >= 0)
            return plain;
    }
}

void connect_main(const char *host, int port, const char *ca_file)
{
    SSL_CTX *context = context_new(TLS_client_method());
    bool loaded = (ca_file ? SSL_CTX_load_verify_locations(context, ca_file, NULL)
                           : SSL_CTX_set_default_verify_paths(context)) == 1;
    auto_free char *problem = loaded
                                  ? NULL
                                  : xasprintf("cannot read certificates from %s: %s.",
                                              ca_file ? ca_file : "the system", openssl_reason());

    /* Or whoever reads the command's output would wait for us too. */
    for (int fd = STDIN_FILENO, null = open("/dev/null", O_RDWR); fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    for (int plain; (plain = next_socket()) >= 0;) {
        struct call *call = xcalloc(1, sizeof(*call));

        *call = (struct call){SSL_new(context), {.port = port}, plain};
        snprintf(call->address.host, sizeof(call->address.host), "%s", host);
        if (problem)
            answer(plain, TLS_REFUSED, problem);
        if (problem || !call->session || !thread_start(make_call, call))
            end_call(call);
    }
    SSL_CTX_free(context);
}
