#include "fabric/rules.hpp"

#include "fabric/counters.hpp"
#include "fabric/pauses.hpp"
#include "fabric/priority_counters.hpp"

namespace gpuward::fabric {
namespace {

void judge_link(const Port& port, double expected_gbps, Findings& findings) {
  if (!port.is_active()) {
    const std::string physical = port.physical_state.empty() ? "" : fmt::format(" ({})", port.physical_state);
    findings.push_back(finding(Rule::PortDown, port.name(), fmt::format("the port is {}{}", *port.state, physical))
                           .with("state", *port.state)
                           .with("physical_state", port.physical_state));
  } else if (!port.rate_gbps && expected_gbps > 0) {
    findings.push_back(unknown(port.name(), "cannot read the port's rate").qualified("rate"));
  } else if (port.rate_gbps && *port.rate_gbps < expected_gbps) {
    findings.push_back(finding(Rule::PortRate, port.name(),
                               fmt::format("{} Gb/s, but the config expects {}", *port.rate_gbps, expected_gbps))
                           .with("rate_gbps", *port.rate_gbps)
                           .with("expected_gbps", expected_gbps));
  }
}

void judge_counters(const Port& port, const Settings& settings, const Trends& trends, double now, Findings& findings) {
  const std::string name = port.name();
  Strings saturated;
  Strings unreadable;
  for (const auto& counter : port.counters) {
    const CounterLimit* rule = find_limit(counter.name);
    if (!rule) continue;
    if (!counter.value) unreadable.push_back(fmt::format("{} ({})", counter.name, counter.value.error()));
    if (is_saturated(counter)) saturated.push_back(counter.name);
    const auto configured = settings.limits.find(counter.name);
    const double limit = configured == settings.limits.end() ? rule->limit : configured->second;
    const double rise = std::round(trends.rise(trend_key(port, counter.name), now - rule->window, now));
    if (rise <= limit) continue;
    findings.push_back(
        finding(rule->rule, name,
                fmt::format("{}: {} rose by {} in {}", rule->meaning, counter.name, rise, duration_text(rule->window)))
            .qualified(counter.name)
            .as(rule->severity)
            .with("counter", counter.name)
            .with("rise", rise)
            .with("limit", limit)
            .with("window_s", rule->window));
  }
  if (!saturated.empty()) {
    findings.push_back(
        finding(Rule::CounterSaturated, name, "saturated, so blind to new errors: " + join(saturated, ", "))
            .with("counters", saturated));
  }
  if (!unreadable.empty()) {
    findings.push_back(unknown(name, printable("cannot read " + join(unreadable, ", "))).qualified("counters"));
  }
}

// Of the counters that move all the time, only those that a rule needs: each costs the trends a hundred points.
bool is_tracked(const Port& port, const Counter& counter) {
  using enum PriorityCounter::Kind;
  if (find_limit(counter.name)) return true;
  if (port.link_layer == "InfiniBand") return false;
  const auto kind = priority_counter(counter.name);
  if (!kind)
    return traffic_of(counter) || counts_ignored_cnps(counter.name) || counter.name.starts_with("tx_pause_storm_");
  return kind->is_pause_time() || kind->kind == Discards ||
         (kind->is_sent && (kind->kind == Bytes || kind->kind == Packets));
}

}  // namespace

void track(const Ports& ports, double now, Trends& trends) {
  for (const auto& port : ports) {
    const std::string prefix = port.name() + ' ';
    for (const auto& counter : port.counters) {
      if (counter.value && is_tracked(port, counter)) {
        trends.count(prefix + counter.name, static_cast<double>(*counter.value), now);
      }
    }
  }
}

Findings judge(const Ports& ports, const Settings& settings, const Trends& trends, double now) {
  Findings findings;
  for (const auto& [name, rate] : settings.ports) {
    if (std::ranges::count(ports, name, &Port::name) == 0) {
      findings.push_back(finding(Rule::PortDown, name, "the config expects this port, but it does not exist"));
    }
  }
  for (const auto& port : ports) {
    const auto expected = settings.ports.find(port.name());
    const bool is_expected = expected != settings.ports.end();
    if (!is_expected && !settings.ports.empty()) continue;
    if (!port.state) {
      findings.push_back(unknown(port.name(), "cannot read the port's state: " + port.state.error()));
      continue;
    }
    if (is_expected) judge_link(port, expected->second, findings);
    // A link that flaps is down half the time, and its counters must be heard then too.
    const bool was_up = std::ranges::any_of(port.counters, [&](const Counter& counter) {
      return counter.name == "link_downed" && trends.rise(trend_key(port, counter.name), now - kMinute, now) > 1;
    });
    if (!is_expected && !port.is_active() && !was_up) continue;
    judge_counters(port, settings, trends, now, findings);
    judge_pauses(port, settings, trends, now, findings);
  }
  return findings;
}

}  // namespace gpuward::fabric
