#pragma once

#include "collectors/catalogue.hpp"
#include "hub/bookkeeping.hpp"
#include "hub/context.hpp"
#include "sinks/exporter.hpp"

namespace gpuward::hub {

// Runs the Slurm collectors, each on a thread of its own, and gives the sinks their records and the hub's findings.
// Thread-safe.
class Telemetry {
 public:
  explicit Telemetry(Context& context);

  // For /metrics.
  sinks::Families metrics();
  Result<> export_findings();
  Result<> announce_incidents() { return announcer_.announce(context_, exporter_); }

 private:
  struct Latest {
    bool is_success = false;
    double duration_s = 0;
    std::optional<double> succeeded_at;
    double records = 0;
    sinks::Families gauges;
  };

  // Gives the seconds until the next pass.
  double pass(const collectors::Collector& collector);
  Result<> collect(const collectors::Collector& collector, double interval_s, Latest& latest);

  Context& context_;
  sinks::Exporter exporter_;
  Announcer announcer_;
  std::mutex mutex_;
  std::map<std::string_view, Latest> latest_;
  std::list<os::Periodic> threads_;
};

}  // namespace gpuward::hub
