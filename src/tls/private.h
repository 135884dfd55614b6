/* What the two roles of abi/tls.h share. */
#pragma once

#include "abi/tls.h"
#include "base/error.h"

#include <openssl/ssl.h>

NEVER_NULL SSL_CTX *context_new(const SSL_METHOD *method);

/* The first of OpenSSL's errors in this thread, which it then forgets. */
const char *openssl_reason(void);

/* Runs `work` on a thread of its own, which the program then waits for before it ends. Returns
 * false if there are too many already. */
bool thread_start(void (*work)(void *context), void *context);

/* Both make the sockets non-blocking. The first gives up after some seconds. */
bool relay_shake_hands(SSL *session);
void relay_run(SSL *session, int plain);

void serve_main(const char *certificate, const char *key, const char *socket_name);
void connect_main(const char *host, int port, const char *ca_file);
