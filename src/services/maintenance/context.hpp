#pragma once

#include <functional>

#include "analysis/fleet_reports/view.hpp"
#include "services/maintenance/orders.hpp"

namespace gpuward::maintenance {

struct Outcome {
  fleet::View view;
  size_t undone = 0;  // The nodes on which the command could not do its work.
};

// What a fleet command needs to reach the cluster and to keep its records. Thread-safe.
struct Context {
  NodeConfig config;
  os::Root root;
  scheduler::Handle scheduler;
  // Gives the hub a copy of a record, for its page.
  std::function<void(std::string_view name, const std::string& record)> publish;
  bool dry_run = false;

  static os::Deadline timeout() { return os::Deadline::in(2 * kMinute); }

  // Returns the nodes of a list such as "gpu[1-4]", or all of them. One that the scheduler lacks is an error.
  Result<std::vector<NodeStatus>> select(const std::string& list) const;

  // Fails where draining a healthy node would destroy it.
  Result<> check_drains_are_safe() const;

  // A record is a file here, which only the holder of its lock writes.
  Result<os::Fd> lock_record(std::string_view name) const;
  Result<> save_record(std::string_view name, const std::string& text) const { return save_record(name, text, text); }
  // The hub gets `published` instead of the record.
  Result<> save_record(std::string_view name, const std::string& text, const std::string& published) const;
  template <class T>
  Result<T> load_record(std::string_view name, Result<T> (*decode)(const std::string&)) const {
    const std::string path = record_path(name);
    if (!os::exists(path)) return T{};
    auto record = os::read_file(path, size_t{256} << 20).and_then(decode);
    return record ? record : failure("cannot use {}: {}; move it away to start afresh", path, record.error());
  }

  std::string record_path(std::string_view name) const;
};

bool is_out_for(const NodeStatus& node, std::string_view reason);
// Whether a rollout or a diagnostic may take the node.
bool is_available(const NodeStatus& node);
// Returns "in service", "powered down", "down", or the reason in quotes.
std::string describe_state(const NodeStatus& node);

}  // namespace gpuward::maintenance
