#pragma once

#include "io/series_store/series_source.hpp"
#include "services/cluster_state/disk_budget.hpp"
#include "services/cluster_state/fabric_registry.hpp"
#include "services/cluster_state/node_registry.hpp"
#include "services/cluster_state/rack_watch.hpp"
#include "services/config/hub_config.hpp"
#include "sources/scheduler/scheduler.hpp"

namespace gpuward::hub {

// The state that all of the hub's services share. Every member is constant after construction, or thread-safe.
struct Context {
  // Opens and migrates the database. Throws DatabaseError if that fails.
  Context(HubConfig settings, const os::Root& under);

  // The cluster's time, which is not the hub's own if its clock is wrong.
  double now() const { return clock.time_at(os::now()); }
  bool has_remote_store() const { return !config.store.query_url.empty(); }
  // Samples that have reached their store by now can be read back up to this time.
  double settled_until(double now) const { return has_remote_store() ? now - config.store.settle_s : now; }
  // Reads each query from the first source that has samples, so that a site can change stores without losing cards.
  Result<> read_series(std::span<const store::SeriesQuery> queries, const store::SeriesSource::Visit& visit) const;

  const double started = os::uptime();
  const HubConfig config;
  const os::Root root;
  const std::string database_path;
  store::Database database;
  DiskBudget disk;
  mutable ClusterClock clock;
  NodeRegistry nodes;
  FabricRegistry fabric;
  const std::optional<slurm::Client> slurm;  // Without Slurm, jobs come from the agents' reports.
  const scheduler::Handle scheduler;         // Null if there is neither Slurm nor Kubernetes.
  RackWatch racks;
  std::vector<std::unique_ptr<store::SeriesSource>> sources;
};

std::string database_path(const SharedConfig& config, const os::Root& root);
// Returns nothing on Kubernetes, or if Slurm's commands are neither configured nor found.
std::optional<slurm::Client> open_slurm(const SharedConfig& config, const os::Root& root);

}  // namespace gpuward::hub
