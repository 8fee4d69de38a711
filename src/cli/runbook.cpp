#include "cli/commands.hpp"
#include "core/json.hpp"
#include "core/table.hpp"

namespace gpuward::cli {
namespace {

std::string effect_of(const RuleInfo& rule) {
  if (rule.severity == Verdict::Unknown || rule.lifetime == Lifetime::Job) return "It never drains a node.";
  const std::string_view lifts = rule.lifetime == Lifetime::Condition ? "once the check passes"
                                 : rule.action == Action::ResetGpu    ? "after a GPU reset or a reboot"
                                                                      : "after a reboot";
  return fmt::format("When critical, it drains the node {}. The drain lifts {}.",
                     rule.certainty == Certainty::Definite ? "at once" : "if the circuit breaker allows", lifts);
}

void list_rules(bool as_json) {
  Json list = Json::array();
  for (const auto& rule : all_rules()) {
    list.push_back(rule);
    if (!as_json) print(fmt::format("{:24}  {:8}  {}\n", rule.id, name(rule.severity), rule.title));
  }
  if (as_json) print(dump({{"rules", list}}, 2) + "\n");
}

}  // namespace

Result<int> runbook(const Globals& globals, const std::string& id) {
  if (id.empty()) {
    list_rules(globals.json);
    return 0;
  }
  const auto found = find_rule(id.substr(0, id.find('/')));  // A finding's id starts with its rule.
  if (!found) {
    const std::string hint = suggestion(id, all_rule_ids());
    return failure("there is no rule \"{}\"{}", id, hint.empty() ? "; `gpuward runbook` lists them" : hint);
  }
  const RuleInfo& rule = info(*found);
  std::string text = fmt::format("{}: {}\n\n{}\n", rule.id, rule.title,
                                 wrapped("", fmt::format("{} {}", rule.meaning, effect_of(rule))));
  for (int number = 0; const auto& step : steps_of(rule)) text += wrapped(fmt::format("  {}. ", ++number), step);
  print(globals.json ? dump(rule, 2) + "\n" : text);
  return 0;
}

}  // namespace gpuward::cli
