#pragma once

#include "analysis/job_diagnosis/ranks/recorded.hpp"
#include "base/tabular/input.hpp"
#include "io/import/traces/flight_recorder.hpp"
#include "io/import/traces/trace_rows.hpp"

namespace gpuward::traces {

using Analysed = diagnosis::TraceAnalysis;  // Dumps give no `waits`.

// Returns nothing if the file, gzipped or not, is not a pickle.
std::optional<Result<FlightFile>> read_pickle_file(const std::string& path);

// Collects one job's PyTorch Flight Recorder dumps (JSON or pickle) or CSV traces; a mix is an error. A failure with
// ErrorCode::Inconsistent means that the answer would be wrong without that file, so it must not be skipped.
class Recordings {
 public:
  Result<> add_dumps(Result<FlightFile> file) { return file ? dumps_.add(std::move(*file)) : failure(file); }
  Result<> add_trace(const tabular::Input& input);
  // Takes a file that was skipped, which may be a dump that was cut short.
  void add_unreadable(const std::string& path) { dumps_.add_unreadable(path); }

  bool empty() const { return !has_table_ && dumps_.empty(); }
  Result<Analysed> analyse(const diagnosis::Settings& settings, Strings& notes);

 private:
  FlightRecords dumps_;
  TraceRows rows_;
  bool has_table_ = false;
  Strings notes_;
};

}  // namespace gpuward::traces
