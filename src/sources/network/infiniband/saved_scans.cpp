#include "sources/network/infiniband/saved_scans.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

namespace gpuward::infiniband {
namespace {

constexpr size_t kMaxLineBytes = 4096;
constexpr size_t kMaxScans = 64;

// Descriptions are bytes that a host chose, and need not be UTF-8.
struct LinePattern : RE2 {
  explicit LinePattern(const char* expression) : RE2(expression, RE2::Latin1) {}
  bool find(std::string_view line, auto&&... fields) const { return RE2::PartialMatch(line, *this, fields...); }
};

Speed speed_named(std::string_view name) {
  if (name == "FDR10") return Speed::Qdr;
  const auto* found = std::ranges::find(kSpeedNames, name);
  return found == kSpeedNames.end() ? Speed::Unknown : static_cast<Speed>(found - kSpeedNames.begin());
}

Speed speed_of_lane(double gbps) {
  constexpr double kLowestGbps[] = {2, 4, 9, 13, 24, 49, 99, 199};
  return static_cast<Speed>(std::ranges::count_if(kLowestGbps, [&](double lowest) { return gbps >= lowest; }));
}

}  // namespace

Device& SavedScans::device(Guid guid) { return devices_.try_emplace(guid, Device{guid}).first->second; }

void SavedScans::link(End from, End to) {
  device(from.device).find_or_add(from.port).peer = to;
  device(to.device).find_or_add(to.port).peer = from;
}

void SavedScans::note_output_of(Tool tool) {
  if (reading_ == tool) return;
  const unsigned bit = 1U << static_cast<int>(tool);
  if (tools_in_scan_ & bit) end_scan();
  tools_in_scan_ |= bit;
  reading_ = tool;
}

// Switch  36 "S-0002c90200400e10"  # "leaf01" enhanced port 0 lid 3 lmc 0
// [1]  "H-0002c9030004e938"[1](2c9030004e939)  # "gpu1 mlx5_1" lid 7 4xHDR
bool SavedScans::add_discovered(std::string_view line) {
  static const LinePattern node(R"re(^(Switch|Ca|Rt)\s+\d+ "[SHR]-([[:xdigit:]]{16})"\s+# "(.*)")re");
  static const LinePattern port(
      R"re(^\[(\d{1,3})\](?:\[ext \d+\])?\s+"([SHR])-([[:xdigit:]]{16})"\[(\d{1,3})\](?:\[ext \d+\])?)re"
      R"re((?:\(([[:xdigit:]]{1,16})\))?\s+# "(.*)" lid (\d{1,5}) (\d{1,2})x(\w+))re");
  std::string kind, description, port_guid, speed;
  Guid guid = 0;
  int number = 0, peer_number = 0, lid = 0, lanes = 0;
  if (contains(line, "# Topology file:")) reading_.reset();
  if (node.find(line, &kind, RE2::Hex(&guid), &description)) {
    note_output_of(Tool::Discover);
    current_ = kind == "Switch" ? guid : 0;
    if (current_ == 0) return true;
    device(guid).is_switch = true;
    device(guid).description = description;
    return true;
  }
  if (reading_ != Tool::Discover || current_ == 0 ||
      !port.find(line, &number, &kind, RE2::Hex(&guid), &peer_number, &port_guid, &description, &lid, &lanes, &speed)) {
    return false;
  }
  const End own{current_, number}, peer{to_number<Guid>(port_guid, 16).value_or(guid), peer_number};
  link(own, peer);
  device(peer.device).is_switch = kind == "S";
  device(peer.device).description = description;
  for (const End end : {own, peer}) device(end.device).find_or_add(end.port).rate = {lanes, speed_named(speed)};
  return true;
}

// Switch: 0x0002c90200400e10 leaf01:
//     3    1[  ] ==( 4X  53.125 Gbps Active/  LinkUp)==>   7    1[  ] "gpu1 mlx5_1" ( )
// With -l, each line begins with its device's GUID and description, and has its peer's GUID.
bool SavedScans::add_link_info(std::string_view line) {
  static const LinePattern heading(R"re(^(Switch|CA|Router):? (?:0x([[:xdigit:]]{16}) )?(.*):$)re");
  static const LinePattern port(
      R"re(^(Link info:)?\s*(?:0x([[:xdigit:]]{16})\s+)?(?:"\s*(.*?)"\s+)?(\d{1,5})\s+(\d{1,3})\[[ \d]*\] ==\(\s*)re"
      R"re((?:(\d{1,2})X\s+([\d.]+) Gbps[^/]*?)?.*?(\w+)/\s*(\w+)[^=]*==>)re"
      R"re((?:\s*(?:0x([[:xdigit:]]{16})\s+)?(\d{1,5})\s+(\d{1,3})\[[ \d]*\] "(.*)")?)re");
  std::string kind, guid, description, lanes, gbps, logical, physical, peer_guid, peer_lid, peer_port, peer_description;
  int lid = 0, number = 0;
  if (heading.find(line, &kind, &guid, &description)) {
    note_output_of(Tool::LinkInfo);
    current_ = kind == "Switch" ? to_number<Guid>(guid, 16).value_or(0) : 0;
    current_description_ = description;
    if (current_ != 0) device(current_).is_switch = true;
    return true;
  }
  if (!contains(line, "==(") || !port.find(line, &kind, &guid, &description, &lid, &number, &lanes, &gbps, &logical,
                                           &physical, &peer_guid, &peer_lid, &peer_port, &peer_description)) {
    return false;
  }
  if (kind.empty()) note_output_of(Tool::LinkInfo);  // Otherwise it is a line of `ibqueryerrors -r`.
  const End own{to_number<Guid>(guid, 16).value_or(current_), number};
  if (own.device == 0) return false;
  Device& owner = device(own.device);
  owner.description = description.empty() ? current_description_ : description;
  Port& into = owner.find_or_add(number);
  if (owner.ports.size() > 1) owner.is_switch = true;
  by_lid_[lid] = own.device;
  into.state = physical == "LinkUp"     ? logical == "Active" ? State::Active : State::Initializing
               : physical == "Disabled" ? State::Disabled
                                        : State::Down;
  if (into.state < State::Initializing) return true;
  into.rate = {to_number<int>(lanes).value_or(0), speed_of_lane(to_number<double>(gbps).value_or(0))};
  const auto far_port = to_number<int>(peer_port);
  if (const auto far = to_number<Guid>(peer_guid, 16); far && far_port) {
    link(own, {*far, *far_port});
    device(*far).description = peer_description;
  } else if (far_port) {
    loose_links_.push_back({own, to_number<int>(peer_lid).value_or(0), peer_description, *far_port});
  }
  return true;
}

// Errors for 0x2c90200400e10 "leaf01"
//    GUID 0x2c90200400e10 port 3: [SymbolErrorCounter == 4242] [PortXmitWait == 17 (17.000)]
bool SavedScans::add_errors(std::string_view line) {
  static const LinePattern heading(R"re(^Errors for (0x[[:xdigit:]]+ )?"(.*)")re");
  static const LinePattern port(R"re(^GUID 0x([[:xdigit:]]{1,16}) port (\d{1,3}):)re");
  std::string switch_guid;
  Guid guid = 0;
  int number = 0;
  if (line.starts_with("## Summary:")) {
    note_output_of(Tool::Errors);
    reading_.reset();
    return true;
  }
  if (heading.find(line, &switch_guid, &current_description_)) {
    note_output_of(Tool::Errors);
    current_ = to_number<Guid>(after(switch_guid, "0x").value_or(""), 16).value_or(0);
    return true;
  }
  if (reading_ != Tool::Errors || !port.find(line, RE2::Hex(&guid), &number) || number == 0) return false;
  // A switch's lines have the GUID of its port 0, which may differ from its own.
  Device& owner = device(current_ != 0 ? current_ : guid);
  owner.is_switch = current_ != 0;
  owner.description = current_description_;
  current_ = owner.is_switch ? current_ : 0;
  Port& into = owner.find_or_add(number);
  for (size_t i = 0; i < kCounts.size(); ++i) {
    auto value = after(line, fmt::format("[{} == ", kCounts[i].tool_name)).value_or("");
    into.counts[i] = take_number<uint64_t>(value);
    into.has_extended_counts |= kCounts[i].bits < 64 && into.counts[i] >= uint64_t{1} << kCounts[i].bits;
  }
  return true;
}

Result<> SavedScans::add(std::string_view text) {
  bool is_known = false;
  for (auto line : lines(text)) {
    line = trim(line);
    if (line.size() <= kMaxLineBytes && (add_errors(line) || add_discovered(line) || add_link_info(line)))
      is_known = true;
    if (scans_.size() >= kMaxScans) return failure(ErrorCode::TooLarge, "the files hold more than {} scans", kMaxScans);
  }
  if (reading_ == Tool::Errors)
    notes_.emplace_back("the output of ibqueryerrors ends before its summary, so other ports may have errors too");
  reading_.reset();
  return is_known ? Result<>() : failure("it is not the output of ibnetdiscover, iblinkinfo or ibqueryerrors");
}

void SavedScans::end_scan() {
  std::map<std::string_view, Guid> by_description;
  for (const auto& [guid, each] : devices_) {
    const auto [entry, is_new] = by_description.emplace(each.description, guid);
    if (!is_new) entry->second = 0;
  }
  for (const auto& loose : loose_links_) {
    // With no subnet manager, every LID is 0.
    const Guid peer =
        loose.lid != 0 && by_lid_.contains(loose.lid) ? by_lid_[loose.lid] : by_description[loose.description];
    if (peer != 0) link(loose.from, {peer, loose.port});
    // The file may list only some devices, so a peer that is missing from it is not a silent one.
    if (peer == 0) device(loose.from.device).find_or_add(loose.from.port).state = State::Unknown;
  }
  Scan& scan = scans_.emplace_back();
  constexpr unsigned kErrors = 1U << static_cast<int>(Tool::Errors);
  scan.omits_zeros = (tools_in_scan_ & kErrors) != 0;
  scan.has_cabling = tools_in_scan_ != kErrors;
  scan.notes = std::exchange(notes_, {});
  for (auto& [guid, each] : devices_) scan.devices.push_back(std::move(each));
  devices_.clear();
  by_lid_.clear();
  loose_links_.clear();
  tools_in_scan_ = 0;
}

std::vector<Scan> SavedScans::finish() && {
  end_scan();
  return std::move(scans_);
}

}  // namespace gpuward::infiniband
