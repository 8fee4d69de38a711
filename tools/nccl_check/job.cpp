#include "tools/nccl_check/job.hpp"

#include <fcntl.h>

#include <csignal>
#include <filesystem>

#include "base/os/paths.hpp"

namespace gpuward::nccl_check {
namespace {

namespace fs = std::filesystem;

constexpr double kScanS = 0.1;
constexpr double kReportS = 1;
constexpr const char* kJob = "1";
// Sooner than a site would want, since the scenarios' steps are short.
const diagnosis::Settings kSettings{.stall_s = 2, .slow_s = 10};

// A root with the real /proc, and the job's directory.
std::string make_scratch() {
  std::string path = fs::temp_directory_path() / "gpuward-nccl-check.XXXXXX";
  if (!mkdtemp(path.data())) throw std::runtime_error(fmt::format("cannot create {}: {}", path, os::last_error()));
  fs::create_directory_symlink("/proc", path + "/proc");
  fs::create_directories(fmt::format("{}{}/{}", path, os::paths::kNcclJobs, kJob));
  return path;
}

}  // namespace

Job::Job(JobSpec spec)
    : spec_(std::move(spec)),
      deadline_(os::Deadline::in(spec_.limit_s)),
      scratch_(make_scratch()),
      scanner_(os::Root(scratch_), static_cast<size_t>(spec_.size), [](int) { return kJob; }),
      watch_(kSettings) {
  fs::create_directories(spec_.results);
  for (int rank = 0; rank < spec_.size; ++rank) start(rank);
}

Job::~Job() {
  for (auto& rank : ranks_) rank.signal(SIGKILL);
  for (auto& rank : ranks_) rank.wait(os::Deadline::in(30));
  std::error_code ignored;
  fs::remove_all(scratch_, ignored);
}

std::string Job::file_of(int rank, std::string_view ending) const {
  return fmt::format("{}/rank{}.{}", spec_.results, rank, ending);
}

void Job::start(int rank) {
  const std::string ours = os::install_prefix() + "/lib/libnccl-profiler-gpuward.so";
  // By name, because NCCL 2.27.3 takes no path.
  const std::string plugin = spec_.profiler == Profiler::None   ? "none"
                             : spec_.profiler == Profiler::Ours ? "libnccl-profiler-gpuward.so"
                                                                : "libnccl-recorder.so";
  std::string libraries = fmt::format("{0}/lib:{0}/bin", os::install_prefix());
  if (const std::string more = os::environment_variable("LD_LIBRARY_PATH"); !more.empty()) libraries += ":" + more;
  const os::Command command{
      {os::install_prefix() + "/bin/gpuward-nccl-rank", spec_.nccl, spec_.scenario, std::to_string(rank),
       std::to_string(spec_.size), scratch_},
      {fmt::format("RANK={}", rank), fmt::format("NCCL_HOSTID=r{}", rank), "NCCL_SOCKET_IFNAME=lo", "NCCL_NET=Socket",
       "NCCL_IB_DISABLE=1", "NCCL_NVLS_ENABLE=0", "NCCL_MAX_CTAS=4", "NCCL_RAS_ENABLE=0", "NCCL_DEBUG=INFO",
       "NCCL_PROFILER_PLUGIN=" + plugin, "LD_LIBRARY_PATH=" + libraries, "GPUWARD_RECORD_PLUGIN=" + ours,
       "GPUWARD_RECORD_FILE=" + file_of(rank, "callbacks"), "GPUWARD_NCCL_MODE=" + spec_.mode,
       fmt::format("GPUWARD_RECORD_FORCE_TIMING={:d}", spec_.forces_timing), "GPUWARD_NCCL_FALLBACK=0",
       fmt::format("GPUWARD_NCCL_DIR={}{}/{}", scratch_, os::paths::kNcclJobs, kJob)}};
  fs::remove(file_of(rank, "callbacks"));
  const os::Fd output(open(file_of(rank, "out").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644));
  auto child = os::Child::start(command, {.output = output.get(), .error = output.get()});
  if (!child) throw std::runtime_error(child.error());
  ranks_.push_back(std::move(*child));
}

void Job::scan() {
  const auto found = scanner_.scan();
  if (!found.problems.empty()) throw std::runtime_error(found.problems[0].why);
  const double now = os::uptime();
  for (const auto& [job, reading] : found.processes) {
    Seen& seen = seen_[reading.id.rank.value_or(-1)];
    if (seen.last.id.key != 0 && seen.last.id.key != reading.id.key) throw std::runtime_error("a rank has two files");
    seen.last = reading;
    seen.finished.insert(seen.finished.end(), reading.finished.begin(), reading.finished.end());
    seen.tally.add(reading, now);
  }
  for (auto& [rank, seen] : seen_) watch_.ingest(fmt::format("r{}", rank), {seen.tally.take_report()}, kReportS, now);
}

void Job::watch_until(std::string_view awaited, const std::function<bool()>& condition) {
  for (scan(); !condition(); scan()) {
    for (int rank = 0; rank < size(); ++rank) {
      for (const auto& error : said(rank, "error")) throw std::runtime_error(fmt::format("rank {}: {}", rank, error));
    }
    if (deadline_.passed())
      throw std::runtime_error(
          fmt::format("no {} in {} s; gpuward saw {}", awaited, spec_.limit_s, describe(analysis())));
    os::sleep_for(kScanS);
  }
  scan();
}

void Job::watch_for(double seconds) {
  watch_until("end", [until = os::Deadline::in(seconds)] { return until.passed(); });
}

std::string Job::output(int rank) const { return os::read_file(file_of(rank, "out")).value_or(""); }

Strings Job::said(int rank, std::string_view word) const {
  const std::string text = output(rank);
  Strings rests;
  for (auto line : lines(text)) {
    if (take(line, "said ") && take(line, word)) rests.emplace_back(trim(line));
  }
  return rests;
}

CallbackLog Job::callbacks(int rank) const {
  return read_callback_log(os::read_file(file_of(rank, "callbacks")).value_or(""));
}

std::string describe(const diagnosis::Analysis& analysis) {
  const auto who = [](const std::vector<diagnosis::RankRef>& ranks) {
    Strings numbers;
    for (const auto& each : ranks) numbers.push_back(std::to_string(each.rank));
    return ranks.empty() ? "no rank" : "rank " + join(numbers, ", ");
  };
  Strings parts;
  if (analysis.stall) {
    for (const auto& root : analysis.stall->roots) parts.push_back(fmt::format("{} {}", who(root.ranks), root.detail));
    if (parts.empty()) parts.emplace_back("a stall that names no rank");
  }
  if (const auto& mismatch = analysis.silent_mismatch)
    parts.push_back(fmt::format("{} {}, and the job went on", who(mismatch->ranks), mismatch->detail));
  for (const auto& slowness : analysis.slowness)
    parts.push_back(fmt::format("steps {:.0f}% longer for {}", slowness.slowdown * 100, who(slowness.ranks)));
  return parts.empty() ? "nothing wrong" : join(parts, "; ");
}

}  // namespace gpuward::nccl_check
