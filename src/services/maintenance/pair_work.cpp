#include "services/maintenance/pair_work.hpp"

#include <netdb.h>

#include "services/checks/gpus.hpp"

namespace gpuward::maintenance {
namespace {

constexpr double kConnectS = 30;  // The peer's order may arrive this much later.
constexpr double kTransferS = 60;
constexpr const char* kBandwidthTool = "ib_write_bw";
constexpr const char* kLatencyTool = "ib_write_lat";

node::Observation observe_nics(node::Monitor& monitor) {
  const node::Request request{.checks = {"gpu", "fabric", "topology", "roce"}, .deadline = os::Deadline::in(30)};
  const Strings late = monitor.sources().refresh(request.checks, Depth::Full, request.deadline);
  return monitor.judge_latest({.deadline = request.deadline}, late).observed;
}

// The agent's image has no perftest, so in a pod the host's is used.
std::optional<Strings> perftest_command(node::Monitor& monitor, const std::string& tool) {
  if (const auto own = checks::Context{monitor.root(), os::Deadline::in(0)}.find(tool)) return Strings{*own};
  const bool is_in_pod = monitor.root().is_real() && monitor.config().remediation.is_on_kubernetes();
  const auto nsenter =
      is_in_pod && os::exists("/proc/1/root/usr/bin/" + tool) ? os::find_program("nsenter") : std::nullopt;
  return nsenter ? std::optional(Strings{*nsenter, "-t", "1", "-m", "--", "/usr/bin/" + tool}) : std::nullopt;
}

// As NCCL does, it prefers RoCE v2 over IPv4, and the site's traffic class.
Strings roce_options(const fabric::NodeFabric& own, const fabric::Nic& nic) {
  if (!nic.is_roce() || nic.gids.empty()) return {};
  const auto best = std::ranges::max_element(nic.gids, {}, [](const fabric::Gid& gid) {
    return std::tuple(gid.is_v2, contains(gid.address, "."), !gid.address.starts_with("fe80"));
  });
  Strings options{"-x", std::to_string(own.site.gid_index.value_or(best->index))};
  if (own.site.tos.value > 0) options.push_back(fmt::format("--tclass={}", *own.site.tos.value));
  return options;
}

// Both ends must give the same options.
Result<std::vector<os::Command>> commands_for(const Order& order, node::Monitor& monitor) {
  const auto own = observe_nics(monitor).fabric;
  std::vector<os::Command> commands;
  for (const Transfer& transfer : order.transfers) {
    auto argv = perftest_command(monitor, transfer.is_latency ? kLatencyTool : kBandwidthTool);
    if (!argv) return failure("perftest is not installed");
    const auto nic = own ? std::ranges::find(own->nics, transfer.nic, &fabric::Nic::name)
                         : std::vector<fabric::Nic>::const_iterator();
    if (!own || nic == own->nics.end()) return failure("it has no NIC {}", printable(transfer.nic, 80));
    argv->insert(argv->end(), {"-d", nic->device(), "-i", std::string(after(nic->name, "/").value_or("1")), "-p",
                               std::to_string(order.first_port + std::ssize(commands)), "-F"});
    std::ranges::move(roce_options(*own, *nic), std::back_inserter(*argv));
    if (!transfer.is_latency) {
      argv->insert(argv->end(), order.command.begin(), order.command.end());
      argv->emplace_back("--report_gbits");
    }
    commands.push_back({std::move(*argv)});
  }
  return commands;
}

std::string address_of_peer(const Order& order) {
  addrinfo* found = nullptr;
  if (order.peer_address.empty()) return order.peer;
  if (order.peer.empty() || getaddrinfo(order.peer.c_str(), nullptr, nullptr, &found) != 0) return order.peer_address;
  freeaddrinfo(found);
  return order.peer;
}

}  // namespace

void survey(node::Monitor& monitor, Answer& answer) {
  const node::Observation observed = observe_nics(monitor);
  const auto& gpus = observed.gpus->gpus;
  Survey& own = answer.survey;
  own.gpu_model = gpus.empty() ? "no GPU" : gpus[0].versions.model;
  own.has_perftest = perftest_command(monitor, kBandwidthTool) && perftest_command(monitor, kLatencyTool);
  const auto& bandwidth = monitor.config().checks.bandwidth;
  own.has_launcher = !bandwidth.directory.empty() && !bandwidth.launcher.empty() && !gpus.empty();
  if (!observed.fabric) return;
  own.addresses = observed.fabric->addresses;
  for (const auto& nic : observed.fabric->nics) {
    if (nic.link_layer != "InfiniBand" && !nic.is_roce()) continue;
    own.nics.push_back({nic.name, nic.model, nic.rate_gbps.value_or(0), nic.is_active, !nic.gpus.empty(),
                        nic.neighbor ? nic.neighbor->system : ""});
  }
}

Result<double> read_perftest(const os::Output& output, bool is_latency) {
  // The row under "#bytes" has the mean bandwidth in its fourth column, or the typical latency in its fifth.
  const auto rows = lines(after(output.out, "#bytes").value_or(""));
  const size_t column = is_latency ? 4 : 3;
  for (const auto row : rows) {
    const auto cells = words(row);
    const auto value =
        cells.size() > column && to_number<uint64_t>(cells[0]) ? to_number<double>(cells[column]) : std::nullopt;
    if (value && output.exit_code == 0) return *value;
  }
  const std::string all = output.out + output.err;
  const bool has_begun =
      !rows.empty() || contains(all, "Completion with error") || contains(all, "Failed to modify QP");
  if (has_begun) return 0;
  if (contains(all, "Couldn't connect to"))
    return failure(ErrorCode::Unreachable, "perftest cannot connect to its peer");
  return failure(
      "perftest did not start: {}",
      output.exit_code ? printable(first_line(trim(output.err.empty() ? all : output.err)), 200) : "it timed out");
}

Result<> serve_transfers(const Order& order, node::Monitor& monitor) {
  const auto commands = commands_for(order, monitor);
  if (!commands) return failure(commands);
  std::vector<os::Child> servers;
  for (const auto& command : *commands) {
    auto server = os::Child::start(command, {});
    if (!server) return failure(server);
    servers.push_back(std::move(*server));
  }
  // The client uses them in order. A server that it has passed over, or that it never reaches, is ended with this list.
  auto idle_until = os::Deadline::in(kConnectS + kTransferS);
  for (size_t used = 0; used < servers.size() && !idle_until.passed();) {
    for (size_t i = used; i < servers.size(); ++i) {
      if (servers[i].wait(os::Deadline::in(0)) != 0 && (i != used || !servers[i].wait(os::Deadline::in(0.05))))
        continue;
      used = i + 1;
      idle_until = os::Deadline::in(kConnectS + kTransferS);
    }
  }
  return {};
}

Result<> make_transfers(const Order& order, node::Monitor& monitor, Answer& answer) {
  auto commands = commands_for(order, monitor);
  if (!commands) return failure(commands);
  const std::string peer = address_of_peer(order);
  if (peer.empty() || peer[0] == '-') return failure("its peer has no address");
  const auto give_up = os::Deadline::in(kConnectS);
  for (size_t i = 0; i < commands->size(); ++i) {
    (*commands)[i].argv.push_back(peer);
    const auto attempt = [&] {
      return os::run((*commands)[i], os::Deadline::in(kTransferS)).and_then([&](const os::Output& output) {
        return read_perftest(output, order.transfers[i].is_latency);
      });
    };
    auto value = attempt();
    for (; failed_with(value, ErrorCode::Unreachable) && !give_up.passed(); value = attempt()) os::sleep_for(0.2);
    answer.values.push_back(value ? std::optional(*value) : std::nullopt);
    if (!value && !has(answer.gaps, value.error())) answer.gaps.push_back(value.error());
  }
  return {};
}

Result<> reduce_with_peer(const Order& order, node::Monitor& monitor, Answer& answer) {
  const checks::Context context{monitor.root(), os::Deadline::in(order.timeout_s)};
  const auto value =
      checks::measure_pair(context, monitor.config().checks.bandwidth, observe_nics(monitor).gpus->gpus.size(),
                           monitor.node_name() + "," + order.peer);
  if (!value) return failure(value);
  answer.values = {*value};
  return {};
}

}  // namespace gpuward::maintenance
