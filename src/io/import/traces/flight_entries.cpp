#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "io/import/traces/flight_recorder.hpp"
#include "model/user_code.hpp"

namespace gpuward::traces {
namespace {

using diagnosis::CallState;
using diagnosis::RecordedCall;

constexpr size_t kFinishedKept = 8;
constexpr size_t kEndedKept = 32;  // One backward pass can leave a failed call for each of its buckets.
constexpr size_t kMaxDimensions = 64;
constexpr size_t kMaxFrames = 256;
constexpr size_t kLongestPath = 1024;
constexpr std::string_view kBatchEnd = "coalesced";

// What the entries show of one process group.
struct Group {
  std::string name;
  bool has_batches = false;        // Of sends and receives.
  bool has_mixed_numbers = false;  // Before PyTorch 2.4, sends and receives take numbers from the collectives.
  // The rest is filled in from the last entry backwards.
  std::optional<int64_t> local_id{};
  bool has_transfers = false;
  bool is_passed = false;  // A later collective has finished.
  std::array<size_t, 2> kept{};
};

// What an entry's `profiling_name` says.
struct Operation {
  Function function = Function::Other;
  int32_t peer = 0;
  std::string name{};  // As in RecordedCall.
  bool is_nccl = false;
  bool is_gloo = false;
  bool ends_batch = false;
};

// A dump has thousands of entries and few of them are kept, so an entry has only what decides that.
struct Entry {
  Value source;
  Group* group;
  const Operation* operation;
  int64_t sequence;
  CallState state;
  int64_t local_id;
  int64_t p2p_sequence;
  bool has_mixed_numbers;
  bool follows_transfers;  // Gloo records no sends or receives, and counts them only in `op_id`.
  bool is_dropped = false;

  bool is_transfer() const { return is_p2p(operation->function); }
};

// The names of the groups in `pg_config`, by `pg_id`, for entries that have no `process_group`.
using NamesById = std::map<std::string_view, std::string>;

// Names a group whose other members cannot be told from the dumps.
std::string private_group(int64_t local_id, int rank) { return fmt::format("{} of rank {}", local_id, rank); }

Function function_of(std::string_view name) {
  if (name == "all_reduce" || name == "all_reduce_barrier") return Function::AllReduce;
  if (name == "all_gather" || name == "_all_gather_base") return Function::AllGather;
  if (name == "reduce_scatter" || name == "_reduce_scatter_base") return Function::ReduceScatter;
  if (name == "broadcast" || name == "_broadcast_oop") return Function::Broadcast;
  if (name == "reduce" || name == "_reduce_oop") return Function::Reduce;
  return name == "send" ? Function::Send : name == "recv" ? Function::Recv : Function::Other;
}

Datatype datatype_of(std::string_view name) {
  // In the order of Datatype.
  constexpr std::array<std::string_view, kDatatypeNames.size()> kNames{
      "Byte", "Char",  "Int",    "UInt32",   "Long",          "UInt64",
      "Half", "Float", "Double", "BFloat16", "Float8_e4m3fn", "Float8_e5m2"};
  const auto* known = std::ranges::find(kNames, name);
  return known == kNames.end() ? Datatype::Unknown : static_cast<Datatype>(known - kNames.begin());
}

// Returns 0 unless there is exactly one tensor.
uint64_t elements_of(const Value& tensors) {
  const Value sizes = tensors.at(0);
  if (tensors.size() != 1 || !sizes.is_list() || sizes.size() > kMaxDimensions) return 0;
  uint64_t count = 1;
  for (size_t i = 0; i < sizes.size(); ++i) count *= static_cast<uint64_t>(sizes.at(i).integer().value_or(0));
  return count;
}

// `title` is like "nccl:all_reduce", "nccl:send 0->3" or "nccl:recv 0<-3".
std::optional<Operation> operation_of(std::string_view title) {
  const std::string_view text = after(title, ":").value_or("");
  if (text.empty()) return std::nullopt;
  std::string_view rest = text;
  Operation operation{.function = function_of(take_word(rest)),
                      .is_nccl = title.starts_with("nccl:"),
                      .is_gloo = title.starts_with("gloo:"),
                      .ends_batch = text == kBatchEnd};
  if (is_p2p(operation.function))
    operation.peer =
        to_number<int32_t>(after(rest, operation.function == Function::Send ? "->" : "<-").value_or("")).value_or(-1);
  if (operation.function == Function::Other) operation.name = text;
  if (text == "all_reduce_barrier") operation.name = diagnosis::kBarrier;
  return operation;
}

RecordedCall call_of(const Entry& entry) {
  const Operation& operation = *entry.operation;
  RecordedCall call{.group = entry.group->name,
                    .sequence = static_cast<uint64_t>(entry.sequence),
                    .shape = {.function = operation.function, .peer = operation.peer},
                    .state = entry.state,
                    .name = operation.name};
  if (operation.function == Function::Other) return call;
  call.shape.datatype = datatype_of(entry.source["input_dtypes"].at(0).text());
  call.shape.count =
      elements_of(entry.source[operation.function == Function::ReduceScatter ? "output_sizes" : "input_sizes"]);
  return call;
}

// Only NCCL has events by which to tell the state. An abort completes those too, and only the watchdog's retiring an
// entry shows that it went well.
CallState state_of(std::string_view state, std::string_view retired, bool is_nccl) {
  if (state == "completed") return retired == "false" ? CallState::Ended : CallState::Finished;
  if (!is_nccl && retired == "true") return CallState::Ended;
  return state == "started" ? CallState::Started : CallState::Scheduled;
}

class EntryReader {
 public:
  EntryReader(NamesById names, int rank) : names_(std::move(names)), rank_(rank) {}

  Result<Entry> read(const Value& entry) {
    find_members(entry);
    const auto member = [&](Member which) { return entry.is_map() ? entry.at(places_[which]) : Value(); };
    const std::string_view title = member(kTitle).text().substr(0, kLongestName);
    auto [operation, is_new] = operations_.try_emplace(title);
    if (is_new) operation->second = operation_of(printable_name(title));
    const auto local_id = member(kLocalId).integer();
    Group* group = group_of(member(kGroup), member(kLocalId).text(), local_id);
    auto sequence = member(kSequence).integer();
    const bool is_old = !sequence;
    if (is_old) sequence = member(kOldSequence).integer();
    const std::string_view state = member(kState).text();
    if (!operation->second) return failure("no profiling_name like nccl:all_reduce");
    if (!group) return failure("no process_group");
    if (sequence.value_or(-1) < 0) return failure("no collective_seq_id");
    if (state != "scheduled" && state != "started" && state != "completed")
      return failure("no state of scheduled, started or completed");
    if (operation->second->peer < 0 && !is_old) return failure("no peer in \"{}\"", printable_name(title));
    return Entry{.source = entry,
                 .group = group,
                 .operation = &*operation->second,
                 .sequence = *sequence,
                 .state = state_of(state, member(kRetired).text(), operation->second->is_nccl),
                 .local_id = local_id.value_or(0),
                 .p2p_sequence = member(kP2pSequence).integer().value_or(0),
                 .has_mixed_numbers = is_old,
                 .follows_transfers = operation->second->is_gloo && member(kOperationId).integer() > sequence};
  }

  Group& group_named(const std::string& name) { return groups_.try_emplace(name, Group{name}).first->second; }
  const std::map<std::string, Group>& groups() const { return groups_; }

 private:
  enum Member : uint8_t {
    kTitle,
    kGroup,
    kLocalId,
    kSequence,
    kOldSequence,
    kP2pSequence,
    kOperationId,
    kState,
    kRetired
  };
  static constexpr std::array<std::string_view, 9> kMemberNames{
      "profiling_name", "process_group", "pg_id",  "collective_seq_id", "seq_id", "p2p_seq_id",
      "op_id",          "state",         "retired"};

  // Both formats store a repeated key once, so entries of one layout have the same keys, by index.
  void find_members(const Value& entry) {
    const auto own = entry.items(), last = last_entry_.items();
    bool is_same =
        own.size() == last.size() && entry.is_map() == last_entry_.is_map() && own.size() <= kMaxComparedItems;
    for (size_t i = 0; is_same && i < own.size(); i += 2) is_same = own[i] == last[i];
    last_entry_ = entry;
    for (size_t i = 0; !is_same && i < places_.size(); ++i) places_[i] = entry.place_of(kMemberNames[i]);
  }

  Group* group_of(const Value& listed, std::string_view id_text, std::optional<int64_t> local_id) {
    if (listed.is_list()) {
      const std::string_view name = listed.at(0).text().substr(0, kLongestName);
      Group*& group = by_listed_name_[name];
      return group ? group : group = &group_named(printable_name(name));
    }
    if (!local_id) return nullptr;
    if (const auto known = names_.find(id_text); known != names_.end()) return &group_named(known->second);
    return &group_named(*local_id == 0 ? "0" : private_group(*local_id, rank_));
  }

  static constexpr size_t kMaxComparedItems = 128;

  const NamesById names_;
  const int rank_;
  Value last_entry_;
  std::array<size_t, kMemberNames.size()> places_{};
  std::map<std::string_view, std::optional<Operation>> operations_;
  std::map<std::string, Group> groups_;
  std::map<std::string_view, Group*> by_listed_name_;
};

bool are_one_batch(const Entry& a, const Entry& b) {
  return a.group == b.group && a.sequence == b.sequence && a.p2p_sequence == b.p2p_sequence;
}

// The calls of a batch stay "scheduled" for ever. They share their numbers with a closing entry that has the true
// state, and which a dump of active entries leaves out once it has completed.
void resolve_batches(std::vector<Entry>& entries, const Value& statuses) {
  std::vector<Entry*> lone;
  for (auto first = entries.begin(); first != entries.end();) {
    auto end = first;
    while (end != entries.end() && are_one_batch(*first, *end) && !end->operation->ends_batch) ++end;
    const std::span calls(first, end);
    const bool is_closed = end != entries.end() && are_one_batch(*first, *end);
    const bool has_p2p = std::ranges::any_of(calls, &Entry::is_transfer);
    const bool has_numbers = first->p2p_sequence > 0 || !has_p2p;
    if (is_closed || (calls.size() > 1 && has_numbers)) {
      for (Entry& each : calls) {
        each.state = is_closed ? end->state : CallState::Finished;
        each.is_dropped = !each.is_transfer() && (is_closed || &each != &calls.back());
      }
      if (is_closed) end->is_dropped = has_p2p;
      if (has_p2p) first->group->has_batches = true;
    } else if (has_p2p && has_numbers) {
      lone.push_back(&*first);
    }
    first = is_closed ? end + 1 : end;
  }
  for (Entry* each : lone) {
    if (!each->group->has_batches) continue;
    const Value status = statuses[each->source["pg_id"].text().substr(0, kLongestName)];
    if (each->p2p_sequence <= status["last_completed_collective"].integer().value_or(-1))
      each->state = CallState::Finished;
  }
}

// Mixed numbers differ from member to member, so such a group's calls show only that the rank waits.
void isolate_mixed_groups(std::vector<Entry>& entries, EntryReader& reader, int rank) {
  static const Operation kSend{.name = std::string(name(Function::Send))},
      kRecv{.name = std::string(name(Function::Recv))};
  for (const Entry& entry : entries) entry.group->has_mixed_numbers |= entry.has_mixed_numbers && entry.is_transfer();
  for (Entry& entry : entries) {
    if (!entry.group->has_mixed_numbers) continue;
    entry.group = &reader.group_named(private_group(entry.local_id, rank));
    if (entry.is_transfer()) entry.operation = entry.operation->function == Function::Send ? &kSend : &kRecv;
  }
}

// Finds the user's line in an entry's frames, of which the innermost comes first.
class LineFinder {
 public:
  std::string where(const Value& frames) {
    Value innermost;
    std::string_view script;
    for (size_t i = 0; i < std::min(frames.size(), kMaxFrames); ++i) {
      const std::string_view file = frames.at(i)["filename"].text();
      const auto [known, is_new] = is_users_.try_emplace(file.data());
      if (is_new) known->second = file.size() <= kLongestPath && is_user_code(file);
      if (!known->second) continue;
      if (script.empty()) innermost = frames.at(i);
      script = file;
    }
    if (script.empty()) return "";
    return fmt::format("{}:{}", printable(short_path(innermost["filename"].text(), script), 2 * kLongestName),
                       innermost["line"].integer().value_or(0));
  }

 private:
  std::unordered_map<const char*, bool> is_users_;  // A document stores a repeated path once.
};

void keep_recent_calls(std::vector<Entry>& entries, FlightDump& dump) {
  LineFinder lines;
  for (Entry& entry : std::views::reverse(entries)) {
    Group& group = *entry.group;
    // A group that is destroyed and made again has the same name, and its numbers start again.
    if (!group.local_id) group.local_id = entry.local_id;
    if (entry.is_dropped || entry.local_id != group.local_id) continue;
    dump.omits_transfers |= entry.follows_transfers;
    group.has_transfers |= entry.is_transfer() || entry.p2p_sequence > 0;
    // A group's collectives run in order. One that was captured in a CUDA graph is never marked as completed.
    if (!entry.is_transfer() && !entry.has_mixed_numbers) {
      if (group.is_passed) entry.state = CallState::Finished;
      group.is_passed = entry.state == CallState::Finished;
    }
    const size_t limit = entry.state == CallState::Finished ? kFinishedKept : kEndedKept;
    if (entry.state >= CallState::Finished && ++group.kept[entry.is_transfer()] > limit) continue;
    dump.recorded.calls.emplace_back(call_of(entry)).where = lines.where(entry.source["frames"]);
  }
  std::ranges::reverse(dump.recorded.calls);
}

}  // namespace

Result<FlightDump> read_dump(const Value& dump, int rank) {
  const Value listed = entries_of(dump);
  const Value configs = dump["pg_config"];
  NamesById names;
  for (size_t i = 0; auto& name : group_names(configs)) {
    if (configs.at(i).is_list()) names[configs.key(i).substr(0, kLongestName)] = std::move(name);
    ++i;
  }
  EntryReader reader(std::move(names), rank);
  std::vector<Entry> entries;
  entries.reserve(listed.size());
  for (size_t i = 0; i < listed.size(); ++i) {
    auto entry = reader.read(listed.at(i));
    if (!entry) return failure("entry {} has {}", i + 1, entry.error());
    entries.push_back(*entry);
  }
  resolve_batches(entries, dump["pg_status"]);
  isolate_mixed_groups(entries, reader, rank);

  FlightDump result{.recorded = {.rank = rank, .node = printable_name(dump["host_name"].text())}};
  keep_recent_calls(entries, result);
  for (const auto& [name, group] : reader.groups()) {
    if (group.local_id) result.local_ids[name] = *group.local_id;
    if (group.has_transfers) result.transfer_groups.insert(name);
  }
  result.statuses = read_statuses(dump, result.local_ids);
  return result;
}

}  // namespace gpuward::traces
