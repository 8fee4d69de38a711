#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/os/clock.hpp"
#include "base/os/fd.hpp"
#include "base/result.hpp"
#include "base/text.hpp"

namespace gpuward::os {

// The directory that stands for "/": everything gpuward reads or keeps on a node lies under it.
class Root {
 public:
  Root() = default;
  explicit Root(std::string_view directory);

  // `path` is absolute.
  std::string operator/(std::string_view path) const { return directory_ + std::string(path); }
  bool is_real() const { return directory_.empty(); }

 private:
  std::string directory_;
};

// Returns the text of errno.
std::string last_error();
std::string absolute(std::string_view path);
std::string parent_of(std::string_view path);
bool exists(const std::string& path);
bool is_directory(const std::string& path);
bool is_regular_file(const std::string& path);
// Returns the last component of a symbolic link's target.
std::optional<std::string> link_name(const std::string& path);
// The names are sorted, and omit "." and "..".
Result<Strings> list_directory(const std::string& path);
Strings list_subdirectories(const std::string& path);

Result<std::string> read_file(const std::string& path, size_t limit = size_t{16} << 20);
// Reads a one-line sysfs attribute in a single read, and trims it. The error is errno's text alone.
Result<std::string> read_attribute(int directory, const char* name);
Result<std::string> read_attribute(const std::string& path);
Result<std::string> read_attribute(const Fd& file);
Fd open_attribute(int directory, const char* name);
Fd open_directory(const std::string& path);

Result<> make_directories(const std::string& path, mode_t mode = 0755);
Result<> write_all(int fd, std::string_view bytes);

enum class Durability : uint8_t { Volatile, Synced };
// Readers see the old content or the new, never a mix. Missing directories are made.
Result<> replace_file(const std::string& path, std::string_view content, mode_t mode, Durability durability);
// Appends and syncs a line. A line that a crash cut short is ended first, so that it cannot corrupt this one.
Result<> append_line(const std::string& path, std::string_view line, mode_t mode);

// Excludes other processes and threads until the descriptor closes. At the deadline it fails with ErrorCode::Locked.
Result<Fd> lock_file(const std::string& path, Deadline deadline);

// Returns a text that changes whenever the file is replaced, and is empty if there is no file.
std::string file_version(const std::string& path);

pid_t thread_id();
std::string short_hostname();
// Returns the directory above the bin/ or libexec/gpuward/ that holds this executable.
std::string install_prefix();
std::string helper_path(std::string_view name);

}  // namespace gpuward::os
