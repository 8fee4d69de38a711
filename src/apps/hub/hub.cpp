#include "apps/hub/hub.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <list>

#include "apps/hub/api.hpp"
#include "base/os/periodic.hpp"
#include "base/os/retry.hpp"
#include "io/hub_db/embedded_series.hpp"
#include "protocol/identity.hpp"
#include "services/cluster_state/hook_failures.hpp"
#include "services/cluster_state/outage_tracking.hpp"
#include "services/cluster_state/retention.hpp"
#include "services/cluster_state/self_checks.hpp"
#include "services/job_tracking/admin_comments.hpp"
#include "services/job_tracking/watcher.hpp"

namespace gpuward::hub {
namespace {

constexpr const char* kHubListener = "hub.listen";

// Raises the limit on open files, since each agent keeps a connection open.
size_t max_connections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 65536);
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::max<size_t>(limit.rlim_cur, 256) - 128;
}

// A failure shows in `gpuward status` under `topic` until the task next succeeds.
template <class Work>
std::function<double()> periodic_task(Context& context, const char* topic, double period, Work work) {
  return [&context, topic, period, work] {
    const Result<> result = os::catching(work);
    context.nodes.set_problem(topic, result ? "" : result.error());
    return period;
  };
}

struct Tls {
  std::string certificate;
  std::string key;
  std::string key_hash;
};

// All fields are empty for plain HTTP. Without a configured certificate, the hub creates one beside its database.
Result<Tls> prepare_tls(const Context& context) {
  const protocol::Settings& settings = context.config.hub;
  if (!protocol::serves_tls(settings)) return Tls{};
  Tls tls{settings.tls_certificate, settings.tls_key};
  if (tls.certificate.empty()) {
    tls = {context.database_path + ".pem", context.database_path + ".key"};
    Strings hosts{os::short_hostname(), "localhost", "127.0.0.1"};
    if (const std::string host = os::parse_url(settings.url).host; protocol::is_node_name(host)) hosts.push_back(host);
    const auto made = os::exists(tls.certificate) && os::exists(tls.key)
                          ? Result<>()
                          : protocol::make_certificate(tls.certificate, tls.key, hosts);
    if (!made) return failure(made);
  }
  return protocol::key_hash_of(tls.certificate).map([&](const std::string& hash) {
    return Tls{tls.certificate, tls.key, hash};
  });
}

// This token authenticates root and the hub's user on this machine. The socket's owner would not do, since a tunnel's
// socket belongs to root whoever uses it.
void write_local_token(const Services& services) {
  const std::string token = services.access.token_for({.role = Role::Operator, .name = "root", .is_hub_owner = true});
  const auto written =
      os::replace_file(services.context.config.hub.local_token_file, token + "\n", 0600, os::Durability::Synced);
  if (!written) os::log_warning("cannot save the token for local commands: {}", written.error());
}

[[noreturn]] void serve(Context& context, os::Daemon& daemon, os::Fd socket) {
  const protocol::Settings& settings = context.config.hub;
  const auto tls = prepare_tls(context);
  if (!tls) daemon.fail(tls.error());
  Services services{context, tls->key_hash};
  write_local_token(services);
  const auto server = os::HttpServer::start(
      std::move(socket), [&](const os::HttpRequest& request) { return answer(services, request); },
      {.pools = request_pools(),
       .pool_of = pool_of,
       .connections = max_connections(),
       .refuse_large_body = [&](os::HttpRequest& request) { return refuse_large_body(services, request); },
       .large_body = protocol::kMaxBatchBytes,
       .tls_certificate = tls->certificate,
       .tls_key = tls->key});
  if (!server) daemon.fail(server.error() + "; see hub.listen and hub.tls_certificate");
  if (tls->certificate.empty() && !os::HttpServer::is_loopback(settings.listen))
    os::log_warning("tokens and job names cross the network unencrypted, since hub.plain_http is set");
  context.nodes.set_problem("the series store", context.config.store.refusal);

  // Each task has its own thread, so that a slow Slurm or a large card delays nothing else.
  Watcher watcher(context, services.diagnoses, services.tallies);
  WarningMailer mailer(context);
  AdminComments comments(context);
  Retention retention(context);
  const double short_period_s = std::min(settings.poll_s, 5.0);
  std::list<os::Periodic> tasks;
  const auto start = [&](const char* topic, double period, auto work) {
    tasks.emplace_back(periodic_task(context, topic, period, work));
  };
  start("following Slurm", settings.poll_s, [&] { services.poller.poll(); });
  start("the hooks", 4 * settings.poll_s, [&] { return check_hooks(context); });
  start("summing goodput", 40 * settings.poll_s, [&] { services.telemetry.sum_goodput(); });
  start("finishing report cards", short_period_s, [&] { return services.cards.finish_jobs(); });
  const auto watch_jobs = [&] {
    Result<> watched = watcher.update();
    mailer.set_due(watcher.warnings());
    return watched;
  };
  // An update loads a remote store, so the task sleeps at least twice as long as it ran.
  tasks.emplace_back([task = periodic_task(context, "watching jobs", 2 * settings.poll_s, watch_jobs)] {
    const double started = os::uptime();
    const double period = task();
    return std::max(period, 2 * (os::uptime() - started));
  });
  if (!context.config.owners.warn.empty()) start(kOwnerMailTopic, short_period_s, [&] { return mailer.send(); });
  if (context.config.owners.admin_comment) start(kAdminCommentTopic, settings.poll_s, [&] { return comments.write(); });
  start("publishing its key", 4 * settings.poll_s, [&] { return services.proofs.publish_key(services.key_hash); });
  start("following ranks", std::min(short_period_s, 1.0), [&] { return services.diagnoses.update(); });
  start("reading switches", context.config.fabric.switch_poll_s, [&] { return services.fabric.poll_switches(); });
  if (const double period_s = context.config.fabric.scan_s; period_s > 0)
    start("scanning the fabric", period_s, [&] { return services.fabric.scans().scan(); });
  start("watching the fabric", short_period_s, [&] { return services.fabric.look(); });
  start("exporting findings", short_period_s, [&] { return services.telemetry.export_findings(); });
  start("tracking outages", short_period_s, [&] { track_outages(context); });
  start("incidents", short_period_s, [&] { services.telemetry.announce_incidents(); });
  start("compacting", short_period_s, [&] { store::compact(context.database, context.now()); });
  start(kDiskTopic, short_period_s, [&] { return context.disk.enforce(); });
  start(kClockTopic, short_period_s, [&] { return check_clock(context, retention.lag_s()); });
  start("retention", 20 * settings.poll_s, [&] { retention.apply(); });
  // The hub's services detect Slurm only at startup, so it restarts if Slurm's commands appear later.
  start("looking for Slurm", 4 * settings.poll_s, [&] {
    if (context.slurm || !open_slurm(context.config, context.root)) return;
    os::log_info("Slurm's commands have appeared; restarting to use them");
    daemon.request_reload();
  });
  tasks.emplace_back([&] {
    // The watchdog is fed only if an agent's batch could get through. A restart would not fix a failing database.
    server->ping();
    check_database(context);
    daemon.report_progress();
    return short_period_s;
  });

  os::log_info("gpuward {} hub {}; the page is at {}://{}/", GPUWARD_VERSION,
               context.scheduler ? fmt::format("is following {}", context.scheduler->name())
                                 : "has no Slurm, and takes jobs from agents",
               tls->certificate.empty() ? "http" : "https", server->address());
  while (!daemon.should_end(os::Deadline::in(kHour))) {
  }
  // Acknowledged data is on disk, and every task resumes after a restart, so none is waited for.
  daemon.end({{"closing the database", 10, [&] { context.database.close(); }}});
}

}  // namespace

Result<os::Listeners::Addresses> check_settings(const Config& config) {
  if (config.hub.tls_certificate.empty() != config.hub.tls_key.empty())
    return failure("set both hub.tls_certificate and hub.tls_key, or neither");
  if (const auto all = sinks::check_sinks(config.sinks); !all) return failure(all);
  return os::HttpServer::check(config.hub.listen,
                               {.tls_certificate = config.hub.tls_certificate, .tls_key = config.hub.tls_key})
      .map_error([](const Error& why) -> Error { return why + "; see hub.listen and hub.tls_certificate"; })
      .map([&] { return os::Listeners::Addresses{{kHubListener, config.hub.listen}}; });
}

Result<os::Fd> lock_database(const Config& config, const os::Root& root) {
  const std::string path = database_path(config, root) + ".lock";
  return os::lock_file(path, os::Deadline::in(0.5)).map_error([&](const Error& why) -> Error {
    return why + (why.code == ErrorCode::Locked ? "; a hub is already running" : "; see hub.database");
  });
}

Result<> run(const Config& config, const os::Root& root, os::Daemon::CheckConfig check_config) {
  auto addresses = check_settings(config);
  if (!addresses) return failure(addresses);
  mallopt(M_ARENA_MAX, 4);
  os::Daemon& daemon = os::Daemon::start(std::move(*addresses), std::move(check_config));
  const auto lock = lock_database(config, root);
  if (!lock) daemon.fail(lock.error());
  auto socket = daemon.listeners().open(kHubListener);
  if (!socket) daemon.fail(socket.error());
  try {
    Context context(config.for_hub(), root);
    serve(context, daemon, std::move(*socket));
  } catch (const std::exception& error) {
    daemon.fail(error.what());
  }
}

}  // namespace gpuward::hub
