#pragma once

#include "analysis/fleet_reports/advice.hpp"
#include "analysis/fleet_reports/allocation.hpp"
#include "analysis/fleet_reports/inventory.hpp"
#include "analysis/fleet_reports/reliability.hpp"
#include "io/sqlite.hpp"
#include "protocol/batch.hpp"

// The tables behind `gpuward fleet`: hardware inventory, GPU allocations, outages and job loads.
namespace gpuward::store {

// Replaces the node's inventory, and records what changed.
void put_parts(Sqlite& sql, const std::string& node, const Parts& parts, double time);
std::vector<fleet::PlacedPart> all_parts(Sqlite& sql);
// Returns each node's GPU driver version.
std::map<std::string, std::string> driver_versions(Sqlite& sql);
// Returns the latest 500 changes, newest first.
std::vector<fleet::PartChange> part_changes(Sqlite& sql);

// Opens and ends the node's GPU allocations to match the report.
void put_assignments(Sqlite& sql, const std::string& node, const protocol::NodeReport& report);
// An allocation that has not ended counts until its node last reported.
void visit_assignments(Sqlite& sql, const fleet::Period& period, const fleet::TakeAllocation& take);

struct Outage {
  std::string node;
  std::string reason{};
  std::string level;  // It is empty for planned work, such as a rollout.
  std::string kind;
  int gpus = 0;
  double started = 0;
  std::optional<double> ended{};
};

// Opens and ends outages, so that exactly the nodes in `open` are out of service.
void sync_outages(Sqlite& sql, const std::vector<Outage>& open, double now);
std::vector<Outage> outages_in(Sqlite& sql, const fleet::Period& period);

void put_job_load(Sqlite& sql, int64_t key, const fleet::JobLoad& load);
// Visits the loads of the jobs that ended in the period.
void visit_job_loads(Sqlite& sql, const fleet::Period& period, const std::function<void(const fleet::JobLoad&)>& visit);

// Returns a lookup of the utilization of the job's run that had last started when an allocation did.
fleet::UtilizationOf utilizations_in(Sqlite& sql, const fleet::Period& period);
// Counts each node's distinct Xids, failed jobs, and jobs in which it was a suspect.
std::map<std::string, fleet::LemonSigns> lemon_signs(Sqlite& sql, const fleet::Period& period);

void expire_accounting(Sqlite& sql, double before);

}  // namespace gpuward::store
