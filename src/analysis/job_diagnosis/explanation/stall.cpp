#include "analysis/job_diagnosis/explanation/fabric.hpp"
#include "analysis/report_card/words.hpp"

namespace gpuward::why {
namespace {

using diagnosis::RankRef;
using diagnosis::Root;
using diagnosis::RootKind;

// A fault comes a little before the stall that it causes, and the node's clock is not the hub's.
constexpr double kMargin = 30;
constexpr size_t kMaxRootsInSummary = 2;
constexpr size_t kMaxListed = 16;

struct RootWording {
  std::string_view state;  // Empty if it blames no rank.
  std::string_view cause;  // When no finding gives one.
  std::string_view step;   // {0} is the node, and {1} the process.
};

// The rows are in the order of RootKind.
constexpr RootWording kRootWordings[] = {
    {"dead", "unknown", "read the end of that rank's log, then requeue the job"},
    {"frozen", "application", "find what stopped it; `kill -CONT {1}` on {0} resumes it"},
    {"never-launched", "application", "take its stack with `py-spy dump --pid {1}` on {0}"},
    {"stream-stuck", "unknown", "look for a kernel that never ends, with `cuda-gdb -p {1}` on {0}"},
    {"left-behind", "unknown", "look at its GPU and its NIC with `gpuward why --node {0}`"},
    {"mismatch", "application", "find the branch or the shape that makes that rank call something else"},
    {"deadlock", "application", "make all ranks use their communicators in the same order"},
    {"", "", "see whether that node and its agent are up, with `gpuward status`"},
    {"", "", "look for NCCL warnings in the job's log, and at the links between those nodes"},
    {"no-dump", "unknown", "read the end of that rank's log: a rank that is killed or blocked writes no dump"},
    {"unresponsive", "unknown", "see whether process {1} on {0} has ended or is stopped, and whether that node is up"},
    {"", "", "read the end of those ranks' logs, and take their stacks with `py-spy dump` if they still run"}};
static_assert(std::size(kRootWordings) == static_cast<size_t>(RootKind::Undecided) + 1);

// A stored state from a later release may hold a kind that this one lacks.
RootWording wording_of(RootKind ending) {
  return kRootWordings[static_cast<size_t>(std::min(ending, RootKind::Undecided))];
}

void advise_on_root(DiagnosisBuilder& builder, const Root& root) {
  const std::string_view step = wording_of(root.ending).step;
  const std::string read_log = "read the end of that rank's log";
  if (root.ending == RootKind::Unreachable)
    return builder.advise(std::string(step), "tell the operators that a node has stopped reporting");
  if (root.ending == RootKind::Dead && builder.is_over()) return builder.advise(read_log + ", then run the job again");
  if (!contains(step, "{")) return builder.advise(std::string(step));
  // Dumps name neither nodes nor processes.
  const bool needs_process = contains(step, "{1}");
  if (root.ranks.empty() || root.ranks[0].node.empty() || (needs_process && root.ranks[0].pid <= 0))
    return builder.advise("read that rank's log, and its node's with `gpuward logs`", read_log);
  if (needs_process && (builder.is_over() || has_lost_all_ranks(builder.facts.analysis)))
    return builder.advise(read_log + "; if it happens again, take that rank's stack while the job still runs");
  const std::string filled = fmt::format(fmt::runtime(step), root.ranks[0].node, root.ranks[0].pid);
  builder.advise(filled, needs_process ? filled : "tell the operators which node it was, and run the job on others");
}

const Finding* cause_of(const DiagnosisBuilder& builder, const RankRef& who, RootKind ending, double since) {
  return builder.find_event([&](const Finding& found) {
    if (!concerns(found, who) || !overlaps(found, since - kMargin, builder.facts.now)) return false;
    if (found.rule != Rule::OomKill) return stops_work(found);
    const auto pids = found.get(evidence::kPids).value_or(std::vector<int64_t>{});
    return ending == RootKind::Dead && std::ranges::count(pids, who.pid) > 0;
  });
}

bool has_rank(const RankRef& who) { return who.rank != diagnosis::kUnknownRank; }

std::string sentence_of(const Root& root) {
  if (root.ranks.empty()) return root.detail;
  if (std::ranges::all_of(root.ranks, has_rank)) return name_of(root.ranks) + " " + root.detail;
  Strings names;
  for (const RankRef& who : root.ranks)
    names.push_back(has_rank(who) ? name_of(who) : fmt::format("process {} on {}", who.pid, who.node));
  return report::listed(names) + " " + root.detail;
}

void add_root_culprit(DiagnosisBuilder& builder, const RankRef& who, const RootWording& wording, const Finding* found) {
  auto& culprits = builder.out.culprits;
  const size_t listed = culprits.size();
  builder.add_culprit(who, std::string(wording.state), found, std::string(wording.cause));
  if (culprits.size() == listed) return;
  culprits.back().where = who.where;
  if (!has_rank(who)) culprits.back().rank.reset();
}

// Finds a fault that no rank's report points at. It must be recent, and on one of the job's own devices.
const Finding* unattributed_fault(const DiagnosisBuilder& builder, double since) {
  return builder.find_event([&](const Finding& found) {
    const bool is_event = info(found.rule).lifetime == Lifetime::Event;
    return stops_work(found) && !found.jobs.empty() &&
           (is_event ? found.last_seen : found.first_seen).value_or(0) >= since - kMargin;
  });
}

// Lost packets stall only an operation that all its members have started.
std::optional<FabricCause> fabric_cause_of(const DiagnosisBuilder& builder, double since) {
  const auto& stall = builder.facts.analysis.stall;
  if (!stall || std::ranges::count(stall->roots, RootKind::InTransport, &Root::ending) == 0) return std::nullopt;
  if (auto storm = find_pause_storm(builder, since - kMargin)) return storm;
  if (unattributed_fault(builder, since)) return std::nullopt;
  const auto losses = find_packet_loss(builder, ranks_of_interest(builder.facts.analysis), since - kMargin);
  return losses ? losses : find_crossed_link(builder, Harm::Breaks, since - kMargin);
}

}  // namespace

Attribution attribute_stall(DiagnosisBuilder& builder, const diagnosis::Stall& stall) {
  diagnosis::Diagnosis& out = builder.out;
  const double since = builder.facts.now - stall.seconds;
  if (builder.facts.job) out.since = Instant{since};
  Attribution attribution{.blame = "unknown"};
  const Finding* cause = nullptr;
  Strings sentences;
  for (const Root& root : stall.roots) {
    const RootWording wording = wording_of(root.ending);
    for (const RankRef& who : root.ranks) {
      if (wording.state.empty()) break;
      const Finding* found = cause_of(builder, who, root.ending, since);
      add_root_culprit(builder, who, wording, found);
      if (!cause) cause = found;
    }
    attribution.is_certain =
        attribution.is_certain || root.ending == RootKind::Dead || root.ending == RootKind::Mismatch;
    if (sentences.size() < kMaxRootsInSummary) sentences.push_back(sentence_of(root));
    if (out.timeline.size() == kMaxListed) continue;
    const bool is_one_rank = root.ranks.size() == 1 && has_rank(root.ranks[0]);
    builder.add_event(builder.ago(stall.seconds), is_one_rank ? fmt::format("rank {}", root.ranks[0].rank) : "job",
                      is_one_rank ? root.detail : sentence_of(root), Verdict::Warn);
    for (const auto& line : root.chain) {
      if (!has(out.chain, line)) out.chain.push_back(line);
    }
  }
  if (stall.roots.size() > kMaxRootsInSummary)
    sentences.push_back(fmt::format("{} more causes block it too", stall.roots.size() - kMaxRootsInSummary));
  if (out.culprits.empty()) {
    sentences.emplace_back(builder.facts.job ? "NCCL's evidence names no rank" : "the evidence names no rank");
  } else if (stall.waiting > 0) {
    sentences.push_back(fmt::format("{} {} for {}", counted(static_cast<size_t>(stall.waiting), "rank"),
                                    builder.is_over() || has_lost_all_ranks(builder.facts.analysis) ? "waited"
                                    : stall.waiting == 1                                            ? "waits"
                                                                                                    : "wait",
                                    out.culprits.size() == 1 ? "it" : "them"));
  }
  attribution.text = join(sentences, "; ") + ".";

  if (const auto fabric = out.culprits.empty() ? fabric_cause_of(builder, since) : std::nullopt) {
    blame_port(builder, *fabric, ranks_of_interest(builder.facts.analysis), "fault");
    return {fmt::format("{} On the fabric, {}.", attribution.text, fabric->text), "hardware"};
  }
  if (const Finding* stray = cause ? nullptr : unattributed_fault(builder, since)) {
    cause = stray;
    builder.add_culprit(*cause, "fault");
    // Find the GPU's rank among the members of the stuck operation, or the ranks of the silent node.
    for (const RankRef& who : ranks_of_interest(builder.facts.analysis)) {
      if (cause->gpu && has_rank(who) && concerns(*cause, who)) out.culprits.back().rank = who.rank;
    }
  }
  if (cause) {
    // The cause comes first. If it has named the first rank's GPU, the sentence about that rank does not repeat it.
    const Root* first = stall.roots.empty() ? nullptr : &stall.roots[0];
    const bool is_same_gpu = cause->gpu && first && first->ranks.size() == 1 && has_rank(first->ranks[0]) &&
                             concerns(*cause, first->ranks[0]);
    if (is_same_gpu) sentences[0] = fmt::format("rank {} {}", first->ranks[0].rank, first->detail);
    std::string effect = join(sentences, "; ") + ".";
    if (effect[0] >= 'a' && effect[0] <= 'z') effect[0] += 'A' - 'a';
    attribution.text = fmt::format("{}. {}", describe_cause(builder, *cause), effect);
    if (is_same_gpu && !wording_of(first->ending).state.empty())
      attribution.unlocated = fmt::format("{}. {}", most_specific(builder, *cause).summary, effect);
    attribution.blame = is_hardware(*cause) ? "hardware" : "application";
    // A link may come back in time.
    attribution.is_certain = attribution.is_certain || cause->gpu.has_value() || cause == fatal_fault(builder);
    builder.advise_on(*cause);
    return attribution;
  }
  const auto is_application = [](const diagnosis::Culprit& culprit) { return culprit.cause == "application"; };
  if (!out.culprits.empty() && std::ranges::all_of(out.culprits, is_application)) attribution.blame = "application";
  for (const Root& root : std::span(stall.roots).first(std::min(stall.roots.size(), kMaxRootsInSummary))) {
    advise_on_root(builder, root);
  }
  return attribution;
}

bool explain_stall(DiagnosisBuilder& builder) {
  const auto& stall = builder.facts.analysis.stall;
  if (!stall) return false;
  // A fatal fault from well before a short stall need not be its cause, and matters more than the stall.
  if (fatal_fault(builder) && !unattributed_fault(builder, builder.facts.now - stall->seconds) &&
      stall->seconds < builder.settings.hang_s)
    return false;
  const Attribution attribution = attribute_stall(builder, *stall);
  const bool is_hang = attribution.is_certain || !builder.facts.job || stall->seconds >= builder.settings.hang_s;
  const std::string length = duration_text(stall->seconds);
  const char* const state = is_hang ? "hung" : "stalled";
  const std::string lead = !builder.facts.job  ? "hung"
                           : builder.is_over() ? fmt::format("had {} for {} when it ended", state, length)
                                               : fmt::format("has {} for {}", state, length);
  builder.conclude("hang", is_hang ? Verdict::Critical : Verdict::Warn, attribution.blame,
                   fmt::format("{} {}: {}", builder.title(), lead, attribution.text));
  if (!builder.facts.job) return true;
  builder.out.lost_gpu_hours = builder.facts.job->gpus.value_or(builder.out.ranks) * stall->seconds / kHour;
  const std::string& text = attribution.unlocated.empty() ? attribution.text : attribution.unlocated;
  builder.raise(is_hang ? Rule::JobHang : Rule::JobStall, text.substr(0, text.size() - 1));
  const auto is_application = [](const Root& root) {
    return root.ending == RootKind::Mismatch || root.ending == RootKind::Deadlock;
  };
  if (is_hang && attribution.blame != "hardware" && std::ranges::none_of(stall->roots, is_application))
    builder.mark_culprits_suspect();
  if (!is_hang && !builder.is_over()) {
    builder.out.notes.emplace_back("This may be only a checkpoint, an evaluation or a compilation.");
    builder.out.notes.push_back(
        fmt::format("{}{}.", diagnosis::kStallRuleNote, duration_text(builder.settings.hang_s)));
  }
  return true;
}

}  // namespace gpuward::why
