#pragma once

#include <sys/types.h>

#include "core/result.hpp"

// An empty `socket` is munged's usual one.
namespace gpuward::link {

// Proof of who runs this process, good for one request.
Result<std::string> munge_credential(const std::string& socket);
// Refuses one that was made for another program, is old, or has been seen before.
Result<uid_t> munge_user(const std::string& credential, const std::string& socket);

}  // namespace gpuward::link
