#include "agent/agent.hpp"

#include <malloc.h>

#include "agent/caretaker.hpp"
#include "agent/exports.hpp"
#include "agent/hook_server.hpp"
#include "agent/node_report.hpp"
#include "agent/ranks.hpp"
#include "agent/responder.hpp"
#include "agent/samples.hpp"
#include "agent/uplink.hpp"
#include "config/scheduler.hpp"
#include "gpu/dcgm/diag.hpp"
#include "nccl/job_directories.hpp"
#include "node/belongings.hpp"
#include "node/hook_runner.hpp"
#include "os/daemon.hpp"
#include "os/http_client.hpp"
#include "os/http_server.hpp"
#include "os/log.hpp"
#include "os/paths.hpp"
#include "sinks/prometheus.hpp"

namespace gpuward::agent {
namespace {

constexpr double kKernelInterval = 0.25;
constexpr double kStorageInterval = 10;
constexpr double kSaveInterval = 10;
constexpr double kLookupRetry = 30;

// Says when a period has passed, without drifting, and without a burst after a pause.
class Every {
 public:
  explicit Every(double period) : period_(period) {}
  bool due() {
    const double now = os::uptime();
    if (now < next_) return false;
    next_ = now - next_ > period_ ? now + period_ : next_ + period_;
    return true;
  }
  double remaining() const { return next_ - os::uptime(); }

 private:
  double period_;
  double next_ = -kDay;
};

node::Collector<gpu::Profiling>::Read profiling_source(const Config& config, const os::Root& root) {
  if (!config.dcgm.exporter_url.empty()) {
    return [url = config.dcgm.exporter_url](Depth) {
      return os::http_get(url, os::Deadline::in(3)).map(gpu::parse_exporter_scrape);
    };
  }
  const auto dcgmi = config.dcgm.dmon ? gpu::find_dcgmi(root, config.dcgm) : std::nullopt;
  if (!dcgmi) return nullptr;
  return
      [stream = std::make_shared<gpu::DmonStream>(*dcgmi, config.agent.interval_s)](Depth) { return stream->read(); };
}

// The BMC is slow, and is asked only for what hwmon lacks.
Result<host::Air> read_air(const os::Root& root) {
  host::Air air = host::read_hwmon(root);
  const checks::Place place{root, os::Deadline::in(45), true};
  if ((air.inlet_c && !air.fan_rpm.empty()) || !os::exists(root / "/dev/ipmi0") || !place.find("ipmi-sensors"))
    return air;
  return place
      .output_of({"ipmi-sensors", "--sensor-types=Temperature,Fan", "--comma-separated-output", "--no-header-output",
                  "--quiet-cache", "--sdr-cache-recreate"})
      .map([&](const std::string& output) { return host::add_bmc_sensors(output, air), air; });
}

node::Collector<bool>::Read pod_source(node::Monitor& monitor) {
  const Config& config = monitor.config();
  return [&monitor,
          reader = std::make_shared<node::PodReader>(monitor.root(), config.kubernetes, config.fleet.poll_s)](Depth) {
    return reader->read(monitor.node_name()).map([&](node::PodFacts facts) {
      Strings running;
      for (const auto& pod : facts.pods) running.push_back(pod.uid);
      nccl::keep_pod_directories(monitor.root(), running);
      monitor.jobs().set_pods(std::move(facts));
      return true;
    });
  };
}

class Agent {
 public:
  Agent(Config config, const os::Root& root)
      : monitor_(std::move(config), root, true),
        config_(monitor_.config()),
        responder_(std::in_place, node::make_actor(monitor_, false)),
        checks_(checks_of(config_, config_.periodic)),
        traffic_([root](Depth) { return read_traffic(root); }, 5),
        air_([root](Depth) { return read_air(root); }, kMinute),
        rank_reader_(monitor_),
        ranks_([this](Depth) { return read_ranks(); }, 5) {
    if (Uplink::is_wanted(config_)) uplink_.emplace(config_, root, [this] { return monitor_.node_name(); });
    exports_.emplace(config_, root, monitor_.node_name(), [this] { return latest_view(); });
    if (auto read = profiling_source(config_, root)) profiling_.emplace(std::move(read), 5);
    caretaker_.emplace(monitor_, [this] {
      const auto view = latest_view();
      return view ? std::optional(view->snapshot.assessment) : std::nullopt;
    });
    if (config_.remediation.is_on_kubernetes()) pods_.emplace(pod_source(monitor_), kMinute);
    const auto slurm = slurm::Client::open(root, config_.slurm);
    if (!slurm || !slurm->is_installed() || !config_.slurm.look_up_jobs) return;
    lookups_.emplace(
        [this, slurm](Depth) {
          return monitor_.jobs()
              .look_up_next(*slurm, monitor_.node_name(),
                            config_.agent.export_job_name || !config_.agent.otlp_listen.empty())
              .map([] { return true; });
        },
        kMinute);
  }

  node::Monitor& monitor() { return monitor_; }

  os::HttpResponse answer(const os::HttpRequest& request) {
    if (request.path != "/metrics") return {.status = 404, .body = "gpuward agent: the metrics are at /metrics\n"};
    if (request.method != "GET") return {.status = 405, .body = "Use GET.\n"};
    const auto view = latest_view();
    if (!view) return {.status = 503, .body = "The first sample is not in yet.\n"};
    SampleSet samples = to_samples(*view, config_, os::uptime());
    if (uplink_) uplink_->describe(samples);
    return {200, std::string(sinks::kPrometheusContentType),
            sinks::to_prometheus(samples) +
                sinks::to_prometheus(exports_->more_metrics(samples, view->snapshot.assessment.node))};
  }

  void run(HookServer& hooks, os::DaemonSignals& signals) {
    Every sampling(config_.agent.interval_s);
    Every saving(kSaveInterval);
    do {
      if (sampling.due()) {
        sample();
        publish(hooks);
        record();
      } else if (monitor_.poll_kernel()) {
        publish(hooks);
      }
      if (saving.due()) monitor_.save_trends();
    } while (!signals.should_end(os::Deadline::in(std::min(sampling.remaining(), kKernelInterval))));
    responder_.reset();  // Lets a drain that is under way finish.
    caretaker_->finish();
    monitor_.save_trends();
    profiling_.reset();
    if (uplink_) uplink_->finish();
  }

 private:
  std::shared_ptr<const View> latest_view() {
    const std::lock_guard lock(mutex_);
    return view_;
  }

  Result<SampleSet> read_ranks() {
    const auto view = latest_view();
    return view ? rank_reader_.read(view->snapshot.observed) : SampleSet{};
  }

  void sample() {
    Strings sources{"gpu", "fabric", "host"};
    if (storage_timer_.due()) sources.emplace_back("storage");
    if (topology_timer_.due()) sources.emplace_back("topology");
    if (survey_timer_.due()) sources.emplace_back("roce");
    if (config_.cooling.bmc_s > 0 && air_timer_.due()) air_.request(Depth::Full);
    if (pods_) pods_->request(Depth::Full);
    // A slow source is not waited for: its answer is used when it comes. At the start there is nothing else to use.
    const auto deadline = os::Deadline::in(view_ ? std::min(config_.agent.interval_s / 2, 0.5) : 1);
    const uint64_t traffic = traffic_.request(Depth::Full);
    const uint64_t ranks = ranks_.request(Depth::Full);
    monitor_.sources().refresh(sources, Depth::Full, deadline);
    traffic_.wait(traffic, deadline);
    ranks_.wait(ranks, deadline);
    if (!view_) return;
    const auto& observed = view_->snapshot.observed;
    const auto lacks_gpm = [](const gpu::GpuState& gpu) {
      return gpu.reach == gpu::Reach::Ok && !gpu.has_own_profiling;
    };
    if (profiling_ && observed.gpus_read_at && std::ranges::any_of(observed.gpus->gpus, lacks_gpm))
      profiling_->request(Depth::Full);
    if (lookups_ && !observed.allocations.jobs.empty() && lookup_timer_.due()) {
      const auto health = lookups_->latest().health;
      if (health.error.empty() || !health.duration || lookup_retry_timer_.due()) lookups_->request(Depth::Full);
    }
  }

  void publish(HookServer& hooks) {
    auto view =
        std::make_shared<View>(View{monitor_.judge_latest({.checks = checks_, .deadline = os::Deadline::in(0)})});
    view->from_hooks = hooks.latest_findings();
    view->traffic = traffic_.latest();
    view->ranks = ranks_.latest();
    if (const auto latest = profiling_ ? profiling_->latest() : node::Collected<gpu::Profiling>{};
        latest.health.duration) {
      view->more_collectors["dcgm"] = latest.health;
      if (latest.current()) view->profiling = latest.value;
    }
    if (lookups_ && lookups_->latest().health.duration) view->more_collectors["slurm"] = lookups_->latest().health;
    view->air = air_.latest();
    if (view->air.health.duration) view->more_collectors["air"] = view->air.health;
    if (pods_ && pods_->latest().health.duration) view->more_collectors["pods"] = pods_->latest().health;
    tell_changes(*view);
    responder_->offer(view->snapshot.assessment);
    if (uplink_) uplink_->add_report(to_report(*view, config_));
    if (auto parts = uplink_ ? node::parts_of(view->snapshot.observed) : std::nullopt)
      uplink_->add_parts({view->snapshot.assessment.time.wall, std::move(*parts)});
    if (const auto& nics = view->snapshot.observed.fabric;
        uplink_ && nics && (!view_ || nics != view_->snapshot.observed.fabric))
      uplink_->add_fabric(*nics);
    const std::lock_guard lock(mutex_);
    view_ = std::move(view);
  }

  void record() {
    if (!uplink_) return;
    SampleSet samples = new_samples_.of(*view_, config_, os::uptime());
    uplink_->describe(samples);
    uplink_->add_samples(view_->snapshot.assessment.time.wall, samples);
  }

  void tell_changes(const View& view) {
    const Findings before = view_ ? view_->findings() : Findings{};
    const Findings now = view.findings();
    for (const auto& each : now) {
      const Finding* known = find_by_id(before, each.id);
      if (known && known->severity == each.severity) continue;
      os::log("{} {} {}", name(each.severity), info(each.rule).id, headline(each));
      exports_->add_finding(each);
    }
    for (Finding each : before) {
      if (find_by_id(now, each.id)) continue;
      os::log("closed {} {}", info(each.rule).id, part_label(each));
      each.closed_at = view.snapshot.assessment.time.wall;
      exports_->add_finding(std::move(each));
    }
    for (const auto& [collector, health] : view.more_collectors) {
      const bool known = view_ && view_->more_collectors.contains(collector) &&
                         view_->more_collectors.at(collector).error == health.error;
      if (!known && !health.error.empty()) os::log("collector {}: {}", collector, health.error);
    }
  }

  node::Monitor monitor_;
  const Config& config_;
  std::optional<Responder> responder_;
  const Strings checks_;
  node::Collector<SampleSet> traffic_;
  node::Collector<host::Air> air_;
  RankReader rank_reader_;
  node::Collector<SampleSet> ranks_;
  std::optional<Uplink> uplink_;
  NewSamples new_samples_;
  std::optional<node::Collector<gpu::Profiling>> profiling_;
  std::optional<node::Collector<bool>> lookups_;
  std::optional<node::Collector<bool>> pods_;
  Every air_timer_{config_.cooling.bmc_s};
  Every storage_timer_{kStorageInterval};
  Every survey_timer_{config_.fabric.survey_s};
  Every topology_timer_{node::kSurveysPerSettings * config_.fabric.survey_s};
  Every lookup_timer_{0.5};
  Every lookup_retry_timer_{kLookupRetry};

  std::mutex mutex_;  // Other threads read the view that the main thread replaces.
  std::shared_ptr<const View> view_;
  std::optional<Exports> exports_;  // Its threads read the view, as do those of the next.
  std::optional<Caretaker> caretaker_;
};

}  // namespace

Result<> check_settings(const Config& config) {
  if (const auto usable = os::HttpServer::check(config.agent.listen); !usable)
    return failure("{}; see agent.listen", usable.error());
  const auto all = sinks::check_sinks(config.sinks);
  if (!all) return failure(all);
  if (config.agent.otlp_listen.empty()) return {};
  if (std::ranges::none_of(*all, [](const sinks::Settings& sink) { return sink.takes("relayed"); }))
    return failure("agent.otlp_listen needs an OTLP sink that takes the stream \"relayed\"");
  return os::HttpServer::check(config.agent.otlp_listen).map_error([](const std::string& why) {
    return why + "; see agent.otlp_listen";
  });
}

Result<> run(Config config, const os::Root& root, const std::string& config_path,
             os::DaemonSignals::CheckConfig check_config) {
  if (auto usable = check_settings(config); !usable) return usable;
  const auto lock = os::lock_file(root / os::paths::kAgentLock, os::Deadline::in(0.5));
  if (!lock)
    return failure("{}; {}", lock.error(),
                   contains(lock.error(), "holds") ? "an agent is already running" : "run as root");
  (void)os::lock_file(root / os::paths::kDriverUsers, os::Deadline::in(0));  // Made, so that its child can hold it.
  os::DaemonSignals signals(std::move(check_config));
  mallopt(M_ARENA_MAX, 2);  // The threads are mostly idle, and an arena each would only hold memory.

  std::optional<Agent> started;
  try {
    started.emplace(config, root);
  } catch (const std::runtime_error& error) {
    return failure("{}", error.what());
  }
  Agent& agent = *started;
  const auto server =
      os::HttpServer::start(config.agent.listen, [&](const os::HttpRequest& request) { return agent.answer(request); });
  if (!server) return failure("{}; see agent.listen", server.error());
  auto listener = os::LocalListener::open(root / os::paths::kAgentSocket);
  if (!listener) return failure(listener);
  HookServer hooks(agent.monitor(), config_path, std::move(*listener));

  const bool enforces = config.remediation.enforces() && open_scheduler(config, root);
  os::log("gpuward {} is {} {}; metrics at http://{}/metrics", GPUWARD_VERSION, enforces ? "guarding" : "observing",
          agent.monitor().node_name(), server->address());
  agent.run(hooks, signals);
  unlink((root / os::paths::kAgentSocket).c_str());
  signals.end();  // A hook that is being served falls back on its own worker, and a stuck reader is not waited for.
}

}  // namespace gpuward::agent
