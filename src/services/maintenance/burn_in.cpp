#include "services/maintenance/burn_in.hpp"

#include "base/os/periodic.hpp"
#include "services/node_monitor/check_selection.hpp"

namespace gpuward::maintenance {
namespace {

constexpr double kWatchIntervalS = 1;
constexpr double kLongestHeatS = 5 * kMinute;

bool comes_from_load(const Finding& found) {
  using enum Rule;
  constexpr Rule kRules[] = {Thermal, PowerBrake, EccCorrectedRate, NvlinkErrors, PcieLink, PcieReplays, LinkErrors};
  return found.severity == Verdict::Critical ||
         (found.severity == Verdict::Warn && std::ranges::count(kRules, found.rule) > 0);
}

// Samples the node while it is under load.
class LoadWatch {
 public:
  explicit LoadWatch(node::Monitor& monitor) : monitor_(monitor) {
    for (const auto& found : sample()) earlier_.push_back(found.id);
    periodic_.emplace([this] {
      look();
      return kWatchIntervalS;
    });
  }

  void finish(Proof& proof) {
    periodic_.reset();
    look();
    proof.peak_celsius = peak_celsius_;
    for (const auto& [id, text] : seen_) {
      if (!has(proof.faults, text)) proof.faults.push_back(text);
    }
  }

 private:
  Findings sample() {
    const node::Request request{.checks = {"gpu", "kernel", "fabric"}, .deadline = os::Deadline::in(30)};
    const Strings late = monitor_.sources().refresh(request.checks, Depth::Full, request.deadline);
    auto [observed, assessment] = monitor_.judge_latest(request, late);
    for (const auto& gpu : observed.gpus->gpus)
      peak_celsius_ = std::max(peak_celsius_, gpu.values[Metric::Temperature]);
    return std::move(assessment.findings);
  }

  void look() {
    for (const auto& found : sample()) {
      if (comes_from_load(found) && !has(earlier_, found.id))
        seen_[found.id] = fmt::format("{} {}", info(found.rule).id, headline(found));
    }
  }

  node::Monitor& monitor_;
  Strings earlier_;
  std::map<std::string, std::string> seen_;
  std::optional<double> peak_celsius_;
  std::optional<os::Periodic> periodic_;
};

Proof run_under_load(node::Monitor& monitor, Strings checks, checks::Load load) {
  const Profile& deep = monitor.config().deep;
  return prove(monitor.assess({.checks = std::move(checks),
                               .deadline = os::Deadline::in(deep.deadline_s + load.heat_s),
                               .dcgm_level = deep.dcgm_level,
                               .is_out_of_service = true,
                               .load = load}));
}

Strings speed_checks(const NodeConfig& config) {
  Strings names = checks_of(config, config.deep);
  std::erase_if(names, [](const std::string& name) { return name != "probe" && name != "nccl-tests"; });
  return names;
}

}  // namespace

Proof burn_in(node::Monitor& monitor, double duration_s) {
  LoadWatch watch(monitor);
  Proof proof = run_under_load(monitor, checks_of(monitor.config(), monitor.config().deep), {.through_nics = true});
  if (duration_s > 0 && proof.faults.empty() && proof.measurements.empty())
    proof.gaps.emplace_back("there was no burn-in, since neither the probe nor nccl-tests ran");
  for (const auto end = os::Deadline::in(duration_s); !end.passed() && proof.faults.empty() && proof.gaps.empty();) {
    const Proof hot =
        run_under_load(monitor, speed_checks(monitor.config()), {std::min(end.remaining(), kLongestHeatS), true});
    proof = {hot.faults, hot.gaps, proof.summary, hot.measurements};
  }
  watch.finish(proof);
  return proof;
}

Proof measure_speeds(node::Monitor& monitor, bool through_nics) {
  return run_under_load(monitor, speed_checks(monitor.config()), {.through_nics = through_nics});
}

}  // namespace gpuward::maintenance
