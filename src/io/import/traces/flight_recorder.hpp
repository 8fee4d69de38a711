#pragma once

#include <memory>

#include "analysis/job_diagnosis/ranks/recorded.hpp"
#include "io/import/traces/document.hpp"

namespace gpuward::traces {

constexpr int kMaxRanks = 1 << 20;

// Reads the rank from a dump's name: nccl_trace_rank_12, optionally followed by .json, .pkl or .gz.
std::optional<int> rank_in_name(std::string_view path);

// PyTorch's counts for one process group, from `pg_status`.
struct GroupStatus {
  int64_t last_enqueued = -1;
  int64_t last_completed = -1;
};

// What one rank's dump holds. The maps are by group name.
struct FlightDump {
  std::string path;
  diagnosis::RecordedRank recorded;          // Its unfinished calls, and the last few others of each group.
  std::map<std::string, int64_t> local_ids;  // `pg_id`: how many groups this rank had joined before.
  std::map<std::string, GroupStatus> statuses;
  std::set<std::string> transfer_groups;  // Those with sends or receives, which `pg_status` counts too.
  bool omits_transfers = false;
};

// One file's dumps, by rank. Files can be read on many threads, and then added in order.
struct FlightFile {
  std::unique_ptr<const Document> document;
  std::map<int, std::pair<Value, FlightDump>> dumps;  // With the value that it was read from.
};
// Takes one rank's dump, or a map or list of them. Fails if one is malformed.
Result<FlightFile> read_flight_file(Document document, const std::string& path);

// Collects the PyTorch Flight Recorder dumps of one job. It is not thread-safe.
class FlightRecords {
 public:
  // After a failure nothing is added. A rank that already has a dump fails with ErrorCode::Inconsistent, since dumps of
  // two jobs or attempts must not be mixed.
  Result<> add(FlightFile file);
  // Takes any file that could not be read. If it is named like the dumps, its rank's dump counts as cut short.
  void add_unreadable(const std::string& path) { unreadable_.push_back(path); }
  bool empty() const { return dumps_.empty(); }
  diagnosis::Snapshot finish(Strings& notes);

 private:
  std::map<int, FlightDump> dumps_;
  std::map<std::string, std::vector<int>> groups_;
  Strings unreadable_;
  size_t members_ = 0;
  size_t calls_ = 0;
};

constexpr size_t kLongestName = 100;

// A group's or a host's name, made safe to show.
inline std::string printable_name(std::string_view text) {
  return printable(text.substr(0, kLongestName), kLongestName);
}

// In PyTorch 2.2, a dump is only the list of its entries.
inline Value entries_of(const Value& dump) { return dump.is_list() ? dump : dump["entries"]; }

// Fails on a malformed entry.
Result<FlightDump> read_dump(const Value& dump, int rank);

// Returns the job-wide name of each group of `pg_config`, in its order.
Strings group_names(const Value& configs);

// Returns the statuses of the groups whose `pg_id` is in `local_ids`, or can be worked out.
std::map<std::string, GroupStatus> read_statuses(const Value& dump, std::map<std::string, int64_t> local_ids);

// Adds the calls that `pg_status` proves, and that a wrapped buffer or a dump of active entries leaves out.
void restore_calls(std::map<int, FlightDump>& dumps);

// Fills in the members of the default group and of any other that no dump lists. `last_rank` is the highest seen.
void infer_members(const std::map<int, FlightDump>& dumps, int last_rank,
                   std::map<std::string, std::vector<int>>& groups, Strings& notes);

}  // namespace gpuward::traces
