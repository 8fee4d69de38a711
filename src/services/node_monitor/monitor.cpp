#include "services/node_monitor/monitor.hpp"

#include "analysis/drain_policy/faults.hpp"
#include "analysis/drain_policy/policy.hpp"
#include "base/os/paths.hpp"
#include "base/os/secrets.hpp"

namespace gpuward::node {
namespace {

bool has_leftovers(const Assessment& assessment, const JobId& job) {
  return std::ranges::any_of(assessment.findings, [&](const Finding& each) {
    return each.rule == Rule::Leftover && std::ranges::count(each.jobs, job.id, &JobId::id) > 0;
  });
}

}  // namespace

Monitor::Monitor(NodeConfig config, os::Root root, bool writable)
    : config_(std::move(config)),
      root_(std::move(root)),
      writable_(writable),
      boot_id_(kernel_log::read_boot_id(root_)),
      sources_(config_, root_, writable),
      jobs_(root_, config_.slurm, writable),
      state_(remediation::state_file_options(root_, writable)),
      memory_(load_boot_memory(root_)),
      observer_(root_, writable, state_, jobs_, memory_.trends),
      faults_(root_, memory_.next_record, state_, boot_id_),
      judge_(config_, state_, memory_.trends) {
  // These name users' processes, and a log rotation or a restored copy may have left them open to all.
  for (const auto path : {os::paths::kState, os::paths::kActionLog}) {
    if (writable) (void)os::make_private(root_ / path);
  }
}

void Monitor::learn_node_name(const std::string& name) {
  if (name.empty()) return;
  (void)state_.update([&](remediation::NodeState& state) {
    if (boot_id_) remediation::enter_boot(state, *boot_id_, os::uptime());
    state.slurm_name = name;
  });
}

std::string Monitor::node_name() {
  if (!config_.slurm.node_name.empty()) return config_.slurm.node_name;
  const auto state = state_.read();
  return state.slurm_name.empty() || (boot_id_ && *boot_id_ != state.boot_id) ? os::short_hostname() : state.slurm_name;
}

void Monitor::take_escalations(std::vector<why::Escalation> escalations, os::Deadline until) {
  const std::lock_guard lock(mutex_);
  judge_.set_escalations(std::move(escalations), until);
}

bool Monitor::poll_kernel() {
  const std::lock_guard lock(mutex_);
  return faults_.poll();
}

void Monitor::save_trends() {
  const std::lock_guard lock(mutex_);
  memory_.next_record = faults_.next_record();
  if (writable_) save_boot_memory(root_, memory_);
}

LeftoverQuery Monitor::leftover_query(const Allocations& allocations, const Request& request) const {
  const double grace = request.ending ? 0 : config_.gpu.leftover_grace_s;
  const auto process = [this](int pid) { return read_process(root_, pid); };
  return {.allocations = allocations,
          .settings = config_.gpu,
          .starting = request.starting,
          .ended_before = os::uptime() - grace,
          .process = process};
}

Monitor::Snapshot Monitor::judge_latest(const Request& request, const Strings& late, const ActiveResults& active) {
  const std::lock_guard lock(mutex_);
  Observation observed = observer_.observe(sources_.latest(late), node_name());
  faults_.record(observed, observer_.is_in_job(), config_.kernel_warning_s);
  Assessment assessment{.node = node_name(), .time = os::now()};
  judge_.judge(request.checks, observed, leftover_query(observed.allocations, request), active, assessment);
  return {std::move(observed), std::move(assessment)};
}

Assessment Monitor::assess(const Request& request) {
  checks::Context context{.root = root_,
                          .deadline = request.deadline,
                          .may_write = writable_,
                          .node = node_name(),
                          .slurm = config_.slurm,
                          .load = request.load};
  auto host_runs = start_host_checks(config_, context, request);
  const Strings late = sources_.refresh(request.checks, request.depth, request.deadline);
  Snapshot snapshot = judge_latest(request, late);

  // A process that Slurm has just killed takes a moment to let go of its GPU.
  const auto grace = request.deadline.at_most(config_.gpu.leftover_grace_s);
  while (request.ending && has_leftovers(snapshot.assessment, *request.ending) && !grace.passed()) {
    os::sleep_until(grace.at_most(0.2));
    if (!sources_.read(kGpus, Depth::Quick, request.deadline).empty()) break;
    snapshot = judge_latest(request, late);
  }

  const Observation& observed = snapshot.observed;
  const auto job = request.starting ? request.starting : request.ending;
  const auto idle = [&] {
    if (!observed.gpus_are_current) return std::vector<GpuId>{};
    return idle_gpus(observed.gpus->gpus, leftover_query(observed.allocations, request), job);
  };
  const GpuAccess gpus{.reading = observed.gpus_are_current ? observed.gpus.get() : nullptr,
                       .idle = idle,
                       .is_reserved = job || request.is_out_of_service,
                       .drain_is_due = job && !remediation::actionable(snapshot.assessment, observed.state).empty(),
                       .dcgm_level = request.dcgm_level};
  context.node = snapshot.assessment.node;
  ActiveResults active = run_gpu_checks(config_, context, request.checks, gpus);
  for (const auto& result : active) record_failures(state_, result.findings, job);
  for (auto& run : host_runs) active.push_back(run.get());
  // The active checks took time, and a diagnostic may itself raise an Xid, so the rest is judged again.
  return active.empty() ? snapshot.assessment : judge_latest(request, late, active).assessment;
}

}  // namespace gpuward::node
