#include "sources/network/nic/ports.hpp"

#include <arpa/inet.h>

#include <set>

#include "model/network/priority_counters.hpp"
#include "sources/network/nic/cassini.hpp"
#include "sources/network/nic/ethtool.hpp"

namespace gpuward::fabric {
namespace {

using Origin = Counter::Origin;

// The set of files changes only with the driver, so directories are not listed at every sample.
constexpr double kDiscoveryInterval = 60;
constexpr size_t kMaxOpenFiles = 640;  // Of the usual 1,024 descriptors.
constexpr size_t kLinkFiles = 3;
constexpr Origin kFileOrigins[] = {Origin::Standard, Origin::Vendor, Origin::Device};

// "4: ACTIVE" gives "ACTIVE".
Result<std::string> read_state(os::AttributeDirectory& port, const char* file) {
  const auto text = port.read_next(file);
  if (!text) return text;
  std::string_view rest = *text;
  if (!take_number<int>(rest) || !take(rest, ": ") || rest.empty())
    return failure("unexpected content \"{}\"", printable(*text, 40));
  return printable(rest, 40);
}

void read_counter(os::AttributeDirectory& directory, Counter& counter) {
  if (counter.is_refused) return directory.skip_next();
  const auto text = directory.read_next(counter.name.c_str());
  counter.is_refused = !text;
  counter.value = text.and_then([](const std::string& own) -> Result<uint64_t> {
    if (const auto value = to_number<uint64_t>(own)) return *value;
    return failure("unexpected content \"{}\"", printable(own, 40));
  });
}

std::string directory_of(const std::string& device, const Port& port, Origin origin) {
  if (origin == Origin::Device) return device + "/hw_counters";
  return fmt::format("{}/ports/{}/{}", device, port.number, origin == Origin::Standard ? "counters" : "hw_counters");
}

// Soft-RoCE has no PCI device, and its first GID is always on the interface that it was made on.
std::string find_interface(const std::string& device, const Port& port) {
  const std::string directory = device + "/device/net/";
  for (const auto& name : os::list_directory(directory).value_or(Strings{})) {
    const int number = to_number<int>(os::read_attribute(directory + name + "/dev_port").value_or("")).value_or(0);
    if (std::to_string(number + 1) == port.number) return name;
  }
  return printable(os::read_attribute(fmt::format("{}/ports/{}/gid_attrs/ndevs/0", device, port.number)).value_or(""));
}

// EFA always reports its port as active, so its network interface's carrier decides.
bool lacks_carrier(const std::string& device) {
  if (os::link_name(device + "/device/driver") != "efa") return false;
  const auto interfaces = os::list_directory(device + "/device/net").value_or(Strings{});
  return !interfaces.empty() && os::read_attribute(device + "/device/net/" + interfaces[0] + "/carrier") == "0";
}

// Every function of a PCI slot shares this.
std::string slot_of(const std::string& device) {
  const auto address = os::link_name(device + "/device");
  return address ? address->substr(0, address->rfind('.')) : device;
}

void read_roce_address(const std::string& path, Port& port) {
  constexpr int kMaxGidsSearched = 16;  // The table has hundreds, and fills from the front.
  for (int entry = 0; entry < kMaxGidsSearched && !port.roce_gid.starts_with("::ffff:"); ++entry) {
    if (os::read_attribute(fmt::format("{}/gid_attrs/types/{}", path, entry)) != "RoCE v2") continue;
    in6_addr address{};
    char text[INET6_ADDRSTRLEN];
    const std::string gid = os::read_attribute(fmt::format("{}/gids/{}", path, entry)).value_or("");
    if (inet_pton(AF_INET6, gid.c_str(), &address) != 1) continue;
    port.roce_gid = inet_ntop(AF_INET6, &address, text, sizeof text);
    port.netdev = printable(os::read_attribute(fmt::format("{}/gid_attrs/ndevs/{}", path, entry)).value_or(""));
  }
}

void read_link(const std::string& device, os::AttributeDirectory& directory, Port& port) {
  port.state = read_state(directory, "state");
  if (port.is_active() && port.link_layer != "InfiniBand" && lacks_carrier(device)) port.state = "DOWN";
  port.physical_state = read_state(directory, "phys_state").value_or("");
  const std::string rate = directory.read_next("rate").value_or("");
  std::string_view rest = rate;
  port.rate_gbps = take_number<double>(rest);
  if (!rest.starts_with(" Gb/sec")) port.rate_gbps.reset();
}

}  // namespace

Ports Reader::discover(const Strings& devices) const {
  // Reading a management bridge's counters fills the kernel log with errors.
  std::set<std::string> bridges;
  for (const auto& name : devices) {
    if (contains(os::read_file(directory_ + name + "/device/vpd", 65536).value_or(""), "SMDL=SW_MNG"))
      bridges.insert(slot_of(directory_ + name));
  }
  Ports ports;
  for (const auto& name : devices) {
    const std::string device = directory_ + name;
    if (bridges.contains(slot_of(device)) || os::link_name(device + "/device/physfn")) continue;
    const auto numbers = os::list_directory(device + "/ports");
    if (!numbers) ports.push_back({.device = name, .number = "1"});  // Its state will say what is wrong.
    for (const auto& number : numbers.value_or(Strings{})) {
      const std::string path = fmt::format("{}/ports/{}", device, number);
      const auto text = [](const std::string& file) { return printable(os::read_attribute(file).value_or("")); };
      Port port{name, number, text(device + "/fw_ver"), text(path + "/link_layer")};
      port.guid = text(device + "/node_guid");
      port.board = text(device + "/board_id");
      port.pci = parse_pci_address(os::link_name(device + "/device").value_or(""));
      if (port.link_layer == "Ethernet") {
        read_roce_address(path, port);
        port.interface = find_interface(device, port);
      }
      for (const Origin origin : kFileOrigins) {
        if (origin == Origin::Device && number != numbers->front()) continue;
        for (auto& counter : os::list_directory(directory_of(device, port, origin)).value_or(Strings{})) {
          const bool repeated = std::ranges::count(port.counters, counter, &Counter::name) > 0;
          if (counter == "lifespan" || repeated || matches_any(skip_counters_, counter)) continue;
          port.counters.push_back({std::move(counter), origin, 0});
        }
      }
      ports.push_back(std::move(port));
    }
  }
  return ports;
}

void Reader::prepare_directories() {
  directories_.clear();
  size_t room = kMaxOpenFiles;
  const auto kept = [&](std::string path, size_t files) {
    const size_t max_open = std::min(room, files);
    room -= max_open;
    return os::AttributeDirectory(std::move(path), max_open);
  };
  for (const auto& port : ports_) {
    const std::string device = directory_ + port.device;
    auto& own = directories_.emplace_back(PortDirectories{kept(device + "/ports/" + port.number, kLinkFiles)});
    for (const Origin origin : kFileOrigins) {
      const auto files = static_cast<size_t>(std::ranges::count(port.counters, origin, &Counter::origin));
      own.counters.push_back(kept(directory_of(device, port, origin), files));
    }
  }
}

void Reader::read_counters(bool keep_open) {
  for (size_t i = 0; i < ports_.size(); ++i) {
    Port& port = ports_[i];
    std::erase_if(port.counters, [](const Counter& counter) { return counter.origin == Origin::Interface; });
    for (auto& directory : directories_[i].counters) directory.rewind(keep_open);
    for (auto& counter : port.counters)
      read_counter(directories_[i].counters.at(static_cast<size_t>(counter.origin)), counter);
    read_interface_counters(port);
  }
  slingshot_ = read_cassini_ports(root_, skip_counters_);
}

// It is not an error for an interface to have no counters, as with soft-RoCE.
void Reader::read_interface_counters(Port& port) const {
  if (port.interface.empty() || has(skip_counters_, "*")) return;
  for (const auto& [name, value] : read_statistics(root_, port.interface, is_wanted_statistic).value_or(Statistics{})) {
    if (!matches_any(skip_counters_, name)) port.counters.push_back({name, Origin::Interface, value});
  }
}

Result<Ports> Reader::read(Depth depth) {
  const auto devices = os::exists(directory_) ? os::list_directory(directory_) : Strings{};
  if (!devices) return failure(devices);
  const double now = os::uptime();
  const bool due =
      !discovered_at_ || *devices != devices_ || (depth == Depth::Full && now - *discovered_at_ > kDiscoveryInterval);
  if (due) {
    ports_ = discover(*devices);
    prepare_directories();
    devices_ = *devices;
    discovered_at_ = now;
  }
  // Files stay open only from the second read on, since growing the descriptor table would stall a hook that reads
  // once.
  for (size_t i = 0; i < ports_.size(); ++i) {
    directories_[i].link.rewind(!due);
    read_link(directory_ + ports_[i].device, directories_[i].link, ports_[i]);
  }
  // On mlx5 each standard counter costs a firmware command, which a waiting job should not pay for.
  if (due || depth == Depth::Full) read_counters(!due);
  Ports all = ports_;
  all.insert(all.end(), slingshot_.begin(), slingshot_.end());
  return all;
}

bool is_assigned_elsewhere(const os::Root& root, const KnownPort& port) {
  if (!port.pci) return false;
  const std::string device = root / ("/sys/bus/pci/devices/" + to_string(*port.pci));
  // The kernel removes these directories with their last entry, and hides the entries of other network namespaces.
  const auto is_hidden = [&](const char* directory) {
    const auto entries = os::list_directory(device + directory);
    return entries && entries->empty();
  };
  return contains(os::link_name(device + "/driver").value_or(""), "vfio") || is_hidden("/infiniband") ||
         is_hidden("/net");
}

}  // namespace gpuward::fabric
