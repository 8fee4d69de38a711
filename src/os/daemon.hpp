#pragma once

#include <sys/random.h>

#include <functional>
#include <stdexcept>
#include <string>

#include "core/result.hpp"
#include "core/text.hpp"
#include "os/clock.hpp"
#include "os/fd.hpp"

namespace gpuward::os {

// SIGTERM and SIGINT end a daemon, and SIGHUP starts it again in place if its config can be read. It must be made
// before any thread starts.
class DaemonSignals {
 public:
  using CheckConfig = std::function<Result<>()>;

  explicit DaemonSignals(CheckConfig check_config);
  // Waits for a signal until the deadline.
  bool should_end(Deadline deadline);
  // Waits for no other thread.
  [[noreturn]] void end() const;

 private:
  const CheckConfig check_config_;
  const std::string program_;
  Fd signals_;
  bool reloads_ = false;
};

// Twice as many hexadecimal digits as `bytes`, which is at most 256, that nobody can guess.
inline std::string random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  if (getrandom(random.data(), bytes, 0) != static_cast<ssize_t>(bytes)) throw std::runtime_error("getrandom failed");
  return to_hex(random);
}

}  // namespace gpuward::os
