#include "analysis/report_card/job_tally.hpp"

#include "analysis/report_card/resources.hpp"
#include "analysis/report_card/routine_notes.hpp"
#include "analysis/report_card/words.hpp"

namespace gpuward::hub {

const std::vector<Metric>& JobTally::metrics() {
  static const std::vector<Metric> kAll = [] {
    std::vector<Metric> all = report::HostUse::with_metrics(JobRows::metrics());
    std::ranges::copy_if(NcclTotals::metrics(), std::back_inserter(all),
                         [](Metric each) { return std::ranges::count(JobRows::metrics(), each) == 0; });
    return all;
  }();
  return kAll;
}

JobTally::JobTally(const JobRecord& job, const report::Settings& settings)
    : settings_(settings), job_id_(job.id), origin_(job.start.seconds), builder_({.origin = origin_}, settings) {}

void JobTally::claim(const std::string& node, Claim claim) {
  if (has_found_gpus(node)) return;
  const JobRows rows(node, std::move(claim));
  nodes_.try_emplace(node, OnNode{rows, NcclTotals(job_id_)}).first->second.rows = rows;
}

bool JobTally::has_found_gpus(const std::string& node) const {
  return nodes_.contains(node) && nodes_.at(node).rows.found_gpus();
}

bool JobTally::awaits_claim(const std::string& node) const {
  return nodes_.at(node).rows.saw_unclaimed_gpus && !has_found_gpus(node);
}

void JobTally::add(const std::string& node, const series::Block& block) {
  const JobRows::Sink sink{[&](report::GpuIdentity gpu) { return builder_.open_gpu(std::move(gpu)); },
                           [&](size_t gpu, const report::Row& row) {
                             last_row_time_ = std::max(last_row_time_, row.time);
                             builder_.add(gpu, row);
                           }};
  auto& [rows, operations] = nodes_.at(node);
  rows.add(block, settings_, sink, packets_);
  host_.add(job_id_, node, block);
  if (rows.is_instrumented()) operations.add(block, builder_.communication());
}

void JobTally::add_caveats(const JobRecord& job, report::Card& card) const {
  Strings without_samples, unclaimed;
  bool shared_a_gpu = false, shared_a_node = false;
  for (const auto& node : job.nodes) {
    const JobRows* rows = nodes_.contains(node) ? &nodes_.at(node).rows : nullptr;
    if (!has_found_gpus(node)) (rows && rows->saw_unclaimed_gpus ? unclaimed : without_samples).push_back(node);
    shared_a_gpu = shared_a_gpu || (rows && rows->shared_a_gpu);
    shared_a_node = shared_a_node || (rows && rows->shared_the_node);
  }
  const auto add_if = [](bool applies, Strings& where, std::string text) {
    if (applies) where.push_back(std::move(text));
  };
  add_if(!without_samples.empty(), card.not_measured,
         fmt::format("{}: no samples name this job. It may have had no GPU there, or no agent ran.",
                     report::listed(without_samples)));
  add_if(!unclaimed.empty(), card.not_measured,
         fmt::format("{}: dcgm-exporter's series do not say which GPUs were this job's, and it had only some of them.",
                     report::listed(unclaimed)));
  add_if(shared_a_gpu, card.notes, "Another job used the same GPU, and their readings cannot be told apart.");
  add_if(shared_a_node && card.activity.idle, card.activity.notes,
         "Other jobs ran on the same node, and its network, file-system and CPU counters cannot be split among them.");
  for (const auto& [use, count] : packets_.by_use) card.activity.traffic_classes.push_back({use, count});
  for (const auto& [min_size, count] : packets_.by_size) card.activity.packet_sizes.push_back(count);
  add_if(!packets_.by_use.empty(), card.activity.notes, report::routine::kSlingshotBytes);
}

report::Card JobTally::card(report::Subject subject, double end) const {
  const JobRecord job = subject.job.value();
  report::CardBuilder closed = builder_.closed_copy(std::move(subject), end);
  for (const auto& [name, node] : nodes_) {
    if (node.rows.is_instrumented()) node.operations.finish(closed.communication());
  }
  report::Card card = closed.finish();
  if (job.gpus == 0) return card;
  add_caveats(job, card);
  report::set_resources(card, host_.resources(job, end));
  const double length = end - job.start.seconds;
  if (const auto sampled = card.summary.duration_s;
      job.end && sampled && length - *sampled > std::max(kMinute, length / 20)) {
    card.not_measured.push_back(
        fmt::format("{} at the start or the end of the job's {}: there are no samples from then.",
                    duration_text(length - *sampled), duration_text(length)));
  }
  return card;
}

}  // namespace gpuward::hub
