#include "base/os/netlink.hpp"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <system_error>

#include "base/os/files.hpp"

namespace gpuward::os {
namespace {

constexpr size_t kBufferBytes = 65536;
constexpr timeval kNetlinkTimeout{2, 0};

// Appends a header and its payload, which netlink pads to four bytes.
template <class Header>
void append_padded(std::string& message, const Header& header, std::string_view payload) {
  message.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  message.resize(NLMSG_ALIGN(message.size()));
}

std::string message_of(const NetlinkRequest& request) {
  std::string payload = request.header;
  payload.resize(NLMSG_ALIGN(payload.size()));
  for (const auto& [type, value] : request.attributes)
    append_padded(payload, nlattr{static_cast<uint16_t>(sizeof(nlattr) + value.size()), static_cast<uint16_t>(type)},
                  value);
  const nlmsghdr header{
      .nlmsg_len = static_cast<uint32_t>(sizeof(nlmsghdr) + payload.size()),
      .nlmsg_type = static_cast<uint16_t>(request.type),
      .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | (request.is_dump ? NLM_F_DUMP : NLM_F_ACK))};
  std::string message;
  append_padded(message, header, payload);
  return message;
}

}  // namespace

NetlinkAttributes::NetlinkAttributes(std::string_view bytes) {
  while (const auto header = as<nlattr>(bytes)) {
    if (header->nla_len < sizeof(nlattr) || header->nla_len > bytes.size()) return;
    items_.emplace_back(header->nla_type & NLA_TYPE_MASK,
                        bytes.substr(sizeof(nlattr), header->nla_len - sizeof(nlattr)));
    bytes.remove_prefix(std::min<size_t>(NLA_ALIGN(header->nla_len), bytes.size()));
  }
}

std::vector<std::string_view> NetlinkAttributes::all(int type) const {
  std::vector<std::string_view> found;
  for (const auto& [own, bytes] : items_) {
    if (own == type) found.push_back(bytes);
  }
  return found;
}

std::string_view NetlinkAttributes::first(int type) const {
  const auto found = std::ranges::find(items_, type, [](const auto& item) { return item.first; });
  return found == items_.end() ? std::string_view() : found->second;
}

Result<> query_netlink(const NetlinkRequest& request, const std::function<void(std::string_view)>& each) {
  const Fd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, request.protocol));
  const std::string message = message_of(request);
  if (!kernel || send(kernel.get(), message.data(), message.size(), 0) < 0) return failure("{}", last_error());
  setsockopt(kernel.get(), SOL_SOCKET, SO_RCVTIMEO, &kNetlinkTimeout, sizeof kNetlinkTimeout);
  const auto failed = [](int number) { return failure("{}", std::generic_category().message(number)); };

  std::vector<char> buffer(kBufferBytes);
  while (true) {
    const ssize_t size = recv(kernel.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) return failed(errno);
    std::string_view rest(buffer.data(), static_cast<size_t>(size));
    while (const auto header = NetlinkAttributes::as<nlmsghdr>(rest)) {
      if (header->nlmsg_len < sizeof(nlmsghdr) || header->nlmsg_len > rest.size()) return failed(EBADMSG);
      if (header->nlmsg_flags & NLM_F_DUMP_INTR) return failed(EINTR);
      const std::string_view payload = rest.substr(sizeof(nlmsghdr), header->nlmsg_len - sizeof(nlmsghdr));
      if (header->nlmsg_type == NLMSG_DONE) return {};
      if (header->nlmsg_type == NLMSG_ERROR) {
        // An acknowledgement is an error message whose number is 0.
        const int number = -NetlinkAttributes::as<int>(payload).value_or(-EBADMSG);
        return number == 0 ? Result<>() : failed(number);
      }
      if (header->nlmsg_type >= NLMSG_MIN_TYPE) each(payload);
      rest.remove_prefix(std::min<size_t>(NLMSG_ALIGN(header->nlmsg_len), rest.size()));
    }
  }
}

}  // namespace gpuward::os
