#include "services/fabric_monitor/scan_watch.hpp"

#include "analysis/infiniband/history.hpp"
#include "analysis/infiniband/routes.hpp"
#include "base/os/log.hpp"
#include "io/hub_db/fabric.hpp"
#include "io/hub_db/jobs.hpp"
#include "protocol/scan_codec.hpp"
#include "sources/network/infiniband/live_scan.hpp"

namespace gpuward::hub {
namespace {

// If scans stop coming, their findings close after this long.
constexpr double kScanLifetime = kDay;

// The forwarding tables are large, and matter only while a link that is up has a fault.
bool needs_routes(const infiniband::JudgedScan* judged) {
  return judged && std::ranges::any_of(judged->faults, [](const infiniband::Fault& fault) {
           return infiniband::harms_traffic(fault.finding) && fault.finding.node.empty() &&
                  fault.finding.rule != Rule::LinkDown && fault.finding.rule != Rule::SwitchLost;
         });
}

}  // namespace

ScanWatch::ScanWatch(Context& context) : context_(context) {
  const auto stored = context_.database.read(store::latest_scan);
  if (!stored) return;
  auto scan = infiniband::decode_scan(*stored);
  if (scan) {
    publish(std::move(*scan));
  } else {
    os::log_warning("cannot use the stored scan of the fabric: {}", scan.error());
  }
}

void ScanWatch::publish(infiniband::Scan scan) {
  infiniband::KnownNics known;
  for (const auto& [node, reported] : context_.fabric.cabling()->nodes)
    infiniband::add_known_nics(node, *reported, known);
  context_.fabric.set_scan(std::make_shared<const infiniband::JudgedScan>(
      std::move(scan), known, context_.config.fabric, context_.config.rules.ignore));
}

void ScanWatch::ingest(infiniband::Scan scan) {
  const std::lock_guard lock(update_mutex_);
  scan.time = context_.now();
  if (const auto before = context_.fabric.scan()) infiniband::add_history(before->fabric.scan(), scan);
  const std::string bytes = infiniband::encode_scan(scan, infiniband::Routes::Omitted);
  publish(std::move(scan));
  context_.database.write([&](store::Sqlite& sql) { store::put_scan(sql, bytes); });
}

void ScanWatch::accept_cabling() {
  const std::lock_guard lock(update_mutex_);
  const auto latest = context_.fabric.scan();
  if (!latest) return;
  infiniband::Scan scan = latest->fabric.scan();
  infiniband::accept_cabling(scan);
  context_.database.write(
      [&](store::Sqlite& sql) { store::put_scan(sql, infiniband::encode_scan(scan, infiniband::Routes::Omitted)); });
  publish(std::move(scan));
}

Result<> ScanWatch::scan() {
  const auto& settings = context_.config.fabric;
  const auto are_routes_wanted = [&] {
    return !settings.adaptive_routing && needs_routes(context_.fabric.scan().get());
  };
  const bool reads_routes = are_routes_wanted();
  auto scan = infiniband::scan_fabric(context_.root, settings, reads_routes);
  if (!scan) return failure(scan);
  ingest(std::move(*scan));
  return !reads_routes && are_routes_wanted() ? this->scan() : Result<>();
}

Findings ScanWatch::findings() {
  const auto judged = context_.fabric.scan();
  if (!judged || context_.now() - judged->fabric.scan().time > kScanLifetime) return {};
  Findings findings;
  for (const auto& fault : judged->faults) findings.push_back(fault.finding);
  if (std::ranges::any_of(findings, infiniband::harms_traffic)) {
    const std::lock_guard lock(routes_mutex_);
    if (std::exchange(routed_scan_, judged) != judged) routes_.clear();
    const auto& scan = judged->fabric.scan();
    // Until the tables come, any path might be the route, and a job that is named once stays named.
    const bool awaits_tables =
        context_.config.fabric.scan_s > 0 && !context_.config.fabric.adaptive_routing && needs_routes(judged.get()) &&
        std::ranges::all_of(scan.devices, [](const auto& device) { return device.routes.empty(); });
    for (const auto& stored :
         awaits_tables ? std::vector<store::StoredJob>{} : context_.database.read(store::jobs_without_card)) {
      const JobRecord& job = stored.record();
      if (job.nodes.size() < 2) continue;
      auto& routes = routes_[stored.key];
      if (routes.empty())
        routes = infiniband::count_routes(judged->fabric, judged->faults, job.nodes, {},
                                          context_.config.fabric.adaptive_routing);
      for (size_t i = 0; i < findings.size(); ++i) {
        const bool ran_then = !job.end || job.end->seconds >= findings[i].first_seen.value_or(scan.time);
        if (routes[i] > 0 && ran_then) findings[i].jobs.push_back({job.cluster, job.id, job.attempt});
      }
    }
  }
  std::erase_if(findings, [](const Finding& found) { return found.severity < Verdict::Warn; });
  return findings;
}

}  // namespace gpuward::hub
