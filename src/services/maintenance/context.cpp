#include "services/maintenance/context.hpp"

#include <set>

#include "base/natural_order.hpp"
#include "base/os/paths.hpp"
#include "sources/scheduler/slurm/hostlist.hpp"

namespace gpuward::maintenance {

Result<std::vector<NodeStatus>> Context::select(const std::string& list) const {
  const auto names = list.empty() || list == "all" ? Strings{} : slurm::expand_hostlist(list);
  if (!names) return failure(names);
  auto nodes = scheduler->all_nodes(timeout());
  if (!nodes) return nodes;
  std::set<std::string> wanted(names->begin(), names->end());
  if (!names->empty()) std::erase_if(*nodes, [&](const auto& node) { return wanted.erase(node.name) == 0; });
  if (!wanted.empty()) {
    const std::string& selector = config.kubernetes.node_selector;
    const bool is_narrowed = config.remediation.is_on_kubernetes() && !selector.empty();
    return failure("{} has no node \"{}\"{}", scheduler->name(), printable(*wanted.begin(), 80),
                   is_narrowed ? fmt::format(" with {}; see kubernetes.node_selector", printable(selector, 200)) : "");
  }
  std::ranges::sort(*nodes, NaturalOrder(), &NodeStatus::name);
  return nodes;
}

Result<> Context::check_drains_are_safe() const {
  const auto terminator = scheduler->terminator_of_drained_nodes();
  if (!terminator) return {};
  return failure("this command drains nodes, and {} would then terminate them, with their local disks", *terminator);
}

std::string Context::record_path(std::string_view name) const {
  return root / fmt::format("{}/{}.json", os::paths::kFleetRecords, name);
}

Result<os::Fd> Context::lock_record(std::string_view name) const {
  if (dry_run) return os::Fd();
  auto lock = os::lock_file(record_path(name) + ".lock", os::Deadline::in(1));
  if (lock) return lock;
  return failure("{}; {}", lock.error(),
                 failed_with(lock, ErrorCode::Locked) ? fmt::format("`gpuward fleet {}` is already running", name)
                                                      : "run as root, or keep the records elsewhere with --root");
}

Result<> Context::save_record(std::string_view name, const std::string& text, const std::string& published) const {
  return os::replace_file(record_path(name), text, 0644, os::Durability::Synced).map([&] { publish(name, published); });
}

bool is_out_for(const NodeStatus& node, std::string_view reason) {
  return node.is_drained() && node.written_reason() == reason;
}

bool is_available(const NodeStatus& node) { return node.is_powered_up() && !node.is_out_of_service(); }

std::string describe_state(const NodeStatus& node) {
  if (!node.is_out_of_service()) return node.is_powered_up() ? "in service" : "powered down";
  return node.reason.empty() ? "down" : fmt::format("out for \"{}\"", printable(node.reason, 200));
}

}  // namespace gpuward::maintenance
