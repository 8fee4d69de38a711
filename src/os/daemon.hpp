#pragma once

#include <sys/random.h>
#include <sys/signalfd.h>

#include <csignal>
#include <stdexcept>
#include <string>

#include "core/text.hpp"
#include "os/fd.hpp"

namespace gpuward::os {

// Becomes readable on SIGTERM or SIGINT. Must come before any thread starts, so that they all inherit the mask.
inline Fd catch_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Twice as many hexadecimal digits as `bytes`, which is at most 256, that nobody can guess.
inline std::string random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  if (getrandom(random.data(), bytes, 0) != static_cast<ssize_t>(bytes)) throw std::runtime_error("getrandom failed");
  return to_hex(random);
}

}  // namespace gpuward::os
