#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/finding.hpp"
#include "model/job.hpp"

// The bodies of the hub's REST API, which docs/reference/openapi.json describes. Members may only be added.
namespace gpuward::protocol {

template <class T>
struct Page {
  std::vector<T> items;
  std::optional<std::string> next;  // Goes in the `after` parameter of the next request.
};
template <class T>
void json_fields(Page<T>& p, auto&& field) {
  field("items", p.items);
  field("next", p.next);
}

struct Session {
  std::string role;  // "operator" or "user".
  std::string name;
  std::string cluster;
  std::string version;
  std::string time_zone;
};
void json_fields(Session& s, auto&& field) {
  field("role", s.role);
  field("name", s.name);
  field("cluster", s.cluster);
  field("version", s.version);
  field("time_zone", s.time_zone);
}

struct GpuSummary {
  std::optional<int> index;
  std::string uuid;
  std::string model;
  std::string verdict;
  std::optional<double> utilization;
  Strings jobs;
  std::optional<double> memory_used_mib{};
  std::optional<double> memory_total_mib{};
  std::optional<double> temperature_c{};
  std::optional<double> power_w{};

  bool operator==(const GpuSummary&) const = default;
};
void json_fields(GpuSummary& g, auto&& field) {
  field("index", g.index);
  field("uuid", g.uuid);
  field("model", g.model);
  field("verdict", g.verdict);
  field("utilization", g.utilization);
  field("jobs", g.jobs);
  field("memory_used_mib", g.memory_used_mib);
  field("memory_total_mib", g.memory_total_mib);
  field("temperature_c", g.temperature_c);
  field("power_w", g.power_w);
}

struct DrainView {
  std::string reason;
  bool ours = false;
  std::optional<Instant> since;
  Findings evidence;  // What gpuward drained it for or, under someone else's drain, what is critical now.
};
void json_fields(DrainView& d, auto&& field) {
  field("reason", d.reason);
  field("ours", d.ours);
  field("since", d.since);
  field("evidence", d.evidence);
}

struct NodeView {
  std::string name;
  std::string verdict;  // "unknown" unless the agent is reporting.
  std::string agent;    // "reporting", "silent", or "none" if no agent has ever reported.
  std::optional<Instant> last_seen;
  std::string version;
  std::string slurm_state;  // As "idle+drain"; empty if Slurm does not know the node.
  std::optional<DrainView> drain;
  int64_t dropped_samples = 0;  // The total that its spool has dropped while full.
  int64_t dropped_events = 0;
  std::vector<GpuSummary> gpus;
  Findings findings;     // The open ones.
  int suspected_in = 0;  // Jobs that it delayed in the last 30 days, with no hardware finding to say why.
  std::string mode{};    // "observe" or "enforce"; empty if its agent has not said.
  Strings ignored_rules{};

  bool needs_attention() const {
    return drain || verdict != "ok" || suspected_in > 1 || dropped_samples + dropped_events > 0;
  }
};
void json_fields(NodeView& n, auto&& field) {
  field("name", n.name);
  field("verdict", n.verdict);
  field("agent", n.agent);
  field("last_seen", n.last_seen);
  field("version", n.version);
  field("mode", n.mode);
  field("ignored_rules", n.ignored_rules);
  field("slurm_state", n.slurm_state);
  field("drain", n.drain);
  field("dropped_samples", n.dropped_samples);
  field("dropped_events", n.dropped_events);
  field("gpus", n.gpus);
  field("findings", n.findings);
  field("suspected_in", n.suspected_in);
}

// The nodes whose agents have the same mode, version and ignored rules.
struct AgentGroup {
  static constexpr size_t kMaxNames = 20;

  std::string mode;
  std::string version;
  Strings ignored_rules;
  int nodes = 0;
  Strings names{};  // The first few.
};
void json_fields(AgentGroup& g, auto&& field) {
  field("mode", g.mode);
  field("version", g.version);
  field("ignored_rules", g.ignored_rules);
  field("nodes", g.nodes);
  field("names", g.names);
}

struct Status {
  Instant time;
  std::string cluster;
  int nodes = 0;
  int ok = 0;  // These four add up to `nodes`.
  int warn = 0;
  int critical = 0;
  int unknown = 0;
  int drained = 0;
  int silent = 0;
  int without_agent = 0;
  std::vector<AgentGroup> agents{};  // The largest group is first.
  int gpus = 0;
  int allocated_gpus = 0;
  std::optional<double> utilization;  // Of the allocated GPUs.
  int running_jobs = 0;
  Strings problems;  // The hub's own problems, such as an unreachable Slurm.
};
void json_fields(Status& s, auto&& field) {
  field("time", s.time);
  field("cluster", s.cluster);
  field("nodes", s.nodes);
  field("ok", s.ok);
  field("warn", s.warn);
  field("critical", s.critical);
  field("unknown", s.unknown);
  field("drained", s.drained);
  field("silent", s.silent);
  field("without_agent", s.without_agent);
  field("agents", s.agents);
  field("gpus", s.gpus);
  field("allocated_gpus", s.allocated_gpus);
  field("utilization", s.utilization);
  field("running_jobs", s.running_jobs);
  field("problems", s.problems);
}

// The verdict and the headline are those of the job's diagnosis. They are empty until it has one.
struct JobView {
  JobRecord job;
  std::string verdict;
  std::string headline;
  std::optional<double> utilization;
};
void json_fields(JobView& j, auto&& field) {
  json_fields(j.job, field);
  field("verdict", j.verdict);
  field("headline", j.headline);
  field("utilization", j.utilization);
}

// A line of a node's action log.
struct ActionView {
  Instant time;
  std::string node;
  std::string action;
  std::string summary;
};
void json_fields(ActionView& a, auto&& field) {
  field("time", a.time);
  field("node", a.node);
  field("action", a.action);
  field("summary", a.summary);
}

}  // namespace gpuward::protocol
