#include "slurm/client.hpp"

#include <set>

#include "os/process.hpp"
#include "slurm/hostlist.hpp"

namespace gpuward::slurm {
namespace {

// A size of nothing after the colon means "do not cut". Free text comes last, so it cannot shift a field.
constexpr const char* kNodeFormat = "NodeList:|,StateComplete:|,TimeStamp:|,Reason:";
// No field here is a user's own text: one job id can select many rows.
constexpr const char* kJobFormat =
    "JobID:|,ArrayJobID:|,ArrayTaskID:|,RestartCnt:|,Account:|,Partition:|,QOS:|,NumNodes:|,NumCPUs:|,UserName:";

std::string value_or_nothing(std::string_view text) {
  return text == "(null)" || text == "N/A" ? "" : std::string(text);
}

}  // namespace

std::string_view NodeStatus::written_reason() const {
  const Strings kAppended{"not responding", "reboot issued", "reboot complete", "reboot timed out",
                          "node unexpectedly rebooted"};
  std::string_view text = reason;
  for (size_t at = text.rfind(" : "); at != text.npos && has(kAppended, lower(text.substr(at + 3)));
       at = text.rfind(" : ")) {
    text = text.substr(0, at);
  }
  return text;
}

std::vector<NodeStatus> parse_nodes(std::string_view sinfo_output) {
  std::vector<NodeStatus> nodes;
  std::set<std::string_view> seen;
  for (const auto line : lines(sinfo_output)) {
    const auto fields = split(line, '|');
    if (fields.size() < 4 || !seen.insert(fields[0]).second) continue;
    NodeStatus node{std::string(fields[0])};
    for (const auto state : split(fields[1], '+'))
      node.states.push_back(lower(state.substr(0, state.find_first_of("*~#!%$@^- "))));
    node.reason = trim(line.substr(static_cast<size_t>(fields[3].data() - line.data())));
    if (node.reason == "none") node.reason.clear();
    node.since = to_number<double>(fields[2]).value_or(0);
    nodes.push_back(std::move(node));
  }
  return nodes;
}

std::optional<std::vector<int>> parse_gres_indices(std::string_view scontrol_output, std::string_view node) {
  std::vector<std::string_view> claims;
  for (auto line : lines(scontrol_output)) {
    take_spaces(line);
    if (take(line, "Nodes=") && has(expand_hostlist(take_word(line)).value_or(Strings{}), node)) claims.push_back(line);
  }
  if (claims.size() != 1) return std::nullopt;
  std::vector<int> indices;
  for (auto gres : split_list(trim(after(claims[0], " GRES=").value_or("")))) {
    take(gres, "gres/");
    const auto list = after(gres, "(IDX:").value_or("");
    const auto more = expand_indices(list.substr(0, list.find(')')));
    if (more && (gres.starts_with("gpu:") || gres.starts_with("gpu(")))
      indices.insert(indices.end(), more->begin(), more->end());
  }
  return indices;
}

std::optional<Client> Client::open(const os::Root& root, const Settings& settings) {
  return root.is_real() || !settings.bin_dir.empty() ? std::optional(Client(settings)) : std::nullopt;
}

std::optional<std::string> Client::find(const std::string& program) const {
  if (!settings_.bin_dir.empty()) return os::find_program(settings_.bin_dir + "/" + program);
  const auto usual = os::find_program(program);
  return usual ? usual : os::find_program("/opt/slurm/bin/" + program);
}

Result<os::Command> Client::command(Strings argv) const {
  const auto path = find(argv[0]);
  if (!path) return failure("cannot find {}; set slurm.bin_dir", argv[0]);
  argv[0] = *path;
  return os::Command{std::move(argv), settings_.conf.empty() ? Strings{} : Strings{"SLURM_CONF=" + settings_.conf}};
}

Result<std::string> Client::run(Strings argv, os::Deadline deadline) const {
  auto found = command(argv);
  if (!found) return failure(found);
  if (deadline.passed()) return failure("no time was left to run {}", argv[0]);
  found->environment.emplace_back("SLURM_TIME_FORMAT=%s");
  return os::output_of(*found, deadline.at_most(settings_.timeout_s));
}

Result<NodeStatus> Client::node(const std::string& name, os::Deadline deadline) const {
  const auto output =
      run({"sinfo", "--noheader", "--all", "--local", "--Node", "--nodes=" + name, "-O", kNodeFormat}, deadline);
  if (!output) return failure(output);
  for (auto& node : parse_nodes(*output)) {
    if (node.name == name) return std::move(node);
  }
  return failure("Slurm has no node \"{}\" in any partition; set slurm.node_name", name);
}

Result<std::vector<NodeStatus>> Client::all_nodes(os::Deadline deadline) const {
  return run({"sinfo", "--noheader", "--all", "--local", "--Node", "-O", kNodeFormat}, deadline).map(parse_nodes);
}

Result<> Client::drain(const std::string& node, const std::string& reason, os::Deadline deadline) const {
  return run({"scontrol", "update", "nodename=" + node, "state=drain", "reason=" + reason}, deadline).map([](auto&&) {
  });
}

Result<> Client::resume(const std::string& node, os::Deadline deadline) const {
  return run({"scontrol", "update", "nodename=" + node, "state=resume"}, deadline).map([](auto&&) {});
}

Result<std::optional<Job>> Client::look_up(Job job, const std::string& node, bool with_name,
                                           os::Deadline deadline) const {
  const auto ask = [&](const std::string& id, const char* format) {
    Strings argv{"squeue", "--noheader", "--all", "--jobs=" + id, "--nodelist=" + node, "-O", format};
    if (job.ended) argv.emplace_back("--states=RUNNING");  // Or the run that has ended would answer, as COMPLETING.
    return run(argv, deadline);
  };
  const auto rows = ask(job.id.id, kJobFormat);
  if (!rows) return contains(rows.error(), "Invalid job id") ? Result<std::optional<Job>>() : failure(rows);
  for (const auto row : lines(*rows)) {
    const auto fields = split(row, '|');
    if (fields.size() != 10 || (fields[0] != job.id.id && job.id.id != job.sluid)) continue;
    job.id.id = fields[0];
    job.array_task_id = value_or_nothing(fields[2]);
    job.array_job_id = job.array_task_id.empty() ? "" : fields[1];
    job.id.attempt = to_number<int>(fields[3]).value_or(job.id.attempt);
    job.account = value_or_nothing(fields[4]);
    job.partition = value_or_nothing(fields[5]);
    job.qos = value_or_nothing(fields[6]);
    job.nodes = to_number<int>(fields[7]).value_or(job.nodes);
    job.cpus = to_number<int>(fields[8]).value_or(0);
    job.user = value_or_nothing(trim(fields[9]));

    // The last task of an array has the array's own id, which would select all the tasks.
    const std::string exact = job.array_task_id.empty() ? job.id.id : job.array_job_id + "_" + job.array_task_id;
    if (with_name) {
      const auto name = ask(exact, "Name:");
      if (!name) return failure(name);
      job.name = valid_utf8(std::string_view(*name).substr(0, std::min<size_t>(name->rfind('\n'), 256)));
    }
    if (job.from_prolog || !job.allocated.empty()) return job;
    const auto details = run({"scontrol", "--details", "show", "job", exact}, deadline);
    if (!details) return failure(details);
    for (const int index : parse_gres_indices(*details, node).value_or(std::vector<int>{})) {
      job.allocated.push_back(std::to_string(index));
    }
    return job;
  }
  return std::nullopt;
}

}  // namespace gpuward::slurm
