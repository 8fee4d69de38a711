#pragma once

#include <fmt/core.h>

#include "core/style.hpp"
#include "core/text.hpp"
#include "os/clock.hpp"
#include "os/files.hpp"

namespace gpuward::os {

// Colour only on a terminal, and not under NO_COLOR.
inline Style output_style() {
  const char* no_colour = getenv("NO_COLOR");
  return {isatty(STDOUT_FILENO) == 1 && (!no_colour || !*no_colour)};
}

// One line on standard error, in one write, so that threads do not interleave.
template <class... Args>
void log(fmt::format_string<Args...> format, Args&&... args) {
  const std::string text = printable(fmt::format(format, std::forward<Args>(args)...), 2000);
  (void)write_all(STDERR_FILENO, fmt::format("{} {}\n", iso_time(now().wall), text));
}

}  // namespace gpuward::os
