#include "services/maintenance/holds.hpp"

#include "analysis/drain_policy/policy.hpp"
#include "analysis/fleet_reports/reasons.hpp"
#include "services/maintenance/verification.hpp"

namespace gpuward::maintenance {
namespace {

// Returns a remark for the node's row, or why it was not changed.
using NodeChange = std::function<Result<std::string>(const NodeStatus&)>;

Result<> require_ours(const NodeStatus& node) {
  if (is_out_for(node, fleet::kRolloutReason)) return failure("a rollout is updating it; see `gpuward fleet rollout`");
  if (is_out_for(node, fleet::kDiagReason)) return failure("it is being tested; `gpuward fleet diag --run` returns it");
  if (is_out_for(node, fleet::kTestReason))
    return failure("it is being tested; `gpuward fleet test --abort` returns it");
  const bool is_ours =
      node.is_drained() && (remediation::is_our_reason(node.reason) || node.reason.starts_with(fleet::kFleetReason));
  return is_ours || !node.is_out_of_service() ? Result<>() : failure("not gpuward's: it is {}", describe_state(node));
}

Result<Outcome> change_each(const Context& context, const std::string& list, const std::string& done,
                            const NodeChange& change) {
  const auto nodes = context.select(list);
  if (!nodes) return failure(nodes);
  Outcome outcome;
  auto& rows = outcome.view.sheet("rows", "Nodes",
                                  {{"node", "Node", fleet::Kind::Node}, {"result", "Result"}, {"note", "Note"}});
  for (const auto& listed : *nodes) {
    const auto result = context.scheduler->node(listed.name, Context::timeout()).and_then([&](const NodeStatus& node) {
      return require_ours(node).and_then([&] { return context.dry_run ? Result<std::string>() : change(node); });
    });
    outcome.undone += !result;
    rows.add({listed.name,
              !result           ? "left alone"
              : context.dry_run ? "would be " + done
                                : done,
              result ? "it was " + describe_state(listed) + *result : result.error().message()});
  }
  outcome.view.headline = fmt::format("{} of {} {}{}.", nodes->size() - outcome.undone, counted(nodes->size(), "node"),
                                      context.dry_run ? "would be " : "", done);
  return outcome;
}

Result<> require_empty(const Context& context, const std::string& name) {
  return context.scheduler->occupants(name, Context::timeout())
      .and_then([](const scheduler::Occupants& there) -> Result<> {
        const auto user = std::ranges::find_if(there, &scheduler::Occupant::may_use_gpus);
        return user == there.end() ? Result<>() : failure("it cannot be tested while {} is running", user->name);
      });
}

struct Verified {
  std::string reason;           // The one that the node had before the checks.
  Result<std::string> summary;  // Or what the checks found.
};

// All the nodes are checked before any is judged, so that each is also compared with the others.
Result<std::map<std::string, Verified>> verify_drained(const Context& context, const std::string& list) {
  const auto nodes = context.select(list);
  if (!nodes) return failure(nodes);
  const auto remote = Remote::open(context.config, context.root);
  std::map<std::string, Verified> all;
  Strings names;
  for (const NodeStatus& node : *nodes) {
    if (!node.is_drained() || !require_ours(node)) continue;
    const auto ready = remote ? require_empty(context, node.name) : failure(remote);
    all[node.name] = {std::string(node.written_reason()), ready.map([] { return std::string(); })};
    if (ready) names.push_back(node.name);
  }
  if (names.empty()) return all;
  const auto answers = verify_nodes(context, *remote, names, context.config.deep.deadline_s);
  for (size_t i = 0; i < names.size(); ++i) {
    all[names[i]].summary = answers[i].and_then([](const Answer& answer) {
      const Strings& problems = answer.faults.empty() ? answer.gaps : answer.faults;
      return problems.empty() ? Result<std::string>(answer.summary) : tl::unexpected(join(problems, "; "));
    });
  }
  return all;
}

}  // namespace

Result<Outcome> hold(const Context& context, const std::string& nodes, const std::string& why) {
  if (const auto safe = context.check_drains_are_safe(); !safe) return failure(safe);
  const std::string reason =
      remediation::as_reason(fmt::format("{}{}{}", fleet::kHeldReason, why.empty() ? "" : ", ", why));
  return change_each(context, nodes, "held", [&](const NodeStatus& node) {
    return context.scheduler->drain(node.name, reason, Context::timeout()).map([] { return std::string(); });
  });
}

Result<Outcome> release(const Context& context, const std::string& nodes, bool verifies) {
  const auto verified =
      verifies && !context.dry_run ? verify_drained(context, nodes) : std::map<std::string, Verified>{};
  if (!verified) return failure(verified);
  return change_each(context, nodes, "released", [&](const NodeStatus& node) -> Result<std::string> {
    if (!node.is_drained()) return {};
    std::string remark;
    if (verifies) {
      const auto own = verified->find(node.name);
      if (own != verified->end() && !own->second.summary) return own->second.summary;
      if (own == verified->end() || !is_out_for(node, own->second.reason))
        return failure("its state changed during the checks: it is {}", describe_state(node));
      remark = "; checks: " + *own->second.summary;
    }
    return context.scheduler->resume(node.name, Context::timeout()).map([&] { return remark; });
  });
}

}  // namespace gpuward::maintenance
