#pragma once

#include <map>

#include "sim/running_agent.hpp"

// An InfiniBand subnet in ibsim, managed by the real opensm.
namespace gpuward::sim {

// A rail-optimised fat tree. NIC R of the node N is "gpuN mlx5_R", and the first leaves have the rails of the first
// nodes. A leaf's first ports lead to NICs, and the port after them to its first spine.
struct FatTree {
  static constexpr int kNicsPerLeaf = 32;

  int nodes = 256;
  int rails = 4;
  int uplinks = 16;
  // If there are more leaves than this, each such pod has spines of its own, and cores join the pods.
  int leaves_per_pod = 32;
  // More of ibsim's words for the link at a port of the lower tier, such as {"leaf03 35", "w=1"}.
  std::map<std::string, std::string> settings{};
};

class Subnet {
 public:
  static bool is_installed();

  // Returns once the subnet is up.
  explicit Subnet(const FatTree& tree);

  // Runs one of ibsim's console commands, such as `Unlink "leaf03"[35]`.
  void command(const std::string& line);
  void start_manager(const std::string& host);
  void stop_manager(const std::string& host) { managers_.erase(host); }
  // Returns the words that go before a command, to run it on a machine of this subnet.
  Strings launcher(const std::string& host = "gpu1 mlx5_0") const;
  // Returns the output of one of infiniband-diags' tools.
  std::string run(Strings argv) const;
  const std::string& path() const { return directory_.path(); }

  static constexpr const char* kSettings = "fabric.scan_ports = ['ibsim0/1']\n";
  static constexpr const char* kManagerHost = "gpu2 mlx5_0";

 private:
  size_t prompts() const;

  TemporaryDirectory directory_;
  os::Fd console_;
  std::optional<os::Child> simulator_;
  std::map<std::string, os::Child> managers_;
};

}  // namespace gpuward::sim
