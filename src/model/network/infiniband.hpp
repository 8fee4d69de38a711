#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

// An InfiniBand fabric as one scan saw it, with what earlier scans add. Times are seconds since 1970.
namespace gpuward::infiniband {

using Guid = uint64_t;

// One end of a cable.
struct End {
  Guid device = 0;  // 0 if there is none.
  int port = 0;

  auto operator<=>(const End&) const = default;
};

enum class Count : uint8_t {
  SymbolErrors,
  Recoveries,
  ReceiveErrors,
  IntegrityErrors,
  Overruns,
  Discards,
  LinkDowns,
  TransmitWait,
  TransmitData,
};

struct CountInfo {
  std::string_view name;       // In sysfs, and in `fabric.limits`.
  std::string_view tool_name;  // In the output of ibqueryerrors.
  int bits;                    // It stops at this many ones, unless the device has extended counters.
};
inline constexpr std::array<CountInfo, 9> kCounts{
    {{"symbol_error", "SymbolErrorCounter", 16},
     {"link_error_recovery", "LinkErrorRecoveryCounter", 8},
     {"port_rcv_errors", "PortRcvErrors", 16},
     {"local_link_integrity_errors", "LocalLinkIntegrityErrors", 4},
     {"excessive_buffer_overrun_errors", "ExcessiveBufferOverrunErrors", 4},
     {"port_xmit_discards", "PortXmitDiscards", 16},
     {"link_downed", "LinkDownedCounter", 8},
     {"port_xmit_wait", "PortXmitWait", 32},
     {"port_xmit_data", "PortXmitData", 64}}};
constexpr const CountInfo& info(Count count) { return kCounts[static_cast<size_t>(count)]; }

// In rising order, after Unknown.
enum class Speed : uint8_t { Unknown, Sdr, Ddr, Qdr, Fdr, Edr, Hdr, Ndr, Xdr };
inline constexpr std::array<std::string_view, 9> kSpeedNames{"",    "SDR", "DDR", "QDR", "FDR",
                                                             "EDR", "HDR", "NDR", "XDR"};

struct Rate {
  int lanes = 0;  // 0 if it is not known.
  Speed speed = Speed::Unknown;

  auto operator<=>(const Rate&) const = default;
};

// A port is Initializing while its cable works, and the subnet manager has not activated it.
enum class State : uint8_t { Unknown, Down, Disabled, Initializing, Active };

// A counter's increase between two scans.
struct Rise {
  Count count{};
  uint64_t amount = 0;
  double time = 0;
  double seconds = 0;  // Since the scan before. 0 if that is not known, as with saved files.

  bool operator==(const Rise&) const = default;
};

struct Port {
  int number = 0;
  State state = State::Unknown;
  int lid = 0;  // Only a NIC's port has one here.
  End peer{};
  Rate rate{};
  Rate supported{};
  std::array<std::optional<uint64_t>, kCounts.size()> counts{};
  bool has_extended_counts = false;
  std::vector<uint16_t> partition_keys{};

  // Earlier scans give the rest.
  std::optional<double> last_seen{};  // Set if the link is gone. `peer` is then the one that it had.
  Rate best{};                        // The highest that this link has had.
  bool is_unused = false;             // An operator has accepted that it is down.
  bool has_earlier_counts = false;
  std::vector<Rise> rises{};  // Of about the last hour, oldest first.

  bool operator==(const Port&) const = default;
  bool is_linked() const { return peer.device != 0 && !last_seen; }
};

// A switch, or one port of a NIC, which is known by its port's GUID.
struct Device {
  Guid guid = 0;
  bool is_switch = false;
  std::string description{};
  std::vector<Port> ports{};          // By number.
  std::string routes{};               // A switch's outgoing port for each LID, if that was read.
  std::optional<double> last_seen{};  // Set if this scan did not reach it.

  bool operator==(const Device&) const = default;
  const Port* find(int number) const;
  Port& find_or_add(int number);
};

enum class Role : uint8_t { Silent, Standby, Master };

struct Manager {
  End at;  // On a switch, the port is 0.
  Role role = Role::Silent;

  bool operator==(const Manager&) const = default;
};

struct Subnet {
  Guid entry = 0;  // The device from which it was scanned.
  std::vector<Manager> managers{};
  End last_master{};
  std::vector<double> master_changes{};  // Of the last day.

  bool operator==(const Subnet&) const = default;
};

struct Scan {
  double time = 0;
  std::vector<Device> devices{};  // By GUID.
  std::vector<Subnet> subnets{};  // Saved files have none.
  Strings notes{};
  // These two describe the output of ibqueryerrors, which lists only the ports that have errors.
  bool omits_zeros = false;
  bool has_cabling = true;

  bool operator==(const Scan&) const = default;
  const Device* find(Guid guid) const;
  const Port* find(End end) const;
  void sort_devices();
};

// "4x HDR"
std::string to_string(Rate rate);
// "0x0002c90300a1b2c3"
std::string guid_text(Guid guid);

}  // namespace gpuward::infiniband
