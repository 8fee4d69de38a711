#include "analysis/report_card/text.hpp"

#include <fmt/core.h>

#include <numeric>

#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/resources.hpp"
#include "analysis/report_card/roofline.hpp"
#include "analysis/report_card/routine_notes.hpp"
#include "analysis/report_card/verdict.hpp"
#include "analysis/report_card/words.hpp"
#include "base/table.hpp"

namespace gpuward::report {
namespace {

constexpr size_t kSparkWidth = 40;

// "name value" for each that was measured.
class FigureList {
 public:
  FigureList& add(std::string_view name, const std::string& value) {
    if (value != "-" && !value.empty()) parts_.push_back(std::string(trim(fmt::format("{} {}", name, value))));
    return *this;
  }
  std::string text() const { return join(parts_, ", "); }

 private:
  Strings parts_;
};

template <class Values>
std::string sparkline(const Values& values, double top) {
  constexpr std::array<std::string_view, 8> kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<Mean<>> means(std::min(values.size(), kSparkWidth));
  for (size_t i = 0; i < values.size(); ++i) means[i * means.size() / values.size()].add(Figure(values[i]));
  std::string text;
  for (const auto& mean : means)
    text += mean.value() ? kBars[static_cast<size_t>(std::clamp(*mean.value() / top * 8, 0.0, 7.0))] : " ";
  return text;
}

std::string gpus_text(const Summary& s) {
  if (!s.gpus) return s.gpu_model;
  return s.gpu_model.empty() ? counted(static_cast<size_t>(*s.gpus), "GPU")
                             : fmt::format("{} x {}", *s.gpus, s.gpu_model);
}

std::string gpu_memory_text(const Summary& s) {
  if (!s.peak_memory_mib) return "";
  return fmt::format("peak {}{}", memory_text(s.peak_memory_mib),
                     s.memory_total_mib ? " of " + memory_text(s.memory_total_mib) : "");
}

std::string subtitle(const Card& card) {
  const Summary& s = card.summary;
  FigureList facts;
  if (card.job) facts.add("", card.job->user).add("account", card.job->account).add("", card.job->state);
  facts.add("", gpus_text(s) + (s.nodes > 1 ? fmt::format(" on {} nodes", *s.nodes) : ""));
  return facts.add("", duration_text(s.duration_s)).add("", card.is_final ? "" : "figures so far").text();
}

std::string roofline_text(const Roofline& roofline) {
  if (roofline.pipes.empty()) return "";
  if (!roofline.point) return bound_text(roofline.bound);
  const RooflinePoint& point = *roofline.point;
  // A figure just under the threshold must not round up to it.
  const double limit = roofline.bound == "below-both-roofs" ? kNearRoof - 0.01 : point.fraction_of_peak;
  return fmt::format("{}: the {} pipe at {} of its peak{}{}", bound_text(roofline.bound), pipe_label(point.pipe),
                     percent_text(std::min(point.fraction_of_peak, limit)),
                     point.tflops ? ", " + number_text(point.tflops) + " TFLOP/s a GPU" : "",
                     point.flop_per_byte ? " at " + number_text(point.flop_per_byte) + " FLOP/byte" : "");
}

std::string packets_text(const std::vector<PacketCount>& counts) {
  double total = 0;
  for (const auto& count : counts) total += count.packets;
  FigureList facts;
  for (const auto& count : counts) {
    if (count.packets > total / 200) facts.add(count.name + ":", percent_text(count.packets / total));
  }
  return facts.text();
}

// NCCL's users count messages in powers of two, and bandwidth in powers of ten.
std::string size_bound_text(double bytes) {
  constexpr std::array<std::string_view, 4> kUnits{"B", "KiB", "MiB", "GiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:g} {}", bytes, kUnits[unit]);
}

std::string sizes_text(const std::vector<SizeRange>& ranges) {
  double total = 0, below = 0;
  for (const auto& range : ranges) total += range.operations;
  Strings parts;
  for (const auto& [max_bytes, operations] : ranges) {
    const std::string name = !max_bytes   ? "over " + size_bound_text(below)
                             : below == 0 ? "up to " + size_bound_text(*max_bytes)
                                          : size_bound_text(below) + " to " + size_bound_text(*max_bytes);
    if (operations > total / 200) parts.push_back(name + ": " + percent_text(operations / total));
    below = max_bytes.value_or(0);
  }
  return join(parts, ", ");
}

std::string wait_text(const Communication& all) {
  if (!all.wait) return "";
  const std::string mean = percent_text(all.wait) + " of the time";
  if (!all.min_wait || !all.max_wait || all.max_wait->wait - all.min_wait->wait < 0.01) return mean;
  return fmt::format("{}, from {} on {} to {} on {}", mean, percent_text(all.min_wait->wait), all.min_wait->gpu,
                     percent_text(all.max_wait->wait), all.max_wait->gpu);
}

std::string communication_text(const Communication& all) {
  if (all.functions.empty()) return "";
  const auto rate = [](Figure value) { return value ? bytes_text(value) + "/s" : "-"; };
  Table table{{"NCCL, " + counted(static_cast<size_t>(all.ranks), "rank"), "Operations", "Data", "Latency",
               "Algorithm bandwidth", "Bus bandwidth"}};
  for (const auto& each : all.functions) {
    table.push_back({each.function, count_text(each.operations), bytes_text(each.bytes), latency_text(each.latency_s),
                     rate(each.algorithm_bytes_per_s), rate(each.bus_bytes_per_s)});
  }
  const std::string sizes = sizes_text(all.message_sizes);
  const std::string step = all.step_s ? fmt::format("  Step time: {} at the median\n", latency_text(all.step_s)) : "";
  return "\n" + to_text(table) + step + (sizes.empty() ? "" : wrapped("  Message sizes: ", sizes));
}

std::string communication_source(Figure measured) {
  if (!measured) return "";
  if (*measured == 0) return "communication is estimated from link traffic";
  if (*measured >= 0.995) return "communication is measured in NCCL";
  return fmt::format("communication is measured in NCCL for {} of the time, and otherwise estimated from link traffic",
                     percent_text(measured));
}

Table figures_of(const Card& card) {
  const Summary& s = card.summary;
  const Activity& a = card.activity;
  Table table;
  const auto row = [&](const char* name, const std::string& text) {
    if (!text.empty()) table.push_back({name, text});
  };
  const auto spark = [&](std::string_view name, Figure top) -> std::string {
    const auto line = std::ranges::find(card.timeline.lines, name, &Line::name);
    if (line == card.timeline.lines.end() || line->mean.size() < 4) return "";
    return sparkline(line->max, std::max({top.value_or(0), std::ranges::max(line->max).value_or(0), 1.0}));
  };
  const std::string source = s.utilization_source == "engine_active" ? " (engine activity)"
                             : s.utilization_source == "sm_active"   ? " (SM activity)"
                                                                     : "";
  row("Utilisation", FigureList()
                         .add("", s.utilization ? percent_text(s.utilization) + source : "")
                         .add("SMs active", percent_text(s.sm_active))
                         .add("tensor", percent_text(s.tensor_active))
                         .add("memory bandwidth", percent_text(s.dram_active))
                         .text());
  if (s.gpu_hours > 0)
    row("GPU time", FigureList().add("held", hours_text(s.gpu_hours)).add("used", hours_text(s.used_gpu_hours)).text());
  row("Balance", FigureList()
                     .add("load balance", s.load_balance ? fmt::format("{:.2f}", *s.load_balance) : "")
                     .add("spatial imbalance", percent_text(s.spatial_imbalance))
                     .add("temporal imbalance", percent_text(s.temporal_imbalance))
                     .text());
  row("Roofline", roofline_text(card.roofline));
  row("Activity", FigureList()
                      .add("compute only", percent_text(a.compute))
                      .add("communication only", percent_text(a.communication))
                      .add("I/O only", percent_text(a.io))
                      .add("mixed", percent_text(a.mixed))
                      .add(a.idle_label, percent_text(a.idle))
                      .text());
  row("", communication_source(a.communication_measured));
  if (card.communication) row("Inside NCCL", wait_text(*card.communication));
  row("Co-activity", FigureList()
                         .add("communication with compute", percent_text(a.communication_with_compute))
                         .add("CPU with GPU", percent_text(a.cpu_with_gpu))
                         .text());
  row("Packets by class", packets_text(a.traffic_classes));
  row("Packets by bytes", packets_text(a.packet_sizes));
  if (s.peak_memory_mib) {
    row("Memory", gpu_memory_text(s));
    row("", spark("memory_mib", s.memory_total_mib));
  }
  row("Power", FigureList()
                   .add("", s.power_w ? watts_text(s.power_w) + " a GPU" : "")
                   .add("energy", energy_text(s.energy_j))
                   .add("", s.energy_coverage && *s.energy_coverage < 0.99
                                ? "for " + percent_text(s.energy_coverage) + " of the time"
                                : "")
                   .text());
  row("", spark("power_w", std::nullopt));
  if (card.resources) {
    row("CPU", cpu_use_text(*card.resources));
    row("Host memory", host_memory_text(*card.resources));
    row("Time limit", time_use_text(card));
  }
  return table;
}

std::vector<size_t> least_busy(const Card& card, size_t count) {
  std::vector<size_t> places(card.gpus.size());
  std::iota(places.begin(), places.end(), 0);
  if (places.size() <= count) return places;
  std::ranges::partial_sort(places, places.begin() + static_cast<ptrdiff_t>(count), {},
                            [&](size_t i) { return std::tuple(card.gpus[i].sm_active, card.gpus[i].utilization, i); });
  places.resize(count);
  return places;
}

std::string gpu_table(const Card& card) {
  const std::vector<size_t> shown = least_busy(card, kGpusInText);
  const size_t all = std::max(card.gpus.size(), static_cast<size_t>(card.summary.gpus.value_or(0)));
  const Heatmap* heatmap = nullptr;
  for (const auto& each : card.timeline.heatmaps) heatmap = each.name == "nccl_wait" ? heatmap : &each;
  Table table{{"GPU", "Busy", "SMs", "Memory", "Power",
               !heatmap                       ? ""
               : heatmap->name == "sm_active" ? "SM activity over time"
                                              : "Busy over time"}};
  for (const size_t i : shown) {
    const GpuCard& gpu = card.gpus[i];
    table.push_back({gpu.label, percent_text(gpu.utilization), percent_text(gpu.sm_active),
                     memory_text(gpu.peak_memory_mib), watts_text(gpu.power_w),
                     heatmap ? sparkline(heatmap->percent.at(i), 100) : ""});
  }
  for (size_t row = 0; card.summary.nccl_wait && row < table.size(); ++row)
    table[row].insert(table[row].begin() + 3, row == 0 ? "In NCCL" : percent_text(card.gpus[shown[row - 1]].nccl_wait));
  return to_text(table) + (shown.size() < all
                               ? fmt::format("  These are the {} least busy of {}; --json and --html have them all.\n",
                                             shown.size(), all)
                               : "");
}

std::string run_table(const Card& card) {
  auto runs = card.runs;
  const size_t omitted = card.omitted_runs + keep_most_wasteful(runs, kRunsInText);
  Table table{{"Job", "Verdict", "GPUs", "Duration", "GPU time", "Busy", "SMs", "Memory"}};
  for (const auto& [title, job, verdict, headline, bound, s] : runs) {
    table.push_back({title, verdict, s.gpus ? std::to_string(*s.gpus) : "-", duration_text(s.duration_s),
                     hours_text(s.gpu_hours), percent_text(s.utilization), percent_text(s.sm_active),
                     memory_text(s.peak_memory_mib)});
  }
  return to_text(table) +
         (omitted > 0 ? fmt::format("  These are the {} most wasteful of {}.\n", runs.size(), runs.size() + omitted)
                      : "");
}

std::string comparison_table(const Card& card) {
  Table table{{""}};
  for (const auto& run : card.runs) table[0].push_back(run.title);
  for (const auto& figure : card.comparison) {
    const bool is_gpu_time = figure.name == "gpu_hours";
    Strings& row = table.emplace_back(Strings{is_gpu_time ? "GPU time" : figure.label});
    for (size_t i = 0; i < figure.texts.size(); ++i) {
      const char* mark = figure.changes[i].empty() ? "" : figure.changes[i] == "regression" ? "  WORSE" : "  better";
      row.push_back((is_gpu_time ? hours_text(figure.values.at(i)) : figure.texts[i]) + mark);
    }
  }
  Strings& bounds = table.emplace_back(Strings{"Roofline"});
  for (const auto& run : card.runs) bounds.push_back(bound_text(run.bound));
  return to_text(table);
}

std::string section(std::string_view title, const Strings& items) {
  std::string text = items.empty() ? "" : fmt::format("\n{}\n", title);
  for (const auto& item : items) text += wrapped("  - ", item);
  return text;
}

}  // namespace

void keep_least_busy(Card& card, size_t count) {
  const std::vector<size_t> kept = least_busy(card, count);
  const auto keep = [&]<class Row>(std::vector<Row>& rows) {
    std::vector<Row> own;
    own.reserve(kept.size());
    for (const size_t i : kept) own.push_back(std::move(rows.at(i)));
    rows = std::move(own);
  };
  keep(card.gpus);
  for (auto& heatmap : card.timeline.heatmaps) keep(heatmap.percent);
}

std::string render_text(const Card& card, Style style) {
  const Verdict verdict = from_name<Verdict>(kVerdictNames, card.verdict).value_or(Verdict::Unknown);
  const std::string word = upper(card.verdict);
  std::string text = style.paint(verdict, word) + wrapped(word + ": ", card.headline).substr(word.size());
  const std::string name =
      card.job && !card.job->name.empty() ? fmt::format(" \"{}\"", printable(card.job->name, 60)) : "";
  const std::string about = card.kind == "comparison" ? "" : subtitle(card);
  text += "\n" + wrapped("", card.title + name + (about.empty() ? "" : ": " + about));
  text += section(card.kind == "comparison" ? "Regressions" : "Advice", card.advice);

  if (const Table figures = figures_of(card); !figures.empty()) text += "\n" + to_text(figures);
  if (card.communication) text += communication_text(*card.communication);
  if (!card.gpus.empty()) text += "\n" + gpu_table(card);
  if (!card.runs.empty()) text += "\n" + (card.kind == "comparison" ? comparison_table(card) : run_table(card));

  Strings findings;
  for (const auto& found : card.findings)
    findings.push_back(
        fmt::format("{} {}  {}", gpuward::name(found.severity), info(found.rule).id, finding_text(found)));
  Strings notes = card.notes;
  for (const Strings* more : {&card.roofline.notes, &card.activity.notes})
    notes.insert(notes.end(), more->begin(), more->end());
  if (card.communication) std::ranges::copy(card.communication->notes, std::back_inserter(notes));
  Strings not_measured = card.not_measured;
  const size_t hidden =
      style.verbose ? 0 : std::erase_if(notes, routine::is_routine) + std::erase_if(not_measured, routine::is_routine);
  text += section("Findings", findings) + section("Not measured", not_measured) + section("Notes", notes);
  return hidden == 0 ? text : text + "\n--verbose adds notes on the method and on what was not measured.\n";
}

Strings brief_lines(const Card& card) {
  constexpr size_t kMaxLines = 6;
  constexpr size_t kMaxLength = 600;
  const Summary& s = card.summary;
  Strings lines;
  const auto add = [&](std::string_view name, const std::string& text) {
    lines.push_back(printable(fmt::format("{}: {}", name, text.empty() ? "not measured" : text), kMaxLength));
  };
  add("GPUs", FigureList()
                  .add("", s.samples > 0 ? gpus_text(s) : "")
                  .add("busy", percent_text(s.utilization))
                  .add("SMs active", percent_text(s.sm_active))
                  .add("inside NCCL", percent_text(s.nccl_wait))
                  .add("memory", gpu_memory_text(s))
                  .text());
  const Resources resources = card.resources.value_or(Resources{});
  const std::string cpu = cpu_use_text(resources);
  const std::string memory = host_memory_text(resources);
  add("Host", cpu + (cpu.empty() || memory.empty() ? "" : "; ") + (memory.empty() ? "" : "memory " + memory));
  const std::string time = time_use_text(card);
  add("Time", FigureList()
                  .add("", time.empty() ? duration_text(s.duration_s) : time)
                  .add("held", hours_text(s.gpu_hours))
                  .add("energy", energy_text(s.energy_j))
                  .text());
  for (const auto& advice : card.advice) {
    if (lines.size() < kMaxLines) add("Advice", advice);
  }
  return lines;
}

}  // namespace gpuward::report
