#include "hub/cards.hpp"

#include "report/builder.hpp"
#include "report/words.hpp"
#include "store/books.hpp"
#include "store/diagnoses.hpp"

namespace gpuward::hub {
namespace {

// Jobs' times are known only to the second.
constexpr double kEndMargin = 1;
constexpr size_t kMostOfRanks = 4;
constexpr auto kPatience = std::chrono::seconds(3);

int64_t milliseconds(double seconds) { return std::llround(seconds * 1000); }

// The hardware's findings, after those of the job's ranks.
Findings events_of(store::Sqlite& sql, const store::StoredJob& job, double end) {
  Findings events;
  for (auto& found : store::findings_of_owner(sql, store::ranks_owner_of(job))) {
    // Ranks that Slurm ends one after another look like a hang.
    const bool is_its_ending = job.record().end && found.first_seen >= job.record().end->seconds - kEndMargin;
    if (found.rule != Rule::JobStall && !is_its_ending && !find_by_id(events, found.id) && events.size() < kMostOfRanks)
      events.push_back(std::move(found));
  }
  std::ranges::move(store::events_of(sql, job.record(), end), std::back_inserter(events));
  return events;
}

struct Caveats {
  Strings without_samples;
  Strings unclaimed;
  bool shared_a_gpu = false;
  bool shared_a_node = false;
  Packets packets;

  void take_from(const std::string& node, const JobRows& rows) {
    if (!rows.found_gpus()) (rows.saw_unclaimed_gpus ? unclaimed : without_samples).push_back(node);
    shared_a_gpu = shared_a_gpu || rows.shared_a_gpu;
    shared_a_node = shared_a_node || rows.shared_the_node;
  }

  void add_to(report::Card& card) const {
    const auto say = [](bool applies, Strings& where, std::string text) {
      if (applies) where.push_back(std::move(text));
    };
    say(!without_samples.empty(), card.not_measured,
        fmt::format("{}: no samples name this job. It may have had no GPU there, or no agent ran.",
                    report::listed(without_samples)));
    say(!unclaimed.empty(), card.not_measured,
        fmt::format("{}: dcgm-exporter's series do not say which GPUs were this job's, and it had only some of them.",
                    report::listed(unclaimed)));
    say(shared_a_gpu, card.notes, "Another job used the same GPU, and their readings cannot be told apart.");
    say(shared_a_node && card.activity.idle, card.activity.notes,
        "Other jobs ran on the same node, and its network, file-system and CPU counters cannot be split among them.");
    for (const auto& [use, count] : packets.by_use) card.activity.traffic_classes.push_back({use, count});
    for (const auto& [least, count] : packets.by_size) card.activity.packet_sizes.push_back(count);
    say(!packets.by_use.empty(), card.activity.notes,
        "Slingshot counts bytes only for a whole NIC, so those of MPI and I/O are estimated from their shares of the "
        "packets.");
  }
};

// In a read of its own: these series outnumber all the others, and most jobs have none.
Result<> add_operations(const Context& context, store::SeriesQuery query, const std::string& job_id,
                        report::CommunicationTally& into) {
  NcclTotals totals(job_id, into);
  query.metrics = NcclTotals::metrics();
  auto read = context.read_series(query, [&](const series::Block& block) { totals.add(block); });
  totals.finish();
  return read;
}

}  // namespace

Claim claim_of(Context& context, const store::StoredJob& job, const std::string& node) {
  const JobRecord& record = job.record();
  Claim claim{record.id, {}, static_cast<size_t>(record.gpus.value_or(0)) / record.nodes.size()};
  if (!context.has_remote_store()) return claim;
  const std::string indices =
      context.database.read([&](store::Sqlite& sql) { return store::get_gpu_indices(sql, job.key, node); })
          .value_or("");
  for (const auto index : split(indices, ',')) {
    if (!index.empty()) claim.indices.emplace_back(index);
  }
  return claim;
}

bool Cards::is_complete(const JobRecord& job, double now) const {
  if (!job.end) return false;
  const link::Settings& settings = context_.config.hub;
  const double needed = job.end->seconds + kEndMargin;
  // Time in which the hub was away does not count: the agents could deliver nothing then.
  const double waited = std::min(now - needed, os::uptime() - context_.started);
  if (waited > settings.late_samples_s) return true;
  // Slurm's last word on a job can be some passes behind.
  const bool may_change =
      context_.slurm && (job.state == "COMPLETING" || (job.state == "ENDED" && waited < 4 * settings.poll_s));
  return !may_change && std::ranges::all_of(job.nodes, [&](const std::string& node) {
    const auto heard = context_.fleet.heard_from(node);
    // With no Slurm to list them, a job's nodes are known only as each reports.
    if (heard && !context_.slurm && heard->report.node_counts.contains(job.id) &&
        heard->report.node_counts.at(job.id) > std::ssize(job.nodes))
      return false;
    return heard ? context_.settled_until(heard->report.delivered_until) > needed
                 : context_.settled_until(waited) > settings.silent_s;
  });
}

Result<report::Card> Cards::make(const store::StoredJob& job, bool is_final) {
  const JobRecord& record = job.record();
  const double end = record.end ? record.end->seconds + kEndMargin : std::max(os::now().wall, record.start.seconds);
  report::CardBuilder builder(
      {.title = fmt::format("Job {}{}", record.display_id(),
                            record.attempt > 0 ? fmt::format(", attempt {}", record.attempt) : ""),
       .job = record,
       .origin = record.start.seconds,
       .allocation_known = true,
       .is_final = is_final,
       .events = context_.database.read([&](store::Sqlite& sql) { return events_of(sql, job, end); })},
      context_.config.report);
  const JobRows::Sink sink{[&](report::GpuIdentity gpu) { return builder.open_gpu(std::move(gpu)); },
                           [&](size_t gpu, const report::Row& row) { builder.add(gpu, row); }};
  Caveats caveats;
  for (const auto& node : record.nodes) {
    if (record.gpus == 0) break;
    JobRows rows(node, claim_of(context_, job, node));
    const store::SeriesQuery query{node, milliseconds(record.start.seconds), milliseconds(end),
                                   JobRows::metrics_with_nccl()};
    auto read = context_.read_series(
        query, [&](const series::Block& block) { rows.add(block, context_.config.report, sink, caveats.packets); });
    if (read && rows.is_instrumented()) read = add_operations(context_, query, record.id, builder.communication());
    if (!read) return failure(read);
    builder.close_gpus(end);
    caveats.take_from(node, rows);
  }
  report::Card card = builder.finish();
  caveats.add_to(card);
  const double length = end - record.start.seconds;
  if (const auto sampled = card.summary.duration_s;
      record.end && sampled && length - *sampled > std::max(kMinute, length / 20)) {
    card.not_measured.push_back(
        fmt::format("{} at the start or the end of the job's {}: there are no samples from then.",
                    report::span_text(length - *sampled), report::span_text(length)));
  }
  if (record.gpus == 0) card.headline = "The job had no GPU.";
  return card;
}

Result<report::Card> Cards::try_to_make(const store::StoredJob& job, bool is_final) {
  try {
    return make(job, is_final);
  } catch (const std::exception& error) {
    return failure("cannot make the card of job {}: {}", job.record().id, error.what());
  }
}

Result<std::string> Cards::card_of(const store::StoredJob& job) {
  if (auto stored = context_.database.read([&](store::Sqlite& sql) { return store::get_card(sql, job.key); }))
    return std::move(*stored);
  std::unique_lock lock(mutex_);
  std::erase_if(recent_,
                [](const auto& entry) { return entry.second.use_count() == 1 && entry.second->good_until.passed(); });
  const auto recent = recent_.try_emplace(job.key, std::make_shared<Recent>()).first->second;
  lock.unlock();

  // Cards of large jobs take minutes, and must not take up every thread that answers requests.
  constexpr std::string_view kBusy = "the hub is busy making cards; ask again in a minute";
  const std::unique_lock making(recent->mutex, kPatience);
  if (!making) return failure("{}", kBusy);
  if (!recent->good_until.passed()) return recent->json;
  if (!makers_.try_acquire_for(kPatience)) return failure("{}", kBusy);
  const double started = os::uptime();
  const auto card = try_to_make(job, false);
  makers_.release();
  if (!card) return failure(card);
  recent->good_until = os::Deadline::in(5 * (os::uptime() - started));
  return recent->json = report::encode_card(*card);
}

Result<> Cards::finish_jobs() {
  std::erase_if(failures_, [](const auto& entry) { return entry.second.second.passed(); });
  for (const auto& job : context_.database.read(store::jobs_without_card)) {
    if (failures_.contains(job.key) || !is_complete(job.record(), os::now().wall)) continue;
    const auto card = try_to_make(job, true);
    if (!card) {
      failures_.emplace(job.key, std::pair(card.error(), os::Deadline::in(20 * context_.config.hub.poll_s)));
      continue;
    }
    const std::string json = report::encode_card(*card);
    context_.database.write([&](store::Sqlite& sql) {
      store::sync_findings(sql, store::owner_of(job), {}, job.record().end->seconds);
      store::put_job_load(sql, job.key, card->summary);
      store::put_card(sql, job.key, {{}, card->verdict, card->headline, card->summary.utilization},
                      card->summary.gpus.value_or(0), json);
    });
  }
  return failures_.empty() ? Result<>() : tl::unexpected(failures_.begin()->second.first);
}

}  // namespace gpuward::hub
