#pragma once

#include <string>

#include "core/result.hpp"
#include "kernel/digest.hpp"

namespace gpuward::kernel {

struct ScanTotals {
  uint64_t bytes = 0;
  uint64_t quoted_xids = 0;  // Lines that hold an Xid in a program's output or a file name.
};

// Feeds a saved kernel or Fabric Manager log ("-" is standard input) to the digest, in constant memory. After an
// error, the digest still holds all that could be read.
Result<> scan_saved_log(const std::string& path, Digest& digest, ScanTotals& totals);

}  // namespace gpuward::kernel
