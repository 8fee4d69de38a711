#pragma once

#include "store/jobs.hpp"

// What `gpuward why` keeps, and the findings that it reads.
namespace gpuward::store {

// Under which the findings from a job's ranks are kept, apart from those from its telemetry.
inline std::string ranks_owner_of(const StoredJob& job) { return "why/" + std::to_string(job.key); }

// Such owners whose jobs are over, with their ends.
std::vector<std::pair<std::string, double>> ended_with_open_findings(Sqlite& sql);

void put_diagnosis(Sqlite& sql, int64_t job, std::string_view json);
std::optional<std::string> get_diagnosis(Sqlite& sql, int64_t job);

// A node that held up a job, with no fault to show for it.
struct Suspicion {
  std::string node;
  std::string kind;  // The diagnosis's.
  double time = 0;
  std::string summary;
};
// A job counts once against a node.
void put_suspicion(Sqlite& sql, int64_t job, const Suspicion& suspicion);
void withdraw_suspicions(Sqlite& sql, int64_t job, std::string_view kind);
std::vector<Suspicion> suspicions_of(Sqlite& sql, const std::string& node, double since);
// By node.
std::map<std::string, int> count_suspicions(Sqlite& sql, double since);

// The actions that took a node out of service or returned it, or would have. The latest few hundred, oldest first.
std::vector<link::ActionView> drains_of(Sqlite& sql, const std::string& node, double from, double to);

}  // namespace gpuward::store
