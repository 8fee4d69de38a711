#include "io/import/traces/flight_recorder.hpp"

#include <algorithm>

namespace gpuward::traces {
namespace {

using Groups = std::map<std::string, std::vector<int>>;

constexpr size_t kMaxMembers = size_t{1} << 24;  // Of all groups together.
constexpr size_t kMaxCalls = size_t{1} << 23;
constexpr size_t kBytesOfAGroup = 64;  // What each listed group counts towards Document::kMaxBytes.
// A small pickle can list one large value any number of times.
constexpr const char* kRepeats = "it lists the same values over and over";

// A dump with nothing recorded has no "entries".
bool is_dump(const Value& value) {
  return value["entries"].is_list() || value["pg_config"].is_map() ||
         (value.is_list() && value.at(0)["seq_id"].integer());
}

std::optional<int> as_rank(std::optional<int64_t> number) {
  return number && *number >= 0 && *number < kMaxRanks ? std::optional<int>(*number) : std::nullopt;
}

Result<std::map<int, Value>> dumps_in(Value top, const std::string& path) {
  std::map<int, Value> dumps;
  if (top.is_list() && top.size() == 1 && is_dump(top.at(0))) top = top.at(0);
  if (is_dump(top)) {
    const auto rank = top["rank"].integer() ? as_rank(top["rank"].integer()) : rank_in_name(path);
    if (!rank) return failure("the name of a rank's dump must end in that rank, as nccl_trace_rank_12 does");
    return std::map<int, Value>{{*rank, top}};
  }
  for (size_t i = 0; i < top.size(); ++i) {
    if (!is_dump(top.at(i))) continue;
    const auto rank = top.is_map() ? rank_in_name(top.key(i).substr(0, 4096)) : as_rank(top.at(i)["rank"].integer());
    if (!rank) return failure("dump {} has no rank: key each by its rank, or give it a member \"rank\"", i + 1);
    if (!dumps.emplace(*rank, top.at(i)).second) return failure("it has two dumps of rank {}", *rank);
  }
  if (dumps.empty()) return failure("it holds no Flight Recorder dump, which has \"entries\" and \"pg_config\"");
  return dumps;
}

// PyTorch writes the list as text: "[0, 1]".
std::optional<std::vector<int>> members_of(const Value& ranks) {
  std::vector<int> members;
  const auto add = [&](std::optional<int64_t> number) {
    members.push_back(as_rank(number).value_or(-1));
    return members.back() >= 0;
  };
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (!add(ranks.at(i).integer())) return std::nullopt;
  }
  for (std::string_view text = ranks.text(); !text.empty();) {
    if (contains("[], ", text.substr(0, 1))) {
      text.remove_prefix(1);
    } else if (!add(take_number<int64_t>(text))) {
      return std::nullopt;
    }
  }
  return members;
}

// Returns a file's name without its digits, which is the same for all the dumps of a job.
std::string name_pattern(std::string_view path) {
  std::string name(after_last(path, "/").value_or(path));
  std::erase_if(name, is_digit);
  return name;
}

}  // namespace

std::optional<int> rank_in_name(std::string_view path) {
  for (const std::string_view ending : {".gz", ".json", ".pkl", ".pickle"}) {
    if (lower(path).ends_with(ending)) path.remove_suffix(ending.size());
  }
  // The number in a shell's process substitution is a file descriptor, not a rank.
  if (path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/")) return std::nullopt;
  return as_rank(to_number<int64_t>(path.substr(path.find_last_not_of("0123456789") + 1)));
}

Result<FlightFile> read_flight_file(Document document, const std::string& path) {
  FlightFile file{std::make_unique<const Document>(std::move(document))};
  const auto found = dumps_in({*file.document, file.document->top}, path);
  if (!found) return failure(found);
  size_t visits = 0, bytes = 0;
  for (const auto& [rank, dump] : *found) {
    visits += entries_of(dump).size();
    bytes += (dump["pg_config"].size() + dump["pg_status"].size()) * kBytesOfAGroup;
    if (visits > file.document->nodes.size() || bytes > Document::kMaxBytes) return failure(kRepeats);
    auto read = read_dump(dump, rank);
    if (!read) return failure("rank {}: {}", rank, read.error());
    read->path = path;
    file.dumps[rank] = {dump, std::move(*read)};
  }
  return file;
}

Result<> FlightRecords::add(FlightFile file) {
  std::map<int, FlightDump> dumps;
  Groups groups;
  size_t members = members_, calls = calls_, bytes = 0;
  for (auto& [rank, dump] : file.dumps) {
    if (dumps_.contains(rank))
      return failure(ErrorCode::Inconsistent, "rank {} also has a dump in {}; give one job's dumps", rank,
                     dumps_.at(rank).path);
    const Value configs = dump.first["pg_config"];
    const Strings names = group_names(configs);
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string& name = names[i];
      if (groups_.contains(name) || groups.contains(name)) continue;
      const Value ranks = configs.at(i).is_list() ? configs.at(i) : configs.at(i)["ranks"];
      if ((bytes += ranks.text().size() + ranks.size()) > Document::kMaxBytes) return failure(kRepeats);
      auto listed = members_of(ranks);
      if (!listed) return failure("rank {}: group {} has members that are not ranks below {}", rank, name, kMaxRanks);
      members += listed->size() + 1;
      if (members > kMaxMembers)
        return failure("the groups have more than the limit of {} members in all", kMaxMembers);
      groups[name] = std::move(*listed);
    }
    calls += dump.second.recorded.calls.size();
    if (calls > kMaxCalls)
      return failure("the dumps have more than the limit of {} unfinished calls in all", kMaxCalls);
    dumps[rank] = std::move(dump.second);
  }
  dumps_.merge(dumps);
  groups_.merge(groups);
  members_ = members;
  calls_ = calls;
  return {};
}

diagnosis::Snapshot FlightRecords::finish(Strings& notes) {
  diagnosis::Snapshot snapshot{.groups = std::move(groups_)};
  if (dumps_.empty()) return snapshot;
  int last_rank = dumps_.rbegin()->first;
  const std::string pattern = name_pattern(dumps_.begin()->second.path);
  for (const auto& path : unreadable_) {
    const auto rank = rank_in_name(path);
    if (!rank || dumps_.contains(*rank) || name_pattern(path) != pattern) continue;
    snapshot.cut_short.insert(*rank);
    last_rank = std::max(last_rank, *rank);
  }
  restore_calls(dumps_);
  infer_members(dumps_, last_rank, snapshot.groups, notes);
  for (auto& [rank, dump] : dumps_) {
    snapshot.omits_transfers |= dump.omits_transfers;
    snapshot.ranks.push_back(std::move(dump.recorded));
  }
  return snapshot;
}

}  // namespace gpuward::traces
