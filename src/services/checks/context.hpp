#pragma once

#include "base/os/files.hpp"
#include "base/os/process.hpp"
#include "model/finding.hpp"
#include "model/measurement.hpp"
#include "services/checks/settings.hpp"
#include "sources/scheduler/slurm/client.hpp"

namespace gpuward::checks {

// What `fleet test` adds to the checks that load the GPUs.
struct Load {
  double heat_s = 0;          // Heat all the GPUs at once for this long, before measuring each.
  bool through_nics = false;  // Also run an all-reduce that may use neither NVLink nor shared memory.
};

// What a check needs to read files and to run programs. Thread-safe.
struct Context {
  os::Root root;
  os::Deadline deadline;
  bool may_write = false;  // Whether it may record a child that hangs.
  std::string node{};
  slurm::Settings slurm{};
  double command_s = 86400;  // Each command's own limit, within the deadline.
  bool uses_sudo = false;    // For the commands that need root, when this is not root.
  Load load{};

  enum class Needs : uint8_t { Nothing, Root };

  // Under a root other than "/", only that root's /usr/bin counts.
  std::optional<std::string> find(const std::string& program) const;
  // Fails only if it could not be started. After a timeout there is no exit code.
  Result<os::Output> attempt(os::Command command, Needs needs = Needs::Nothing) const;
  // Fails also on a timeout.
  Result<os::Output> run(Strings argv, Needs needs = Needs::Nothing) const;
  // Fails also unless it exits 0.
  Result<std::string> output_of(Strings argv, Needs needs = Needs::Nothing) const;

  Result<std::string> attribute(const std::string& path) const { return os::read_attribute(root / path); }
  std::optional<double> leading_number(const std::string& path) const;
  Strings list(const std::string& path) const { return os::list_directory(root / path).value_or(Strings{}); }
};

struct Outcome {
  std::string summary;
  Findings findings{};
  Measurements measurements{};
  bool ran = true;  // If not, `summary` says why.

  void add(Findings more) { std::ranges::move(more, std::back_inserter(findings)); }
};

template <class Json>
std::optional<double> number_in(const Json& object, const char* key) {
  if (!object.contains(key) || !object[key].is_number()) return std::nullopt;
  return object[key].template get<double>();
}

// Splits "NAME=VALUE".
inline std::pair<std::string, std::string> split_assignment(std::string_view pair) {
  return {std::string(pair.substr(0, pair.find('='))), std::string(after(pair, "=").value_or(""))};
}

}  // namespace gpuward::checks
