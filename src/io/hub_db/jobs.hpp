#pragma once

#include <map>

#include "io/hub_db/findings.hpp"

// The hub's table of jobs, and their cards.
namespace gpuward::store {

struct StoredJob {
  int64_t key = 0;
  bool is_final = false;  // Its final card is stored. Until then the job is "open".
  protocol::JobView view;

  const JobRecord& record() const { return view.job; }
};

// Returns the owner under which the findings from the job's telemetry are stored.
inline std::string owner_of(const StoredJob& job) { return "job/" + std::to_string(job.key); }

// Inserts or updates a run as Slurm reports it. A run is identified by its id and submit time.
void put_slurm_job(Sqlite& sql, JobRecord job);
bool needs_name(Sqlite& sql, const JobRecord& job);

// Without Slurm, updates the runs from the list of all jobs that one node has at `time`.
void put_node_jobs(Sqlite& sql, const std::string& node, const std::vector<JobRecord>& jobs, double time);

// Ends a run that has disappeared with no final state.
void end_job(Sqlite& sql, const StoredJob& job, double time);

// Returns the open jobs: the running ones first, then by end time.
std::vector<StoredJob> jobs_without_card(Sqlite& sql);

// Identifies the user whose jobs a caller may see.
struct Owner {
  std::string user;
  std::optional<int64_t> uid;

  bool owns(const JobRecord& job) const { return job.uid && uid ? job.uid == uid : !user.empty() && job.user == user; }
};

// Returns every run with this raw id, oldest first.
std::vector<StoredJob> runs_of_job(Sqlite& sql, const std::string& id);
// Returns every run of the array's tasks, or of just one task, oldest first.
std::vector<StoredJob> runs_of_array(Sqlite& sql, const std::string& id, const std::string& task = "");

struct JobFilter {
  std::optional<Owner> owner{};
  std::string search{};
  std::optional<bool> running{};
  std::string node{};
  std::string user{};
  std::string account{};
  std::string state{};  // As Slurm writes it.
};
// Lists the newest first, and leaves out jobs known to have had no GPU.
protocol::Page<protocol::JobView> list_jobs(Sqlite& sql, const JobFilter& filter, const Paging& paging);
int count_running_jobs(Sqlite& sql);
size_t count_array_tasks(Sqlite& sql, const std::vector<std::string_view>& array_ids);
// Both are false for a job that has been deleted.
bool is_job_final(Sqlite& sql, int64_t key);
bool is_job_open(Sqlite& sql, int64_t key);
// Returns false, and changes nothing, unless the job is open.
bool put_job_utilization(Sqlite& sql, int64_t key, std::optional<double> utilization);

// Stores the verdict, headline and utilization that the job list shows.
void put_job_summary(Sqlite& sql, int64_t key, const protocol::JobView& view);
// Makes the job final. If the samples of the `awaited` nodes come after all, the job is reopened.
void put_card(Sqlite& sql, int64_t key, int gpus, std::string_view card_json, const Strings& awaited = {});
// Returns each node whose samples some final job lacks, with the end of the first such job.
std::map<std::string, double> awaited_nodes(Sqlite& sql);
// Reopens the jobs that lacked this node's samples, and that ended before `delivered_until`. One that began before
// `samples_from` has lost its other samples, and stays as it is.
void reopen_jobs(Sqlite& sql, const std::string& node, double delivered_until, double samples_from);
// Returns, newest first, the final jobs from before schema version 5, whose card and diagnosis may disagree.
std::vector<StoredJob> unjudged_jobs(Sqlite& sql, int64_t limit);
bool is_unjudged(Sqlite& sql, int64_t key);
std::optional<std::string> get_card(Sqlite& sql, int64_t key);
// A final card without its GPUs and its timeline, which is all that a card of many jobs needs.
void put_abridged_card(Sqlite& sql, int64_t key, std::string_view card_json);
std::optional<std::string> get_abridged_card(Sqlite& sql, int64_t key);

// The indices are Slurm's, as "0,1". They are empty if Slurm was asked and did not know them.
void put_gpu_indices(Sqlite& sql, int64_t key, const std::string& node, const std::string& indices);
std::optional<std::string> get_gpu_indices(Sqlite& sql, int64_t key, const std::string& node);

}  // namespace gpuward::store
