#include "analysis/job_diagnosis/explanation/fabric.hpp"

#include <set>

#include "analysis/infiniband/routes.hpp"
#include "model/endpoint.hpp"

namespace gpuward::why {
namespace {

using diagnosis::RankRef;

// Every fabric drops a few packets. A switch sends at most some tens of drop notifications a second.
constexpr double kMinDroppedPackets = 50;

std::string text_in(const Finding& found, evidence::Field<std::string> field) { return found.get(field).value_or(""); }

bool is_paused(const Finding& found, std::string_view direction) {
  return found.rule == Rule::Paused && text_in(found, evidence::kPauseDirection) == direction;
}

// Findings from switch counters and settings get a new time only when they change, so they count while open.
bool is_current(const Finding& found, double since) {
  const bool is_undated = found.rule == Rule::QosMismatch || found.rule == Rule::PauseDeadlock ||
                          (found.rule == Rule::SwitchDrops && !found.has(evidence::kDropReason));
  return is_undated ? found.closed_at.value_or(since) >= since : overlaps(found, since, INFINITY);
}

class PortSearch {
 public:
  PortSearch(const DiagnosisBuilder& builder, std::span<const RankRef> ranks, double since)
      : draft_(builder), ranks_(ranks), since_(since) {}

  // Prefers a finding on a port of one of the ranks, and then the one with the largest `measure`.
  const Finding* greatest(Rule rule, evidence::Field<double> measure, double minimum, auto fits) const {
    const auto weight = [&](const Finding& found) {
      return std::pair(is_nearest(found), found.get(measure).value_or(0));
    };
    const Finding* best = nullptr;
    for (const auto& found : draft_.facts.events) {
      const bool counts = found.rule == rule && is_current(found, since_) && is_on_their_nodes(found) &&
                          weight(found).second >= minimum;
      if (counts && fits(found) && (!best || weight(found) > weight(*best))) best = &found;
    }
    return best;
  }

  // Returns the failed RoCE check with the lowest number, since the numbering puts causes before effects.
  const Finding* mismatch(auto is_at) const {
    const auto order = [](const Finding& found) {
      return to_number<int>(after(text_in(found, evidence::kRoceRule), "R").value_or(""));
    };
    const Finding* first = nullptr;
    for (const auto& found : draft_.facts.events) {
      const bool fails = found.rule == Rule::QosMismatch && text_in(found, evidence::kRoceResult) == evidence::kFail &&
                         is_current(found, since_);
      if (fails && is_at(found) && (!first || order(found) < order(*first))) first = &found;
    }
    return first;
  }

  const Finding* mismatch_of_nic(const Finding& other) const {
    return mismatch([&](const Finding& found) { return found.node == other.node && found.subject == other.subject; });
  }

  bool is_on_their_nodes(const Finding& found) const {
    return ranks_.empty() || std::ranges::count(ranks_, found.node, &RankRef::node) > 0;
  }

 private:
  bool is_nearest(const Finding& found) const {
    return std::ranges::any_of(ranks_, [&](const RankRef& who) { return concerns(found, who) && serves(found, who); });
  }

  const DiagnosisBuilder& draft_;
  std::span<const RankRef> ranks_;
  double since_;
};

// A lossy traffic class can overflow at the switch's ingress port as well as at its egress port.
FabricCause explain_drops(const PortSearch& search, const Finding& drops) {
  const std::string text =
      fmt::format("{} towards {}", text_in(drops, evidence::kDroppedText), port_text(drops, false));
  for (const auto field : {evidence::kSwitchPort, evidence::kInputPort}) {
    const std::string port = text_in(drops, field);
    const Finding* reason = search.mismatch(
        [&](const Finding& found) { return !port.empty() && text_in(found, evidence::kSwitchPort) == port; });
    if (!reason) continue;
    return {reason, field.key == evidence::kSwitchPort.key
                        ? fmt::format("{}; {}", text, text_in(*reason, evidence::kProblem))
                        : fmt::format("{}; they came from {}, where {}", text, port_text(*reason),
                                      text_in(*reason, evidence::kProblem))};
  }
  return {&drops, text};
}

}  // namespace

std::string port_text(const Finding& found, bool with_switch_port) {
  const std::string port = with_switch_port ? text_in(found, evidence::kSwitchPort) : "";
  const std::string gpus = gpus_text(found.get(evidence::kServedGpus).value_or(std::vector<int64_t>{}));
  return location_of(found) + (port.empty() ? "" : " (" + port + ")") + (gpus.empty() ? "" : ", which serves " + gpus);
}

std::string victims_text(const DiagnosisBuilder& builder, double since) {
  std::set<std::string> ports;
  for (const auto& found : builder.facts.events) {
    if (is_paused(found, "received") && is_current(found, since)) ports.insert(location_of(found));
  }
  return ports.empty() ? "" : fmt::format("the network pauses {} of its ports", ports.size());
}

std::optional<FabricCause> find_pause_storm(const DiagnosisBuilder& builder, double since) {
  const std::string victims = victims_text(builder, since);
  const auto is_own = [&](const Finding& found) {
    return builder.facts.job && has(builder.facts.job->nodes, found.node);
  };
  const auto find = [&](bool on_own_node) {
    return builder.find_event([&](const Finding& found) {
      return (found.rule == Rule::PauseStorm || found.rule == Rule::PauseDeadlock) && is_current(found, since) &&
             is_own(found) == on_own_node;
    });
  };
  const Finding* storm = find(true);
  if (!storm && !victims.empty()) storm = find(false);
  if (!storm) return std::nullopt;
  if (storm->rule == Rule::PauseDeadlock) return FabricCause{storm, fmt::format("{}, in {}", victims, storm->summary)};
  const std::string source =
      is_own(*storm) ? port_text(*storm) : fmt::format("{}, which is not the job's", location_of(*storm));
  return FabricCause{
      storm, fmt::format("there is a pause storm from {}{}", source, victims.empty() ? "" : ", and " + victims)};
}

std::optional<FabricCause> find_packet_loss(const DiagnosisBuilder& builder, std::span<const RankRef> ranks,
                                            double since) {
  const PortSearch search(builder, ranks, since);
  const auto any = [](const Finding&) { return true; };
  if (const Finding* drops = search.greatest(Rule::SwitchDrops, evidence::kDroppedPackets, kMinDroppedPackets, any))
    return explain_drops(search, *drops);
  // A mismatch alone may be months old. Together with losses on the same port, it is the cause.
  const auto has_mismatch = [&](const Finding& found) { return search.mismatch_of_nic(found) != nullptr; };
  if (const Finding* losses = search.greatest(Rule::PacketErrors, evidence::kRise, 0, has_mismatch)) {
    const Finding* reason = search.mismatch_of_nic(*losses);
    return FabricCause{
        reason, fmt::format("packets are lost on {}; {}", port_text(*reason), text_in(*reason, evidence::kProblem))};
  }
  if (const Finding* slow = search.greatest(Rule::Paused, evidence::kPausedRatio, 0,
                                            [](const Finding& found) { return is_paused(found, "sent"); }))
    return FabricCause{slow, fmt::format("on {}, {}", port_text(*slow), slow->summary)};
  const Finding* link = builder.find_event([&](const Finding& found) {
    return is_port_finding(found) && slows_transfers(found) && !found.jobs.empty() && is_current(found, since) &&
           search.is_on_their_nodes(found);
  });
  return link ? std::optional(FabricCause{link, fmt::format("on {}, {}", port_text(*link), link->summary)})
              : std::nullopt;
}

std::optional<FabricCause> find_crossed_link(const DiagnosisBuilder& builder, Harm harm, double since) {
  // A scan sees a change up to an interval late.
  constexpr double kScanLag = 5 * kMinute;
  const auto fits = [&](const Finding& found) {
    if (!infiniband::harms_traffic(found) || found.get(evidence::kRoutes) == 0 ||
        found.closed_at.value_or(since) < since)
      return false;
    // Routes avoid a link that is gone, so only its loss is an event.
    if (found.rule == Rule::LinkDown || found.rule == Rule::SwitchLost) return found.first_seen >= since - kScanLag;
    if (found.rule == Rule::LinkDegraded) return harm == Harm::Slows;
    return found.last_seen >= since - kScanLag && (harm == Harm::Slows || found.rule == Rule::LinkFlapping);
  };
  const auto weight = [](const Finding* found) { return std::pair(found->first_seen, found->get(evidence::kRoutes)); };
  std::vector<const Finding*> crossed;
  for (const auto& found : builder.facts.events) {
    if (fits(found)) crossed.push_back(&found);
  }
  if (crossed.empty()) return std::nullopt;
  // An older fault was there while the job ran well.
  const Finding& found = **std::ranges::max_element(crossed, {}, weight);
  const auto routes = found.get(evidence::kRoutes);
  return FabricCause{
      &found,
      fmt::format(
          "{} routes cross {}{}",
          routes ? fmt::format("{} of its", with_commas(static_cast<uint64_t>(*routes))) : "its",
          trim(found.node + " " + headline(found)),
          crossed.size() > 1 ? fmt::format("; they also cross {}", counted(crossed.size() - 1, "other fault")) : "")};
}

std::optional<FabricCause> find_fabric_cause(const DiagnosisBuilder& builder, double since) {
  if (builder.facts.job->nodes.size() < 2) return std::nullopt;
  auto cause = find_pause_storm(builder, since);
  if (!cause) cause = find_packet_loss(builder, {}, since);
  // On a shared node, the port may be another job's.
  if (cause && cause->found->jobs.empty() && !cause->found->node.empty() && cause->found->rule != Rule::PauseStorm)
    return std::nullopt;
  return cause;
}

void blame_port(DiagnosisBuilder& builder, const FabricCause& cause, std::span<const RankRef> ranks,
                const std::string& state) {
  const Finding& found = *cause.found;
  const auto served = std::ranges::find_if(ranks, [&](const RankRef& who) {
    return found.has(evidence::kServedGpus) && concerns(found, who) && serves(found, who);
  });
  if (served != ranks.end()) {
    builder.add_culprit(*served, state, &found, "");
  } else if (!found.node.empty() || infiniband::harms_traffic(found)) {
    builder.add_culprit(found, state);
  }
  builder.advise(text_in(found, evidence::kFix), "");
  builder.advise(fmt::format("{}see `gpuward runbook {}`", slows_transfers(found) ? "" : "no node needs draining; ",
                             info(found.rule).id),
                 "tell the operators, since the cause is in the network and not in the job");
}

}  // namespace gpuward::why
