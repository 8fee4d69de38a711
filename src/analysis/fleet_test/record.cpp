#include "analysis/fleet_test/record.hpp"

#include <algorithm>
#include <set>

#include "base/json.hpp"
#include "base/natural_order.hpp"

namespace gpuward::fleet {

void json_fields(TestedNode& n, auto&& field) {
  field("name", n.name);
  field("partner", n.is_partner);
  field("stage", n.stage);
  field("was_in_service", n.was_in_service);
  field("left", n.has_left);
  field("note", n.note);
  field("gpu_model", n.gpu_model);
  field("address", n.address);
  field("nics", n.nics);
  field("has_perftest", n.has_perftest);
  field("has_launcher", n.has_launcher);
  field("faults", n.faults);
  field("gaps", n.gaps);
  field("measurements", n.measurements);
  field("peak_celsius", n.peak_celsius);
}

void json_fields(PairResult& r, auto&& field) {
  field("round", r.round);
  field("a", r.a);
  field("b", r.b);
  field("rail", r.rail);
  field("forward", r.forward);
  field("backward", r.backward);
  field("latency", r.latency);
}

void json_fields(TestRecord& t, auto&& field) {
  field("started", t.started);
  field("duration_s", t.duration_s);
  field("over", t.is_over);
  field("nodes", t.nodes);
  field("rounds", t.rounds);
  field("has_network_verdicts", t.has_network_verdicts);
  field("results", t.results);
  field("notes", t.notes);
}

namespace {

constexpr int kTestVersion = 1;

// If no NIC is known to be near a GPU, any may serve one.
bool carries_jobs(const TestedNode& node, const TestNic& nic) {
  return nic.is_active && (nic.serves_gpus || std::ranges::none_of(node.nics, &TestNic::serves_gpus));
}

// The nodes that have one model of GPU.
struct HardwareGroup {
  int number = 0;
  size_t size = 0;
  std::map<std::string, std::map<std::string, size_t>> nic_kinds;  // How many have each kind, by the NIC's name.

  // A NIC that has trained at a low rate is held against its peers' rate, and is not a kind of its own.
  std::string hardware_of(const std::string& rail) const {
    const auto kinds = nic_kinds.find(rail);
    if (kinds == nic_kinds.end()) return "";
    size_t nodes = 0;
    for (const auto& [kind, count] : kinds->second) nodes += count;
    return 2 * nodes < size
               ? ""
               : std::ranges::max_element(kinds->second, {}, [](const auto& each) { return each.second; })->first;
  }
};

std::map<std::string, HardwareGroup> group_by_hardware(const TestRecord& record) {
  std::map<std::string, HardwareGroup> groups;
  for (const TestedNode& node : record.nodes) {
    if (!node.is_tested()) continue;
    HardwareGroup& group =
        groups.try_emplace(node.gpu_model, HardwareGroup{static_cast<int>(groups.size())}).first->second;
    ++group.size;
    for (const TestNic& nic : node.nics) {
      if (carries_jobs(node, nic))
        ++group.nic_kinds[nic.name][fmt::format("{} at {:g} Gb/s", nic.model, nic.rate_gbps)];
    }
  }
  return groups;
}

// Describes the latest bad result of a host's port, as "RDMA writes: 212 Gb/s, where the fleet has 392, to gpu7".
std::string evidence_of(const TestRecord& record, const Network& network, const UsualSpeeds& usual,
                        const PortVerdict& blame) {
  Strings partners;
  std::string text;
  for (const PairResult& result : network.results) {
    if (result.rail != blame.rail || (result.a != blame.host && result.b != blame.host)) continue;
    const std::string& partner = record.nodes[result.a == blame.host ? result.b : result.a].name;
    if (is_good(network, usual, result) != false) continue;
    if (!has(partners, partner)) partners.push_back(partner);
    Measurements measured = network.measurements_of(result);
    for (auto& each : measured) each.part.clear();
    const Strings short_ones = usual.shortfalls(measured);
    const bool has_failed = std::ranges::count(measured, 0, &Measurement::value) > 0;
    const auto is_short = [&](std::optional<double> value) {
      return value && usual.is_short({measured[0].test, measured[0].hardware, "", *value});
    };
    const bool is_one_way = result.backward && is_short(result.forward) != is_short(result.backward);
    text = has_failed ? "transfers fail" : short_ones[0];
    if (is_one_way)
      text += is_short(result.forward) == (result.a == blame.host) ? ", only when it sends" : ", only when it receives";
  }
  return fmt::format("{} (with {})", text, join(partners, ", "));
}

void add_ports_that_are_down(TestRecord& record, const Network& network) {
  const auto groups = group_by_hardware(record);
  for (TestedNode& node : record.nodes) {
    for (const auto& rail : node.is_tested() ? std::span(network.rails) : std::span<const std::string>()) {
      const auto nic = std::ranges::find(node.nics, rail, &TestNic::name);
      const HardwareGroup& group = groups.at(node.gpu_model);
      if (group.size > 2 && !group.hardware_of(rail).empty() && (nic == node.nics.end() || !nic->is_active))
        node.faults.push_back(
            fmt::format("{} is {}, and is up on its peers", rail, nic == node.nics.end() ? "missing" : "down"));
    }
  }
}

}  // namespace

std::string_view TestedNode::result() const {
  if (!faults.empty()) return "failed";
  if (stage == Stage::Skipped) return "skipped";
  if (stage < Stage::Returned) return stage == Stage::Waiting ? "waiting" : "testing";
  return gaps.empty() ? "passed" : "incomplete";
}

std::string encode_test(const TestRecord& record) { return dump({{"version", kTestVersion}, {"test", record}}) + "\n"; }

Result<TestRecord> decode_test(const std::string& text) {
  auto record =
      decode_versioned(text, kTestVersion, [](const Json& json) { return json.at("test").get<TestRecord>(); });
  if (!record) return record;
  const size_t rails = network_of(*record).rails.size();
  const auto is_in_range = [&](const PairResult& each) {
    return std::max(each.a, each.b) < record->nodes.size() && each.rail < rails;
  };
  if (!std::ranges::all_of(record->results, is_in_range)) return failure("it is damaged");
  return record;
}

Network network_of(const TestRecord& record) {
  const auto groups = group_by_hardware(record);
  std::set<std::string, NaturalOrder> names;
  for (const auto& [model, group] : groups) {
    for (const auto& [name, kinds] : group.nic_kinds) {
      if (!group.hardware_of(name).empty() && names.size() < kMaxRails - 1) names.insert(name);
    }
  }
  Network network{.rails = {names.begin(), names.end()}, .results = record.results};
  network.rails.emplace_back(kPairAllReduce);
  for (const TestedNode& node : record.nodes) {
    TestedHost& host = network.hosts.emplace_back(TestedHost{.ports = std::vector<RailPort>(network.rails.size())});
    if (!node.is_tested()) continue;
    const HardwareGroup& group = groups.at(node.gpu_model);
    host.group = group.number;
    for (size_t rail = 0; rail < names.size(); ++rail) {
      const auto nic = std::ranges::find(node.nics, network.rails[rail], &TestNic::name);
      if (nic != node.nics.end() && nic->is_active && node.has_perftest)
        host.ports[rail] = {group.hardware_of(nic->name), nic->switch_name};
    }
    if (node.has_launcher)
      host.ports.back().hardware = fmt::format("{} with {}", node.gpu_model, counted(group.nic_kinds.size(), "NIC"));
  }
  return network;
}

UsualSpeeds usual_speeds_of(const TestRecord& record, const SpeedHistory& history) {
  Measurements batch = network_of(record).first_measurements();
  for (const TestedNode& node : record.nodes)
    batch.insert(batch.end(), node.measurements.begin(), node.measurements.end());
  return {history, batch};
}

void add_network_verdicts(TestRecord& record, const UsualSpeeds& usual) {
  using enum PortVerdict::Kind;
  const Network network = network_of(record);
  add_ports_that_are_down(record, network);
  std::map<std::string, size_t, NaturalOrder> switches;
  std::map<size_t, Strings> untested;
  std::set<size_t> whole_nodes;
  for (const PortVerdict& blame : isolate(network, usual)) {
    TestedNode& node = record.nodes[blame.host];
    const std::string& rail = network.rails[blame.rail];
    const std::string& switch_name = network.hosts[blame.host].ports[blame.rail].switch_name;
    const std::string port = switch_name.empty() ? rail : fmt::format("{} (to {})", rail, switch_name);
    const auto evidence = [&] { return evidence_of(record, network, usual, blame); };
    if (blame.kind == Nic) node.faults.push_back(fmt::format("{} or its cable: {}", port, evidence()));
    if (blame.kind == Node && whole_nodes.insert(blame.host).second)
      node.faults.push_back("the node, and not one NIC: " + evidence());
    if (blame.kind == Undecided)
      node.gaps.push_back(fmt::format("{} or its partner's: {}; test it among more nodes", port, evidence()));
    if (blame.kind == Untested) untested[blame.host].push_back(rail);
    if (blame.kind != Switch) continue;
    if (switch_name.empty()) {
      node.gaps.push_back(fmt::format(
          "{}: {}, as on its neighbours; they may share a bad switch, which `gpuward fabric scan` would name", rail,
          evidence()));
    } else {
      node.gaps.push_back(fmt::format("{} is on the slow switch {}", rail, switch_name));
      ++switches[switch_name];
    }
  }
  for (const auto& [host, rails] : untested)
    record.nodes[host].gaps.push_back("not tested with another node: " + join(rails, ", "));
  for (const auto& [name, nics] : switches)
    record.notes.push_back(
        fmt::format("The switch {} or its uplinks are at fault: {} on it are slow or fail. See `gpuward fabric scan`.",
                    name, counted(nics, "NIC")));
  record.has_network_verdicts = true;
}

void remember_passes(const TestRecord& record, const UsualSpeeds& usual, SpeedHistory& history) {
  for (const TestedNode& node : record.nodes) {
    for (const Measurement& measured : node.faults.empty() ? node.measurements : Measurements{})
      remember(history, node.name, measured);
  }
  const Network network = network_of(record);
  for (const PairResult& result : network.results) {
    if (is_good(network, usual, result) != true) continue;
    for (const Measurement& measured : network.measurements_of(result)) {
      for (const size_t host : {result.a, result.b}) remember(history, record.nodes[host].name, measured);
    }
  }
}

}  // namespace gpuward::fleet
