/* TCP addresses, listening and connecting. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <sys/socket.h>

struct tcp_address {
    char host[256]; /* without the brackets of IPv6 */
    int port;
};

#define TCP_TO_LISTEN (-1)

/* "host:8080" or "[::1]:8080". With TCP_TO_LISTEN as the default, a port is required, and may stand
 * alone for the loopback address or after a colon for all addresses. */
int tcp_address_parse(const char *text, int default_port, struct tcp_address *ret_address,
                      struct error *err);

/* The caller frees it. */
char *tcp_address_format(const struct tcp_address *address);

/* Returns a descriptor that does not block. A port of 0 is replaced by the one that was chosen. */
int tcp_listen(struct tcp_address *address, struct error *err);
bool tcp_is_on_loopback(int fd);

/* The account that holds the other end of an IPv4 connection within this machine, or -1. Whether
 * the kernel ever says is tried on a listener. */
int64_t tcp_peer_uid(int fd);
bool tcp_knows_peers(int listener);

/* Returns a descriptor that blocks. -ENXIO means that the name is unknown. */
int tcp_connect(const struct tcp_address *address, struct error *err);
