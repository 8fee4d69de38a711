#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "os/clock.hpp"

namespace gpuward::os {

// Runs a step again and again on a thread of its own, the first time at once. The step gives the seconds to wait
// before the next.
class Periodic {
 public:
  explicit Periodic(std::function<double()> step) : step_(std::move(step)), thread_([this] { run(); }) {}
  Periodic(const Periodic&) = delete;
  Periodic& operator=(const Periodic&) = delete;
  // Waits for a step that is under way.
  ~Periodic() {
    signal(stopping_);
    thread_.join();
  }

  // Cuts the current or the next wait short.
  void wake() { signal(woken_); }

 private:
  void signal(bool& flag) {
    const std::lock_guard lock(mutex_);
    flag = true;
    changed_.notify_one();
  }

  void run() {
    while (true) {
      const auto next = Deadline::in(step_());
      std::unique_lock lock(mutex_);
      changed_.wait_until(lock, next.time_point(), [this] { return woken_ || stopping_; });
      woken_ = false;
      if (stopping_) return;
    }
  }

  std::function<double()> step_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace gpuward::os
