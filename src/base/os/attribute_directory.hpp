#pragma once

#include "base/os/files.hpp"

namespace gpuward::os {

// Rereads the attributes of one directory through files that stay open, because opening costs several times what
// reading does. Not thread-safe.
class AttributeDirectory {
 public:
  AttributeDirectory(std::string path, size_t max_open) : path_(std::move(path)), max_open_(max_open) {}

  // Starts a round of reads. Each round must read the same names in the same order.
  void rewind(bool keep_open);
  // The error is errno's text alone.
  Result<std::string> read_next(const char* name);
  void skip_next() { ++next_; }

 private:
  std::string path_;
  size_t max_open_;
  std::optional<std::tuple<ino_t, time_t, long>> version_;
  std::vector<Fd> files_;
  size_t next_ = 0;
};

}  // namespace gpuward::os
