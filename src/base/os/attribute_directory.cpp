#include "base/os/attribute_directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <ctime>

namespace gpuward::os {

// An open file does not show that another has taken its name, but its directory does.
void AttributeDirectory::rewind(bool keep_open) {
  next_ = 0;
  const size_t max_open = keep_open ? max_open_ : 0;
  struct stat status{};
  // A second change within one tick of the kernel's clock would leave the time as it is.
  const bool is_settled = max_open > 0 && stat(path_.c_str(), &status) == 0 && status.st_ctime + 1 < std::time(nullptr);
  decltype(version_) version;
  if (is_settled) version.emplace(status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  if (!is_settled || version != version_) files_.clear();
  version_ = version;
  files_.resize(max_open);
}

Result<std::string> AttributeDirectory::read_next(const char* name) {
  Fd once;
  Fd& file = next_ < files_.size() ? files_[next_] : once;
  ++next_;
  if (file) {
    // After a driver reload, sysfs fails the old file and has a new one under its name.
    if (auto text = read_attribute(file)) return text;
  }
  file = open_attribute(AT_FDCWD, fmt::format("{}/{}", path_, name).c_str());
  return read_attribute(file);
}

}  // namespace gpuward::os
