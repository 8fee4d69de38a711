#include "services/fabric_monitor/fabric_watch.hpp"

#include <atomic>

#include "analysis/job_diagnosis/explanation/causes.hpp"
#include "analysis/roce/incidents.hpp"
#include "analysis/roce/verify.hpp"
#include "io/hub_db/fabric.hpp"
#include "io/hub_db/jobs.hpp"
#include "sources/network/switches/reader.hpp"

namespace gpuward::hub {
namespace {

constexpr size_t kPollers = 8;
constexpr size_t kMaxDrops = 2000;  // The limit on drops stored or judged in one update.
constexpr double kRefresh = 5 * kMinute;
constexpr double kMaxDropHistory = 6 * kHour;

std::string fingerprint_of(const Findings& findings) {
  std::string fingerprint;
  for (const auto& found : findings) {
    fingerprint += found.id + found.summary;
    for (const auto& job : found.jobs) fingerprint += " " + job.id;
  }
  return fingerprint;
}

// If any NIC lists its GPUs, one that lists none is a storage NIC. Otherwise every NIC serves every GPU.
bool knows_affinity(const fabric::NodeFabric& node) {
  return std::ranges::any_of(node.nics, [](const fabric::Nic& nic) { return !nic.gpus.empty(); });
}

bool is_reporting(const LastReport* last, const Context& context) {
  return last && !last->is_silent(context.now(), context.config.hub.silent_s);
}

// Returns the port's open findings that slow transfers. The hub checks the port's settings itself, and lost packets and
// pauses are seldom caused by the link, so those are left out.
Findings faults_of_port(const LastReport& last, const roce::Cable& cable) {
  Findings faults;
  std::ranges::copy_if(last.report.findings, std::back_inserter(faults), [&](const Finding& found) {
    return found.subject == cable.nic->name && found.severity >= Verdict::Warn && why::slows_transfers(found);
  });
  return faults;
}

// Whether the job held one of these GPUs in the report. An empty list means any GPU.
bool held_any(const LastReport* last, const std::string& job, const auto& gpus) {
  return last && std::ranges::any_of(last->report.gpus, [&](const protocol::GpuSummary& gpu) {
           return has(gpu.jobs, job) && (gpus.empty() || std::ranges::count(gpus, gpu.index) > 0);
         });
}

}  // namespace

Result<> FabricWatch::poll_switches() {
  const auto& all = context_.config.switches;
  std::vector<Strings> problems(all.size());
  std::atomic<size_t> next = 0;
  {
    std::vector<std::jthread> pollers(std::min(kPollers, all.size()));
    for (auto& poller : pollers) {
      poller = std::jthread([&] {
        for (size_t i = next++; i < all.size(); i = next++) {
          switches::Switch read = switches::read_switch(all[i], true);
          if (read.ports.empty()) problems[i] = read.problems;
          context_.fabric.set_switch(i, std::move(read));
        }
      });
    }
  }
  const auto first = std::ranges::find_if_not(problems, &Strings::empty);
  if (first == problems.end()) return {};
  const auto others = std::count_if(first + 1, problems.end(), [](const Strings& each) { return !each.empty(); });
  return failure("{}: {}{}", all[static_cast<size_t>(first - problems.begin())].name, first->front(),
                 others > 0 ? fmt::format("; and {} more", others) : "");
}

Verdict FabricWatch::verdict_now(const roce::Cable& cable, Verdict settings) const {
  const auto last = context_.nodes.last_report_of(cable.node);
  if (!is_reporting(last.get(), context_)) return std::max(settings, Verdict::Unknown);
  return std::max(settings, worst(faults_of_port(*last, cable)));
}

roce::Link FabricWatch::verify(const roce::Cable& cable) const {
  roce::Link link = roce::verify(cable, context_.config.fabric);
  link.verdict = name(verdict_now(cable, from_name<Verdict>(kVerdictNames, link.verdict).value_or(Verdict::Unknown)));
  const auto last = context_.nodes.last_report_of(cable.node);
  if (!is_reporting(last.get(), context_)) {
    link.notes.emplace_back("Its agent is silent, so the NIC's settings are from its last report");
    return link;
  }
  for (const auto& found : faults_of_port(*last, cable))
    link.notes.push_back(fmt::format("It has the finding {}: {}", info(found.rule).id, found.summary));
  return link;
}

std::shared_ptr<const FabricWatch::Verified> FabricWatch::verified() {
  const std::lock_guard lock(mutex_);
  auto cabling = context_.fabric.cabling();
  if (verified_ && verified_->cabling == cabling) return verified_;
  Verified fresh{std::move(cabling)};
  for (const auto& cable : fresh.cabling->cables) {
    Findings own = roce::findings_of(roce::verify(cable, context_.config.fabric));
    fresh.verdicts.push_back(worst(own));
    for (auto& found : own) {
      if (found.rule == Rule::QosMismatch) fresh.mismatches.push_back(std::move(found.as(Verdict::Warn)));
    }
  }
  verified_ = std::make_shared<const Verified>(std::move(fresh));
  return verified_;
}

// Attributes each drop to the jobs that held a GPU served by that NIC. It must run now, while the hub knows them.
void FabricWatch::name_jobs(std::vector<packets::Drop>& drops, const Cabling& cabling) const {
  const auto jobs = context_.database.read(store::jobs_without_card);
  const auto name = [&](Endpoint& end, double time) {
    const auto node = cabling.node_by_address.find(end.address);
    if (node == cabling.node_by_address.end() || node->second.empty()) return;
    const auto& nics = *cabling.nodes.at(node->second);
    const std::vector<int> gpus = fabric::identify(node->second, nics, {}, {end.address}).value_or(Endpoint{}).gpus;
    if (gpus.empty() && knows_affinity(nics)) return;
    const auto now = context_.nodes.last_report_of(node->second);
    const auto earlier = earlier_reports_.find(node->second);
    for (const auto& stored : jobs) {
      const JobRecord& job = stored.record();
      // Ends are rounded down to a whole second.
      const bool ran_then = job.start.seconds <= time && (!job.end || time < job.end->seconds + 1);
      const bool held = held_any(now.get(), job.id, gpus) ||
                        (earlier != earlier_reports_.end() && held_any(earlier->second.get(), job.id, gpus));
      if (!ran_then || !held || job.nodes.size() < 2) continue;
      // Within that second, the next job may already have the GPU. The packets were of the one that was running.
      if (job.end) {
        end.jobs = {job.id};
        break;
      }
      end.jobs.push_back(job.id);
    }
  };
  for (auto& drop : drops) {
    name(drop.flow.source, drop.flow.first_seen.seconds);
    name(drop.flow.destination, drop.flow.first_seen.seconds);
  }
}

void FabricWatch::store_drops() {
  auto drops = listener_.take();
  if (drops.empty()) return;
  if (drops.size() > kMaxDrops) {
    std::ranges::stable_sort(drops, std::greater(), [](const packets::Drop& drop) { return drop.flow.packets; });
    drops.resize(kMaxDrops);
    for (auto& drop : drops) drop.is_lower_bound = true;
  }
  const auto cabling = context_.fabric.cabling();
  roce::name_ports(cabling->switches, cabling->cables, drops);
  const double clock_error = os::now().wall - context_.now();
  for (auto& drop : drops) {
    drop.flow.first_seen.seconds -= clock_error;
    drop.flow.last_seen.seconds -= clock_error;
  }
  name_jobs(drops, *cabling);
  context_.database.write([&](store::Sqlite& sql) { store::add_drops(sql, drops); });
}

Findings FabricWatch::judge() {
  const auto known = verified();
  const Cabling& cabling = *known->cabling;
  // A finding counts from its start, or its count would fall as its first drops left the window.
  const double recently = context_.now() - context_.config.fabric.drop_window_s;
  const double longest = recently - kMaxDropHistory;
  const double open_since = context_.database.read(store::start_of_open_drops).value_or(recently) - 1;
  auto recent = context_.database.read([&](store::Sqlite& sql) {
    return store::drops_since(sql, std::clamp(open_since, longest, recently), kMaxDrops);
  });
  for (auto& drop : recent.drops) drop.is_lower_bound = drop.is_lower_bound || open_since < longest;
  Findings findings = roce::judge_drops(recent.drops, cabling.cables);
  std::erase_if(findings, [&](const Finding& found) { return found.last_seen.value_or(recently) < recently; });
  findings.insert(findings.end(), known->mismatches.begin(), known->mismatches.end());
  Findings pauses;
  for (const auto& [node, fabric] : cabling.nodes) {
    const auto last = context_.nodes.last_report_of(node);
    if (!is_reporting(last.get(), context_)) continue;
    std::ranges::copy_if(last->report.findings, std::back_inserter(pauses), [](const Finding& found) {
      return found.rule == Rule::Paused || found.rule == Rule::PauseStorm;
    });
  }
  if (auto deadlock = roce::judge_deadlock(pauses, cabling.switches)) findings.push_back(std::move(*deadlock));
  std::erase_if(findings, [&](const Finding& found) { return has(context_.config.rules.ignore, info(found.rule).id); });
  return findings;
}

// A single-node job does not use the fabric, and a warning about settings is not attributed to any job.
void FabricWatch::name_jobs(Findings& findings) const {
  if (findings.empty()) return;
  const auto cabling = context_.fabric.cabling();
  const auto jobs = context_.database.read(store::jobs_without_card);
  std::multimap<std::string_view, const JobRecord*> by_node;
  for (const auto& job : jobs) {
    if (job.record().end || job.record().nodes.size() < 2) continue;
    for (const auto& node : job.record().nodes) by_node.emplace(node, &job.record());
  }
  for (auto& found : findings) {
    // Drops from sFlow were attributed to jobs when they arrived.
    if (found.rule == Rule::SwitchDrops && found.last_seen) continue;
    const auto last = context_.nodes.last_report_of(found.node);
    const auto fabric = cabling->nodes.find(found.node);
    if (!last || fabric == cabling->nodes.end() || found.get(evidence::kRoceResult) == evidence::kWarn) continue;
    auto gpus = found.get(evidence::kServedGpus).value_or(std::vector<int64_t>{});
    if (!knows_affinity(*fabric->second)) {
      gpus.clear();
    } else if (gpus.empty()) {
      continue;
    }
    for (auto [each, end] = by_node.equal_range(found.node); each != end; ++each) {
      const JobRecord& job = *each->second;
      if (found.get(evidence::kSetByJob).value_or(job.id) == job.id && held_any(last.get(), job.id, gpus))
        found.jobs.push_back({job.cluster, job.id, job.attempt});
    }
  }
}

void FabricWatch::publish(Findings findings) {
  std::map<std::string, Findings> by_node;
  if (!published_) {
    for (const auto& node : context_.database.read(store::nodes_with_fabric_findings)) by_node[node];
  }
  auto published = published_.value_or(std::map<std::string, Published>{});
  for (const auto& [node, last] : published) by_node[node];
  for (auto& found : findings) by_node[found.node].push_back(std::move(found));
  std::erase_if(by_node, [&](const auto& entry) {
    const auto last = published.find(entry.first);
    return last != published.end() && last->second.fingerprint == fingerprint_of(entry.second) &&
           !last->second.fresh_until.passed();
  });
  const double now = context_.now();
  for (auto& [node, own] : by_node) {
    published.erase(node);
    if (!own.empty()) published.emplace(node, Published{fingerprint_of(own), os::Deadline::in(kRefresh)});
    for (auto& found : own) found.last_seen = found.last_seen.value_or(now);
  }
  if (!by_node.empty()) {
    context_.database.write([&](store::Sqlite& sql) {
      for (const auto& [node, own] : by_node) store::sync_findings(sql, store::fabric_owner_of(node), own, now);
    });
  }
  published_ = std::move(published);
}

Result<> FabricWatch::look() {
  store_drops();
  if (!context_.config.switches.empty()) {
    const auto cabling = context_.fabric.cabling();
    for (const auto& [node, nics] : cabling->nodes) earlier_reports_[node] = context_.nodes.last_report_of(node);
  }
  Findings findings = judge();
  name_jobs(findings);
  std::ranges::move(scans_.findings(), std::back_inserter(findings));
  publish(std::move(findings));
  if (listener_.problem().empty()) return {};
  return tl::unexpected(listener_.problem());
}

}  // namespace gpuward::hub
