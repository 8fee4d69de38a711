#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

#include "base/os/attribute_directory.hpp"
#include "base/os/socket_owner.hpp"
#include "tests/support/support.hpp"

namespace gpuward {
namespace {

os::Fd tcp_socket(int family) { return os::Fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

TEST(SocketOwner, IsKnownOnlyWhileTheOtherEndIsOpen) {
  const os::Fd listener = tcp_socket(AF_INET);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(listener.get(), generic, size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  ASSERT_EQ(getsockname(listener.get(), generic, &size), 0);
  os::Fd client = tcp_socket(AF_INET);
  ASSERT_EQ(connect(client.get(), generic, size), 0);
  const os::Fd served(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));

  EXPECT_EQ(os::owner_of_peer(served.get()), geteuid());
  EXPECT_EQ(os::owner_of_peer(listener.get()), std::nullopt);
  client.close();
  EXPECT_EQ(os::owner_of_peer(served.get()), std::nullopt);
}

TEST(AttributeDirectory, SeesAFileThatIsReplacedOrRemovedWhileItIsOpen) {
  const sim::TemporaryDirectory directory;
  const auto set = [&](const char* name, const char* text) {
    must(os::replace_file(directory.path() + "/" + name, text, 0644, os::Durability::Volatile));
  };
  os::AttributeDirectory attributes(directory.path(), 2);
  const auto read_all = [&] {
    attributes.rewind(true);
    Strings texts;
    for (const char* name : {"a", "b", "c"}) texts.push_back(attributes.read_next(name).value_or("none"));
    return join(texts, " ");
  };
  for (const char* name : {"a", "b", "c"}) set(name, "1\n");
  // Only in a directory that has not changed for a while do the files stay open from round to round.
  os::sleep_for(2.1);
  EXPECT_EQ(read_all(), "1 1 1");
  std::ofstream(directory.path() + "/a") << "7\n";
  EXPECT_EQ(read_all(), "7 1 1");
  for (int value = 2; value < 50; ++value) {
    set("b", std::to_string(value).c_str());
    EXPECT_EQ(read_all(), fmt::format("7 {} 1", value));
  }
  ASSERT_EQ(unlink((directory.path() + "/a").c_str()), 0);
  EXPECT_EQ(read_all(), "none 49 1");
}

}  // namespace
}  // namespace gpuward
