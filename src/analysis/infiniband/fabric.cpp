#include "analysis/infiniband/fabric.hpp"

#include <algorithm>

#include "base/address.hpp"

namespace gpuward::infiniband {
namespace {

// A managed switch calls itself "MF0;leaf01:MQM9700/U1".
std::string short_name(const Device& device) {
  std::string_view text = trim(device.description);
  if (take(text, "MF0;")) text = text.substr(0, text.find(':'));
  return printable(text, 64);
}

HostPort described_host(const Device& device) {
  const auto parts = words(device.description);
  if (parts.size() != 2 || device.ports.empty() || !is_digit(parts[1].back()) || parts[0] == "localhost") return {};
  const std::string_view host = parts[0].substr(0, parts[0].find('.'));
  return {printable(host, 64), fmt::format("{}/{}", printable(parts[1], 64), device.ports[0].number)};
}

}  // namespace

void add_known_nics(const std::string& node, const fabric::NodeFabric& reported, KnownNics& known) {
  for (const auto& nic : reported.nics) {
    const auto gid =
        nic.link_layer == "InfiniBand" && !nic.gids.empty() ? parse_address(nic.gids[0].address) : std::nullopt;
    if (!gid) continue;
    Guid guid = 0;
    for (const uint8_t byte : std::span(gid->bytes).last<8>()) guid = guid << 8 | byte;
    known[guid] = {node, nic.name};
  }
}

Fabric::Fabric(Scan scan, const KnownNics& known) : scan_(std::move(scan)) {
  std::unordered_map<std::string, int> uses;
  for (const Device& device : scan_.devices) {
    const auto reported = known.find(device.guid);
    const HostPort& host = hosts_.emplace_back(device.is_switch          ? HostPort{}
                                               : reported != known.end() ? reported->second
                                                                         : described_host(device));
    names_.push_back(host.node.empty() ? short_name(device) : host.node + " " + host.nic);
    if (host.node.empty()) {
      uses[names_.back()] += !device.last_seen;
    } else if (const Device*& named = nics_[host]; !named || named->last_seen) {
      named = &device;
    }
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    if (hosts_[i].node.empty() && (names_[i].empty() || uses[names_[i]] > 1))
      names_[i] = trim(names_[i] + " " + guid_text(scan_.devices[i].guid));
  }
}

const HostPort* Fabric::host_of(const Device& device) const {
  const HostPort& host = hosts_[index_of(device)];
  return host.node.empty() ? nullptr : &host;
}

std::string Fabric::place(End end) const {
  const Device* device = scan_.find(end.device);
  const std::string name = device ? name_of(*device) : guid_text(end.device);
  return (device && host_of(*device)) || end.port == 0 ? name : fmt::format("{} port {}", name, end.port);
}

std::vector<const Device*> Fabric::nics_of(const std::string& node) const {
  std::vector<const Device*> own;
  for (auto each = nics_.lower_bound({node}); each != nics_.end() && each->first.node == node; ++each)
    own.push_back(each->second);
  return own;
}

std::optional<End> Fabric::switch_port_of(const HostPort& host) const {
  const auto nic = nics_.find(host);
  if (nic == nics_.end() || nic->second->ports.empty() || nic->second->ports[0].peer.device == 0) return std::nullopt;
  return nic->second->ports[0].peer;
}

Fault fault_of_link(const Fabric& fabric, Rule rule, End at, std::string summary) {
  const Port* port = fabric.scan().find(at);
  const End far = port ? port->peer : End{};
  Fault fault{finding(rule, fabric.place(at), summary), at};
  for (const auto& [own, other] : {std::pair(at, far), std::pair(far, at)}) {
    const Device* device = fabric.scan().find(own.device);
    const HostPort* host = device ? fabric.host_of(*device) : nullptr;
    if (!host) continue;
    fault.finding = finding(rule, host->nic, std::move(summary));
    fault.finding.node = host->node;
    if (other.device != 0) fault.finding.with(evidence::kSwitchPort, fabric.place(other));
    return fault;
  }
  fault.finding.with(evidence::kSwitchPort, fabric.place(at));
  if (far.device != 0) fault.finding.with(evidence::kFarPort, fabric.place(far));
  return fault;
}

std::string family_of(std::string_view node) {
  std::string family(node);
  std::erase_if(family, is_digit);
  return family;
}

}  // namespace gpuward::infiniband
