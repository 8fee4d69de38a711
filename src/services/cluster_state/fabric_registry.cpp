#include "services/cluster_state/fabric_registry.hpp"

namespace gpuward::hub {

FabricRegistry::FabricRegistry(std::map<std::string, fabric::NodeFabric> stored,
                               std::span<const switches::Settings> configured) {
  for (auto& [node, fabric] : stored) ingest(node, std::move(fabric));
  for (const auto& each : configured)
    latest_.switches.push_back(std::make_shared<switches::Switch>(
        switches::Switch{.name = each.name, .problems = {"it has not been asked yet"}}));
}

void FabricRegistry::ingest(const std::string& node, fabric::NodeFabric fabric) {
  fabric.time = 0;
  fabric.owners.clear();
  const std::lock_guard lock(mutex_);
  auto& known = latest_.nodes[node];
  if (known && *known == fabric) return;
  known = std::make_shared<const fabric::NodeFabric>(std::move(fabric));
  snapshot_.reset();
}

void FabricRegistry::forget(const std::string& node) {
  const std::lock_guard lock(mutex_);
  if (latest_.nodes.erase(node) > 0) snapshot_.reset();
}

void FabricRegistry::set_switch(size_t index, switches::Switch read) {
  const std::lock_guard lock(mutex_);
  auto& known = latest_.switches.at(index);
  switches::note_rises(read, known.get());
  known = std::make_shared<const switches::Switch>(std::move(read));
  snapshot_.reset();
}

void FabricRegistry::set_scan(std::shared_ptr<const infiniband::JudgedScan> scan) {
  const std::lock_guard lock(mutex_);
  scan_.swap(scan);
}

std::shared_ptr<const infiniband::JudgedScan> FabricRegistry::scan() {
  const std::lock_guard lock(mutex_);
  return scan_;
}

void FabricRegistry::name_switch_ports(Findings& findings) {
  const auto judged = findings.empty() ? nullptr : scan();
  if (!judged) return;
  for (auto& found : findings) {
    // A finding of the kernel log names only the device.
    const std::string nic = contains(found.subject, "/") ? found.subject : found.subject + "/1";
    if (const auto port = judged->fabric.switch_port_of({found.node, nic}))
      found.with(evidence::kSwitchPort, judged->fabric.place(*port));
  }
}

std::shared_ptr<const Cabling> FabricRegistry::cabling() {
  const std::lock_guard lock(mutex_);
  if (snapshot_) return snapshot_;
  const auto snapshot = std::make_shared<Cabling>(latest_);
  for (const auto& [node, fabric] : snapshot->nodes) {
    roce::add_cables(node, *fabric, snapshot->switches, snapshot->cables);
    Strings addresses = fabric->addresses;
    for (const auto& nic : fabric->nics) {
      for (const auto& gid : nic.gids) addresses.push_back(gid.address);
    }
    for (const auto& address : addresses) {
      auto& owner = snapshot->node_by_address.try_emplace(address, node).first->second;
      if (owner != node) owner.clear();
    }
  }
  roce::compare_with_peers(snapshot->cables);
  snapshot_ = snapshot;
  return snapshot_;
}

}  // namespace gpuward::hub
