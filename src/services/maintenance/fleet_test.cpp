#include "services/maintenance/fleet_test.hpp"

#include <mutex>
#include <semaphore>
#include <set>

#include "analysis/fleet_reports/reasons.hpp"
#include "analysis/infiniband/fabric.hpp"
#include "base/os/log.hpp"
#include "services/maintenance/pair_rounds.hpp"
#include "services/maintenance/verification.hpp"

namespace gpuward::maintenance {
namespace {

using fleet::TestedNode;
using fleet::TestRecord;
using TestStage = TestedNode::Stage;

constexpr std::string_view kTest = "test";
// A suspect needs two good partners, and those need each other.
constexpr size_t kFewestPairedNodes = 4;
constexpr size_t kMaxTestNotes = 20;
constexpr double kSaveIntervalS = 2;
constexpr ptrdiff_t kMaxSchedulerCalls = 16;

Outcome outcome_of(const TestRecord& record, const fleet::SpeedHistory& history) {
  const auto is_undone = [](const TestedNode& node) {
    return node.is_partner ? !node.faults.empty() : node.result() != "passed";
  };
  return {fleet::view_of(record, fleet::usual_speeds_of(record, history)),
          static_cast<size_t>(std::ranges::count_if(record.nodes, is_undone))};
}

// Returns why the node cannot be tested now. One that is drained may be, but nothing may be running on it.
std::optional<std::string> obstacle_to(const Context& context, const NodeStatus& node) {
  const bool is_in_other_work = is_out_for(node, fleet::kRolloutReason) || is_out_for(node, fleet::kDiagReason);
  if (!node.is_powered_up() || is_in_other_work || (node.is_out_of_service() && !node.is_drained()))
    return "it is " + describe_state(node);
  const auto there = context.scheduler->occupants(node.name, Context::timeout());
  if (!there) return there.error();
  const auto user = std::ranges::find_if(*there, &scheduler::Occupant::may_use_gpus);
  return user == there->end() ? std::nullopt : std::optional(fmt::format("{} is running on it", user->name));
}

// Adds idle nodes with names like the first one's, if too few were named to tell whose NIC is slow.
Result<> add_partners(const Context& context, TestRecord& record) {
  if (record.nodes.size() >= kFewestPairedNodes) return {};
  const auto all = context.select("all");
  if (!all) return failure(all);
  const std::string family = infiniband::family_of(record.nodes[0].name);
  for (const NodeStatus& node : *all) {
    if (record.nodes.size() < kFewestPairedNodes && is_available(node) && !node.is_busy() &&
        infiniband::family_of(node.name) == family &&
        std::ranges::count(record.nodes, node.name, &TestedNode::name) == 0) {
      record.nodes.push_back({.name = node.name, .is_partner = true});
    }
  }
  return {};
}

// An address that several nodes have belongs to a container bridge or the like.
void choose_addresses(TestRecord& record, const std::vector<Strings>& addresses) {
  std::map<std::string_view, int> owners;
  for (const Strings& own : addresses) {
    for (const auto& address : own) ++owners[address];
  }
  for (size_t i = 0; i < addresses.size(); ++i) {
    const auto best =
        std::ranges::find_if(addresses[i], [&](const auto& each) { return owners[each] == 1 && !contains(each, ":"); });
    if (best != addresses[i].end()) record.nodes[i].address = *best;
  }
}

class TestRun {
 public:
  TestRun(const Context& context, Remote remote, TestRecord record, fleet::SpeedHistory history)
      : context_(context), remote_(std::move(remote)), record_(std::move(record)), history_(std::move(history)) {}

  Result<Outcome> run(const TestRequest& request) {
    return save()
        .and_then([&] { return reserve_nodes(request); })
        .and_then([&] { return drop_resumed_nodes(); })
        .and_then([&] { return check_nodes(); })
        .and_then([&] { return drop_resumed_nodes(); })
        .and_then([&] { return compare_nodes(); })
        .and_then([&] { return test_pairs(); })
        .and_then([&] { return finish(); });
  }

  Result<Outcome> abort() {
    for (TestedNode& node : record_.nodes) {
      if (node.stage == TestStage::Waiting || node.is_tested()) node.gaps.emplace_back("the test was aborted");
    }
    return return_nodes().and_then([&] { return end(); });
  }

 private:
  Result<> save() {
    next_save_ = os::Deadline::in(kSaveIntervalS);
    return context_.save_record(kTest, fleet::encode_test(record_),
                                fleet::encode_view(outcome_of(record_, history_).view));
  }

  // Runs `work` on a copy of each node that is at `stage`, all at once.
  Result<> advance(TestStage stage, const std::function<void(size_t, TestedNode&)>& work) {
    std::vector<size_t> due;
    for (size_t i = 0; i < record_.nodes.size(); ++i) {
      if (record_.nodes[i].stage == stage) due.push_back(i);
    }
    std::mutex mutex;
    for_all_at_once(due.size(), [&](size_t i) {
      TestedNode node = record_.nodes[due[i]];
      work(due[i], node);
      const std::lock_guard lock(mutex);
      record_.nodes[due[i]] = std::move(node);
      if (next_save_.passed()) (void)save();
    });
    return save();
  }

  // A job may land between the look and the drain, so the node is looked at again afterwards.
  Result<> reserve(TestedNode& node) const {
    const scheduler::Scheduler& scheduler = *context_.scheduler;
    const auto status = scheduler.node(node.name, Context::timeout());
    if (!status) return failure(status);
    node.was_in_service = is_out_for(*status, fleet::kTestReason) || !status->is_out_of_service();
    if (const auto obstacle = obstacle_to(context_, *status)) return tl::unexpected(*obstacle);
    if (status->is_drained()) return {};
    if (const auto drained = scheduler.drain(node.name, std::string(fleet::kTestReason), Context::timeout()); !drained)
      return drained;
    const auto obstacle = obstacle_to(context_, *status);
    return obstacle ? Result<>(tl::unexpected(*obstacle)) : Result<>();
  }

  Result<> reserve_nodes(const TestRequest& request) {
    std::vector<Strings> addresses(record_.nodes.size());
    std::counting_semaphore<> scheduler_calls(kMaxSchedulerCalls);
    const auto done = advance(TestStage::Waiting, [&](size_t index, TestedNode& node) {
      auto answer = remote_.ask(node.name, {"survey"});
      if (answer && !answer->faults.empty()) answer = failure("{}", answer->faults[0]);
      const bool is_useless =
          answer && node.is_partner && (answer->survey.nics.empty() || !answer->survey.has_perftest);
      scheduler_calls.acquire();
      const Result<> reserved = !answer      ? failure(answer)
                                : is_useless ? failure("it has no NIC to test with")
                                             : reserve(node);
      if (!reserved) (void)release(node);
      scheduler_calls.release();
      node.stage = reserved ? TestStage::Reserved : TestStage::Skipped;
      node.note = reserved ? "" : reserved.error();
      if (!reserved) return;
      const Survey& survey = answer->survey;
      addresses[index] = survey.addresses;
      node.gpu_model = survey.gpu_model;
      node.has_perftest = survey.has_perftest;
      node.has_launcher = survey.has_launcher;
      node.nics = survey.nics;
      for (auto& nic : node.nics) {
        if (const auto scanned = request.switches.find({node.name, nic.name}); scanned != request.switches.end())
          nic.switch_name = scanned->second;
      }
      if (!node.has_perftest && std::ranges::any_of(node.nics, &fleet::TestNic::is_active))
        node.gaps.emplace_back("its NICs were not tested, since perftest is not installed");
    });
    choose_addresses(record_, addresses);
    return done.and_then([&] { return save(); });
  }

  // Someone may have resumed a node since it was reserved, and a job may now be running on it.
  Result<> drop_resumed_nodes() {
    const auto all = context_.scheduler->all_nodes(Context::timeout());
    if (!all) return failure(all);
    std::set<std::string_view> reserved;
    for (const NodeStatus& node : *all) {
      if (node.is_drained() && (!node.is_busy() || context_.config.remediation.is_on_kubernetes()))
        reserved.insert(node.name);
    }
    for (TestedNode& node : record_.nodes) {
      if (!node.is_tested() || node.stage == TestStage::Returned || node.has_left || reserved.contains(node.name))
        continue;
      node.has_left = true;
      node.gaps.emplace_back("it was resumed during the test");
    }
    return {};
  }

  Result<> check_nodes() {
    os::log_info("checking each node{}",
                 record_.duration_s > 0 ? ", with a burn-in of " + duration_text(record_.duration_s) : "");
    return advance(TestStage::Reserved, [&](size_t, TestedNode& node) {
      node.stage = TestStage::Checked;
      if (node.is_partner || node.has_left) return;
      const double timeout_s = record_.duration_s + 2 * context_.config.deep.deadline_s;
      const auto answer =
          remote_.ask(node.name, {.step = "burn-in", .timeout_s = timeout_s, .duration_s = record_.duration_s});
      if (!answer) return node.gaps.push_back(answer.error());
      node.faults = answer->faults;
      node.gaps.insert(node.gaps.end(), answer->gaps.begin(), answer->gaps.end());
      node.measurements = answer->measurements;
      node.peak_celsius = answer->peak_celsius;
      node.note = "checks: " + answer->summary;
      os::log_info("{}: {}", node.name, node.faults.empty() ? answer->summary : join(node.faults, "; "));
    });
  }

  Result<> compare_nodes() {
    const fleet::UsualSpeeds usual = fleet::usual_speeds_of(record_, history_);
    return advance(TestStage::Checked, [&](size_t, TestedNode& node) {
      node.stage = TestStage::Compared;
      if (!node.faults.empty() || node.has_left) return;
      node.faults = confirm_shortfalls(usual, node.measurements, [&] {
        const Order order{.step = "measure-all", .timeout_s = context_.config.deep.deadline_s};
        return remote_.ask(node.name, order).value_or(Answer{}).measurements;
      });
    });
  }

  Result<> test_pairs() {
    while (record_.rounds < fleet::kMaxRounds && !record_.has_network_verdicts) {
      if (const auto looked = drop_resumed_nodes(); !looked) return looked;
      fleet::Network network = fleet::network_of(record_);
      // In a group of its own, a node that has left is paired with none.
      for (size_t i = 0; i < record_.nodes.size(); ++i) {
        if (record_.nodes[i].has_left) network.hosts[i].group = -1 - static_cast<int>(i);
      }
      const auto pairings = fleet::plan_round(network, fleet::usual_speeds_of(record_, history_));
      if (pairings.empty()) break;
      os::log_info("round {}: testing {}", record_.rounds + 1, counted(pairings.size(), "pair"));
      auto [results, problems] = run_round(context_, remote_, record_, network.rails, pairings);
      std::ranges::move(results, std::back_inserter(record_.results));
      for (auto& problem : problems) {
        if (record_.notes.size() < kMaxTestNotes && !has(record_.notes, problem))
          record_.notes.push_back(std::move(problem));
      }
      ++record_.rounds;
      if (const auto saved = save(); !saved) return saved;
    }
    return {};
  }

  Result<Outcome> finish() {
    const fleet::UsualSpeeds usual = fleet::usual_speeds_of(record_, history_);
    if (!record_.has_network_verdicts) fleet::add_network_verdicts(record_, usual);
    return save()
        .and_then([&] { return return_nodes(); })
        .and_then([&] {
          return update_speeds(context_, [&](fleet::SpeedHistory& speeds) { remember_passes(record_, usual, speeds); });
        })
        .and_then([&] { return end(); });
  }

  Result<Outcome> end() {
    record_.is_over = true;
    return save().map([&] { return outcome_of(record_, history_); });
  }

  // Resumes the node, or drains it for its failure. A node that has another reason by now is left alone.
  Result<> release(const TestedNode& node, bool keeps_out = false) const {
    return context_.scheduler->node(node.name, Context::timeout()).and_then([&](const NodeStatus& status) {
      if (!is_out_for(status, fleet::kTestReason)) return Result<>();
      return keeps_out ? context_.scheduler->drain(node.name, std::string(fleet::kTestFailedReason), Context::timeout())
                       : context_.scheduler->resume(node.name, Context::timeout());
    });
  }

  // A broken tool or a wrong history would otherwise take out every idle node.
  Result<> return_nodes() {
    const auto all = context_.scheduler->all_nodes(Context::timeout());
    if (!all) return failure(all);
    const auto& limits = context_.config.remediation;
    auto allowed =
        std::max<int64_t>(limits.breaker_min_nodes,
                          std::llround(std::floor(limits.breaker_ratio * static_cast<double>(count_gpu_nodes(*all))))) -
        std::ranges::count_if(*all, [](const NodeStatus& node) { return is_out_for(node, fleet::kTestFailedReason); });
    for (TestedNode& node : record_.nodes) {
      if (node.stage == TestStage::Skipped || node.stage == TestStage::Returned) continue;
      const bool has_failed = !node.faults.empty();
      const bool keeps_out = has_failed && node.was_in_service && allowed-- > 0;
      if (const auto released = release(node, keeps_out); !released)
        return failure("{}: {}; run it again with --resume", node.name, released.error());
      if (has_failed && node.was_in_service)
        node.note =
            keeps_out ? "it stays drained" : "it is back in service, because the circuit breaker's limit is reached";
      if (!node.was_in_service && node.is_tested())
        node.note += fmt::format("{}it is still drained, as it was before", node.note.empty() ? "" : "; ");
      node.stage = node.is_tested() ? TestStage::Returned : TestStage::Skipped;
    }
    return {};
  }

  const Context& context_;
  const Remote remote_;
  TestRecord record_;
  const fleet::SpeedHistory history_;
  os::Deadline next_save_ = os::Deadline::in(0);
};

Result<Outcome> plan_only(const Context& context, const TestRecord& record) {
  Outcome outcome{{.headline = "This was a dry run, and changed nothing."}};
  auto& rows = outcome.view.sheet("rows", "Nodes",
                                  {{"node", "Node", fleet::Kind::Node}, {"result", "Result"}, {"note", "Note"}});
  for (const TestedNode& node : record.nodes) {
    const auto status = context.scheduler->node(node.name, Context::timeout());
    if (!status) return failure(status);
    const auto obstacle = obstacle_to(context, *status);
    rows.add({node.name,
              obstacle          ? "would be skipped"
              : node.is_partner ? "would be a partner"
                                : "would be tested",
              obstacle});
  }
  return outcome;
}

// `prepare` checks or replaces the stored record, and `act` then runs under the record's lock.
Result<Outcome> with_test(const Context& context, const std::function<Result<>(TestRecord&)>& prepare,
                          const std::function<Result<Outcome>(TestRun&)>& act) {
  if (const auto safe = context.check_drains_are_safe(); !safe) return failure(safe);
  const auto lock = context.lock_record(kTest);
  if (!lock) return failure(lock);
  auto record = context.load_record(kTest, fleet::decode_test);
  if (!record) return failure(record);
  if (const auto prepared = prepare(*record); !prepared) return failure(prepared);
  if (context.dry_run) return plan_only(context, *record);
  auto history = load_speeds(context);
  if (!history) return failure(history);
  return Remote::open(context.config, context.root).and_then([&](Remote remote) {
    TestRun run(context, std::move(remote), std::move(*record), std::move(*history));
    return act(run);
  });
}

Result<> require_unfinished(const TestRecord& record) {
  return record.nodes.empty() || record.is_over ? failure("no test is unfinished") : Result<>();
}

}  // namespace

Result<Outcome> start_test(const Context& context, const TestRequest& request) {
  const auto prepare = [&](TestRecord& record) -> Result<> {
    if (require_unfinished(record))
      return failure("the last test was cut off; run `gpuward fleet test` with --resume or --abort");
    const auto nodes = context.select(request.nodes);
    if (!nodes) return failure(nodes);
    record = {.started = os::now().wall, .duration_s = request.duration_s};
    for (const NodeStatus& node : *nodes) {
      if (node.has_gpus || request.nodes != "all") record.nodes.push_back({node.name});
    }
    return record.nodes.empty() ? failure("there is no node with GPUs") : add_partners(context, record);
  };
  return with_test(context, prepare, [&](TestRun& run) { return run.run(request); });
}

Result<Outcome> resume_test(const Context& context, const TestRequest& request) {
  return with_test(context, require_unfinished, [&](TestRun& run) { return run.run(request); });
}

Result<Outcome> abort_test(const Context& context) { return with_test(context, require_unfinished, &TestRun::abort); }

Result<Outcome> last_test(const Context& context) {
  return context.load_record(kTest, fleet::decode_test).and_then([&](const TestRecord& record) {
    return load_speeds(context).map([&](const auto& history) { return Outcome{outcome_of(record, history).view}; });
  });
}

}  // namespace gpuward::maintenance
