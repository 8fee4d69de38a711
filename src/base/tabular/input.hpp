#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.hpp"
#include "base/os/text_source.hpp"

namespace gpuward::tabular {

constexpr size_t kMaxLineBytes = size_t{1} << 20;

// Creates a file with no name in $TMPDIR or /tmp.
Result<os::Fd> temporary_file();

// Reads a file's text, one window at a time. Not thread-safe.
class Buffer {
 public:
  explicit Buffer(os::TextSource source);

  // Returns the text not yet consumed. Views into it are padded, and last until the next `refill`.
  std::string_view unread() const { return {bytes_.data() + begin_, end_ - begin_}; }
  void skip(size_t count) { begin_ += count; }
  // Returns false if there is no more text, or no room for it.
  bool refill();
  // Copies the next bytes, as TextSource::read does.
  Result<size_t> read(std::span<char> into);
  // Returns the next line without its '\n'.
  std::optional<std::string_view> take_line();

  bool is_full() const { return end_ - begin_ > kMaxLineBytes; }
  // Returns why the text ended early, if it did.
  const std::string& error() const { return error_; }
  // A crash can leave long runs of zero bytes in a file. All are counted, and one of each run is kept.
  size_t zero_bytes() const { return zero_bytes_; }

 private:
  os::TextSource source_;
  std::vector<char> bytes_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t zero_bytes_ = 0;
  std::string error_;
};

// A file that can be read more than once. A pipe is copied to a temporary file first.
class Input {
 public:
  static Result<Input> open(const std::string& path);

  Result<Buffer> read() const;
  const std::string& name() const { return name_; }
  // A path at which it can be opened for as long as this object lasts.
  const std::string& path() const { return path_; }

 private:
  std::string name_;
  std::string path_;
  os::Fd copy_;
};

}  // namespace gpuward::tabular
