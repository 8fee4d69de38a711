#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "base/text.hpp"
#include "model/finding.hpp"
#include "model/job.hpp"

// The report card, member for member as its JSON has it. It is also a stored format: members may only be added.
namespace gpuward::report {

using Figure = std::optional<double>;  // Absent if it was not measured or is undefined.
using Figures = std::vector<Figure>;

constexpr int kCardVersion = 1;
constexpr double kPowerBinWatts = 25;

struct Summary {
  std::optional<int> gpus;
  std::optional<int> nodes;
  std::string gpu_model;  // Empty if unknown or mixed.
  Figure duration_s;
  Figure interval_s;  // The median time between samples.
  int64_t samples = 0;
  Figure gpu_hours;
  Figure used_gpu_hours;  // GPU-hours multiplied by the utilisation.
  Figure utilization;
  std::string utilization_source;  // "utilization", "engine_active" or "sm_active".
  Figure sm_active;
  Figure tensor_active;
  Figure dram_active;
  Figure fp64_active;
  Figure fp32_active;
  Figure fp16_active;
  Figure load_balance;
  Figure spatial_imbalance;
  Figure temporal_imbalance;
  std::string balance_source;
  Figure peak_memory_mib;  // The maximum over the GPUs.
  Figure memory_total_mib;
  Figure power_w;  // The mean over the GPUs.
  Figure energy_j;
  std::string energy_source;  // "counter", "power" or "mixed".
  Figure energy_coverage;     // The share of the time that it accounts for.
  Figure peak_nvlink_bytes_per_s;
  Figure peak_pcie_receive_bytes_per_s;
  Figure nccl_wait;  // The share of the time inside NCCL operations.
  // No GPU was above these three for more than 5% of its samples.
  Figure utilization_p95;
  Figure sm_active_p95;
  Figure dram_active_p95;
  Figure power_limit_w;
  std::vector<int64_t> power_histogram;  // Samples, by kPowerBinWatts from 0.
  bool mig = false;
};

void json_fields(Summary& s, auto&& field) {
  field("gpus", s.gpus);
  field("nodes", s.nodes);
  field("gpu_model", s.gpu_model);
  field("duration_s", s.duration_s);
  field("interval_s", s.interval_s);
  field("samples", s.samples);
  field("gpu_hours", s.gpu_hours);
  field("used_gpu_hours", s.used_gpu_hours);
  field("utilization", s.utilization);
  field("utilization_source", s.utilization_source);
  field("sm_active", s.sm_active);
  field("tensor_active", s.tensor_active);
  field("dram_active", s.dram_active);
  field("fp64_active", s.fp64_active);
  field("fp32_active", s.fp32_active);
  field("fp16_active", s.fp16_active);
  field("load_balance", s.load_balance);
  field("spatial_imbalance", s.spatial_imbalance);
  field("temporal_imbalance", s.temporal_imbalance);
  field("balance_source", s.balance_source);
  field("peak_memory_mib", s.peak_memory_mib);
  field("memory_total_mib", s.memory_total_mib);
  field("power_w", s.power_w);
  field("energy_j", s.energy_j);
  field("energy_source", s.energy_source);
  field("energy_coverage", s.energy_coverage);
  field("peak_nvlink_bytes_per_s", s.peak_nvlink_bytes_per_s);
  field("peak_pcie_receive_bytes_per_s", s.peak_pcie_receive_bytes_per_s);
  field("nccl_wait", s.nccl_wait);
  field("utilization_p95", s.utilization_p95);
  field("sm_active_p95", s.sm_active_p95);
  field("dram_active_p95", s.dram_active_p95);
  field("power_limit_w", s.power_limit_w);
  field("power_histogram", s.power_histogram);
  field("mig", s.mig);
}

// A point on the roofline, computed from mean activities.
struct RooflinePoint {
  std::string pipe;  // "fp64", "fp64_tensor", "fp32", "fp16" or "tensor".
  double fraction_of_peak = 0;
  Figure ridge_ratio;  // Pipe activity over DRAM activity: under 1 is the memory side. Absent if DRAM was idle.
  Figure tflops;       // These two need the GPU's model.
  Figure flop_per_byte;
};
void json_fields(RooflinePoint& p, auto&& field) {
  field("pipe", p.pipe);
  field("fraction_of_peak", p.fraction_of_peak);
  field("ridge_ratio", p.ridge_ratio);
  field("tflops", p.tflops);
  field("flop_per_byte", p.flop_per_byte);
}

struct ValidSamples {
  int64_t utilization = 0;
  int64_t sm_active = 0;
  int64_t tensor_active = 0;
  int64_t dram_active = 0;
  int64_t memory = 0;
  int64_t power = 0;
};
void json_fields(ValidSamples& v, auto&& field) {
  field("utilization", v.utilization);
  field("sm_active", v.sm_active);
  field("tensor_active", v.tensor_active);
  field("dram_active", v.dram_active);
  field("memory", v.memory);
  field("power", v.power);
}

struct GpuCard {
  std::string label;  // "gpu5 GPU 3"
  std::string node;
  std::optional<int> index;
  std::string uuid;
  std::string model;
  int64_t samples = 0;
  ValidSamples valid_samples;
  Figure utilization;
  Figure sm_active;
  Figure tensor_active;
  Figure dram_active;
  Figure temporal_imbalance;
  Figure peak_memory_mib;
  Figure power_w;
  Figure energy_j;
  Figure peak_temperature_c;
  Figure throttled_s;
  Figure power_capped_ratio;
  std::optional<RooflinePoint> roofline;
  Figure nccl_wait;
};
void json_fields(GpuCard& g, auto&& field) {
  field("label", g.label);
  field("node", g.node);
  field("index", g.index);
  field("uuid", g.uuid);
  field("model", g.model);
  field("samples", g.samples);
  field("valid_samples", g.valid_samples);
  field("utilization", g.utilization);
  field("sm_active", g.sm_active);
  field("tensor_active", g.tensor_active);
  field("dram_active", g.dram_active);
  field("temporal_imbalance", g.temporal_imbalance);
  field("peak_memory_mib", g.peak_memory_mib);
  field("power_w", g.power_w);
  field("energy_j", g.energy_j);
  field("peak_temperature_c", g.peak_temperature_c);
  field("throttled_s", g.throttled_s);
  field("power_capped_ratio", g.power_capped_ratio);
  field("roofline", g.roofline);
  field("nccl_wait", g.nccl_wait);
}

// A bin of the heatmap, in the pipe's own terms, so that it holds for any model. With n = bins_per_decade, it spans
// ridge ratios from 10^(x/n) to 10^((x+1)/n), and fractions of peak from 10^(y/n) to 10^((y+1)/n). x runs from -3n to
// 3n-1 and y from -3n to -1; what lies beyond is in the outermost bins.
struct RooflineCell {
  int x = 0;
  int y = 0;
  double share = 0;  // The cell's share of all plotted GPU time, over all pipes.
};
void json_fields(RooflineCell& c, auto&& field) {
  field("x", c.x);
  field("y", c.y);
  field("share", c.share);
}

struct Pipe {
  std::string pipe;
  Figure peak_tflops;
  double share = 0;  // The share of plotted GPU time in which this was the busiest pipe.
  std::optional<RooflinePoint> point;
  std::vector<RooflineCell> cells;
};
void json_fields(Pipe& p, auto&& field) {
  field("pipe", p.pipe);
  field("peak_tflops", p.peak_tflops);
  field("share", p.share);
  field("point", p.point);
  field("cells", p.cells);
}

struct Roofline {
  std::string bound = "not-measured";  // Or "inactive", "memory-bound", "compute-bound" or "below-both-roofs".
  std::optional<RooflinePoint> point;  // The job's, for its busiest pipe.
  Figure bandwidth_gb_per_s;
  int64_t memory_side_samples = 0;
  int64_t compute_side_samples = 0;
  int64_t inactive_samples = 0;
  int bins_per_decade = 10;
  std::vector<Pipe> pipes;  // Those that were recorded.
  Strings notes;
};
void json_fields(Roofline& r, auto&& field) {
  field("bound", r.bound);
  field("point", r.point);
  field("bandwidth_gb_per_s", r.bandwidth_gb_per_s);
  field("memory_side_samples", r.memory_side_samples);
  field("compute_side_samples", r.compute_side_samples);
  field("inactive_samples", r.inactive_samples);
  field("bins_per_decade", r.bins_per_decade);
  field("pipes", r.pipes);
  field("notes", r.notes);
}

struct PacketCount {
  std::string name;  // A traffic class's use, as "MPI", or a range of sizes, as "65-127".
  double packets = 0;
};
void json_fields(PacketCount& p, auto&& field) {
  field("name", p.name);
  field("packets", p.packets);
}

// The five shares add up to 1. One that no counter could show is absent.
struct Activity {
  Figure compute;
  Figure communication;
  Figure io;
  Figure mixed;
  Figure idle;
  std::string idle_label = "idle";  // "GPU idle" if a class was not measured.
  Figure communication_with_compute;
  Figure cpu_with_gpu;
  std::vector<PacketCount> traffic_classes;  // Only Slingshot gives this and `packet_sizes`.
  std::vector<PacketCount> packet_sizes;
  Strings notes;
  Figure communication_measured;  // The share of the time for which NCCL gave it. The rest is from link traffic.
};
void json_fields(Activity& a, auto&& field) {
  field("compute", a.compute);
  field("communication", a.communication);
  field("io", a.io);
  field("mixed", a.mixed);
  field("idle", a.idle);
  field("idle_label", a.idle_label);
  field("communication_with_compute", a.communication_with_compute);
  field("cpu_with_gpu", a.cpu_with_gpu);
  field("traffic_classes", a.traffic_classes);
  field("packet_sizes", a.packet_sizes);
  field("notes", a.notes);
  field("communication_measured", a.communication_measured);
}

// Counts are summed over the ranks. Every figure but `operations` covers only the timed operations.
struct FunctionFigures {
  std::string function;
  double operations = 0;
  double timed_operations = 0;
  Figure seconds;
  Figure bytes;
  Figure latency_s;
  Figure algorithm_bytes_per_s;  // Both bandwidths are per rank.
  Figure bus_bytes_per_s;
  Figures latency_s_by_step;  // Both series follow the timeline's steps.
  Figures bus_bytes_per_s_by_step;
};
void json_fields(FunctionFigures& f, auto&& field) {
  field("function", f.function);
  field("operations", f.operations);
  field("timed_operations", f.timed_operations);
  field("seconds", f.seconds);
  field("bytes", f.bytes);
  field("latency_s", f.latency_s);
  field("algorithm_bytes_per_s", f.algorithm_bytes_per_s);
  field("bus_bytes_per_s", f.bus_bytes_per_s);
  field("latency_s_by_step", f.latency_s_by_step);
  field("bus_bytes_per_s_by_step", f.bus_bytes_per_s_by_step);
}

// A bucket of the message-size histogram, which starts above the previous bucket's bound.
struct SizeRange {
  Figure max_bytes;  // Absent for the last.
  double operations = 0;
};
void json_fields(SizeRange& r, auto&& field) {
  field("most_bytes", r.max_bytes);
  field("operations", r.operations);
}

struct GpuWait {
  std::string gpu;  // Its label.
  double wait = 0;
};
void json_fields(GpuWait& w, auto&& field) {
  field("gpu", w.gpu);
  field("wait", w.wait);
}

struct Communication {
  int ranks = 0;
  Figure wait;  // The mean GPU's share of the time inside operations.
  std::optional<GpuWait> min_wait;
  std::optional<GpuWait> max_wait;
  std::vector<FunctionFigures> functions;
  std::vector<SizeRange> message_sizes;
  double lost_operations = 0;
  Figure step_s;  // The median step time.
  Strings notes;
};
void json_fields(Communication& c, auto&& field) {
  field("ranks", c.ranks);
  field("wait", c.wait);
  field("least_wait", c.min_wait);
  field("most_wait", c.max_wait);
  field("functions", c.functions);
  field("message_sizes", c.message_sizes);
  field("lost_operations", c.lost_operations);
  field("step_s", c.step_s);
  field("notes", c.notes);
}

// What the job asked for besides GPUs, and what it used. The CPUs and the memory are those of one node or pod.
struct Resources {
  std::string unit = "node";  // Or "pod".
  Figure cpus;
  Figure cpus_used;       // The mean over the time and the nodes.
  Figure peak_cpus_used;  // In the busiest minute of any node.
  Figure cpu_coverage;    // The share of the job's time that was sampled, on the node with the least.
  Figure memory_mib;      // The cgroup's limit, or else what Slurm allocated.
  bool is_memory_enforced = false;
  Figure peak_memory_mib;  // On the fullest node, without the page cache.
  std::string fullest_node;
  Figure memory_coverage;
  Figure leak_mib_per_hour;  // Absent unless a leak is suspected.
  Figure memory_full_in_s;   // At that rate, from the last sample.
  Figure time_limit_s;
  double elapsed_s = 0;
};
void json_fields(Resources& r, auto&& field) {
  field("unit", r.unit);
  field("cpus", r.cpus);
  field("cpus_used", r.cpus_used);
  field("peak_cpus_used", r.peak_cpus_used);
  field("cpu_coverage", r.cpu_coverage);
  field("memory_mib", r.memory_mib);
  field("memory_enforced", r.is_memory_enforced);
  field("peak_memory_mib", r.peak_memory_mib);
  field("fullest_node", r.fullest_node);
  field("memory_coverage", r.memory_coverage);
  field("leak_mib_per_hour", r.leak_mib_per_hour);
  field("memory_full_in_s", r.memory_full_in_s);
  field("time_limit_s", r.time_limit_s);
  field("elapsed_s", r.elapsed_s);
}

// One quantity over time, across the GPUs. Only what was measured has a line. The names are utilization, sm_active,
// tensor_active, dram_active, memory_mib, power_w, temperature_c, nvlink_bytes_per_s, network_bytes_per_s,
// io_bytes_per_s, cpu_busy, nccl_wait, and energy_j, which is the whole job's running total and has no `min` or `max`.
struct Line {
  std::string name;
  Figures mean;
  Figures min;
  Figures max;
};
void json_fields(Line& l, auto&& field) {
  field("name", l.name);
  field("mean", l.mean);
  field("min", l.min);
  field("max", l.max);
}

// A row for each of the card's `gpus`, in whole percent.
struct Heatmap {
  std::string name;  // "utilization", "sm_active" or "nccl_wait".
  double step_s = 0;
  std::vector<std::vector<std::optional<int>>> percent;
};
void json_fields(Heatmap& h, auto&& field) {
  field("name", h.name);
  field("step_s", h.step_s);
  field("percent", h.percent);
}

// Entry i of a line or of a heatmap's row covers the step that begins i steps after the start.
struct Timeline {
  std::optional<Instant> start;  // Absent if the input has only relative times.
  std::string unit = "s";        // "sample" if it has no times at all; the steps then count samples.
  double step_s = 0;
  std::vector<Line> lines;
  std::vector<Heatmap> heatmaps;
};
void json_fields(Timeline& t, auto&& field) {
  field("start", t.start);
  field("unit", t.unit);
  field("step_s", t.step_s);
  field("lines", t.lines);
  field("heatmaps", t.heatmaps);
}

// One job of a workflow or a comparison.
struct Run {
  std::string title;
  std::optional<JobRecord> job;
  std::string verdict;
  std::string headline;
  std::string bound;
  Summary summary;
};
void json_fields(Run& r, auto&& field) {
  field("title", r.title);
  field("job", r.job);
  field("verdict", r.verdict);
  field("headline", r.headline);
  field("bound", r.bound);
  field("summary", r.summary);
}

// One figure across the runs. The first run is the baseline.
struct ComparedFigure {
  std::string name;   // Its key in a summary.
  std::string label;  // For people.
  Figures values;
  Strings texts;    // The values with their units.
  Strings changes;  // For each run: "regression", "improvement" or "".
};
void json_fields(ComparedFigure& c, auto&& field) {
  field("name", c.name);
  field("label", c.label);
  field("values", c.values);
  field("texts", c.texts);
  field("changes", c.changes);
}

// A workflow has `runs` in place of `gpus` and a timeline. A comparison has only `runs`, `comparison` and the texts.
struct Card {
  int version = kCardVersion;
  std::string kind = "job";  // Or "workflow" or "comparison".
  std::string title;
  std::optional<JobRecord> job;
  bool is_final = true;             // False while the job runs or samples are still to come.
  std::string verdict = "unknown";  // Or "ok", "warn" or "critical".
  std::string headline;
  Strings advice;
  Summary summary;
  std::vector<GpuCard> gpus;
  Roofline roofline;
  Activity activity;
  std::optional<Communication> communication;
  std::optional<Resources> resources;  // Only the hub's card of one GPU job has it.
  Timeline timeline;
  Findings findings;
  std::vector<Run> runs;
  size_t omitted_runs = 0;  // The figures cover these too.
  std::vector<ComparedFigure> comparison;
  Strings not_measured;
  Strings notes;  // Warnings about the input and how it was read.
};
void json_fields(Card& c, auto&& field) {
  field("version", c.version);
  field("kind", c.kind);
  field("title", c.title);
  field("job", c.job);
  field("final", c.is_final);
  field("verdict", c.verdict);
  field("headline", c.headline);
  field("advice", c.advice);
  field("summary", c.summary);
  field("gpus", c.gpus);
  field("roofline", c.roofline);
  field("activity", c.activity);
  field("communication", c.communication);
  field("resources", c.resources);
  field("timeline", c.timeline);
  field("findings", c.findings);
  field("runs", c.runs);
  field("omitted_runs", c.omitted_runs);
  field("comparison", c.comparison);
  field("not_measured", c.not_measured);
  field("notes", c.notes);
}

// Decoding fails on malformed JSON, and on a card of an unsupported version.
std::string encode_card(const Card& card, bool indented = false);
Result<Card> decode_card(std::string_view text);

}  // namespace gpuward::report
