#pragma once

#include "io/sqlite.hpp"
#include "model/finding.hpp"
#include "model/job.hpp"
#include "model/network/drop_summary.hpp"
#include "model/network/nic.hpp"

// The tables of each node's NICs, of the owners of queue pairs over time, and of the packets that switches dropped.
namespace gpuward::store {

// Returns the owner of the hub's findings about a node's links. Fabric-wide findings have an empty node.
inline std::string fabric_owner_of(const std::string& node) { return "fabric/" + node; }
Strings nodes_with_fabric_findings(Sqlite& sql);
// Returns the most severe first. QoS mismatches are left out, since they are shown with their links.
Findings open_fabric_findings(Sqlite& sql, int64_t limit);
// Returns when the oldest open finding of dropped packets began.
std::optional<double> start_of_open_drops(Sqlite& sql);
// Returns up to 16 open pause storms and deadlocks, from anywhere in the fabric.
Findings open_pause_faults(Sqlite& sql);

// Returns up to 64 findings of scans that name the job, and began by `until`.
Findings scan_faults_of(Sqlite& sql, const JobRecord& job, double until);

void put_scan(Sqlite& sql, std::string_view encoded);
std::optional<std::string> latest_scan(Sqlite& sql);

// A stored owner that `fabric` no longer lists is recorded as having released its queue pairs.
void put_fabric(Sqlite& sql, const std::string& node, fabric::NodeFabric fabric);
// The results do not include the owners of queue pairs.
std::map<std::string, fabric::NodeFabric> all_fabrics(Sqlite& sql);
// Returns the queue pair's owners at `time`, followed by those first seen with it up to `slack_s` later.
std::vector<fabric::Owner> owners_of(Sqlite& sql, const std::string& node, int qp, double time, double slack_s);
Strings jobs_on(Sqlite& sql, const std::string& node, double time);

// Drops are aggregated by flow and minute.
void add_drops(Sqlite& sql, std::span<const packets::Drop> drops);
// Returns the `limit` flows with the most drops, and the total of all flows.
packets::Summary drops_since(Sqlite& sql, double time, int64_t limit);

void expire_fabric(Sqlite& sql, double before);

}  // namespace gpuward::store
