/* Passing bytes both ways between a TLS session and a plain socket. */
#include "base/clock.h"
#include "base/mem.h"
#include "tls/private.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define HANDSHAKE_PATIENCE_MS 10000

/* Closing a socket with unread bytes resets it, and the peer would lose our last answer. */
#define LINGER_MS 2000

/* For a peer that takes nothing more of what a closed socket has left. */
#define FLUSH_PATIENCE_MS 60000

#define RECORD_BYTES 16384

struct lane {
    char bytes[RECORD_BYTES];
    int start, end;
    bool ended; /* nothing more will come */
};

struct relay {
    SSL *session;
    struct pollfd secure, plain; /* their `events` are what the last turn found them lacking */
    struct lane inward, outward; /* to and from the plain socket */
    bool moved, broken;
};

static void stop_blocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

/* What a call that failed is waiting for, or 0 if it has failed for good. */
static short awaited_by(const SSL *session, int result)
{
    int reason = SSL_get_error(session, result);

    return reason == SSL_ERROR_WANT_READ ? POLLIN : reason == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

static bool await(struct pollfd what, int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - clock_steady_ms();

    return what.events && left_ms > 0 && poll(&what, 1, (int)left_ms) > 0;
}

bool relay_shake_hands(SSL *session)
{
    int64_t deadline_ms = clock_steady_ms() + HANDSHAKE_PATIENCE_MS;
    int fd = SSL_get_fd(session), result;

    stop_blocking(fd);
    while ((result = SSL_do_handshake(session)) != 1)
        if (!await((struct pollfd){fd, awaited_by(session, result)}, deadline_ms))
            return false;
    return true;
}

/* Returns false if the call has failed for good. */
static bool note_secure(struct relay *relay, int result, int *count)
{
    short awaited = result > 0 ? 0 : awaited_by(relay->session, result);

    ERR_clear_error();
    relay->secure.events |= awaited;
    relay->moved |= !awaited;
    *count += result > 0 ? result : 0;
    return result > 0 || awaited;
}

static bool note_plain(struct relay *relay, ssize_t result, short awaited, int *count)
{
    bool waits = result < 0 && (errno == EAGAIN || errno == EINTR);

    relay->plain.events |= waits ? awaited : 0;
    relay->moved |= !waits;
    *count += result > 0 ? (int)result : 0;
    return result > 0 || waits;
}

static bool is_empty(struct lane *lane)
{
    if (lane->start == lane->end)
        lane->start = lane->end = 0;
    return !lane->end;
}

static void take_turn(struct relay *relay)
{
    struct lane *in = &relay->inward, *out = &relay->outward;

    relay->secure.events = relay->plain.events = 0;
    relay->moved = false;
    if (is_empty(in) && !in->ended)
        in->ended =
            !note_secure(relay, SSL_read(relay->session, in->bytes, RECORD_BYTES), &in->end);
    /* A socket that takes no more may still have an answer for us. */
    if (!is_empty(in) &&
        !note_plain(relay, write(relay->plain.fd, in->bytes + in->start, in->end - in->start),
                    POLLOUT, &in->start))
        in->start = in->end;
    if (is_empty(out) && !out->ended)
        out->ended =
            !note_plain(relay, read(relay->plain.fd, out->bytes, RECORD_BYTES), POLLIN, &out->end);
    if (!is_empty(out))
        relay->broken =
            !note_secure(relay, SSL_write(relay->session, out->bytes, out->end), &out->start);
}

/* Returns false if that takes too long. */
static bool await_turn(const struct relay *relay)
{
    struct pollfd polls[] = {{relay->secure.events ? relay->secure.fd : -1, relay->secure.events},
                             relay->plain};

    /* One that has hung up would wake us at once, again and again. */
    if (poll(polls, ARRAY_LEN(polls), -1) > 0 && polls[1].revents && !relay->plain.events)
        return await(relay->secure, clock_steady_ms() + FLUSH_PATIENCE_MS);
    return true;
}

static void linger(int fd)
{
    int64_t deadline_ms = clock_steady_ms() + LINGER_MS;
    char ignored[RECORD_BYTES];

    shutdown(fd, SHUT_WR);
    while (await((struct pollfd){fd, POLLIN}, deadline_ms) &&
           read(fd, ignored, sizeof(ignored)) > 0)
        continue;
}

void relay_run(SSL *session, int plain)
{
    struct relay relay = {session, {SSL_get_fd(session)}, {plain}};

    stop_blocking(plain);
    do
        take_turn(&relay);
    while (!relay.broken && !(relay.inward.ended && is_empty(&relay.inward)) &&
           !(relay.outward.ended && is_empty(&relay.outward)) &&
           (relay.moved || await_turn(&relay)));
    shutdown(plain, SHUT_RDWR);
    if (!relay.broken && !relay.inward.ended)
        SSL_shutdown(session);
    linger(relay.secure.fd);
}
