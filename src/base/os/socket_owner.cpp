#include "base/os/socket_owner.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/os/netlink.hpp"

namespace gpuward::os {
namespace {

void copy_address(const sockaddr_in6& from, __be32 (&to)[4]) {
  if (from.sin6_family == AF_INET) {
    to[0] = reinterpret_cast<const sockaddr_in&>(from).sin_addr.s_addr;
  } else {
    std::memcpy(to, &from.sin6_addr, sizeof to);
  }
}

}  // namespace

// The kernel is asked for the one socket, because listing them all takes longer than most requests.
std::optional<uid_t> owner_of_peer(int socket) {
  sockaddr_in6 own{}, peer{};
  socklen_t own_size = sizeof own, peer_size = sizeof peer;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&own), &own_size) != 0 ||
      getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &peer_size) != 0) {
    return std::nullopt;
  }
  inet_diag_req_v2 wanted{.sdiag_family = static_cast<uint8_t>(own.sin6_family),
                          .sdiag_protocol = IPPROTO_TCP,
                          .id = {.idiag_sport = peer.sin6_port,
                                 .idiag_dport = own.sin6_port,
                                 .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  copy_address(peer, wanted.id.idiag_src);
  copy_address(own, wanted.id.idiag_dst);
  std::optional<uid_t> owner;
  (void)query_netlink(
      {NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, false, {reinterpret_cast<const char*>(&wanted), sizeof wanted}},
      [&](std::string_view payload) {
        // With no such connection, the kernel answers with a listener on the peer's port. A socket that its process
        // has closed has no inode, and shows as root's.
        const auto found = NetlinkAttributes::as<inet_diag_msg>(payload);
        if (found && found->idiag_state == TCP_ESTABLISHED && found->idiag_inode != 0) owner = found->idiag_uid;
      });
  return owner;
}

}  // namespace gpuward::os
