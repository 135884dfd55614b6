#include "base/json.h"
#include "base/text.h"
#include "tls/private.h"

#include <openssl/err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

/* Above all the connections that the server allows, so that it chooses which of them go. */
#define MAX_THREADS 16384
#define STACK_BYTES (512 * 1024)

struct job {
    void (*work)(void *context);
    void *context;
};

static atomic_int n_threads;

SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        abort();
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return context;
}

const char *openssl_reason(void)
{
    unsigned long code = ERR_get_error();
    const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
                                                          : ERR_reason_error_string(code);

    ERR_clear_error();
    return reason ? reason : "the connection was closed, or stayed silent";
}

static void *run_job(void *context)
{
    auto_free struct job *job = context;

    job->work(job->context);
    n_threads--;
    return NULL;
}

bool thread_start(void (*work)(void *context), void *context)
{
    struct job *job = xcalloc(1, sizeof(*job));
    pthread_attr_t attributes;
    pthread_t thread;

    *job = (struct job){work, context};
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    bool started =
        ++n_threads <= MAX_THREADS && pthread_create(&thread, &attributes, run_job, job) == 0;

    pthread_attr_destroy(&attributes);
    if (!started) {
        n_threads--;
        free(job);
    }
    return started;
}

static int refuse_person(void)
{
    fputs("This is a part of gpuslice, which starts it when it is needed.\n", stderr);
    return 2;
}

int main(int argc, char **argv)
{
    int64_t port = 0;

    json_setup();
    signal(SIGPIPE, SIG_IGN);
    if (argc == 5 && text_equal(argv[1], "serve"))
        serve_main(argv[2], argv[3], argv[4]);
    else if (argc >= 4 && text_equal(argv[1], "connect") && text_to_count(argv[3], &port))
        connect_main(argv[2], (int)port, argv[4]);
    else
        return refuse_person();
    /* The process ends with its last thread. */
    pthread_exit(NULL);
}
