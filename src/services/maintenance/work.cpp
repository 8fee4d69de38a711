#include <fcntl.h>

#include "base/os/paths.hpp"
#include "model/json.hpp"
#include "services/maintenance/burn_in.hpp"
#include "services/maintenance/pair_work.hpp"
#include "services/node_monitor/inventory.hpp"
#include "services/remediation/action_log.hpp"
#include "sources/gpu/nvidia/release.hpp"

namespace gpuward::maintenance {

// The node's own record of its latest update, for a rollout that lost its connection or crashed.
struct UpdateRecord {
  std::string id;
  std::string boot_id;
  bool has_ended = false;
  std::string fault{};
};

void json_fields(UpdateRecord& u, auto&& field) {
  field("id", u.id);
  field("boot_id", u.boot_id);
  field("ended", u.has_ended);
  field("fault", u.fault);
}

namespace {

constexpr int kUpdateVersion = 1;

node::Observation observe_parts(node::Monitor& monitor) {
  const node::Request request{.checks = {"gpu", "fabric"}, .deadline = os::Deadline::in(30)};
  monitor.sources().refresh(request.checks, Depth::Full, request.deadline);
  return monitor.judge_latest(request).observed;
}

// Its output goes to a file, so that it outlives a broken connection.
Result<> run_update(const Order& order, const os::Root& root) {
  const auto program = order.command.empty() ? std::nullopt : os::find_program(order.command[0]);
  if (!program) return failure("cannot find the command {}", join(order.command, " "));
  const auto deadline = os::Deadline::in(order.timeout_s);
  const auto release = gpu::DriverRelease::obtain(root, deadline.at_most(kMinute));
  if (!release) return failure(release);
  const std::string log_path = root / os::paths::kUpdateLog;
  const os::Fd log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  os::Command command{order.command};
  command.argv[0] = *program;
  auto child = os::Child::start(command, {.output = log.get(), .error = log.get()});
  if (!child) return failure(child);
  const auto code = child->wait(deadline);
  if (code == 0) return {};
  const std::string output = os::read_file(log_path).value_or("");
  const auto printed = lines(output);
  return failure(
      "the command {}{}; see {} on the node",
      code ? fmt::format("exited with {}", *code) : "was killed at its timeout of " + duration_text(order.timeout_s),
      printed.empty() ? "" : ": " + printable(printed.back(), 200), os::paths::kUpdateLog);
}

class Work {
 public:
  Work(const Order& order, const NodeConfig& config, const os::Root& root)
      : order_(order), config_(config), root_(root), boot_id_(kernel_log::read_boot_id(root).value_or("")) {}

  Answer answer() {
    Answer answer{boot_id_};
    const auto done = act(answer);
    if (!done) answer.faults.push_back(done.error());
    return answer;
  }

 private:
  Result<> act(Answer& answer) {
    if (order_.step == "look") {
      node::Monitor monitor(config_, root_, false);
      const auto parts = node::parts_of(observe_parts(monitor));
      if (!parts) answer.gaps.emplace_back("its GPUs or NICs cannot be read");
      answer.parts = parts.value_or(Parts{});
      return {};
    }
    if (order_.step == "survey") {
      node::Monitor monitor(config_, root_, false);
      survey(monitor, answer);
      return {};
    }
    const auto lock = os::lock_file(root_ / os::paths::kWorkLock, os::Deadline::in(order_.timeout_s));
    if (!lock) return failure(lock);
    if (order_.step == "update") return update();
    if (order_.step == "reboot") return order_.boot_id == boot_id_ ? reboot() : Result<>();

    node::Monitor monitor(config_, root_, true);
    if (order_.step == "serve") return serve_transfers(order_, monitor);
    if (order_.step == "transfer") return make_transfers(order_, monitor, answer);
    if (order_.step == "all-reduce") return reduce_with_peer(order_, monitor, answer);
    const auto checked = run_checks(monitor);
    if (!checked) return failure(checked);
    const Proof& proof = *checked;
    answer = {boot_id_, {}, proof.faults, proof.gaps, proof.summary, proof.measurements, proof.peak_celsius};
    answer.parts = node::parts_of(observe_parts(monitor)).value_or(Parts{});
    (void)log(order_.step, proof.faults.empty() && proof.gaps.empty()
                               ? "no fault found: " + proof.summary
                               : join(proof.faults.empty() ? proof.gaps : proof.faults, "; "));
    return {};
  }

  Result<Proof> run_checks(node::Monitor& monitor) const {
    if (order_.step == "verify") return run_deep_checks(monitor);
    if (order_.step == "diag") return diagnose(monitor);
    if (order_.step == "burn-in") return burn_in(monitor, order_.duration_s);
    if (order_.step == "measure" || order_.step == "measure-all")
      return measure_speeds(monitor, order_.step == "measure-all");
    return failure("this node's gpuward does not know the step \"{}\"", printable(order_.step, 40));
  }

  Proof diagnose(node::Monitor& monitor) const {
    const Assessment assessment = monitor.assess({.checks = {"gpu", "dcgm"},
                                                  .deadline = os::Deadline::in(order_.timeout_s),
                                                  .dcgm_level = order_.level,
                                                  .is_out_of_service = true});
    Proof proof = prove(assessment);
    const CheckResult& dcgm = *std::ranges::find(assessment.checks, "dcgm", &CheckResult::name);
    proof.summary = dcgm.summary;
    if (proof.gaps.empty() && !dcgm.ran) proof.gaps.push_back(dcgm.summary);
    return proof;
  }

  // The scheduler has printed that the node is empty, but someone may have started work by hand.
  Result<> require_idle() {
    node::Monitor monitor(config_, root_, false);
    const Strings users = gpu_users(observe_parts(monitor), config_, root_);
    return users.empty() ? Result<>() : failure("a GPU is in use by {}", join(users, ", "));
  }

  Result<> update() {
    const std::string path = root_ / os::paths::kUpdateRecord;
    const auto last = decode_versioned(os::read_file(path).value_or(""), kUpdateVersion,
                                       [](const Json& json) { return json.at("update").get<UpdateRecord>(); });
    // A command that reboots the node never sees its own end. The checks will tell whether it worked.
    if (last && last->id == order_.id && (last->has_ended || last->boot_id != boot_id_))
      return last->fault.empty() ? Result<>() : tl::unexpected(last->fault);
    const auto save = [&](const UpdateRecord& record) {
      return os::replace_file(path, dump({{"version", kUpdateVersion}, {"update", record}}) + "\n", 0600,
                              os::Durability::Synced);
    };
    auto result = require_idle()
                      .and_then([&] { return log("update-intent", "running " + join(order_.command, " ")); })
                      .and_then([&] { return save({order_.id, boot_id_}); })
                      .and_then([&] { return run_update(order_, root_); });
    (void)save({order_.id, boot_id_, true, result ? "" : result.error()});
    (void)log("update", result ? "ran " + join(order_.command, " ") : result.error());
    return result;
  }

  Result<> reboot() {
    return require_idle().and_then([&] { return log("reboot", "rebooting for a rollout"); }).and_then([&] {
      return checks::Context{root_, os::Deadline::in(kMinute)}.output_of(config_.repair.reboot_command).map([](auto&&) {
      });
    });
  }

  Result<> log(const std::string& action, const std::string& summary) const {
    return remediation::append_to_action_log(root_, node::Monitor(config_, root_, false).node_name(), "fleet",
                                             {action, summary});
  }

  const Order& order_;
  const NodeConfig& config_;
  const os::Root& root_;
  const std::string boot_id_;
};

}  // namespace

Answer carry_out(const Order& order, const NodeConfig& config, const os::Root& root) {
  return Work(order, config, root).answer();
}

}  // namespace gpuward::maintenance
