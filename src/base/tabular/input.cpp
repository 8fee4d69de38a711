#include "base/tabular/input.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "base/os/files.hpp"
#include "base/tabular/plain_number.hpp"

namespace gpuward::tabular {
namespace {

constexpr size_t kBlock = size_t{128} << 10;

// Replaces no-break spaces in place, and returns the new end.
char* with_plain_spaces(char* first, const char* end) {
  char* out = first;
  for (const char* in = first; in < end; ++in) {
    const bool is_space = in[0] == '\xc2' && in + 1 < end && in[1] == '\xa0';
    *out++ = is_space ? ' ' : *in;
    in += is_space ? 1 : 0;
  }
  return out;
}

}  // namespace

Result<os::Fd> temporary_file() {
  const char* chosen = getenv("TMPDIR");
  const std::string directory = chosen && *chosen != '\0' ? chosen : "/tmp";
  std::string path = directory + "/gpuward-XXXXXX";
  os::Fd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) return failure("cannot make a temporary file in {}: {}; set TMPDIR", directory, os::last_error());
  unlink(path.c_str());
  return file;
}

Buffer::Buffer(os::TextSource source) : source_(std::move(source)), bytes_(kMaxLineBytes + kBlock + kCellPadding) {}

bool Buffer::refill() {
  if (is_full() || !error_.empty()) return false;
  std::memmove(bytes_.data(), bytes_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  char* const block = bytes_.data() + end_;
  const auto count = source_.read({block, kBlock});
  if (!count) error_ = count.error();
  char* end = block + count.value_or(0);
  if (end == block) return false;
  if (std::memchr(block, '\0', *count)) {
    zero_bytes_ += static_cast<size_t>(std::count(block, end, '\0'));
    end = std::unique(end_ > 0 ? block - 1 : block, end, [](char a, char b) { return a == '\0' && b == '\0'; });
  }
  // Text that was copied from a web page has no-break spaces.
  if (char* const from = end_ > 0 ? block - 1 : block; std::memchr(from, '\xc2', static_cast<size_t>(end - from)))
    end = with_plain_spaces(from, end);
  end_ = static_cast<size_t>(end - bytes_.data());
  return true;
}

Result<size_t> Buffer::read(std::span<char> into) {
  if (unread().empty()) return error_.empty() ? source_.read(into) : tl::unexpected(error_);
  const size_t count = unread().copy(into.data(), into.size());
  skip(count);
  return count;
}

std::optional<std::string_view> Buffer::take_line() {
  size_t length = unread().find('\n');
  for (; length == std::string_view::npos; length = unread().find('\n')) {
    if (refill()) continue;
    // A line that an error cut short may end in the middle of a number.
    if (unread().empty() || is_full() || !error_.empty()) return std::nullopt;
    const auto last = unread();
    begin_ = end_;
    return last;
  }
  const std::string_view line(bytes_.data() + begin_, length);
  begin_ += length + 1;
  return line;
}

Result<Input> Input::open(const std::string& path) {
  auto source = os::TextSource::open(path);
  if (!source) return failure(source);
  Input input;
  input.name_ = source->name();
  input.path_ = path;
  if (path != "-" && os::is_regular_file(path)) return input;

  auto copy = temporary_file();
  if (!copy) return failure(copy);
  for (std::string block(kBlock, '\0');;) {
    const auto count = source->read(block);
    if (!count) return failure(count);
    if (*count == 0) break;
    if (const auto written = os::write_all(copy->get(), {block.data(), *count}); !written)
      return failure(ErrorCode::Unreadable, "cannot copy {} to a temporary file: {}; set TMPDIR", input.name_,
                     written.error());
  }
  input.path_ = fmt::format("/proc/self/fd/{}", copy->get());
  input.copy_ = std::move(*copy);
  return input;
}

Result<Buffer> Input::read() const {
  auto source = os::TextSource::open(path_);
  if (!source) return failure(source);
  return Buffer(std::move(*source));
}

}  // namespace gpuward::tabular
