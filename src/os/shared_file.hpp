#pragma once

#include <mutex>
#include <string>

#include "os/files.hpp"

namespace gpuward::os {

// A value that gpuward's processes share through a file. Reading costs one stat while the file is unchanged, and
// only a real change takes the lock and writes. Thread-safe.
//
// If the file cannot be read or written, the value lives on in memory and every update reports the problem. A file
// that cannot be understood is never overwritten.
template <class T>
class SharedFile {
 public:
  struct Options {
    std::string path;
    std::string lock_path;
    mode_t mode;
    Durability durability;
    bool writable;  // If not, changes stay in memory.
    std::string (*encode)(const T&);
    Result<T> (*decode)(const std::string&);
  };

  explicit SharedFile(Options options) : options_(std::move(options)) {}

  T read() {
    const std::lock_guard guard(mutex_);
    reload();
    return value_;
  }

  // `change(T&)` may be called twice, the second time on a newer value.
  template <class Change>
  Result<> update(Change change) {
    const std::lock_guard guard(mutex_);
    reload();
    T changed = value_;
    change(changed);
    if (!options_.writable || !problem_.empty() || (changed == value_ && !unsaved_)) {
      unsaved_ = unsaved_ || changed != value_;
      value_ = std::move(changed);
      return problem_.empty() ? Result<>() : tl::unexpected(problem_);
    }
    const auto lock = lock_file(options_.lock_path, Deadline::in(1));
    if (reload()) change(changed = value_);
    value_ = std::move(changed);
    unsaved_ = true;
    if (!lock) return failure(lock);
    if (!problem_.empty()) return tl::unexpected(problem_);
    auto written = replace_file(options_.path, options_.encode(value_), options_.mode, options_.durability);
    if (written) version_ = file_version(options_.path);
    unsaved_ = !written;
    return written;
  }

 private:
  // Whether the value came from the file anew.
  bool reload() {
    const std::string version = file_version(options_.path);
    if (version == version_) return false;
    version_ = version;
    problem_.clear();
    unsaved_ = version.empty();
    if (version.empty()) return false;
    const auto text = read_file(options_.path);
    auto decoded = text ? options_.decode(*text) : failure(text);
    if (decoded) {
      value_ = std::move(*decoded);
    } else {
      problem_ = text ? fmt::format("cannot use {}: {}; move it away to start afresh", options_.path, decoded.error())
                      : text.error();
    }
    return decoded.has_value();
  }

  const Options options_;
  std::mutex mutex_;
  T value_{};
  std::string version_;
  std::string problem_;
  bool unsaved_ = false;
};

}  // namespace gpuward::os
