#include "base/tcp.h"

#include "base/mem.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#define CONNECT_PATIENCE_S 10

/* A peer that has vanished is noticed after about two minutes. */
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 6

#define HOST_CHARACTERS TEXT_ALPHANUMERIC ".-_:%"

int tcp_address_parse(const char *text, int default_port, struct tcp_address *ret_address,
                      struct error *err)
{
    bool bracketed = *text == '[', to_listen = default_port == TCP_TO_LISTEN;
    int64_t port = default_port;
    size_t length = to_listen && text_to_count(text, &port)
                        ? 0
                        : strcspn(text + bracketed, bracketed ? "]" : ":");
    const char *rest = length || *text == ':' ? text + bracketed + length : "";

    if (bracketed && *rest++ != ']')
        return error_invalid(err, "an IPv6 address ends with \"]\".");
    if (*rest && (*rest != ':' || !text_to_count(rest + 1, &port)))
        return error_invalid(err, "expected HOST:PORT, with an IPv6 address in brackets.");
    if (port < 0 || port > UINT16_MAX)
        return error_invalid(err, "expected a port up to 65535, as in 9477 or 0.0.0.0:9477.");
    if ((!length && !to_listen) || length >= sizeof(ret_address->host) ||
        strspn(text + bracketed, HOST_CHARACTERS) < length)
        return error_invalid(err, "expected the name or the address of a host.");
    if (length)
        snprintf(ret_address->host, sizeof(ret_address->host), "%.*s", (int)length,
                 text + bracketed);
    else
        snprintf(ret_address->host, sizeof(ret_address->host), "%s",
                 *text == ':' ? "0.0.0.0" : "127.0.0.1");
    ret_address->port = (int)port;
    return 0;
}

char *tcp_address_format(const struct tcp_address *address)
{
    return xasprintf(strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
                     address->port);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* A listener passes these on to the sockets that it accepts. */
static int open_socket(const struct addrinfo *info, int flags)
{
    int fd = socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

    set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    return fd;
}

static int listen_at(const struct addrinfo *info)
{
    auto_close int fd = open_socket(info, SOCK_NONBLOCK);

    set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
    return fd < 0 || bind(fd, info->ai_addr, info->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0
               ? -errno
               : take_fd(&fd);
}

static int connect_to(const struct addrinfo *info)
{
    auto_close int fd = open_socket(info, 0);
    struct timeval patience = {.tv_sec = CONNECT_PATIENCE_S}, none = {0};

    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (fd < 0 || connect(fd, info->ai_addr, info->ai_addrlen) < 0)
        return errno == EINPROGRESS ? -ETIMEDOUT : -errno;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof(none));
    return take_fd(&fd);
}

static int try_each(const struct tcp_address *address, int (*open_one)(const struct addrinfo *),
                    const char *doing, struct error *err)
{
    auto_free char *shown = tcp_address_format(address);
    struct addrinfo *all;
    int fd = getaddrinfo(address->host, word_format("%d", address->port).text,
                         &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);

    if (fd != 0)
        return error_fail(err, fd == EAI_AGAIN ? EAGAIN : ENXIO, "cannot %s %s: %s.", doing, shown,
                          gai_strerror(fd));
    fd = -EADDRNOTAVAIL;
    for (const struct addrinfo *info = all; info && fd < 0; info = info->ai_next)
        fd = open_one(info);
    freeaddrinfo(all);
    return fd < 0 ? error_sys(err, -fd, "cannot %s %s", doing, shown) : fd;
}

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static union address address_of(int fd)
{
    union address own = {.v6 = {0}};

    getsockname(fd, &own.any, &(socklen_t){sizeof(own)});
    return own;
}

int tcp_listen(struct tcp_address *address, struct error *err)
{
    int fd = try_each(address, listen_at, "listen on", err);

    /* Both families have the port in the same place. */
    if (fd >= 0)
        address->port = ntohs(address_of(fd).v4.sin_port);
    return fd;
}

bool tcp_is_on_loopback(int fd)
{
    union address own = address_of(fd);

    return own.any.sa_family == AF_INET ? ntohl(own.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                        : IN6_IS_ADDR_LOOPBACK(&own.v6.sin6_addr);
}

int tcp_connect(const struct tcp_address *address, struct error *err)
{
    return try_each(address, connect_to, "reach", err);
}
