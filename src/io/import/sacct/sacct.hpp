#pragma once

#include <memory>

#include "analysis/fleet_reports/allocation.hpp"
#include "analysis/fleet_reports/calendar.hpp"
#include "analysis/fleet_reports/view.hpp"
#include "base/tabular/saved_table.hpp"

namespace gpuward::fleet {

// Turns sacct's rows into allocations. It skips steps, and job time that an earlier row or file covered. Not
// thread-safe.
class SacctReader {
 public:
  struct Options {
    Period period;
    std::string by;            // A column that must be there, unless it is the account.
    std::string date_order{};  // "dmy" or "mdy", if the dates do not show it.
    bool skips_bad_rows = false;
  };

  SacctReader(Options options, TakeAllocation take);
  ~SacctReader();

  Result<> read_file(const std::string& path);
  // Starts a table whose rows are passed to `add`. Fails if a required column is missing.
  Result<> begin(const std::string& source, const tabular::Header& header);
  void add(std::span<const std::string_view> cells, size_t line);
  // Fails if there was a bad row, unless those are to be skipped.
  Result<> finish();
  bool has_seen_gpus() const;
  // Adds the row counts and the warnings to `view`.
  void describe(View& view) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpuward::fleet
