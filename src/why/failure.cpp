#include "why/fabric.hpp"

namespace gpuward::why {
namespace {

// A job can outlive a fault by NCCL's or the framework's time-out, which is 10 or 30 minutes.
constexpr double kFaultToEnd = 35 * kMinute;
constexpr double kKillToEnd = 2 * kMinute;

// A fault that was there before the job, and that it ran with, did not end it.
const Finding* fatal_event(const Draft& draft) {
  const JobRecord& job = *draft.known.job;
  return draft.find_event([&](const Finding& found) {
    const double at = (info(found.rule).lifetime == Lifetime::Event ? found.last_seen : found.first_seen).value_or(0);
    if (found.rule == Rule::OomKill) return job.state == "OUT_OF_MEMORY" && at >= job.start.seconds;
    const double reach = is_hardware(found) ? kFaultToEnd : kKillToEnd;
    return stops_work(found) && !found.jobs.empty() && at >= std::max(job.start.seconds - 1, draft.known.now - reach);
  });
}

}  // namespace

bool has_failed(const JobRecord& job) {
  return job.end && has(Strings{"FAILED", "NODE_FAIL", "OUT_OF_MEMORY"}, job.state);
}

bool tell_failure(Draft& draft) {
  if (!draft.is_over()) return false;
  const JobRecord& job = *draft.known.job;
  const Finding* fault = fatal_event(draft);
  // Where nothing says how a job ended, as when there is no Slurm to ask, a fault at its end does.
  const bool may_have_failed = has(Strings{"ENDED", "COMPLETING", "REQUEUED"}, job.state) && fault;
  if (!has_failed(job) && !may_have_failed) return false;
  const auto fail = [&](std::string blame, const std::string& why) {
    draft.conclude("failure", Verdict::Critical, std::move(blame), fmt::format("{} failed: {}", draft.title(), why));
  };

  const auto& stall = draft.known.analysis.stall;
  if (stall && !stall->roots.empty()) {
    const Told told = tell_roots(draft, *stall);
    const bool lacks_memory = told.blame == "unknown" && job.state == "OUT_OF_MEMORY";
    fail(lacks_memory ? "application" : told.blame,
         told.text + (lacks_memory ? " Slurm says that it ran out of memory." : ""));
    // Every crash of a program leaves one rank that died first.
    const auto is_stuck = [](const diagnosis::Culprit& each) {
      return each.state == "stream-stuck" || each.state == "left-behind";
    };
    if (told.blame == "unknown" && std::ranges::any_of(draft.out.culprits, is_stuck)) draft.suspect_culprits();
    if (told.blame != "unknown" || !fault) return true;
    draft.out.next.clear();
  }
  if (fault) {
    const std::string where = fault->rule == Rule::OomKill ? "a process on " + fault->node
                              : fault->gpu                 ? place_of(*fault)
                                                           : fault->node;
    fail(is_hardware(*fault) ? "hardware" : "application", fmt::format("{} {}.", where, what_ails(*fault)));
    draft.add_culprit(*fault, "fault");
    draft.advise_on(*fault);
  } else if (job.state == "OUT_OF_MEMORY") {
    fail("application", "Slurm says that it ran out of memory.");
    draft.out.next.emplace_back("ask for more memory, or use less");
  } else if (job.state == "NODE_FAIL") {
    fail("hardware", "Slurm lost one of its nodes, and no finding says why.");
    draft.out.next.emplace_back("run the job again; `gpuward status` shows which node is down");
  } else if (const auto fabric =
                 job.nodes.size() > 1 ? losses_behind(draft, {}, draft.known.now - kKillToEnd) : std::nullopt) {
    // A rank that dies for its own reasons also makes its peers lose packets.
    fail("unknown", fmt::format("it exited with an error, and the fabric may be why: {}.", fabric->text));
    draft.out.next.emplace_back("give the job's log to `gpuward logs`");
    blame_port(draft, *fabric, {}, "fault");
  } else if (draft.known.unwatched.empty()) {
    fail("application", "it exited with an error, and its GPUs, nodes and links showed no fault.");
    draft.out.next.emplace_back("read the first error in the job's log");
  } else {
    fail("unknown", "it exited with an error, and not all of its nodes were being watched.");
    draft.out.next.emplace_back(
        "read the first error in the job's log, and give those nodes' kernel logs to `gpuward logs`");
  }
  return true;
}

}  // namespace gpuward::why
