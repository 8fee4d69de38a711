#include "base/os/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

namespace gpuward::os {
namespace {

Fd open_creating_directories(const std::string& path, int flags, mode_t mode) {
  Fd file(open(path.c_str(), flags | O_CREAT | O_CLOEXEC | O_NOFOLLOW, mode));
  if (file || errno != ENOENT || !make_directories(parent_of(path))) return file;
  return Fd(open(path.c_str(), flags | O_CREAT | O_CLOEXEC | O_NOFOLLOW, mode));
}

bool sync_directory_of(const std::string& path) {
  const Fd directory(open(parent_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return directory && fsync(directory.get()) == 0;
}

std::optional<std::string> link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = readlink(path.c_str(), target, sizeof target);
  if (length <= 0) return std::nullopt;
  return std::string(target, static_cast<size_t>(length));
}

Result<Strings> list(const std::string& path, bool directories_only) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return failure("cannot list {}: {}", path, last_error());
  Strings names;
  while (const dirent* entry = readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    if (directories_only && entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) continue;
    names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

Root::Root(std::string_view directory) : directory_(directory.empty() ? "" : absolute(directory)) {
  while (directory_.ends_with('/')) directory_.pop_back();
}

std::string last_error() {
  char buffer[128];
  return strerror_r(errno, buffer, sizeof buffer);
}

std::string absolute(std::string_view path) {
  char buffer[PATH_MAX];
  if (realpath(std::string(path).c_str(), buffer)) return buffer;
  if (path.starts_with('/') || !getcwd(buffer, sizeof buffer)) return std::string(path);
  return fmt::format("{}/{}", buffer, path);
}

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == path.npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0 || errno == EACCES; }

bool is_regular_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool is_directory(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::optional<std::string> link_name(const std::string& path) {
  const auto target = link_target(path);
  if (!target) return std::nullopt;
  return target->substr(target->rfind('/') + 1);
}

Result<Strings> list_directory(const std::string& path) { return list(path, false); }
Strings list_subdirectories(const std::string& path) { return list(path, true).value_or(Strings{}); }

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return failure("cannot read {}: {}", path, last_error());
  std::string content;
  char buffer[16384];
  while (content.size() <= limit) {
    const ssize_t length = read(file.get(), buffer, sizeof buffer);
    if (length == 0) return content;
    if (length < 0 && errno != EINTR) return failure("cannot read {}: {}", path, last_error());
    if (length > 0) content.append(buffer, static_cast<size_t>(length));
  }
  return failure("cannot read {}: it is larger than {} KiB", path, limit >> 10);
}

Result<std::string> read_attribute(const Fd& file) {
  char buffer[256];
  const ssize_t length = file ? pread(file.get(), buffer, sizeof buffer, 0) : -1;
  if (length < 0) return tl::unexpected(last_error());
  return std::string(trim({buffer, static_cast<size_t>(length)}));
}

Fd open_attribute(int directory, const char* name) {
  return Fd(openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Result<std::string> read_attribute(int directory, const char* name) {
  return read_attribute(open_attribute(directory, name));
}

Result<std::string> read_attribute(const std::string& path) { return read_attribute(AT_FDCWD, path.c_str()); }

Fd open_directory(const std::string& path) { return Fd(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)); }

Result<> make_directories(const std::string& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return {};
  if (errno == ENOENT && make_directories(parent_of(path)) && (mkdir(path.c_str(), mode) == 0 || errno == EEXIST)) {
    return {};
  }
  return failure("cannot create {}: {}", path, last_error());
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return tl::unexpected(last_error());
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return {};
}

Result<> replace_file(const std::string& path, std::string_view content, mode_t mode, Durability durability) {
  const std::string draft = fmt::format("{}.{}.new", path, thread_id());
  const bool synced = durability == Durability::Synced;
  const Fd file = open_creating_directories(draft, O_WRONLY | O_TRUNC, mode);
  if (file && write_all(file.get(), content) && (!synced || fsync(file.get()) == 0) &&
      rename(draft.c_str(), path.c_str()) == 0 && (!synced || sync_directory_of(path))) {
    return {};
  }
  const std::string cause = last_error();
  unlink(draft.c_str());
  return failure("cannot write {}: {}", path, cause);
}

Result<> append_line(const std::string& path, std::string_view line, mode_t mode) {
  const Fd file = open_creating_directories(path, O_RDWR | O_APPEND, mode);
  if (!file) return failure("cannot write {}: {}", path, last_error());
  const off_t size = lseek(file.get(), 0, SEEK_END);
  char last = '\n';
  const bool torn = size > 0 && pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';
  if (!write_all(file.get(), fmt::format("{}{}\n", torn ? "\n" : "", line)) || fsync(file.get()) != 0 ||
      (size == 0 && !sync_directory_of(path))) {
    return failure("cannot write {}: {}", path, last_error());
  }
  return {};
}

Result<Fd> lock_file(const std::string& path, Deadline deadline) {
  Fd file = open_creating_directories(path, O_RDWR, 0600);
  if (!file) return failure("cannot open {}: {}", path, last_error());
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return failure("cannot lock {}: {}", path, last_error());
    if (deadline.passed()) return failure(ErrorCode::Locked, "another gpuward process holds {}", path);
    sleep_for(0.002);
  }
  return file;
}

std::string file_version(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

std::string short_hostname() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return std::string(split(name, '.').front());
}

std::string install_prefix() {
  const std::string directory = parent_of(link_target("/proc/self/exe").value_or("/usr/bin/gpuward"));
  return parent_of(directory.ends_with("/libexec/gpuward") ? parent_of(directory) : directory);
}

std::string helper_path(std::string_view name) { return fmt::format("{}/libexec/gpuward/{}", install_prefix(), name); }

}  // namespace gpuward::os
