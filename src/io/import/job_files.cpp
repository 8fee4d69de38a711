#include "io/import/job_files.hpp"

#include <map>
#include <set>

#include "analysis/job_diagnosis/explanation/stack_history.hpp"
#include "analysis/job_diagnosis/job_log/first_failure.hpp"
#include "analysis/job_diagnosis/ranks/ras.hpp"
#include "base/os/files.hpp"
#include "base/os/in_order.hpp"
#include "base/os/progress.hpp"
#include "io/import/telemetry/table.hpp"
#include "io/import/traces/traces.hpp"
#include "sources/job_log/scanner.hpp"
#include "sources/nccl/ras.hpp"
#include "sources/stacks/saved_dump.hpp"

namespace gpuward::importer {
namespace {

constexpr size_t kMaxFileNotes = 10;
// torchrun's files are at RUN/attempt_N/RANK/stderr.log, and often below a folder for each node.
constexpr int kMaxFolderDepth = 4;

enum class Origin : uint8_t { Named, Folder };

bool has_log_name(const std::string& path) {
  return matches_any(Strings{"*.out", "*.err", "*.log", "*.out.gz", "*.err.gz", "*.log.gz", "*.stdout", "*.stderr"},
                     path);
}

// Programs and notes quote errors that never happened.
bool has_source_name(const std::string& path) {
  return matches_any(Strings{"*.py", "*.sh", "*.sbatch", "*.slurm", "*.md", "*.ipynb", "*.yaml", "*.yml", "*.toml",
                             "*.tsv", "*.csv", "*.json", "*.cpp", "*.cu"},
                     path);
}

// Returns the id in a name of Slurm's default form, such as slurm-4812.out or slurm-4812_3.out.
std::optional<std::string_view> slurm_job_of(std::string_view path) {
  std::string_view name = after_last(path, "/").value_or(path);
  if (!take(name, "slurm-")) return std::nullopt;
  const std::string_view id = name.substr(0, name.find_first_not_of("0123456789_"));
  return id.empty() ? std::nullopt : std::optional(id);
}

std::string without_digits(std::string path) {
  std::erase_if(path, is_digit);
  return path;
}

struct Refusal {
  std::string path;
  Origin origin;
  std::string why;
};

class JobFileReader {
 public:
  Result<> read_paths(std::span<const std::string> paths) {
    while (!paths.empty()) {
      const auto files = static_cast<size_t>(std::ranges::find_if(paths, os::is_directory) - paths.begin());
      if (auto read = files == 0 ? read_folder(paths[0], 0) : read_files(paths.first(files), Origin::Named); !read)
        return read;
      paths = paths.subspan(std::max<size_t>(files, 1));
    }
    return {};
  }

  Result<JobFiles> analyse(const diagnosis::Settings& settings) {
    if (const auto settled = settle_refusals(); !settled) return failure(settled);
    if (files_used_ == 0)
      return failure("found no job output, stack, dump or trace{}", skipped_.empty() ? "" : "; " + skipped_.front());
    JobFiles found;
    Strings notes;
    for (const auto& why : skipped_) notes.push_back(fmt::format("Skipped a file: {}.", why));
    if (const size_t count = notes.size(); count > kMaxFileNotes) {
      notes.resize(kMaxFileNotes);
      notes.push_back(fmt::format("And {} more like these.", count - kMaxFileNotes));
    }
    if (!recordings_.empty()) {
      auto analysed = recordings_.analyse(settings, notes);
      if (!analysed) return failure(analysed);
      found = {.analysis = std::move(analysed->analysis), .waits = std::move(analysed->waits)};
    }
    if (!ras_.empty() && why::blamed_ranks(found.analysis.stall).empty()) {
      diagnosis::Analysis from_ras = diagnosis::analyse_ras(ras_);
      if (recordings_.empty() || !why::blamed_ranks(from_ras.stall).empty()) found.analysis = std::move(from_ras);
    }
    found.analysis.notes.insert(found.analysis.notes.end(), notes.begin(), notes.end());
    if (!samples_.empty()) {
      found.inspected.stacks = why::summarise_sampling({.samples = std::move(samples_)}, nullptr, {},
                                                       why::blamed_ranks(found.analysis.stall));
    }
    if (logs_.empty()) return found;
    return read_logs().map([&](why::OutputSummary output) {
      found.inspected.output = std::move(output);
      return std::move(found);
    });
  }

 private:
  Result<> read_folder(const std::string& folder, int depth) {
    const auto names = os::list_directory(folder);
    if (!names) return depth == 0 ? failure(names) : Result<>();
    const size_t used_before = files_used_;
    Strings files, below;
    for (const auto& name : *names) {
      const std::string path = fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
      if (name.starts_with('.')) continue;
      if (os::is_regular_file(path)) {
        files.push_back(path);
      } else if (os::is_directory(path) && !os::link_name(path)) {
        below.push_back(path);
      }
    }
    if (auto read = read_files(files, Origin::Folder); !read) return read;
    if (files_used_ > used_before || depth == kMaxFolderDepth) return {};
    for (const auto& path : below) {
      if (auto read = read_folder(path, depth + 1); !read) return read;
    }
    return {};
  }

  // Pickles are most of the work, so they are read on all cores.
  Result<> read_files(std::span<const std::string> paths, Origin origin) {
    const size_t width = std::clamp(2 * std::thread::hardware_concurrency(), 2U, 64U);
    return os::make_ahead(
        paths.size(), width, [&](size_t i) { return traces::read_pickle_file(paths[i]); },
        [&](size_t i, std::optional<Result<traces::FlightFile>> pickle) {
          os::note_progress(i, paths.size(), "files");
          return settle(paths[i], origin,
                        pickle ? recordings_.add_dumps(std::move(*pickle)) : add_file(paths[i], origin));
        });
  }

  Result<> settle(const std::string& path, Origin origin, const Result<>& read) {
    if (read) {
      ++files_used_;
      return read;
    }
    const std::string why =
        failed_with(read, ErrorCode::Unreadable)
            ? read.error().message()
            : fmt::format("cannot read {}: {}", path == "-" ? "standard input" : path, read.error());
    if ((origin == Origin::Named && !plain_texts_.contains(path)) || failed_with(read, ErrorCode::Inconsistent))
      return tl::unexpected(why);
    refusals_.push_back({.path = path, .origin = origin, .why = why});
    return {};
  }

  // A rank may print nothing, or nothing known, so plain text beside a job's output is a part of it.
  Result<> settle_refusals() {
    std::set<std::string> log_names;
    for (const auto& log : logs_) log_names.insert(without_digits(std::string(log.name())));
    // Beside dumps, an empty file may be a dump that was never written.
    const bool has_only_logs = !logs_.empty() && recordings_.empty();
    for (const auto& [path, origin, why] : refusals_) {
      auto text = plain_texts_.extract(path);
      if (text && (log_names.contains(without_digits(path)) || (origin == Origin::Named && has_only_logs))) {
        logs_.push_back(std::move(text.mapped()));
        continue;
      }
      if (origin == Origin::Named) return tl::unexpected(why);
      skipped_.push_back(printable(why, 1000));
      recordings_.add_unreadable(path);
    }
    return {};
  }

  Result<> add_file(const std::string& path, Origin origin) {
    auto input = tabular::Input::open(path);
    auto text = input ? input->read() : failure(input);
    if (!text) return failure(text);
    text->refill();
    const std::string_view start = text->unread();
    if (stacks::looks_like_dump(start)) return add_stacks(*input, path);
    if (ras::looks_like_ras(start)) return add_ras(*input);
    const bool may_be_log =
        has_log_name(path) || (job_log::looks_like_job_output(start) &&
                               !(origin == Origin::Folder ? has_source_name(path) : path.ends_with(".json")));
    const bool is_plain = !looks_like_json(start) && start.find('\0') == start.npos && !has_source_name(path);
    const Result<> recorded =
        looks_like_json(start)
            ? recordings_.add_dumps(traces::read_json(*text).and_then(
                  [&](traces::Document document) { return read_flight_file(std::move(document), path); }))
            : recordings_.add_trace(*input);
    if (recorded || failed_with(recorded, ErrorCode::Inconsistent)) return recorded;
    if (may_be_log) {
      logs_.push_back(std::move(*input));
      return {};
    }
    if (is_plain) plain_texts_.emplace(path, std::move(*input));
    return recorded;
  }

  Result<> add_stacks(const tabular::Input& input, const std::string& path) {
    return os::read_text(input.path(), stacks::kMaxDumpBytes)
        .and_then([&](const std::string& text) { return stacks::parse_dump(text, path); })
        .map_error([](const Error& why) { return Error(why, ErrorCode::Unreadable); })
        .map([&](std::vector<stacks::Sample> more) { std::ranges::move(more, std::back_inserter(samples_)); });
  }

  Result<> add_ras(const tabular::Input& input) {
    return os::read_text(input.path(), ras::kMaxFileBytes).and_then(ras::parse).map([&](std::vector<ras::Report> more) {
      std::ranges::move(more, std::back_inserter(ras_));
    });
  }

  Result<why::OutputSummary> read_logs() const {
    Strings paths;
    std::set<std::string_view> jobs;
    for (const auto& log : logs_) {
      paths.push_back(log.path());
      if (const auto job = slurm_job_of(log.name())) jobs.insert(*job);
    }
    if (jobs.size() > 1)
      return failure("these are the outputs of several jobs, such as {} and {}; name the files of one", *jobs.begin(),
                     *jobs.rbegin());
    return job_log::scan_files(paths).map([](const job_log::Evidence& evidence) {
      return why::OutputSummary{.outcome = job_log::find_first_failure(evidence), .is_final = true};
    });
  }

  traces::Recordings recordings_;
  std::vector<stacks::Sample> samples_;
  std::vector<ras::Report> ras_;
  std::vector<tabular::Input> logs_;
  std::map<std::string, tabular::Input> plain_texts_;  // Those that nothing recognised, by path.
  std::vector<Refusal> refusals_;
  size_t files_used_ = 0;
  Strings skipped_;
};

}  // namespace

Result<JobFiles> analyse_files(const Strings& paths, const diagnosis::Settings& settings) {
  JobFileReader reader;
  return reader.read_paths(paths).and_then([&] { return reader.analyse(settings); });
}

}  // namespace gpuward::importer
