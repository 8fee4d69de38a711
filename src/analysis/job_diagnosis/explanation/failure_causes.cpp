#include "analysis/job_diagnosis/explanation/failure_causes.hpp"

#include <csignal>

#include "model/privacy.hpp"

namespace gpuward::why {
namespace {

using job_log::FailureClass;
using job_log::FirstFailure;
using job_log::Retry;

bool is_any_of(const FirstFailure& logged, std::initializer_list<FailureClass> kinds) {
  return std::ranges::count(kinds, logged.kind) > 0;
}

bool may_be_on(const FirstFailure& logged, const JobRecord& job, const std::string& node) {
  return logged.culprits.empty() || std::ranges::any_of(logged.culprits, [&](const job_log::Process& process) {
           const std::string own = node_in(job, process.node);
           return own == node || !has(job.nodes, own);
         });
}

std::optional<FailureCause> find_oom_kill(const DiagnosisBuilder& builder, const FirstFailure& logged) {
  using enum FailureClass;
  if (!is_any_of(logged, {Killed, HostOom}) || logged.signal.value_or(SIGKILL) != SIGKILL) return std::nullopt;
  const JobRecord& job = *builder.facts.job;
  const auto is_candidate = [&](const Finding& found) {
    return found.rule == Rule::OomKill && may_be_on(logged, job, found.node) && found.last_seen >= job.start.seconds;
  };
  const Finding* proven = builder.find_event([&](const Finding& found) {
    const auto pids = found.get(evidence::kPids).value_or(std::vector<int64_t>{});
    return is_candidate(found) && std::ranges::any_of(logged.culprits, [&](const job_log::Process& process) {
             return process.pid && std::ranges::count(pids, *process.pid) > 0;
           });
  });
  // The output may give no process id, or one from a container. The kill could then have been in a neighbouring job.
  const Finding* found = proven ? proven : builder.find_event([&](const Finding& each) {
    return is_candidate(each) && each.last_seen >= builder.facts.now - kKillToEnd;
  });
  if (!found) return std::nullopt;
  const bool is_certain = proven || logged.kind == HostOom || job.state == "OUT_OF_MEMORY";
  return FailureCause{.found = found,
                      .kind = HostOom,
                      .blame = "application",
                      .retry = is_certain ? Retry::No : Retry::Unknown,
                      .text = is_certain
                                  ? fmt::format("the kernel on {} killed it for using too much memory", found->node)
                                  : fmt::format("the kernel on {} killed a process for using too much memory at that "
                                                "time, which was probably this one",
                                                found->node),
                      .struck_culprits = true};
}

// A fault does not explain an error that the program raised by itself, or a resource that ran out.
std::optional<FailureCause> find_device_fault(const DiagnosisBuilder& builder, const FirstFailure& logged) {
  using enum FailureClass;
  const bool is_on_gpu = is_any_of(logged, {GpuFault, CudaError, Crash, Killed, Nan});
  if (!is_on_gpu && !is_any_of(logged, {GpuSetup, Timeout, Network, NodeFailure, Rendezvous, Unknown}))
    return std::nullopt;
  const Finding* found = fault_near_end(builder);
  if (!found || found->rule == Rule::OomKill) return std::nullopt;
  const bool is_fault = is_hardware(*found);
  const FailureClass kind = class_of(found->rule, is_fault);
  // A link that went down breaks connections, but crashes no process.
  if (is_on_gpu && kind == Network) return std::nullopt;
  return FailureCause{.found = found,
                      .kind = kind,
                      .blame = is_fault ? "hardware" : "application",
                      .retry = is_fault ? Retry::Yes : Retry::No,
                      .text = describe_cause(builder, *found),
                      .struck_culprits = (is_any_of(logged, {GpuFault, CudaError}) || (is_on_gpu && !found->gpu)) &&
                                         may_be_on(logged, *builder.facts.job, found->node)};
}

std::optional<FailureCause> find_frozen_file_system(const DiagnosisBuilder& builder, const FirstFailure& logged) {
  using enum FailureClass;
  const bool may_be_io =
      is_any_of(logged, {Timeout, Rendezvous}) || (logged.kind == Exception && logged.blame != "application");
  // Stacks would show a wait on a file system, so a culprit that they place elsewhere is not explained by one.
  const StackSummary* sampled = stalled_stacks(builder);
  const auto is_elsewhere = [](const stacks::StackCulprit& culprit) { return culprit.file_system.empty(); };
  if (!may_be_io || (sampled && std::ranges::any_of(sampled->analysis.culprits, is_elsewhere))) return std::nullopt;
  const Finding* found = file_system_fault(builder, builder.facts.now - kFaultToEnd, [&](const std::string& node) {
    return may_be_on(logged, *builder.facts.job, node);
  });
  if (!found) return std::nullopt;
  return FailureCause{.found = found,
                      .kind = logged.kind,
                      .blame = "environment",
                      .retry = Retry::Yes,
                      .text = fmt::format("{} had trouble with a file system: {}", found->node,
                                          as_seen_by(*builder.facts.job, *found).summary),
                      .struck_culprits = true};
}

// A rank that dies or stalls for its own reasons also makes its peers lose packets, so the output must name none.
std::optional<FailureCause> find_bad_link(const DiagnosisBuilder& builder, const FirstFailure& logged) {
  const bool names_rank = std::ranges::any_of(logged.culprits, [](const auto& each) { return each.rank.has_value(); });
  if (!is_any_of(logged, {FailureClass::Timeout, FailureClass::Network}) || names_rank) return std::nullopt;
  const double reach = logged.kind == FailureClass::Timeout ? kFaultToEnd : kKillToEnd;
  auto fabric = find_pause_storm(builder, builder.facts.now - reach);
  if (!fabric) fabric = find_packet_loss(builder, {}, builder.facts.now - reach);
  if (!fabric) fabric = find_crossed_link(builder, Harm::Breaks, builder.facts.now - reach);
  if (!fabric) return std::nullopt;
  return FailureCause{.found = fabric->found,
                      .kind = logged.kind,
                      .blame = "network",
                      .retry = Retry::Yes,
                      .text = "the fabric may be why: " + fabric->text};
}

}  // namespace

std::optional<FailureCause> find_failure_cause(const DiagnosisBuilder& builder, const FirstFailure& logged) {
  if (!builder.facts.job) return std::nullopt;
  for (const auto find : {find_oom_kill, find_device_fault, find_frozen_file_system, find_bad_link}) {
    if (auto cause = find(builder, logged)) return cause;
  }
  return std::nullopt;
}

FailureClass class_of(Rule rule, bool is_hardware_fault) {
  const std::string_view id = info(rule).id;
  if (rule == Rule::OomKill) return FailureClass::HostOom;
  if (id.starts_with("fabric.")) return FailureClass::Network;
  if (!id.starts_with("gpu.")) return FailureClass::NodeFailure;
  return is_hardware_fault ? FailureClass::GpuFault : FailureClass::CudaError;
}

const Finding* file_system_fault(const DiagnosisBuilder& builder, double since,
                                 const std::function<bool(const std::string&)>& is_wanted_node) {
  if (!builder.facts.job) return nullptr;
  const double now = builder.facts.now;
  since = std::max(since, builder.facts.job->start.seconds);
  return builder.find_event([&](const Finding& found) {
    // A task can also hang in a driver.
    const bool is_about_files = blocks_io(found) && (found.rule != Rule::HungTask || found.has(evidence::kFileSystem));
    // An outage is logged when it begins, and closed when the server is back, after which the ranks would have gone on.
    const bool is_current = found.rule == Rule::NetworkFileSystem ? found.closed_at.value_or(now) >= now - kKillToEnd
                                                                  : found.last_seen.value_or(since) >= since;
    return is_about_files && is_current && found.first_seen <= now + 1 && is_wanted_node(found.node);
  });
}

std::string node_in(const JobRecord& job, const std::string& host) {
  if (job.nodes.size() == 1) return job.nodes[0];
  const std::string short_name = host.substr(0, host.find('.'));
  return !has(job.nodes, host) && has(job.nodes, short_name) ? short_name : host;
}

}  // namespace gpuward::why
