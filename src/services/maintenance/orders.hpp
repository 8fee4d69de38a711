#pragma once

#include "analysis/fleet_test/record.hpp"
#include "model/parts.hpp"
#include "services/config/node_config.hpp"
#include "services/config/scheduler.hpp"

// What a fleet command asks of one node, through `gpuward fleet work`. Every order is idempotent.
namespace gpuward::maintenance {

// One run of perftest.
struct Transfer {
  std::string nic;
  bool is_latency = false;
};

struct Order {
  std::string step;       // work.cpp lists them.
  std::string id{};       // An update with an id that has been carried out is not run again.
  Strings command{};      // For transfers, perftest's options.
  std::string boot_id{};  // The boot that a reboot is to end.
  int level = 0;
  double timeout_s = 60;
  double duration_s = 0;  // Of a burn-in.
  std::vector<Transfer> transfers{};
  int first_port = 0;
  std::string peer{};
  std::string peer_address{};  // For when the peer's name does not resolve.
};

// What a node has for tests between nodes.
struct Survey {
  std::string gpu_model;
  std::vector<fleet::TestNic> nics;
  Strings addresses;
  bool has_perftest = false;
  bool has_launcher = false;
};

struct Answer {
  std::string boot_id;
  Parts parts;
  Strings faults;  // Why the step failed.
  Strings gaps;    // What could not be checked.
  std::string summary;
  Measurements measurements{};
  std::optional<double> peak_celsius{};
  Survey survey{};
  std::vector<std::optional<double>> values{};  // One for each transfer.
};

Result<Order> decode_order(const std::string& text);
std::string encode_answer(const Answer& answer);

// Sends orders to nodes through the command in fleet.remote. Thread-safe.
class Remote {
 public:
  static Result<Remote> open(const NodeConfig& config, const os::Root& root);

  // Fails only if no answer came.
  Result<Answer> ask(const std::string& node, const Order& order) const;

 private:
  Result<Strings> command_for(const std::string& node) const;

  Strings pattern_;
  os::Root root_;
  kube::Settings kubernetes_;
  std::string namespace_;  // Of the agents' pods.
};

// Runs an order on the node itself. A failure is reported in Answer::faults.
Answer carry_out(const Order& order, const NodeConfig& config, const os::Root& root);

}  // namespace gpuward::maintenance
