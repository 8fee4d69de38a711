#include "services/maintenance/orders.hpp"

#include "base/os/lines.hpp"
#include "model/json.hpp"
#include "protocol/batch.hpp"
#include "sources/scheduler/kubernetes/pods.hpp"

namespace gpuward::maintenance {

constexpr int kOrderVersion = 1;

void json_fields(Transfer& t, auto&& field) {
  field("nic", t.nic);
  field("latency", t.is_latency);
}

void json_fields(Survey& s, auto&& field) {
  field("gpu_model", s.gpu_model);
  field("nics", s.nics);
  field("addresses", s.addresses);
  field("has_perftest", s.has_perftest);
  field("has_launcher", s.has_launcher);
}

void json_fields(Order& o, auto&& field) {
  field("step", o.step);
  field("id", o.id);
  field("command", o.command);
  field("boot_id", o.boot_id);
  field("level", o.level);
  field("timeout_s", o.timeout_s);
  field("duration_s", o.duration_s);
  field("transfers", o.transfers);
  field("first_port", o.first_port);
  field("peer", o.peer);
  field("peer_address", o.peer_address);
}

void json_fields(Answer& a, auto&& field) {
  field("boot_id", a.boot_id);
  field("parts", a.parts);
  field("faults", a.faults);
  field("gaps", a.gaps);
  field("summary", a.summary);
  field("measurements", a.measurements);
  field("peak_celsius", a.peak_celsius);
  field("survey", a.survey);
  field("values", a.values);
}

Result<Order> decode_order(const std::string& text) {
  return decode_versioned(text, kOrderVersion, [](const Json& json) { return json.at("order").get<Order>(); });
}

std::string encode_answer(const Answer& answer) {
  return dump({{"version", kOrderVersion}, {"answer", answer}}) + "\n";
}

Result<Remote> Remote::open(const NodeConfig& config, const os::Root& root) {
  Remote remote;
  remote.pattern_ = config.fleet.remote;
  const std::string& account = config.hub.agent_account;
  remote.namespace_ = account.empty() ? "gpuward" : account.substr(0, account.find('/'));
  remote.root_ = root;
  remote.kubernetes_ = config.kubernetes;
  if (!remote.pattern_.empty()) return remote;
  if (!root.is_real()) return failure("under --root, nodes are reached only through fleet.remote");
  if (!config.remediation.is_on_kubernetes()) {
    remote.pattern_ = {"ssh", "-o",     "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=15",
                       "--",  "{node}", "gpuward"};
    return remote;
  }
  remote.pattern_ = {"kubectl",           "exec",  "--stdin", "--namespace=" + remote.namespace_,
                     "--container=agent", "{pod}", "--",      "gpuward"};
  for (const auto& [flag, value] :
       {std::pair("kubeconfig", config.kubernetes.kubeconfig), {"context", config.kubernetes.context}}) {
    if (!value.empty()) remote.pattern_.insert(remote.pattern_.begin() + 1, fmt::format("--{}={}", flag, value));
  }
  return remote;
}

Result<Strings> Remote::command_for(const std::string& node) const {
  if (!protocol::is_node_name(node) || node[0] == '-')
    return failure("\"{}\" is not a node's name", printable(node, 80));
  Strings argv = pattern_;
  for (auto& word : argv) {
    if (const size_t at = word.find("{node}"); at != word.npos) word.replace(at, 6, node);
    const size_t at = word.find("{pod}");
    if (at == word.npos) continue;
    auto pods = kube::read_pods(kube::Api(root_, kubernetes_), node, kube::Freshness::Exact, os::Deadline::in(kMinute));
    if (!pods) return failure(pods);
    const auto agent = std::ranges::find_if(
        *pods, [&](const kube::Pod& pod) { return pod.is_agent && pod.space == namespace_ && !pod.is_leaving; });
    if (agent == pods->end()) return failure("{} has no gpuward-agent pod in the namespace {}", node, namespace_);
    word.replace(at, 5, agent->name);
  }
  const auto program = os::find_program(argv[0]);
  if (!program) return failure("cannot find {}; see fleet.remote", argv[0]);
  argv[0] = *program;
  argv.insert(argv.end(), {"fleet", "work"});
  return argv;
}

// The order goes by standard input, since ssh would give any argument to a shell.
Result<Answer> Remote::ask(const std::string& node, const Order& order) const {
  const auto argv = command_for(node);
  if (!argv) return failure(argv);
  const auto input = os::scratch_file();
  if (!input) return failure(input);
  if (auto written = os::write_all(input->get(), dump({{"version", kOrderVersion}, {"order", order}})); !written)
    return failure(written);
  lseek(input->get(), 0, SEEK_SET);
  const auto output = os::output_in_file({*argv}, os::Deadline::in(order.timeout_s + kMinute), input->get());
  if (!output) return failure(output);
  auto lines = os::LineReader::of_file(*output);
  while (const auto line = lines.next()) {  // A login script may print something first.
    if (line->starts_with("{\"version\""))
      return decode_versioned(std::string(*line), kOrderVersion,
                              [](const Json& json) { return json.at("answer").get<Answer>(); });
  }
  return failure("the output from {} holds no reply from gpuward; see fleet.remote", node);
}

}  // namespace gpuward::maintenance
