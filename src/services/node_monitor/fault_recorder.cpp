#include "services/node_monitor/fault_recorder.hpp"

#include "analysis/drain_policy/faults.hpp"
#include "sources/kernel_log/digest.hpp"

namespace gpuward::node {

namespace {

// Turns unseen kernel messages into faults, each with its GPU and jobs. The state's position in the log moves in the
// same change, so a restart neither repeats nor skips a message.
void record_events(remediation::NodeState& state, const kernel_log::Batch& batch, const Holdings& holdings,
                   const ProcessOwners& owners, Moment now) {
  kernel_log::Digest digest(kernel_log::Source::LiveLog);
  digest.add_lost_records(batch.lost);
  for (const auto& message : batch.messages) {
    if (message.sequence < state.next_record) continue;
    const kernel_log::Stamp stamp{.written = ParsedTime{now.wall - (now.uptime - message.uptime), true},
                                  .uptime = message.uptime};
    if (digest.add_message(message.text, stamp)) state.next_record = message.sequence + 1;
  }
  for (auto& event : digest.findings(now.wall)) {
    if (event.gpu) {
      const auto known = std::ranges::find(state.gpus, event.gpu->pci, &GpuId::pci);
      if (known != state.gpus.end()) event.gpu = *known;
    }
    const auto uptime_of = [&](std::optional<double> wall) {
      return now.uptime - (now.wall - wall.value_or(now.wall));
    };
    event.jobs = jobs_affected(holdings, event, uptime_of(event.first_seen), uptime_of(event.last_seen));
    owners.narrow_jobs(event, holdings);
    event.first_seen = event.first_seen.value_or(now.wall);
    event.last_seen = event.last_seen.value_or(now.wall);
    event.check = "kernel";
    // These describe one batch, and would be wrong once it is merged with the next.
    for (const auto key : {"bursts", "first_uptime_s", "last_uptime_s"}) event.evidence.erase(key);
    const double logged_at = uptime_of(event.last_seen);
    remediation::remember_event(state, std::move(event), now.uptime, logged_at);
  }
}

// The finding names no job, because the jobs of an earlier boot are not known here.
void record_panic(remediation::NodeState& state, const kernel_log::StoredPanic& panic, Moment now) {
  if (state.reported_panic == panic.fingerprint) return;
  state.reported_panic = panic.fingerprint;
  Finding event = panic.finding;
  event.check = "kernel";
  remediation::remember_event(state, std::move(event), now.uptime);
}

// While the state cannot be saved, another process may replace it with one that lacks these faults, so their messages
// are kept to be recorded again. NodeState::next_record stops any from counting twice. A flood loses its middle.
void keep_for_replay(kernel_log::Batch& batch) {
  constexpr std::ptrdiff_t kKeptAtEachEnd = 2048;
  batch.lost = 0;  // It has no sequence number, and so would count twice.
  if (std::ssize(batch.messages) > 2 * kKeptAtEachEnd)
    batch.messages.erase(batch.messages.begin() + kKeptAtEachEnd, batch.messages.end() - kKeptAtEachEnd);
}

}  // namespace

bool FaultRecorder::poll() {
  const double started = os::uptime();
  const double previous = health_.read_at.value_or(0);
  auto batch = log_.read();
  const std::string error = !batch ? batch.error() : !boot_id_ ? boot_id_.error() : "";
  health_ = {error, os::uptime() - started, batch ? started : health_.read_at};
  if (!batch) return has_new_messages_;
  pending_.lost += batch->lost;
  // The log's clock drifts from the uptime by minutes in a month, but a new record must date from since the last read.
  for (auto& message : batch->messages) message.uptime = std::clamp(message.uptime, previous, os::uptime());
  has_new_messages_ = has_new_messages_ || !batch->messages.empty();
  std::ranges::move(batch->messages, std::back_inserter(pending_.messages));
  return has_new_messages_;
}

void FaultRecorder::record(Observation& observed, bool in_job, double warning_s) {
  poll();
  observed.kernel = health_;
  const Moment now = os::now();
  owners_.observe(observed.gpus->gpus, now.uptime);
  const auto saved = state_.update([&](remediation::NodeState& state) {
    if (boot_id_) remediation::enter_boot(state, *boot_id_, os::uptime());
    for (const auto& each : observed.gpus->gpus) {
      if (!in_job) remediation::remember_gpu(state, each.id);
    }
    if (panic_) record_panic(state, *panic_, now);
    record_events(state, pending_, observed.allocations.holdings, owners_, now);
    remediation::downgrade_reset_requests(state, now.wall);
    for (const auto& each : observed.gpus->gpus) {
      if (observed.gpus_are_current) remediation::watch_for_reset(state, each.id, each.values, *observed.gpus_read_at);
    }
    remediation::expire_warnings(state, now.uptime, warning_s);
    observed.state = state;
  });
  has_new_messages_ = false;
  if (saved) {
    pending_ = {};
  } else {
    keep_for_replay(pending_);
    observed.state_problem = saved.error();
  }
}

void record_failures(remediation::StateFile& file, const Findings& findings, const std::optional<JobId>& job) {
  const Moment now = os::now();
  (void)file.update([&](remediation::NodeState& state) {
    for (Finding failure : findings) {
      if (failure.severity != Verdict::Critical || info(failure.rule).lifetime != Lifetime::Event) continue;
      failure.check = "gpu";
      failure.first_seen = failure.last_seen = now.wall;
      if (job) failure.jobs = {*job};
      remediation::remember_event(state, std::move(failure), now.uptime);
    }
  });
}

}  // namespace gpuward::node
