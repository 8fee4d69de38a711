#include "agent/outbox.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/node_report.hpp"
#include "os/log.hpp"
#include "os/paths.hpp"
#include "series/codec.hpp"

namespace gpuward::agent {
namespace {

using Kind = link::Record::Kind;

constexpr size_t kMemorySpoolBytes = size_t{8} << 20;
constexpr size_t kMostTimes = 600;
// If the disk hangs, this much waits in memory. The oldest then gives way.
constexpr size_t kMostWaiting = 256;

store::Spool::Entry entry_of(const series::Block& block) {
  int64_t values = 0;
  for (const auto& column : block.columns)
    values += std::ranges::count_if(column.values, [](double value) { return !std::isnan(value); });
  return {Kind::Samples, series::encode(block), values, static_cast<double>(block.times_ms.front()) / 1000};
}

}  // namespace

Outbox::Outbox(Options options) : options_(std::move(options)) {
  try {
    spool_ = open_file();
    bookmark_ = spool_->bookmark();
  } catch (const store::Error& error) {
    fall_back(error);
  }
}

std::shared_ptr<store::Spool> Outbox::open_file() const {
  return std::make_shared<store::Spool>(options_.root / os::paths::kSpool, options_.spool_bytes);
}

void Outbox::fall_back(const std::exception& error) {
  os::log("spooling in memory until its file can be used: {}", error.what());
  retry_file_ = os::Deadline::in(6 * options_.batch_s);
  const std::lock_guard lock(mutex_);
  spool_ = std::make_shared<store::Spool>(":memory:", kMemorySpoolBytes);
}

// Only once memory's events are delivered, so that they stay in order. Its samples move along.
void Outbox::return_to_file() {
  using Lane = store::Spool::Lane;
  if (!retry_file_ || !retry_file_->passed() || !spool()->oldest(Lane::Events, 0).empty()) return;
  retry_file_ = os::Deadline::in(6 * options_.batch_s);
  try {
    std::vector<store::Spool::Entry> waiting;
    for (const auto& record : spool()->oldest(Lane::Samples, SIZE_MAX))
      waiting.push_back(entry_of(series::decode(record.payload).value()));
    auto file = open_file();
    file->add(waiting, bookmark_);
    const std::lock_guard lock(mutex_);
    spool_ = std::move(file);
  } catch (const store::Error&) {
    return;
  }
  retry_file_.reset();
  os::log("spooling on disk again");
}

std::shared_ptr<store::Spool> Outbox::spool() {
  const std::lock_guard lock(mutex_);
  return spool_;
}

void Outbox::seal() {
  if (builder_.times_ms().empty()) return;
  sealed_.push_back(builder_.take());
  if (sealed_.size() > kMostWaiting) sealed_.pop_front();
}

bool Outbox::add_samples(double time, const SampleSet& samples) {
  const int64_t time_ms = std::llround(time * 1000);
  const std::lock_guard lock(mutex_);
  const auto& times = builder_.times_ms();
  if (!times.empty() && (time_ms <= times.back() || times.size() == kMostTimes)) seal();
  builder_.add(time_ms, samples);
  // The span of n samples is one interval short of n intervals.
  const auto count = static_cast<double>(times.size());
  if (count > 1 &&
      static_cast<double>(time_ms - times.front()) * (count + 0.5) / (count - 1) >= options_.batch_s * 1000)
    seal();
  return !sealed_.empty();
}

bool Outbox::add_report(link::NodeReport report) {
  std::string gist = gist_of(report);
  const std::lock_guard lock(mutex_);
  const bool is_news = options_.keeps_events && (!latest_ || gist != gist_);
  if (is_news && changes_.size() == kMostWaiting) changes_.erase(changes_.begin());
  if (is_news) changes_.push_back(report);
  gist_ = std::move(gist);
  latest_ = std::move(report);
  return is_news;
}

bool Outbox::add_parts(const link::NodeParts& parts) {
  const std::lock_guard lock(mutex_);
  if (!options_.keeps_events || (parts.parts == last_parts_ && !parts_due_.passed())) return false;
  if (part_lists_.size() == kMostWaiting) part_lists_.erase(part_lists_.begin());
  part_lists_.push_back(link::encode_parts(parts));
  last_parts_ = parts.parts;
  parts_due_ = os::Deadline::in(kHour);
  return true;
}

bool Outbox::add_fabric(const fabric::NodeFabric& fabric) {
  const std::lock_guard lock(mutex_);
  last_fabric_.time = fabric.time;
  if (!options_.keeps_events || (fabric == last_fabric_ && !fabric_due_.passed())) return false;
  if (fabrics_.size() == kMostWaiting) fabrics_.erase(fabrics_.begin());
  fabrics_.push_back(fabric::encode_fabric(last_fabric_ = fabric));
  fabric_due_ = os::Deadline::in(kHour);
  return true;
}

std::optional<std::string> Outbox::read_actions(const std::string& bookmark,
                                                std::vector<store::Spool::Entry>& entries) const {
  const os::Fd file(open((options_.root / os::paths::kActionLog).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!options_.keeps_events || !file || fstat(file.get(), &status) != 0) return std::nullopt;
  // A log that was rotated is read from its start.
  const std::string identity = fmt::format("{} ", status.st_ino);
  off_t offset = bookmark.starts_with(identity) ? to_number<off_t>(bookmark.substr(identity.size())).value_or(0) : 0;
  if (offset > status.st_size) offset = 0;
  std::string text(static_cast<size_t>(std::min<off_t>(status.st_size - offset, 1 << 20)), '\0');
  text.resize(static_cast<size_t>(std::max<ssize_t>(0, pread(file.get(), text.data(), text.size(), offset))));
  text.resize(text.rfind('\n') + 1);
  for (const auto line : lines(text)) {
    if (line.ends_with('}')) entries.push_back({Kind::Action, std::string(line)});  // Else a crash cut it short.
  }
  return text.empty() ? std::nullopt : std::optional(identity + std::to_string(offset + std::ssize(text)));
}

void Outbox::save(bool everything) {
  return_to_file();
  std::unique_lock lock(mutex_);
  if (everything) seal();
  const auto blocks = std::exchange(sealed_, {});
  const auto reports = std::exchange(changes_, {});
  auto fabrics = std::exchange(fabrics_, {});
  auto part_lists = std::exchange(part_lists_, {});
  is_saving_ = true;
  lock.unlock();

  std::vector<store::Spool::Entry> entries;
  for (const auto& report : reports) entries.push_back({Kind::Report, link::encode_report(report)});
  for (auto& payload : fabrics) entries.push_back({Kind::Fabric, std::move(payload)});
  for (auto& payload : part_lists) entries.push_back({Kind::Parts, std::move(payload)});
  const auto bookmark = read_actions(bookmark_, entries);
  std::ranges::transform(blocks, std::back_inserter(entries), entry_of);
  try {
    if (!entries.empty() || bookmark) spool()->add(entries, bookmark);
  } catch (const store::Error& error) {
    fall_back(error);
    spool()->add(entries, bookmark);
  }
  bookmark_ = bookmark.value_or(bookmark_);

  lock.lock();
  is_saving_ = false;
  if (!blocks.empty()) saved_until_ = static_cast<double>(blocks.back().times_ms.back()) / 1000;
}

std::optional<link::NodeReport> Outbox::current_report() {
  const std::lock_guard lock(mutex_);
  if (!latest_ || !changes_.empty() || is_saving_) return std::nullopt;
  link::NodeReport report = *latest_;
  report.delivered_until = saved_until_;
  return report;
}

}  // namespace gpuward::agent
