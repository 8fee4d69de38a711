#include "services/cluster_state/node_registry.hpp"

#include "analysis/alerts/fault_identity.hpp"
#include "analysis/drain_policy/policy.hpp"
#include "analysis/fleet_reports/reasons.hpp"
#include "base/os/log.hpp"
#include "io/hub_db/nodes.hpp"

namespace gpuward::hub {
namespace {

std::optional<protocol::DrainView> drain_of(const LastReport* last_report, const NodeStatus* in_slurm) {
  auto own = last_report ? last_report->report.drain : std::nullopt;
  if (!in_slurm) return own;
  if (!in_slurm->is_out_of_service()) return std::nullopt;
  protocol::DrainView drain{valid_utf8(in_slurm->reason), remediation::is_our_reason(in_slurm->reason) ||
                                                              in_slurm->reason.starts_with(fleet::kFleetReason)};
  if (in_slurm->since > 0) drain.since = Instant{in_slurm->since};
  if (own && drain.ours) drain.evidence = own->evidence;
  if (!drain.evidence.empty() || !last_report) return drain;
  for (const auto& found : last_report->report.findings) {
    if (found.severity == Verdict::Critical) drain.evidence.push_back(found);
  }
  return drain;
}

using AgentGroups = std::map<std::tuple<std::string, std::string, Strings>, protocol::AgentGroup>;

void count_agent(const protocol::NodeView& node, AgentGroups& groups) {
  protocol::AgentGroup& group = groups[{node.mode, node.version, node.ignored_rules}];
  if (group.nodes++ == 0) group = {node.mode, node.version, node.ignored_rules, 1};
  if (group.names.size() < protocol::AgentGroup::kMaxNames) group.names.push_back(node.name);
}

// Combines what the agent and the scheduler report of a node, except its GPUs. Either pointer may be null.
protocol::NodeView view_of(const std::string& name, const LastReport* last_report, const NodeStatus* in_slurm,
                           double now, double silent_s) {
  protocol::NodeView view{
      .name = name, .verdict = "unknown", .agent = "none", .drain = drain_of(last_report, in_slurm)};
  if (in_slurm) view.slurm_state = join(in_slurm->states, "+");
  if (!last_report) return view;
  const protocol::NodeReport& report = last_report->report;
  const bool is_silent = last_report->is_silent(now, silent_s);
  view.agent = is_silent ? "silent" : "reporting";
  view.last_seen = Instant{last_report->at};
  view.version = report.release;
  view.mode = report.mode;
  view.ignored_rules = report.ignored_rules;
  view.dropped_samples = report.dropped_samples;
  view.dropped_events = report.dropped_events;
  view.findings = report.findings;
  if (!is_silent && report.time > 0) view.verdict = gpuward::name(alerts::worst_unacknowledged(report.findings));
  return view;
}

}  // namespace

NodeRegistry::NodeRegistry(store::Database& database, ClusterClock& clock, double silent_s)
    : clock_(clock), silent_s_(silent_s) {
  cluster_ = database.read([&](store::Sqlite& sql) {
    for (auto& [name, node] : store::all_nodes(sql))
      nodes_[name].last_report = std::make_shared<LastReport>(LastReport{node.last_seen, std::move(node.report)});
    return store::get_setting(sql, "cluster").value_or("");
  });
}

void NodeRegistry::ingest(const std::string& node, LastReport last_report) {
  auto shared = std::make_shared<const LastReport>(std::move(last_report));
  const std::lock_guard lock(mutex_);
  nodes_[node].last_report = std::move(shared);
}

void NodeRegistry::forget(const std::string& node) {
  const std::lock_guard lock(mutex_);
  nodes_.erase(node);
}

void NodeRegistry::set_slurm_nodes(std::vector<NodeStatus> nodes) {
  const std::lock_guard lock(mutex_);
  for (auto& [name, entry] : nodes_) entry.in_slurm.reset();
  for (auto& node : nodes) {
    Entry& entry = nodes_[node.name];
    entry.in_slurm = std::make_shared<const NodeStatus>(std::move(node));
  }
  std::erase_if(nodes_, [](const auto& node) { return !node.second.last_report && !node.second.in_slurm; });
  has_polled_scheduler_ = true;
}

void NodeRegistry::set_problem(const std::string& topic, const std::string& text) {
  const std::lock_guard lock(mutex_);
  ProblemState& state = problems_[topic];
  const std::string before = std::exchange(state.text, text);
  if (before.empty()) state.since = os::uptime();
  if (before == text) return;
  if (text.empty()) return os::log_info("{}: working again", topic);
  os::log_warning("{}: {}", topic, text);
}

void NodeRegistry::set_cluster(const std::string& name) {
  const std::lock_guard lock(mutex_);
  cluster_ = name;
}

void NodeRegistry::set_suspicions(std::map<std::string, int> by_node) {
  const std::lock_guard lock(mutex_);
  shared_.suspicions = std::make_shared<const std::map<std::string, int>>(std::move(by_node));
}

void NodeRegistry::set_running_jobs(std::set<std::string> ids) {
  const std::lock_guard lock(mutex_);
  shared_.running_jobs = std::make_shared<const std::set<std::string>>(std::move(ids));
}

std::vector<NodeRegistry::Problem> NodeRegistry::problems() const {
  const std::lock_guard lock(mutex_);
  std::vector<Problem> all;
  for (const auto& [topic, state] : problems_) {
    if (!state.text.empty()) all.push_back({topic, state.text, os::uptime() - state.since});
  }
  return all;
}

std::string NodeRegistry::cluster() const {
  const std::lock_guard lock(mutex_);
  return cluster_;
}

std::shared_ptr<const LastReport> NodeRegistry::last_report_of(const std::string& node) const {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : found->second.last_report;
}

protocol::NodeView NodeRegistry::view_without_gpus(const std::string& name, const Entry& entry, const Shared& shared,
                                                   double now) const {
  protocol::NodeView node = view_of(name, entry.last_report.get(), entry.in_slurm.get(), now, silent_s_);
  if (const auto found = shared.suspicions->find(name); found != shared.suspicions->end())
    node.suspected_in = found->second;
  return node;
}

void NodeRegistry::add_gpus(const Entry& entry, const Shared& shared, protocol::NodeView& node) {
  if (entry.last_report) node.gpus = entry.last_report->report.gpus;
  if (node.agent != "silent") return;
  for (auto& gpu : node.gpus) {
    gpu = {.index = gpu.index, .uuid = gpu.uuid, .model = gpu.model, .verdict = "unknown", .jobs = gpu.jobs};
    std::erase_if(gpu.jobs, [&](const std::string& job) { return !shared.running_jobs->contains(job); });
  }
}

std::optional<protocol::NodeView> NodeRegistry::node(const std::string& name) const {
  const double now = clock_.time_at(os::now());
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return std::nullopt;
  protocol::NodeView node = view_without_gpus(name, found->second, shared_, now);
  add_gpus(found->second, shared_, node);
  return node;
}

protocol::Page<protocol::NodeView> NodeRegistry::nodes(
    const store::Paging& paging, const std::function<bool(const protocol::NodeView&)>& is_wanted) const {
  const double now = clock_.time_at(os::now());
  std::unique_lock lock(mutex_);
  const std::vector<std::pair<std::string, Entry>> rest(nodes_.upper_bound(paging.after), nodes_.end());
  const Shared shared = shared_;
  lock.unlock();

  protocol::Page<protocol::NodeView> page;
  for (const auto& [name, entry] : rest) {
    protocol::NodeView node = view_without_gpus(name, entry, shared, now);
    if (is_wanted && !is_wanted(node)) continue;
    if (std::ssize(page.items) == paging.limit) {
      page.next = page.items.back().name;
      break;
    }
    add_gpus(entry, shared, page.items.emplace_back(std::move(node)));
  }
  return page;
}

protocol::Status NodeRegistry::status() const {
  protocol::Status status{.time = {clock_.time_at(os::now())}};
  for (const auto& problem : problems()) status.problems.push_back(problem.topic + ": " + problem.text);
  std::unique_lock lock(mutex_);
  const std::vector<std::pair<std::string, Entry>> nodes(nodes_.begin(), nodes_.end());
  const Shared shared = shared_;
  status.cluster = cluster_;
  lock.unlock();
  status.nodes = static_cast<int>(nodes.size());

  double busy = 0;
  int measured = 0;
  AgentGroups groups;
  for (const auto& [name, entry] : nodes) {
    protocol::NodeView node = view_without_gpus(name, entry, shared, status.time.seconds);
    const bool is_reporting = node.agent == "reporting";
    if (!is_reporting) add_gpus(entry, shared, node);
    ++(node.verdict == "ok"         ? status.ok
       : node.verdict == "warn"     ? status.warn
       : node.verdict == "critical" ? status.critical
                                    : status.unknown);
    status.drained += node.drain.has_value();
    status.silent += node.agent == "silent";
    status.without_agent += node.agent == "none";
    if (!node.version.empty()) count_agent(node, groups);
    for (const auto& gpu : is_reporting ? entry.last_report->report.gpus : node.gpus) {
      ++status.gpus;
      if (gpu.jobs.empty()) continue;
      ++status.allocated_gpus;
      busy += gpu.utilization.value_or(0);
      measured += gpu.utilization.has_value();
    }
  }
  if (measured > 0) status.utilization = busy / measured;
  for (auto& [key, group] : groups) status.agents.push_back(std::move(group));
  std::ranges::stable_sort(status.agents, std::greater(), &protocol::AgentGroup::nodes);
  return status;
}

}  // namespace gpuward::hub
