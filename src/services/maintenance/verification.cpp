#include "services/maintenance/verification.hpp"

#include "base/os/log.hpp"

namespace gpuward::maintenance {
namespace {

constexpr std::string_view kSpeeds = "speeds";

}  // namespace

Result<fleet::SpeedHistory> load_speeds(const Context& context) {
  return context.load_record(kSpeeds, fleet::decode_speeds);
}

Result<> update_speeds(const Context& context, const std::function<void(fleet::SpeedHistory&)>& change) {
  const auto lock = os::lock_file(context.record_path(kSpeeds) + ".lock", Context::timeout());
  if (!lock) return failure(lock);
  auto history = load_speeds(context);
  if (!history) return failure(history);
  change(*history);
  return context.save_record(kSpeeds, fleet::encode_speeds(*history), fleet::UsualSpeeds(*history, {}).encode());
}

Strings confirm_shortfalls(const fleet::UsualSpeeds& usual, Measurements& measured,
                           const std::function<Measurements()>& measure_again) {
  if (usual.shortfalls(measured).empty()) return {};
  fleet::keep_better(measured, measure_again());
  return usual.shortfalls(measured);
}

std::vector<Result<Answer>> verify_nodes(const Context& context, const Remote& remote, const Strings& nodes,
                                         double timeout_s) {
  const auto history = load_speeds(context);
  if (!history) return {nodes.size(), failure(history)};
  std::vector<Result<Answer>> answers;
  Measurements batch;
  for (const auto& node : nodes) {
    const auto& answer = answers.emplace_back(remote.ask(node, {.step = "verify", .timeout_s = timeout_s}));
    if (answer) batch.insert(batch.end(), answer->measurements.begin(), answer->measurements.end());
  }
  const fleet::UsualSpeeds usual(*history, batch);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!answers[i] || !answers[i]->faults.empty() || answers[i]->measurements.empty()) continue;
    Answer& answer = *answers[i];
    answer.faults = confirm_shortfalls(usual, answer.measurements, [&] {
      return remote.ask(nodes[i], {.step = "measure", .timeout_s = timeout_s}).value_or(Answer{}).measurements;
    });
    if (!usual.ratio_of(answer.measurements.back()))
      answer.summary += "; no other node's speeds are known to compare with";
    if (!answer.faults.empty()) continue;
    const auto kept = update_speeds(context, [&](fleet::SpeedHistory& speeds) {
      for (const auto& measured : answer.measurements) fleet::remember(speeds, nodes[i], measured);
    });
    if (!kept) os::log_warning("cannot keep the speeds of {}: {}", nodes[i], kept.error());
  }
  return answers;
}

}  // namespace gpuward::maintenance
