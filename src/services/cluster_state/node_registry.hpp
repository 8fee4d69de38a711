#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "base/natural_order.hpp"
#include "base/os/clock.hpp"
#include "io/hub_db/database.hpp"
#include "io/hub_db/findings.hpp"
#include "protocol/batch.hpp"
#include "services/cluster_state/cluster_clock.hpp"
#include "sources/scheduler/slurm/client.hpp"

namespace gpuward::hub {

// Problems under these topics are announced at once.
constexpr const char* kDiskTopic = "its disk";
constexpr const char* kDatabaseTopic = "its database";
constexpr const char* kClockTopic = "its clock";

// The latest report from a node's agent, and the cluster time at which it arrived.
struct LastReport {
  double at = 0;
  protocol::NodeReport report;
  os::Deadline stored_until = os::Deadline::in(0);  // Until then, an unchanged report is not stored again.

  std::optional<double> uptime{};  // The hub's uptime on arrival. It is unset if loaded from the database.

  bool is_silent(double now, double silent_s) const {
    return (uptime ? os::uptime() - *uptime : now - at) > std::max(silent_s, 3 * report.interval_s);
  }
};

// Holds the latest state of every node, and the hub's own problems, in memory. Thread-safe.
class NodeRegistry {
 public:
  struct Problem {
    std::string topic;
    std::string text;
    double seconds = 0;  // How long the topic has had a problem.
  };

  NodeRegistry(store::Database& database, ClusterClock& clock, double silent_s);

  void ingest(const std::string& node, LastReport last_report);
  void forget(const std::string& node);
  void set_slurm_nodes(std::vector<NodeStatus> nodes);
  // An empty `text` clears the topic's problem. A new one is logged.
  void set_problem(const std::string& topic, const std::string& text);
  void set_cluster(const std::string& name);
  void set_suspicions(std::map<std::string, int> by_node);

  // A silent node's GPUs count as allocated only to those of its jobs whose ids are in this set.
  void set_running_jobs(std::set<std::string> ids);

  std::vector<Problem> problems() const;
  std::string cluster() const;
  bool has_polled_scheduler() const { return has_polled_scheduler_; }
  std::shared_ptr<const LastReport> last_report_of(const std::string& node) const;
  std::optional<protocol::NodeView> node(const std::string& name) const;
  // Lists nodes in natural order: gpu2 before gpu10.
  // `is_wanted` is given each node without its GPUs.
  protocol::Page<protocol::NodeView> nodes(
      const store::Paging& paging, const std::function<bool(const protocol::NodeView&)>& is_wanted = nullptr) const;
  protocol::Status status() const;

 private:
  struct Entry {
    std::shared_ptr<const LastReport> last_report;
    std::shared_ptr<const NodeStatus> in_slurm;
  };
  // These are cheap to copy, so that views can be built without the mutex, which ingest needs.
  struct Shared {
    std::shared_ptr<const std::map<std::string, int>> suspicions = std::make_shared<std::map<std::string, int>>();
    std::shared_ptr<const std::set<std::string>> running_jobs = std::make_shared<std::set<std::string>>();
  };
  struct ProblemState {
    std::string text;
    double since = 0;
  };

  protocol::NodeView view_without_gpus(const std::string& name, const Entry& entry, const Shared& shared,
                                       double now) const;
  static void add_gpus(const Entry& entry, const Shared& shared, protocol::NodeView& node);

  ClusterClock& clock_;
  const double silent_s_;
  std::atomic<bool> has_polled_scheduler_ = false;
  mutable std::mutex mutex_;
  std::map<std::string, Entry, NaturalOrder> nodes_;
  std::map<std::string, ProblemState> problems_;
  Shared shared_;
  std::string cluster_;
};

}  // namespace gpuward::hub
