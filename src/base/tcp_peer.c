/* Whose socket is at the other end of a connection within this machine. See sock_diag(7). */
#include "base/mem.h"
#include "base/tcp.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#define UNKNOWN (-1)

static int64_t owner_of(const struct sockaddr_in *near, const struct sockaddr_in *far)
{
    auto_close int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } question = {{sizeof(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                  {AF_INET, IPPROTO_TCP, .idiag_states = UINT32_MAX,
                   .id = {near->sin_port,
                          far->sin_port,
                          {near->sin_addr.s_addr},
                          {far->sin_addr.s_addr},
                          .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer;

    if (kernel < 0 || send(kernel, &question, sizeof(question), 0) < 0 ||
        recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
        answer.head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return UNKNOWN;
    /* A socket that has been closed seems to be root's, and a listener stands in for a missing one.
     */
    return answer.body.idiag_inode && answer.body.id.idiag_dport == far->sin_port
               ? (int64_t)answer.body.idiag_uid
               : UNKNOWN;
}

int64_t tcp_peer_uid(int fd)
{
    struct sockaddr_in own = {0}, peer = {0};

    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) < 0 ||
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) < 0 ||
        own.sin_family != AF_INET)
        return UNKNOWN;
    return owner_of(&peer, &own);
}

bool tcp_knows_peers(int listener)
{
    struct sockaddr_in own = {0};

    return getsockname(listener, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) == 0 &&
           owner_of(&own, &(struct sockaddr_in){0}) != UNKNOWN;
}
