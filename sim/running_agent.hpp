#pragma once

#include <string>

#include "os/process.hpp"

namespace gpuward::sim {

// A directory that is removed with all that is in it.
class TemporaryDirectory {
 public:
  // An empty `parent` is $TMPDIR or /tmp.
  explicit TemporaryDirectory(std::string parent = "");
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::string product_path(std::string_view name);

// The real agent, for the demo, the tests and the benchmarks. The constructor returns once it listens.
class RunningAgent {
 public:
  // `launcher` goes before the command, to run it elsewhere.
  explicit RunningAgent(const std::string& root, Strings launcher = {});
  RunningAgent(const RunningAgent&) = delete;
  RunningAgent& operator=(const RunningAgent&) = delete;
  ~RunningAgent();

  const std::string& url() const { return url_; }
  // Waits for the first sample.
  std::string scrape() const;
  std::string log() const;
  os::Child& process() { return *child_; }

 private:
  std::string log_path_;
  std::optional<os::Child> child_;
  std::string url_;
};

}  // namespace gpuward::sim
