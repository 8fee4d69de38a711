#include <filesystem>

#include "bench/played_cluster.hpp"
#include "io/sinks/remote_write.hpp"
#include "model/json.hpp"
#include "protocol/series_codec.hpp"

namespace gpuward::bench {
namespace {

void measure_remote_write(const series::Block& recorded) {
  sim::PlayedNode node("n1", 1, recorded);
  node.start_job({.id = "1", .start = {1.8e9}, .gpus = sim::PlayedNode::kGpus}, busy);
  series::Block block = sim::must(series::decode(node.batch(1.8e9, PlayedCluster::kBatchSeconds).records[0].payload));
  const auto count = [&] {
    double values = 0;
    for (const auto& column : block.columns)
      values +=
          static_cast<double>(std::ranges::count_if(column.values, [](double value) { return !std::isnan(value); }));
    return std::pair(values, sinks::to_remote_write(block, {{"node", "n1"}}).size());
  };
  const auto [all, all_bytes] = count();
  sinks::thin_constants(block);
  const auto [sent, sent_bytes] = count();
  report("the values that a busy node remote-writes, against those that it samples",
         fmt::format("{} of {} in a batch, in {} bytes instead of {}", sent, all, sent_bytes, all_bytes), sent / all,
         1.0 / 3, "x");
}

}  // namespace

void bench_hub(const Options& options) {
  constexpr int kHistorySeconds = 1800;
  const series::Block recorded = record_an_agent(options);
  measure_remote_write(recorded);
  BenchHub hub;
  PlayedCluster cluster(hub, {512, kHistorySeconds + 60}, recorded);
  cluster.play(kHistorySeconds, false);
  cluster.settle(hub);

  const double cpu_before = cpu_seconds(hub.pid());
  const double started = os::uptime();
  cluster.play(90, true);
  const double cores = (cpu_seconds(hub.pid()) - cpu_before) / (os::uptime() - started);

  const double asked = os::uptime();
  const Json card = hub.get("jobs/1/card");
  const double card_s = os::uptime() - asked;
  const int seconds = cluster.seconds_played();
  // These jobs have no NCCL plugin, without which a job of many GPUs is never called ok.
  if (const Json job = hub.get("jobs/1"); card["summary"]["samples"] != 64 * seconds || job["verdict"] != "unknown") {
    throw std::runtime_error(fmt::format("the hub's card has {} of {} samples, and its job is {}",
                                         dump(card["summary"]["samples"]), 64 * seconds, dump(job)));
  }

  const double values = cluster.values(), varying = cluster.values(&sim::PlayedNode::varying_values);
  // The fixed reserve beside them holds no data.
  const auto bytes = static_cast<double>(std::filesystem::file_size(hub.database()) +
                                         std::filesystem::file_size(hub.database() + "-wal"));
  report("hub CPU for 4,096 GPUs at 1 Hz",
         fmt::format("{:.0f} values a second; a card of 64 GPUs over {} min takes {:.2f} s", values / seconds,
                     seconds / 60, card_s),
         cores, 0.5, " cores");
  report("its peak memory", "resident, including the catch-up", memory_mb(hub.pid(), "VmHWM"), 500, " MB");
  report("its database and log, for each value that changes",
         fmt::format("{:.0f} MB for {:.0f} million such values; {:.2f} B for each of all {:.0f} million", bytes / 1e6,
                     varying / 1e6, bytes / values, values / 1e6),
         bytes / varying, 2, " B");
}

}  // namespace gpuward::bench
