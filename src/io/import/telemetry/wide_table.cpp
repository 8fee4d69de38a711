#include "io/import/telemetry/wide_table.hpp"

#include <re2/re2.h>

#include <map>
#include <set>

#include "base/tabular/plain_number.hpp"

namespace gpuward::importer {
namespace {

constexpr size_t kMaxWideNameLength = 2000;

// The trackers' own names for readings, and the titles of the panels in NVIDIA's dashboard, in lower case.
constexpr std::pair<std::string_view, std::string_view> kTrackerNames[] = {
    {"gpu", "utilization [%]"},
    {"memoryallocatedbytes", "memory_used [bytes]"},
    {"powerwatts", "power [W]"},
    {"enforcedpowerlimitwatts", "power_limit [W]"},
    {"temp", "temperature [C]"},
    {"smactive", "sm_active [%]"},
    {"dramactive", "dram_active [%]"},
    {"pipetensoractive", "tensor_active [%]"},
    {"gpu framebuffer mem used", "memory_used"},
    {"gpu sm clocks", "sm_clock"},
    {"tensor core utilization", "tensor_active"}};

std::optional<std::string> quantity_named(std::string_view name) {
  const auto* known =
      std::ranges::find(kTrackerNames, lower(name), &std::pair<std::string_view, std::string_view>::first);
  if (known != std::end(kTrackerNames)) return std::string(known->second);
  return meaning_of(name, 0, {}).role == Role::Reading ? std::optional<std::string>(name) : std::nullopt;
}

// `DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="0"}`
std::optional<WideName> split_series_name(std::string_view name) {
  static const RE2 gpu(R"re([{ ,]gpu="(\d{1,4})")re"), host(R"re([{ ,](?:Hostname|node)="([^"]*)")re"),
      instance(R"re([{ ,]instance="([^"]*)")re"), metric(R"re(^(\w+)\{|__name__="(\w+)")re");
  WideName wide;
  std::string before, inside;
  if (!RE2::PartialMatch(name, gpu, &wide.gpu)) return std::nullopt;
  if (!RE2::PartialMatch(name, host, &wide.host)) RE2::PartialMatch(name, instance, &wide.host);
  if (!RE2::PartialMatch(name, metric, &before, &inside)) return wide;
  wide.quantity = quantity_named(before + inside).value_or("");
  return wide.quantity.empty() ? std::nullopt : std::optional(wide);
}

std::string padded(std::string text) { return text.append(tabular::kCellPadding, '\0'); }
std::string_view unpadded(std::string_view text) { return text.substr(0, text.size() - tabular::kCellPadding); }

bool is_of_one_gpu(const Meaning& meaning) {
  return meaning.role == Role::Reading &&
         (meaning.slot < slot_of(report::Channel::NetworkRate) || meaning.slot == kFreeMemorySlot);
}

}  // namespace

std::optional<WideName> split_wide_name(std::string_view name) {
  static const RE2 pattern(R"((?i)(?:(.*?)[ ._:/-]+)??(?:system[./])?gpu[ ._#-]?(\d{1,4})(?:[ ._:/-]+(.*))?)");
  name = trim(name);
  if (name.size() > kMaxWideNameLength || !contains(lower(name), "gpu")) return std::nullopt;
  if (name.ends_with('}')) return split_series_name(name);
  // Weights & Biases puts the run's name first, and that may look like a GPU's.
  const size_t run_end = name.rfind(" - system");
  WideName wide{.host = std::string(name.substr(0, run_end == name.npos ? 0 : run_end))};
  std::string before, rest;
  if (!RE2::FullMatch(name.substr(run_end == name.npos ? 0 : run_end + 3), pattern, &before, &wide.gpu, &rest))
    return std::nullopt;
  const auto quantity = quantity_named(rest.empty() ? before : rest);
  if (!rest.empty() && !quantity) return std::nullopt;
  wide.quantity = quantity.value_or("");
  if (!rest.empty() || !quantity) wide.host += before;
  return wide;
}

WideTable::WideTable(TableSink& sink, const Mappings& mappings, std::string_view file)
    : sink_(sink), mappings_(mappings) {
  // Grafana calls an export "PANEL-data-DATE.csv".
  const std::string_view name = after_last(file, "/").value_or(file);
  default_quantity_ = quantity_named(name.substr(0, std::min(name.find("-data-"), name.find('.')))).value_or("value");
}

bool WideTable::lay_out_gpus(const Strings& headings) {
  std::vector<std::optional<WideName>> names;
  std::set<std::string> hosts;
  Strings quantities;
  for (const auto& heading : headings) {
    auto& wide = names.emplace_back(split_wide_name(heading));
    if (!wide) continue;
    // A user who names such a column has chosen one GPU.
    if (meaning_of(heading, names.size(), mappings_).rank == Rank::Mapped) return false;
    if (wide->quantity.empty()) wide->quantity = default_quantity_;
    if (!has(quantities, wide->quantity)) quantities.push_back(wide->quantity);
    hosts.insert(wide->host);
  }
  if (hosts.empty()) return false;
  Strings own;
  for (size_t column = 0; column < headings.size(); ++column) {
    const Meaning meaning = meaning_of(headings[column], column + 1, mappings_);
    if (names[column]) continue;
    shared_.push_back(column);
    // A total over the GPUs is not each one's reading.
    own.push_back(is_of_one_gpu(meaning) ? headings[column] + " of all GPUs" : headings[column]);
  }
  std::map<std::pair<std::string, int>, size_t> numbers;
  for (size_t column = 0; column < headings.size(); ++column) {
    if (!names[column]) continue;
    const auto& [host, index, quantity] = *names[column];
    const auto [entry, is_new] = numbers.try_emplace({host, index}, gpus_.size());
    if (is_new) gpus_.push_back({padded(host.empty() ? "unnamed" : host), padded(std::to_string(index))});
    gpus_[entry->second].cells.emplace_back(
        column, own.size() + static_cast<size_t>(std::ranges::find(quantities, quantity) - quantities.begin()));
  }
  own.insert(own.end(), quantities.begin(), quantities.end());
  own.insert(own.end(), {hosts.size() > 1 ? "hostname" : "", kGpuHeading});
  cells_.resize(own.size());
  sink_.header(own, delimiter_);
  return true;
}

void WideTable::header(const Strings& headings, char delimiter) {
  headings_ = headings;
  delimiter_ = delimiter;
  shared_.clear();
  gpus_.clear();
  metric_column_.reset();
  has_added_gpu_column_ = false;
  const Layout layout = lay_out(headings, mappings_, true);
  const bool names_gpus = layout[Role::Gpu] || layout[Role::Uuid] || layout[Role::Pci];
  if (!names_gpus && lay_out_gpus(headings)) return;
  if (!names_gpus) metric_column_ = layout[Role::Metric];
  sink_.header(headings, delimiter);
}

std::optional<Skip> WideTable::row_of_metric(std::span<const std::string_view> cells, size_t line) {
  const auto wide = split_wide_name(cells[*metric_column_]);
  const bool is_wide = wide && !wide->quantity.empty();
  if (std::exchange(has_added_gpu_column_, is_wide) != is_wide) {
    Strings own = headings_;
    if (is_wide) own.emplace_back(kGpuHeading);
    sink_.header(own, delimiter_);
  }
  if (!is_wide) return sink_.row(cells, line);
  const std::string quantity = padded(wide->quantity), index = padded(std::to_string(wide->gpu));
  cells_.assign(cells.begin(), cells.end());
  cells_[*metric_column_] = unpadded(quantity);
  cells_.push_back(unpadded(index));
  return sink_.row(cells_, line);
}

std::optional<Skip> WideTable::row(std::span<const std::string_view> cells, size_t line) {
  if (gpus_.empty()) return metric_column_ ? row_of_metric(cells, line) : sink_.row(cells, line);
  static const std::string kEmpty = padded("");
  for (size_t i = 0; i < shared_.size(); ++i) cells_[i] = cells[shared_[i]];
  std::optional<Skip> why = Skip::NoReading;
  for (const auto& [host, index, own] : gpus_) {
    if (std::ranges::all_of(own, [&](const auto& cell) { return cells[cell.first].empty(); })) continue;
    std::fill(cells_.begin() + std::ssize(shared_), cells_.end(), unpadded(kEmpty));
    // A GPU has several series of one quantity if its other labels changed.
    for (const auto& [from, to] : own) cells_[to] = cells[from].empty() ? cells_[to] : cells[from];
    cells_[cells_.size() - 2] = unpadded(host);
    cells_.back() = unpadded(index);
    const auto skipped = sink_.row(cells_, line);
    if (why) why = skipped;
  }
  return why;
}

}  // namespace gpuward::importer
