#include "io/import/traces/traces.hpp"

#include <zlib.h>

#include <filesystem>

#include "base/os/files.hpp"

namespace gpuward::traces {

std::optional<Result<FlightFile>> read_pickle_file(const std::string& path) {
  // zlib reads this much of a plain file straight into the buffer.
  constexpr size_t kBlock = size_t{64} << 10;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path != "-" && os::is_regular_file(path) ? gzopen(path.c_str(), "rbe") : nullptr, gzclose);
  std::string bytes;
  for (int count = file ? 1 : 0; count > 0;) {
    const size_t before = bytes.size();
    bytes.resize(before + kBlock);
    count = gzread(file.get(), bytes.data() + before, kBlock);
    bytes.resize(before + static_cast<size_t>(std::max(count, 0)));
    if (!looks_like_pickle(bytes)) return std::nullopt;
    if (bytes.size() > Document::kMaxBytes)
      return failure("it is larger than the limit of {} MiB", Document::kMaxBytes >> 20);
    // The unpickler adds the digits of numbers.
    std::error_code ignored;
    if (before == 0)
      bytes.reserve(2 * std::min<size_t>(std::filesystem::file_size(path, ignored), Document::kMaxBytes) + kBlock);
  }
  if (bytes.empty()) return std::nullopt;
  return read_pickle(std::move(bytes)).and_then([&](Document document) {
    return read_flight_file(std::move(document), path);
  });
}

Result<> Recordings::add_trace(const tabular::Input& input) {
  if (auto header = has_trace_header(input); !header) return header;
  has_table_ = true;
  // Skipping half of a trace would blame the wrong ranks.
  return read_trace_table(input, rows_, notes_).map_error([](const Error& why) {
    return Error(why, ErrorCode::Inconsistent);
  });
}

Result<Analysed> Recordings::analyse(const diagnosis::Settings& settings, Strings& notes) {
  if (has_table_ && !dumps_.empty()) return failure("give Flight Recorder dumps or traces, not both at once");
  notes.insert(notes.end(), notes_.begin(), notes_.end());
  if (!has_table_) return Analysed{.analysis = diagnosis::analyse_snapshot(dumps_.finish(notes))};
  const auto ranks = rows_.finish(notes);
  if (!ranks) return failure("cannot use the trace: {}", ranks.error());
  return diagnosis::analyse_trace(*ranks, settings);
}

}  // namespace gpuward::traces
