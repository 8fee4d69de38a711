#pragma once

#include <sys/types.h>

#include <optional>

namespace gpuward::os {

// Returns the user who owns the other end of a TCP connection, if that end is open and on this machine.
std::optional<uid_t> owner_of_peer(int socket);

}  // namespace gpuward::os
