#include "model/finding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gpuward {
namespace {

Finding start(Rule rule, std::string_view part, std::string summary) {
  const auto& defaults = info(rule);
  Finding result{.id = std::string(defaults.id),
                 .rule = rule,
                 .severity = defaults.severity,
                 .action = defaults.action,
                 .summary = std::move(summary)};
  if (!part.empty()) result.qualified(part);
  return result;
}

}  // namespace

Finding& Finding::as(Verdict verdict) {
  severity = verdict;
  return *this;
}

Finding& Finding::needing(Action repair) {
  action = repair;
  return *this;
}

Finding& Finding::qualified(std::string_view suffix) {
  id.append("/").append(suffix);
  return *this;
}

Finding& Finding::with(std::string_view key, EvidenceValue value) {
  evidence.insert_or_assign(std::string(key), std::move(value));
  return *this;
}

Finding& Finding::with(std::string_view key, double number) {
  const bool whole = std::abs(number) < 1e15 && number == std::floor(number);
  return with(key, whole ? EvidenceValue(static_cast<int64_t>(number)) : EvidenceValue(std::round(number * 1e3) / 1e3));
}

Finding finding(Rule rule, const GpuId& gpu, std::string summary) {
  // The address comes first because it is all that a kernel line and NVML are sure to have in common.
  const std::string part = gpu.pci ? to_string(*gpu.pci) : gpu.index ? std::to_string(*gpu.index) : gpu.uuid;
  Finding result = start(rule, part, std::move(summary));
  result.gpu = gpu;
  return result;
}

Finding finding(Rule rule, std::string_view subject, std::string summary) {
  Finding result = start(rule, subject, std::move(summary));
  result.subject = subject;
  return result;
}

Finding unknown(std::string_view subject, std::string why) { return finding(Rule::Unknown, subject, std::move(why)); }

Verdict worst(std::span<const Finding> findings) {
  Verdict verdict = Verdict::Ok;
  for (const auto& each : findings) verdict = std::max(verdict, each.severity);
  return verdict;
}

const Finding* find_by_id(std::span<const Finding> findings, std::string_view id) {
  const auto found = std::ranges::find(findings, id, &Finding::id);
  return found == findings.end() ? nullptr : &*found;
}

bool is_definite(const Finding& finding) { return info(finding.rule).certainty == Certainty::Definite; }

std::string part_label(const Finding& finding) { return finding.gpu ? label(*finding.gpu) : finding.subject; }

std::string headline(const Finding& finding) {
  std::string part = part_label(finding);
  const auto far = finding.get(finding.has(evidence::kFarPort) ? evidence::kFarPort : evidence::kSwitchPort);
  if (far && !part.empty() && *far != part && !contains(finding.summary, *far)) part += fmt::format(" (to {})", *far);
  return part.empty() ? finding.summary : fmt::format("{}: {}", part, finding.summary);
}

}  // namespace gpuward
