#include "services/maintenance/pair_rounds.hpp"

#include <future>
#include <thread>

namespace gpuward::maintenance {
namespace {

constexpr double kTransferTimeoutS = 90;
constexpr double kAllReduceTimeoutS = 10 * kMinute;

class PairTest {
 public:
  PairTest(const Context& context, const Remote& remote, const fleet::TestRecord& record, const Strings& rails)
      : config_(context.config), remote_(remote), record_(record), rails_(rails) {}

  RoundOutcome run(const fleet::Pairing& pairing) && {
    const fleet::TestedNode &a = record_.nodes[pairing.a], &b = record_.nodes[pairing.b];
    std::vector<Transfer> out, back;
    for (const size_t rail : pairing.rails) {
      if (rails_[rail] == fleet::kPairAllReduce) continue;
      out.insert(out.end(), {{rails_[rail]}, {rails_[rail], true}});
      back.push_back({rails_[rail]});
    }
    // One direction at a time, so that each has the link to itself.
    const auto forward = transfer(a, b, out), backward = transfer(b, a, back);
    for (size_t i = 0; i < pairing.rails.size(); ++i) {
      fleet::PairResult& result =
          outcome_.results.emplace_back(fleet::PairResult{record_.rounds + 1, pairing.a, pairing.b, pairing.rails[i]});
      if (i < back.size()) {
        result.forward = forward[2 * i];
        result.latency = forward[2 * i + 1];
        result.backward = backward[i];
      } else {
        result.forward = values_of(a, {.step = "all-reduce", .timeout_s = kAllReduceTimeoutS, .peer = b.name}, 1)[0];
      }
    }
    return std::move(outcome_);
  }

 private:
  using Values = std::vector<std::optional<double>>;

  void note_problems(const std::string& node, const Result<Answer>& answer) {
    for (const auto& problem : !answer                  ? Strings{answer.error()}
                               : answer->faults.empty() ? answer->gaps
                                                        : answer->faults)
      outcome_.problems.push_back(fmt::format("{}: {}", node, problem));
  }

  Values values_of(const fleet::TestedNode& node, const Order& order, size_t count) {
    const auto answer = remote_.ask(node.name, order);
    note_problems(node.name, answer);
    return answer && answer->values.size() == count ? answer->values : Values(count);
  }

  Values transfer(const fleet::TestedNode& from, const fleet::TestedNode& to, const std::vector<Transfer>& transfers) {
    if (transfers.empty()) return {};
    Order order{.step = "serve",
                .command = config_.fleet.perftest_options,
                .timeout_s = kTransferTimeoutS * static_cast<double>(transfers.size()),
                .transfers = transfers,
                .first_port = config_.fleet.perftest_port};
    auto server = std::async(std::launch::async, [this, &to, order] { return remote_.ask(to.name, order); });
    order.step = "transfer";
    // In a pod, the node's name is not the address of its agent.
    order.peer = config_.remediation.is_on_kubernetes() ? "" : to.name;
    order.peer_address = to.address;
    Values values = values_of(from, order, transfers.size());
    note_problems(to.name, server.get());
    return values;
  }

  const NodeConfig& config_;
  const Remote& remote_;
  const fleet::TestRecord& record_;
  const Strings& rails_;
  RoundOutcome outcome_;
};

}  // namespace

void for_all_at_once(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) threads.emplace_back(work, i);
}

RoundOutcome run_round(const Context& context, const Remote& remote, const fleet::TestRecord& record,
                       const Strings& rails, const std::vector<fleet::Pairing>& pairings) {
  std::vector<RoundOutcome> outcomes(pairings.size());
  for_all_at_once(pairings.size(),
                  [&](size_t i) { outcomes[i] = PairTest(context, remote, record, rails).run(pairings[i]); });
  RoundOutcome all;
  for (auto& [results, problems] : outcomes) {
    std::ranges::move(results, std::back_inserter(all.results));
    std::ranges::move(problems, std::back_inserter(all.problems));
  }
  return all;
}

}  // namespace gpuward::maintenance
