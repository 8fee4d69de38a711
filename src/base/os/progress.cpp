#include "base/os/progress.hpp"

#include <unistd.h>

#include <mutex>
#include <thread>
#include <utility>

#include "base/os/files.hpp"
#include "base/os/process.hpp"

namespace gpuward::os {
namespace {

constexpr double kQuietS = 2;
constexpr double kRedrawS = 0.5;
constexpr std::string_view kEraseLine = "\x1b[K";

struct Progress {
  std::mutex mutex;
  bool is_shown = false;
  bool is_over = false;
  size_t done = 0;
  size_t total = 0;
  const char* unit = "";
};

Progress& progress() {
  static auto* const kept = new Progress;  // Its thread may outlive main.
  return *kept;
}

std::string work_done(const Progress& state) {
  if (state.total > 1)
    return fmt::format("; {} of {} {}", with_commas(state.done), with_commas(state.total), state.unit);
  const std::string counters = read_file("/proc/self/io").value_or("");
  const auto megabytes =
      to_number<uint64_t>(first_line(after(counters, "rchar: ").value_or(""))).value_or(0) / 1'000'000;
  return megabytes < 10 ? "" : fmt::format("; read {} MB", with_commas(megabytes));
}

}  // namespace

void start_progress() {
  if (!isatty(STDERR_FILENO) || environment_variable("TERM") == "dumb") return;
  std::thread([started = uptime()] {
    Progress& state = progress();
    for (sleep_for(kQuietS);; sleep_for(kRedrawS)) {
      const std::lock_guard lock(state.mutex);
      if (state.is_over) return;
      state.is_shown = true;
      // The cursor goes back to the start, so that a line of the log takes this one's place.
      (void)write_all(STDERR_FILENO,
                      fmt::format("{}working for {:.0f} s{}\r", kEraseLine, uptime() - started, work_done(state)));
    }
  }).detach();
}

void end_progress() {
  Progress& state = progress();
  const std::lock_guard lock(state.mutex);
  state.is_over = true;
  if (std::exchange(state.is_shown, false)) (void)write_all(STDERR_FILENO, kEraseLine);
}

void note_progress(size_t done, size_t total, const char* unit) {
  Progress& state = progress();
  const std::lock_guard lock(state.mutex);
  state.done = done;
  state.total = total;
  state.unit = unit;
}

}  // namespace gpuward::os
