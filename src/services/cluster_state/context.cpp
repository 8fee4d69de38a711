#include "services/cluster_state/context.hpp"

#include "base/os/paths.hpp"
#include "io/hub_db/embedded_series.hpp"
#include "io/hub_db/fabric.hpp"
#include "io/hub_db/nodes.hpp"
#include "services/config/scheduler.hpp"

namespace gpuward::hub {

std::optional<slurm::Client> open_slurm(const SharedConfig& config, const os::Root& root) {
  if (config.remediation.is_on_kubernetes()) return std::nullopt;
  slurm::Settings settings = config.slurm;
  // A hook's timeout is too short for listing a whole cluster.
  settings.timeout_s = std::max(settings.timeout_s, kMinute);
  const auto client = slurm::Client::open(root, settings);
  return client && (client->is_installed() || !settings.bin_dir.empty()) ? client : std::nullopt;
}

std::string database_path(const SharedConfig& config, const os::Root& root) {
  return config.hub.database.empty() ? root / os::paths::kHubDatabase : config.hub.database;
}

Context::Context(HubConfig settings, const os::Root& under)
    : config(std::move(settings)),
      root(under),
      database_path(hub::database_path(config, root)),
      database(database_path),
      disk(database, database_path, config.hub.disk_gib),
      clock(database.read(store::count_nodes), os::now()),
      nodes(database, clock, config.hub.silent_s),
      fabric(database.read(store::all_fabrics), config.switches),
      slurm(open_slurm(config, root)),
      scheduler(slurm || config.remediation.is_on_kubernetes()
                    ? open_scheduler(config, root, kMinute, scheduler::Listing::Watched)
                    : nullptr),
      racks(config.cooling) {
  if (!config.hub.cluster.empty()) nodes.set_cluster(config.hub.cluster);
  sources.push_back(std::make_unique<store::EmbeddedSeries>(database));
  for (const auto writer : {store::RemoteSeries::Writer::Agent, store::RemoteSeries::Writer::DcgmExporter}) {
    if (has_remote_store())
      sources.push_back(std::make_unique<store::RemoteSeries>(config.store, config.hub.cluster, writer));
  }
}

Result<> Context::read_series(std::span<const store::SeriesQuery> queries,
                              const store::SeriesSource::Visit& visit) const {
  std::vector<bool> is_found(queries.size());
  for (const auto& source : sources) {
    std::vector<size_t> numbers;
    std::vector<store::SeriesQuery> open;
    for (size_t i = 0; i < queries.size(); ++i) {
      if (is_found[i]) continue;
      numbers.push_back(i);
      open.push_back(queries[i]);
    }
    const auto read = source->read(open, [&](size_t query, const series::Block& block) {
      is_found[numbers[query]] = true;
      visit(numbers[query], block);
    });
    if (!read) return failure("the hub cannot read the series store: {}", read.error());
  }
  return {};
}

}  // namespace gpuward::hub
