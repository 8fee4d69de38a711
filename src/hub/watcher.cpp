#include "hub/watcher.hpp"

#include "report/findings.hpp"
#include "report/verdict.hpp"
#include "store/diagnoses.hpp"

namespace gpuward::hub {
namespace {

// Samples later than this are on the card, but are not waited for here.
constexpr int64_t kLongestWaitMs = 3'600'000;

void publish(store::Sqlite& sql, const store::StoredJob& job, Findings findings, std::optional<double> utilization) {
  const double now = os::now().wall;
  store::sync_findings(sql, store::owner_of(job), findings, now);
  for (auto& event : store::events_of(sql, job.record(), now)) {
    if (!event.closed_at) findings.push_back(std::move(event));
  }
  for (auto& found : store::findings_of_owner(sql, store::ranks_owner_of(job))) {
    if (!found.closed_at) findings.insert(findings.begin(), std::move(found));
  }
  const auto first = std::ranges::max_element(findings, {}, &Finding::severity);
  store::put_glance(sql, job.key,
                    {{},
                     findings.empty() && !utilization ? "" : std::string(name(worst(findings))),
                     findings.empty() ? "" : report::finding_text(*first),
                     utilization});
}

}  // namespace

Result<> Watcher::catch_up(const store::StoredJob& job, Running& running) {
  const report::Settings& settings = context_.config.report;
  const auto until_ms = static_cast<int64_t>(context_.settled_until(os::now().wall) * 1000);
  const JobRows::Sink sink{[&](report::GpuIdentity gpu) {
                             running.gpus.emplace_back(std::move(gpu), settings);
                             return running.gpus.size() - 1;
                           },
                           [&](size_t gpu, const report::Row& row) {
                             running.gpus[gpu].add(row);
                             running.utilization.add(report::utilization_of(row));
                           }};
  Packets unused;
  for (const auto& name : job.record().nodes) {
    // Until it has found the job's GPUs, more may become known about which they are.
    if (!running.nodes.contains(name))
      running.nodes.emplace(name, OnNode{{name, {}}, std::llround(job.record().start.seconds * 1000)});
    OnNode& node = running.nodes.at(name);
    if (!node.rows.found_gpus()) node.rows = {name, claim_of(context_, job, name)};
    auto read =
        context_.read_series({name, node.next_ms, until_ms, JobRows::metrics()}, [&](const series::Block& block) {
          node.rows.add(block, settings, sink, unused);
          node.next_ms = std::max(node.next_ms, std::ranges::max(block.times_ms) + 1);
        });
    if (!read) return read;
    node.next_ms = std::max(node.next_ms, until_ms - kLongestWaitMs);
  }
  return {};
}

Result<> Watcher::look() {
  const auto unfinished = context_.database.read(store::jobs_without_card);
  std::vector<std::function<void(store::Sqlite&)>> updates;
  auto before = std::exchange(jobs_, {});
  Result<> outcome;
  for (const auto& job : unfinished) {
    if (job.record().end && before.contains(job.key))
      updates.emplace_back(
          [&](store::Sqlite& sql) { store::sync_findings(sql, store::owner_of(job), {}, job.record().end->seconds); });
    if (job.record().end || job.record().gpus == 0) continue;
    Running& running = jobs_[job.key] = std::move(before[job.key]);
    if (const auto read = catch_up(job, running); !read) {
      outcome = read;
      continue;
    }
    std::vector<report::Symptoms> symptoms;
    for (const auto& gpu : running.gpus) symptoms.push_back(gpu.symptoms());
    const report::Subject subject{.job = job.record(), .origin = job.record().start.seconds, .allocation_known = true};
    updates.emplace_back([&, found = report::judge_symptoms(symptoms, subject, context_.config.report,
                                                            report::Horizon::Now)](store::Sqlite& sql) {
      // It may have ended and got its card meanwhile, and nothing would then close these.
      if (!store::get_card(sql, job.key)) publish(sql, job, found, running.utilization.value());
    });
  }
  if (!updates.empty()) {
    context_.database.write([&](store::Sqlite& sql) {
      for (const auto& update : updates) update(sql);
    });
  }
  return outcome;
}

}  // namespace gpuward::hub
