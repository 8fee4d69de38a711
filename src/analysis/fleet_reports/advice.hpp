#pragma once

#include "analysis/fleet_reports/calendar.hpp"
#include "analysis/fleet_reports/settings.hpp"
#include "analysis/fleet_reports/view.hpp"
#include "analysis/report_card/card.hpp"

namespace gpuward::fleet {

// A finished job and its card's summary. The hub keeps only the members that advice needs.
struct JobLoad {
  JobRecord job;
  report::Summary summary;
};

struct MigProfile {
  std::string name;
  int compute;  // Compute slices, out of 7.
  int memory;   // Memory slices, out of 8.
  double usable_gib;
};

// Returns the smallest MIG profile that would have held the job, if one is smaller than the whole GPU.
std::optional<MigProfile> right_size(const report::Summary& summary);

// Finds the possible savings among jobs, in memory that does not grow with their number. Not thread-safe.
class Advisor {
 public:
  Advisor(CostSettings cost, PowerSettings power) : cost_(std::move(cost)), power_(std::move(power)) {}

  void add(const JobLoad& load);
  View view(const Period& period) const;

  struct Amounts {
    std::optional<double> money, gpu_hours, kwh;

    auto operator<=>(const Amounts&) const = default;
  };
  struct Saving {
    std::string_view kind;
    Amounts amounts;
    std::string change{}, evidence{}, job{}, account{};
  };

 private:
  const CostSettings cost_;
  const PowerSettings power_;
  size_t jobs_ = 0;
  std::vector<Saving> largest_;                                     // The largest first.
  std::map<std::string_view, std::pair<int64_t, Amounts>> totals_;  // The count and the sum, by kind.
};

}  // namespace gpuward::fleet
