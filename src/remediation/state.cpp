#include "remediation/state.hpp"

#include "core/json.hpp"
#include "os/paths.hpp"

namespace gpuward::remediation {

void json_fields(Fault& fault, auto&& field) {
  field("finding", fault.finding);
  field("seen_uptime_s", fault.seen);
  field("energy_j", fault.energy);
  field("symptoms", fault.symptoms);
  field("watched_uptime_s", fault.watched);
}

void json_fields(Cause& cause, auto&& field) {
  field("finding", cause.finding);
  field("found_uptime_s", cause.found);
  field("rebooted", cause.rebooted);
}

void json_fields(Drain& drain, auto&& field) {
  field("reason", drain.reason);
  field("causes", drain.causes);
  field("confirmed", drain.confirmed);
  field("hook_failed", drain.hook_failed);
  field("held", drain.held);
  field("bundled", drain.is_bundled);
  field("repairs", drain.repairs);
  field("repaired_at", drain.repaired_at);
}

void json_fields(PastDrain& past, auto&& field) {
  field("time_s", past.time);
  field("finding", past.finding_id);
  field("gpu", past.gpu);
}

void json_fields(Mark& mark, auto&& field) {
  field("kind", mark.kind);
  field("finding", mark.finding_id);
  field("check", mark.check);
  field("recurrences", mark.recurrences);
}

void json_fields(NodeState& state, auto&& field) {
  field("boot_id", state.boot_id);
  field("next_record", state.next_record);
  field("slurm_name", state.slurm_name);
  field("gpus", state.gpus);
  field("faults", state.faults);
  field("drain", state.drain);
  field("marks", state.marks);
  field("history", state.history);
  field("breaker_retry_uptime_s", state.breaker_retry_at);
}

namespace {
constexpr int kFormatVersion = 1;
}

std::string encode_state(const NodeState& state) {
  Json json{{"version", kFormatVersion}};
  json.update(Json(state));
  return dump(json, 1) + "\n";
}

Result<NodeState> decode_state(const std::string& text) {
  return decode_versioned(text, kFormatVersion, [](const Json& json) { return json.get<NodeState>(); });
}

StateFile::Options state_file_options(const os::Root& root, bool writable) {
  return {root / os::paths::kState,
          root / os::paths::kStateLock,
          0644,
          os::Durability::Synced,
          writable,
          encode_state,
          decode_state};
}

}  // namespace gpuward::remediation
