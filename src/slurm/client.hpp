#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/result.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "slurm/jobs.hpp"
#include "slurm/settings.hpp"

namespace gpuward::slurm {

struct NodeStatus {
  std::string name;
  Strings states;      // The base state and its flags, in lower case.
  std::string reason;  // Empty if there is none.
  double since = 0;    // When the reason was set, by slurmctld's clock.

  // The reason without what slurmctld appends to it as a node reboots or falls silent.
  std::string_view written_reason() const;
  bool is_drained() const { return has(states, "drain"); }
  bool is_out_of_service() const {
    return is_drained() || has(states, "down") || has(states, "fail") || !reason.empty();
  }
  bool is_busy() const { return has(states, "allocated") || has(states, "mixed") || has(states, "completing"); }
  bool awaits_reboot() const { return has(states, "reboot_requested") || has(states, "reboot_issued"); }
};

// Each node once, from the sinfo format that Client asks for.
std::vector<NodeStatus> parse_nodes(std::string_view sinfo_output);

// The GRES indices on this node in `scontrol show job -d`. A job's name or comment can imitate the line that holds
// them, so there is an answer only if exactly one line speaks of the node.
std::optional<std::vector<int>> parse_gres_indices(std::string_view scontrol_output, std::string_view node);

// Slurm's own commands, each under a deadline. Thread-safe.
class Client {
 public:
  // Nothing for a rehearsal: under a root other than "/", Slurm is reached only if the config names its commands.
  static std::optional<Client> open(const os::Root& root, const Settings& settings);

  Result<NodeStatus> node(const std::string& name, os::Deadline deadline) const;
  Result<std::vector<NodeStatus>> all_nodes(os::Deadline deadline) const;
  Result<> drain(const std::string& node, const std::string& reason, os::Deadline deadline) const;
  Result<> resume(const std::string& node, os::Deadline deadline) const;

  // The job with what Slurm adds to it, or nothing if it no longer runs on the node.
  Result<std::optional<Job>> look_up(Job job, const std::string& node, bool with_name, os::Deadline deadline) const;

  // Standard output, with times in seconds since 1970.
  Result<std::string> run(Strings argv, os::Deadline deadline) const;

  // For a caller that runs it in its own way.
  Result<os::Command> command(Strings argv) const;
  bool is_installed() const { return find("sinfo").has_value(); }

 private:
  explicit Client(Settings settings) : settings_(std::move(settings)) {}
  std::optional<std::string> find(const std::string& program) const;

  Settings settings_;
};

}  // namespace gpuward::slurm
