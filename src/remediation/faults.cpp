#include "remediation/faults.hpp"

namespace gpuward::remediation {
namespace {

constexpr size_t kFaultLimit = 256;
constexpr Metric kClearedByReset[] = {Metric::RecoveryAction, Metric::RemapPending, Metric::RetirementPending,
                                      Metric::EccUncorrected};

void merge(Finding& known, Finding event) {
  // "Fallen off the bus" beside an Xid 79, or an SXid's detail lines, are the same event told again.
  const bool retold = event.evidence.contains("implied");
  if (retold && event.severity <= known.severity) return;
  const bool known_counts = !known.evidence.contains("implied");
  const int64_t count =
      (known_counts ? known.get<int64_t>("count").value_or(1) : 0) + event.get<int64_t>("count").value_or(1);
  const int64_t recurrences = known.recurrences + (known_counts && event.severity == Verdict::Critical);
  const auto first_seen = known.first_seen;
  const auto last_seen = event.last_seen;
  auto jobs = known.jobs;
  for (const auto& job : event.jobs) {
    if (jobs.size() < 32 && std::ranges::count(jobs, job) == 0) jobs.push_back(job);
  }
  if (event.severity > known.severity || !known_counts) known = std::move(event);
  known.with("count", count);
  known.recurrences = recurrences;
  known.first_seen = first_seen;
  known.last_seen = last_seen;
  known.jobs = std::move(jobs);
}

bool reset_repairs(const Finding& finding) {
  return finding.severity != Verdict::Critical || finding.action == Action::ResetGpu;
}

bool proves_reset(const Fault& fault, const GpuValues& values) {
  bool symptoms_cleared = !fault.symptoms.empty();
  for (const Metric symptom : kClearedByReset) {
    if (values.is_set(symptom)) return false;
    if (has(fault.symptoms, info(symptom).name) && !values[symptom]) symptoms_cleared = false;
  }
  // Without persistence mode the counter also restarts whenever the GPU's last user leaves.
  const auto energy = values[Metric::Energy];
  return symptoms_cleared || (energy && energy < fault.energy && values.is_set(Metric::PersistenceMode));
}

void note_symptoms(Fault& fault, const GpuValues& values, double read_at) {
  if (!fault.energy && values[Metric::Energy]) {
    fault.energy = values[Metric::Energy];
    fault.watched = std::max(fault.watched, read_at);
  }
  for (const Metric symptom : kClearedByReset) {
    if (!values.is_set(symptom) || has(fault.symptoms, info(symptom).name)) continue;
    fault.symptoms.emplace_back(info(symptom).name);
    fault.watched = std::max(fault.watched, read_at);
  }
}

}  // namespace

void enter_boot(NodeState& state, const std::string& boot_id) {
  if (boot_id == state.boot_id) return;
  const bool rebooted = !std::exchange(state.boot_id, boot_id).empty();
  if (!rebooted) return;
  state.next_record = 0;
  state.slurm_name.clear();  // The file may have come with a disk image, from another node.
  state.faults.clear();
  state.marks.clear();
  state.breaker_retry_at = 0;
  if (!state.drain) return;
  for (auto& cause : state.drain->causes) cause.rebooted = true;
}

void remember_event(NodeState& state, Finding event, double now) {
  if (event.severity == Verdict::Ok) return;
  const auto known = std::ranges::find(state.faults, event.id, [](const Fault& fault) { return fault.finding.id; });
  if (known == state.faults.end()) {
    if (state.faults.size() < kFaultLimit * (event.severity == Verdict::Critical ? 2 : 1)) {
      state.faults.push_back({.finding = std::move(event), .seen = now, .watched = now});
    }
    return;
  }
  // A reset before this event proves nothing about it.
  if (event.severity == Verdict::Critical) *known = {.finding = std::move(known->finding), .watched = now};
  known->seen = now;
  merge(known->finding, std::move(event));
}

void expire_warnings(NodeState& state, double now, double lifetime) {
  std::erase_if(state.faults, [&](const Fault& fault) {
    return fault.finding.severity != Verdict::Critical && now - fault.seen > lifetime;
  });
}

void watch_for_reset(NodeState& state, const GpuId& gpu, const GpuValues& values, double read_at) {
  const auto is_watched = [&](const Fault& fault) {
    return fault.finding.gpu && same_gpu(*fault.finding.gpu, gpu) && reset_repairs(fault.finding);
  };
  // Any reading may show a symptom, but only one taken since can show that it is gone.
  std::erase_if(state.faults, [&](const Fault& fault) {
    return is_watched(fault) && read_at > fault.watched && proves_reset(fault, values);
  });
  for (auto& fault : state.faults) {
    if (is_watched(fault)) note_symptoms(fault, values, read_at);
  }
}

void remember_gpu(NodeState& state, const GpuId& gpu) {
  if (gpu.uuid.empty() || !gpu.pci || std::ranges::count(state.gpus, gpu) > 0) return;
  std::erase_if(state.gpus, [&](const GpuId& known) { return known.pci == gpu.pci || known.uuid == gpu.uuid; });
  state.gpus.insert(std::ranges::upper_bound(state.gpus, gpu.pci, {}, &GpuId::pci), gpu);
}

bool is_marked(const NodeState& state, std::string_view kind, const Finding& finding) {
  return std::ranges::any_of(state.marks, [&](const Mark& each) {
    return each.kind == kind && each.finding_id == finding.id &&
           (kind != kAcknowledged || finding.recurrences <= each.recurrences);
  });
}

void mark(NodeState& state, std::string_view kind, const Finding& finding) {
  std::erase_if(state.marks, [&](const Mark& each) { return each.kind == kind && each.finding_id == finding.id; });
  state.marks.push_back({std::string(kind), finding.id, finding.check, finding.recurrences});
}

void apply_marks(NodeState& state, Assessment& assessment) {
  std::erase_if(state.marks, [&](const Mark& each) {
    const Finding* found = find_by_id(assessment.findings, each.finding_id);
    return assessment.settles(each.check) && (!found || found->severity != Verdict::Critical);
  });
  for (auto& finding : assessment.findings) {
    finding.acknowledged = finding.severity == Verdict::Critical && is_marked(state, kAcknowledged, finding);
    // The person vouches for a repair that cannot be measured. A condition that still holds is still critical.
    if (finding.acknowledged && info(finding.rule).lifetime == Lifetime::Event) finding.severity = Verdict::Warn;
  }
}

}  // namespace gpuward::remediation
