#pragma once

#include <cstddef>

// A line on a terminal's standard error, which shows that a command is still working. All of this is thread-safe.
namespace gpuward::os {

// The line appears after two seconds, and only if standard error is a terminal.
void start_progress();
// Erases the line for good.
void end_progress();
// `unit` must be a literal, such as "files".
void note_progress(size_t done, size_t total, const char* unit);

}  // namespace gpuward::os
