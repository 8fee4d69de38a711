#include "sinks/outlet.hpp"

#include "os/daemon.hpp"
#include "os/files.hpp"

namespace gpuward::sinks {

void Batcher::add(const Record& record) {
  const Signal signal = record.gauges ? Signal::Metrics : Signal::Logs;
  if (signal != batch_.signal || record.stream != batch_.stream) {
    flush();
    batch_.signal = signal;
    batch_.stream = record.stream;
  }
  const size_t before = batch_.bytes.size();
  sink_.append(record, batch_.bytes);
  constexpr size_t kClosing = 2;
  if (limit_ == 0 || before == 0 || batch_.bytes.size() + kClosing <= limit_) return;
  batch_.bytes.resize(before);
  flush();
  sink_.append(record, batch_.bytes);
}

void Batcher::flush() {
  if (batch_.bytes.empty()) return;
  sink_.seal(batch_);
  if (auto result = put_(batch_); result_) result_ = std::move(result);
  batch_.bytes.clear();
}

Result<> Batcher::finish() {
  flush();
  return std::exchange(result_, {});
}

Outlet::Outlet(Settings of_sink, std::unique_ptr<Sink> opened, const std::string& directory, Log log)
    : settings(std::move(of_sink)),
      sink(std::move(opened)),
      backlog(directory, static_cast<size_t>(settings.spool_mib * kMiB)),
      log_(std::move(log)) {}

bool Outlet::deliver(const Backlog::Entry& entry) {
  using enum Delivery::Outcome;
  const auto batch = backlog.read(entry);
  if (!batch && !os::exists(backlog.directory() + "/" + entry.file)) return true;  // It gave way meanwhile.
  const Delivery delivery =
      batch ? sink->deliver(*batch) : Delivery{contains(batch.error(), "short") ? Invalid : Later, batch.error()};
  const char* const kWhat[] = {"", "takes nothing, so its spool grows: ",
                               "refused a batch, which is kept for the next start: ", "dropped a batch: "};
  const std::string problem = kWhat[static_cast<size_t>(delivery.outcome)] + delivery.why;
  if (std::exchange(problem_, problem) != problem && (!problem.empty() || !is_up))
    log_(fmt::format("sink {}: {}", settings.name, problem.empty() ? "takes batches again" : problem));
  is_up = delivery.outcome == Done;
  if (delivery.outcome == Later) {
    delay_ = std::clamp(2 * delay_, 0.5, kMinute);
    const double jittered = delay_ * (0.5 + *to_number<int>(os::random_hex(1), 16) / 512.0);
    not_before_ = os::Deadline::in(std::max(jittered, std::min(delivery.retry_after_s, kHour)));
    return false;
  }
  delay_ = 0;
  if (delivery.outcome == Invalid) backlog.count_dropped();
  if (delivery.outcome == Refused) {
    backlog.set_aside(entry);
    retries_refused_ = false;
  } else {
    backlog.remove(entry);
  }
  return true;
}

std::optional<double> Outlet::drain(double lock_patience_s) {
  if (!not_before_.passed()) return not_before_.remaining();
  if (!os::is_directory(backlog.directory())) return std::nullopt;
  const auto lock = os::lock_file(backlog.directory() + "/lock", os::Deadline::in(lock_patience_s));
  if (!lock) return 1;
  const auto is_refused = [](const Backlog::Entry& entry) { return entry.worth == Backlog::Worth::Refused; };
  for (Strings tried;;) {
    auto entries = backlog.list();
    std::ranges::stable_partition(entries, std::not_fn(is_refused));
    if (!retries_refused_) std::erase_if(entries, is_refused);
    if (entries.empty()) return std::nullopt;
    // A file that cannot be deleted must not be sent again and again.
    if (has(tried, entries[0].file)) return (not_before_ = os::Deadline::in(kHour)).remaining();
    tried = {entries[0].file};
    for (const auto& entry : entries) {
      if ((retries_refused_ || !is_refused(entry)) && !deliver(entry)) return not_before_.remaining();
    }
  }
}

}  // namespace gpuward::sinks
