#include "analysis/infiniband/rules.hpp"
#include "base/time.hpp"
#include "model/network/counters.hpp"

namespace gpuward::infiniband {
namespace {

constexpr Count kErrorCounts[] = {Count::SymbolErrors,  Count::IntegrityErrors, Count::Overruns,
                                  Count::ReceiveErrors, Count::Recoveries,      Count::Discards};
// The length of a tick differs between vendors, so a port is compared with the others, above a floor.
constexpr double kCongestedTicksPerS = 1e7;
constexpr double kCongestedFactor = 10;
constexpr size_t kMaxCongested = 10;
constexpr uint64_t kFlapsOfALoneLink = 3;

struct Total {
  uint64_t amount = 0;
  double from = 0;
  double to = 0;
  bool is_timed = true;

  void add(const Rise& rise) {
    if (amount == 0) from = rise.time - rise.seconds;
    amount += std::min(rise.amount, UINT64_MAX - amount);
    to = rise.time;
    is_timed = rise.seconds > 0;
  }
  std::string period() const { return is_timed ? "in " + duration_text(to - from) : "between the files"; }
  void date(Finding& found) const {
    if (!is_timed) return;
    found.first_seen = from;
    found.last_seen = to;
  }
};

bool dropped_at(const Port& port, double time) {
  return std::ranges::any_of(port.rises,
                             [&](const Rise& rise) { return rise.count == Count::LinkDowns && rise.time == time; });
}

// Returns the latest window in which the counter passed its limit. Errors as a link drops or trains are left out.
std::optional<Total> excess_of(const Port& port, Count count, double limit, double window) {
  std::vector<Rise> rises;
  std::ranges::copy_if(port.rises, std::back_inserter(rises),
                       [&](const Rise& rise) { return rise.count == count && !dropped_at(port, rise.time); });
  for (size_t last = rises.size(); last-- > 0;) {
    Total total;
    for (const Rise& rise : std::span(rises).first(last + 1)) {
      if (rises[last].time - rise.time < window) total.add(rise);
    }
    if (static_cast<double>(total.amount) > limit * std::max(1.0, (total.to - total.from) / window)) return total;
  }
  return std::nullopt;
}

void judge_errors(const Fabric& fabric, const fabric::Settings& settings, End at, const Port& port, Faults& faults) {
  const auto raise = [&](Rule rule, const CountInfo& count, const std::string& what) -> Finding& {
    Finding& found = faults.emplace_back(fault_of_link(fabric, rule, at, "")).finding;
    const bool is_far_end = !found.node.empty() && fabric.scan().find(at.device)->is_switch;
    found.summary = fmt::format("{} {}{}", count.name, is_far_end ? "at the switch " : "", what);
    return found.qualified(is_far_end ? "switch" : "own").with(evidence::kCounter, std::string(count.name));
  };
  for (const Count count : kErrorCounts) {
    const auto total = port.counts[static_cast<size_t>(count)].value_or(0);
    if (total == 0) continue;
    const CountInfo& counter = info(count);
    const fabric::CounterLimit& known = *fabric::find_limit(counter.name);
    const auto set = settings.limits.find(std::string(counter.name));
    const double limit = set != settings.limits.end() ? set->second : known.limit;
    const Rule rule = count == Count::Discards ? Rule::Congestion : Rule::CableErrors;
    if (const auto excess = excess_of(port, count, limit, known.window)) {
      Finding& found =
          raise(rule, counter,
                fmt::format("rose by {} {}: {}", with_commas(excess->amount), excess->period(), known.meaning));
      return excess->date(found.with(evidence::kRise, static_cast<double>(excess->amount)));
    }
    const bool is_saturated = !port.has_extended_counts && total == (uint64_t{1} << counter.bits) - 1;
    if (is_saturated || (!port.has_earlier_counts && static_cast<double>(total) > limit)) {
      raise(
          rule, counter,
          fmt::format("{}, {}", is_saturated ? "has stopped at " + with_commas(total) : "is " + with_commas(total),
                      is_saturated ? "and hides new errors" : "and only a second scan can tell whether it still rises"))
          .as(Verdict::Unknown);
      return;
    }
  }
}

// Whether most links of a switch or a host dropped at once, as they do when it restarts.
bool has_restarted(const Fabric& fabric, const Device& device, double time) {
  size_t links = 0, dropped = 0;
  const auto count = [&](const Port* port) {
    if (!port || port->peer.device == 0) return;
    const Port* far = fabric.scan().find(port->peer);
    ++links;
    dropped += dropped_at(*port, time) || (far && dropped_at(*far, time)) || port->last_seen;
  };
  const HostPort* host = fabric.host_of(device);
  for (const Device* each : host ? fabric.nics_of(host->node) : std::vector{&device}) {
    for (const Port& port : each->ports) count(&port);
  }
  return links > 1 && 2 * dropped > links;
}

void judge_flaps(const Fabric& fabric, const Device& own, const Port& port, Faults& faults) {
  const Device* peer = port.is_linked() ? fabric.peer_of(port) : nullptr;
  const End at{own.guid, port.number};
  if (!peer || !own.is_switch || (peer->is_switch && port.peer < at)) return;
  Total downs;
  for (const Rise& rise : port.rises) {
    if (rise.count == Count::LinkDowns && !has_restarted(fabric, own, rise.time) &&
        !has_restarted(fabric, *peer, rise.time))
      downs.add(rise);
  }
  // With one link, a host's restart looks like a flap.
  const HostPort* host = fabric.host_of(*peer);
  const bool is_lone = !peer->is_switch && (!host || fabric.nics_of(host->node).size() == 1);
  if (downs.amount < (is_lone ? kFlapsOfALoneLink : 1)) return;
  faults.push_back(
      fault_of_link(fabric, Rule::LinkFlapping, at,
                    fmt::format("the link dropped {} {}", downs.amount == 1 ? "once" : counted(downs.amount, "time"),
                                downs.period())));
  downs.date(faults.back().finding);
}

double rate_of(const Port& port, Count count) {
  const auto rise = std::ranges::find(port.rises, count, &Rise::count);
  return rise == port.rises.end() || rise->seconds < 1 ? 0 : static_cast<double>(rise->amount) / rise->seconds;
}

void judge_congestion(const Fabric& fabric, Faults& faults) {
  // The scan's own queries are traffic too. The data is counted in words of 4 bytes.
  constexpr double kBusyWordsPerS = 1e6;
  std::vector<std::pair<double, End>> busy;
  for (const Device& device : fabric.scan().devices) {
    for (const Port& port : device.ports) {
      const double waits = rate_of(port, Count::TransmitWait);
      if (waits >= kCongestedTicksPerS || rate_of(port, Count::TransmitData) >= kBusyWordsPerS)
        busy.emplace_back(waits, End{device.guid, port.number});
    }
  }
  std::ranges::sort(busy, std::greater());
  const double usual = busy.size() > 2 ? busy[busy.size() / 2].first : 0;
  for (const auto& [waits, at] : std::span(busy).first(std::min(busy.size(), kMaxCongested))) {
    if (waits < std::max(kCongestedTicksPerS, kCongestedFactor * usual)) break;
    faults.push_back(fault_of_link(
        fabric, Rule::Congestion, at,
        fmt::format("{} waits to send for {} ticks a second, where the median busy port waits for {}", fabric.place(at),
                    with_commas(static_cast<uint64_t>(waits)), with_commas(static_cast<uint64_t>(usual)))));
    faults.back().finding.qualified(fmt::format("wait {:x}", at.device));
  }
}

}  // namespace

void judge_counters(const Fabric& fabric, const fabric::Settings& settings, Faults& faults, Strings& notes) {
  size_t read = 0, unread = 0;
  for (const Device& device : fabric.scan().devices) {
    for (const Port& port : device.ports) {
      if (port.last_seen) continue;
      read += port.counts[0].has_value();
      unread += !port.counts[0] && port.is_linked();
      judge_errors(fabric, settings, {device.guid, port.number}, port, faults);
      judge_flaps(fabric, device, port, faults);
    }
  }
  judge_congestion(fabric, faults);
  if (fabric.scan().omits_zeros || unread == 0) return;
  notes.push_back(read == 0 ? "no counters were read, so errors are not judged"
                            : fmt::format("the counters of {} could not be read", counted(unread, "port")));
}

}  // namespace gpuward::infiniband
