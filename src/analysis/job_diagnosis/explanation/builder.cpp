#include "analysis/job_diagnosis/explanation/builder.hpp"

#include <set>

#include "analysis/report_card/words.hpp"

namespace gpuward::why {
namespace {

constexpr size_t kMaxCulprits = 256;
constexpr size_t kMaxSuspects = 2;

std::optional<GpuId> gpu_of(const diagnosis::RankRef& who) {
  return who.gpu == GpuId{} ? std::nullopt : std::optional(who.gpu);
}

void name_port(const Finding& found, diagnosis::Culprit& culprit) {
  if (is_port_finding(found) && !found.node.empty()) culprit.port = found.subject;
  if (is_port_finding(found) || found.node.empty()) culprit.switch_port = found.get(evidence::kSwitchPort).value_or("");
}

}  // namespace

DiagnosisBuilder::DiagnosisBuilder(const JobFacts& given, const diagnosis::Settings& limits)
    : facts(given), settings(limits) {
  out.job = facts.job;
  out.ranks = facts.analysis.ranks;
  out.modes = facts.modes;
  out.step_s = facts.analysis.step_s;
}

void DiagnosisBuilder::conclude(std::string kind, Verdict verdict, std::string blame, std::string summary) {
  out.kind = std::move(kind);
  out.verdict = name(verdict);
  out.blame = std::move(blame);
  out.summary = std::move(summary);
}

void DiagnosisBuilder::add_event(std::optional<double> time, std::string subject, std::string text, Verdict severity) {
  out.timeline.push_back({time ? std::optional(Instant{*time}) : std::nullopt, std::move(subject), std::move(text),
                          std::string(name(severity))});
}

void DiagnosisBuilder::add_culprit(const diagnosis::RankRef& who, std::string state, const Finding* found,
                                   std::string otherwise) {
  if (out.culprits.size() == kMaxCulprits) return;
  out.culprits.push_back({.rank = who.rank,
                          .node = who.node,
                          .gpu = gpu_of(who),
                          .pid = who.pid > 0 ? std::optional(who.pid) : std::nullopt,
                          .state = std::move(state),
                          .cause = found ? std::string(info(found->rule).id) : std::move(otherwise)});
  if (found) name_port(*found, out.culprits.back());
}

void DiagnosisBuilder::add_culprit(const Finding& found, std::string state) {
  out.culprits.push_back(
      {.node = found.node, .gpu = found.gpu, .state = std::move(state), .cause = std::string(info(found.rule).id)});
  name_port(found, out.culprits.back());
}

Finding& DiagnosisBuilder::raise(Rule rule, std::string summary) {
  Finding& found = result.raised.emplace_back(finding(rule, "", std::move(summary)));
  if (facts.job) found.jobs = {{facts.job->cluster, facts.job->id, facts.job->attempt}};
  if (out.since) found.first_seen = out.since->seconds;
  found.last_seen = ago(0);
  found.with(evidence::kBlame, out.blame);
  if (out.culprits.empty()) return found.qualified("ranks");
  const diagnosis::Culprit& first = out.culprits[0];
  found.node = first.node;
  found.gpu = first.gpu;
  if (first.rank) found.with(evidence::kRank, *first.rank);
  if (!first.port.empty() || !first.switch_port.empty())
    found.with(evidence::kPort, first.port).with(evidence::kSwitchPort, first.switch_port);
  return found.qualified(first.rank ? fmt::format("rank {}", *first.rank) : first.node)
      .with(evidence::kRankState, first.state)
      .with(evidence::kCause, first.cause);
}

void DiagnosisBuilder::mark_culprits_suspect() {
  std::set<std::string> nodes;
  for (const auto& culprit : out.culprits) {
    if (!culprit.node.empty()) nodes.insert(culprit.node);
  }
  if (nodes.size() <= kMaxSuspects) result.suspects.assign(nodes.begin(), nodes.end());
}

void DiagnosisBuilder::advise(const std::string& for_operator, const std::string& for_owner) {
  if (!for_operator.empty() && !has(out.next, for_operator)) out.next.push_back(for_operator);
  if (!for_owner.empty() && !has(out.owner_next, for_owner)) out.owner_next.push_back(for_owner);
}

void DiagnosisBuilder::advise_on(const Finding& cause) {
  const std::string step = cause.rule == Rule::OomKill ? "ask for more memory, or use less"
                           : !is_hardware(cause)       ? "fix the program"
                           : is_over()                 ? "run the job again"
                                                       : "requeue the job";
  const bool is_nodes_fault = is_hardware(cause) && !cause.node.empty();
  advise(fmt::format("{}; see `gpuward runbook {}`", step, info(cause.rule).id),
         is_nodes_fault ? fmt::format("{}, excluding node {}", step, cause.node) : step);
}

std::string outcome_of(const DiagnosisBuilder& builder) {
  const std::string& state = builder.facts.job->state;
  return builder.title() + (!builder.is_over()     ? " is running"
                            : state == "TIMEOUT"   ? " reached its time limit"
                            : state == "COMPLETED" ? " completed"
                            : state == "CANCELLED" ? " was cancelled"
                                                   : " ended");
}

std::string DiagnosisBuilder::title() const { return facts.job ? "Job " + facts.job->display_id() : "The job"; }

std::optional<double> DiagnosisBuilder::ago(double seconds) const {
  return facts.job ? std::optional(facts.now - seconds) : std::nullopt;
}

// An event such as an Xid is the cause, and a condition found with it is usually its effect.
std::tuple<bool, bool, double> DiagnosisBuilder::precedence(const Finding& found) {
  return {found.severity != Verdict::Critical, info(found.rule).lifetime != Lifetime::Event,
          found.first_seen.value_or(0)};
}

std::string name_of(const diagnosis::RankRef& who) {
  const auto gpu = gpu_of(who);
  return who.node.empty() ? fmt::format("rank {}", who.rank)
                          : fmt::format("rank {} ({}{})", who.rank, who.node, gpu ? ", " + label(*gpu) : "");
}

std::string name_of(std::span<const diagnosis::RankRef> ranks) {
  if (ranks.size() == 1) return name_of(ranks[0]);
  Strings numbers;
  std::set<std::string> nodes;
  for (const auto& who : ranks) {
    numbers.push_back(std::to_string(who.rank));
    nodes.insert(who.node);
  }
  const bool is_one_node = nodes.size() == 1 && !nodes.begin()->empty();
  return fmt::format("ranks {}{}", report::listed(numbers), is_one_node ? " (" + *nodes.begin() + ")" : "");
}

std::string as_sentence(std::string text, const Strings& nodes) {
  std::string_view rest = text;
  if (!text.empty() && !has(nodes, take_word(rest))) text.replace(0, 1, upper(text.substr(0, 1)));
  return text.ends_with('.') ? text : text + ".";
}

std::string location_of(const Finding& found) {
  return std::string(trim(found.node + " " + (found.rule == Rule::OomKill ? "" : part_label(found))));
}

const Finding& most_specific(const DiagnosisBuilder& builder, const Finding& cause) {
  if (cause.rule != Rule::EccUncorrected || !cause.gpu || !builder.facts.job) return cause;
  const Finding* xid = builder.find_event([&](const Finding& found) {
    const int64_t code = found.rule == Rule::Xid ? found.get(evidence::kXidCode).value_or(0) : 0;
    const bool is_ecc_xid = code == 48 || code == 94 || code == 95 || code == 140;
    return is_ecc_xid && is_hardware(found) && found.node == cause.node && found.gpu &&
           same_gpu(*found.gpu, *cause.gpu) && happened_to(found, *builder.facts.job);
  });
  return xid ? *xid : cause;
}

std::string describe_cause(const DiagnosisBuilder& builder, const Finding& cause) {
  const std::string subject = cause.rule == Rule::OomKill ? "a process on " + cause.node
                              : cause.gpu                 ? location_of(cause)
                                                          : cause.node;
  return subject + " " + describe_fault(most_specific(builder, cause));
}

double time_in_job(const Finding& found, const JobRecord& job) {
  const double first = found.first_seen.value_or(job.start.seconds);
  if (first >= job.start.seconds - 1) return first;
  const double last = found.last_seen.value_or(first);
  const bool recurred_in_job = info(found.rule).lifetime == Lifetime::Event && last >= job.start.seconds &&
                               (!job.end || last <= job.end->seconds + 1);
  return recurred_in_job ? last : job.start.seconds;
}

bool overlaps(const Finding& found, double from, double to) {
  return found.first_seen.value_or(from) <= to && found.last_seen.value_or(to) >= from;
}

}  // namespace gpuward::why
