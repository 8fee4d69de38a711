#include "analysis/report_card/job_rows.hpp"

#include <algorithm>

namespace gpuward::hub {
namespace {

using report::Channel;
using report::is_valid;
using report::Row;
using series::label_of;

struct Mapping {
  Metric metric;
  Channel channel;
  double scale = 1;
  bool as_rate = false;  // A counter, which stands in where the rate itself is missing.
};

constexpr Mapping kMappings[] = {
    {Metric::Utilization, Channel::Utilization},
    {Metric::EngineActive, Channel::EngineActive},
    {Metric::SmActive, Channel::SmActive},
    {Metric::DramActive, Channel::DramActive},
    {Metric::Fp64Active, Channel::Fp64Active},
    {Metric::Fp32Active, Channel::Fp32Active},
    {Metric::Fp16Active, Channel::Fp16Active},
    {Metric::TensorActive, Channel::TensorActive},
    {Metric::MemoryUsed, Channel::MemoryUsedMib, 1 / kMiB},
    {Metric::MemoryTotal, Channel::MemoryTotalMib, 1 / kMiB},
    {Metric::Power, Channel::PowerW},
    {Metric::PowerLimit, Channel::PowerLimitW},
    {Metric::Energy, Channel::EnergyJ},
    {Metric::Temperature, Channel::TemperatureC},
    {Metric::SmClock, Channel::SmClockMhz, 1e-6},
    {Metric::ClockEvents, Channel::ClockEvents},
    {Metric::NvlinkTransmitRate, Channel::NvlinkTransmitRate},
    {Metric::NvlinkReceiveRate, Channel::NvlinkReceiveRate},
    {Metric::NvlinkTransmitted, Channel::NvlinkTransmitRate, 1, true},
    {Metric::NvlinkReceived, Channel::NvlinkReceiveRate, 1, true},
    {Metric::PcieReceiveRate, Channel::PcieReceiveRate},
    {Metric::MigSmActive, Channel::SmActive},
    {Metric::MigTensorActive, Channel::TensorActive},
    {Metric::MigDramActive, Channel::DramActive},
    {Metric::MigMemoryUsed, Channel::MemoryUsedMib, 1 / kMiB},
    {Metric::MigMemoryTotal, Channel::MemoryTotalMib, 1 / kMiB},
};

const Mapping* mapping_of(std::string_view name) {
  const auto found = std::ranges::find(kMappings, name, [](const Mapping& each) { return info(each.metric).name; });
  return found == std::end(kMappings) ? nullptr : found;
}

// A MIG instance has no power meter, so it gets the board's readings in proportion to its memory.
void add_share_of_board(const Row& board, Row& instance) {
  using enum Channel;
  const double share = instance[MemoryTotalMib] / board[MemoryTotalMib];
  for (const Channel channel : {PowerW, PowerLimitW, EnergyJ}) instance[channel] = board[channel] * share;
  for (const Channel channel : {TemperatureC, SmClockMhz, ClockEvents}) instance[channel] = board[channel];
}

}  // namespace

// The columns of one GPU or instance. It has several for a channel if its labels changed within the block.
struct JobRows::Source {
  report::GpuIdentity identity;
  bool is_shared = false;
  std::vector<std::pair<const Mapping*, std::span<const double>>> columns;
  std::vector<std::vector<double>> rates;
  std::vector<double> nccl_wait;

  std::optional<Row> row_at(size_t index) const {
    Row row;
    bool has_any = false;
    for (const auto& [mapping, values] : columns) {
      if (!is_valid(values[index]) || (mapping->as_rate && is_valid(row[mapping->channel]))) continue;
      row[mapping->channel] = values[index] * mapping->scale;
      has_any = true;
    }
    if (!nccl_wait.empty()) row[Channel::NcclWait] = nccl_wait[index];
    return has_any ? std::optional(row) : std::nullopt;
  }
};

const std::vector<Metric>& JobRows::metrics() {
  static const std::vector<Metric> kAll = [] {
    std::vector<Metric> all = NodeTraffic::metrics();
    all.insert(all.end(), {Metric::GpuInfo, Metric::GpuUp});
    all.insert(all.end(), NcclWaits::metrics().begin(), NcclWaits::metrics().end());
    for (const auto& mapping : kMappings) all.push_back(mapping.metric);
    return all;
  }();
  return kAll;
}

std::vector<bool> JobRows::own_parts(const series::Block& block) {
  std::vector<bool> own(block.parts.size());
  // An agent names the job of every GPU that has one. Only its series have GpuUp.
  bool names_jobs = std::ranges::count(block.families, info(Metric::GpuUp).name, &series::Family::name) > 0;
  for (size_t i = 0; i < own.size(); ++i) {
    const auto jobs = label_of(block.parts[i], "job_id");
    own[i] = contains(jobs, ",") ? std::ranges::count(split(jobs, ','), claim_.job_id) > 0 : jobs == claim_.job_id;
    names_jobs = names_jobs || !jobs.empty();
  }
  if (names_jobs) return own;
  std::set<std::string_view> gpus;
  for (const auto& labels : block.parts) gpus.insert(label_of(labels, "uuid"));
  gpus.erase("");
  const bool has_all = claim_.indices.empty() && claim_.gpus_per_node >= gpus.size();
  for (size_t i = 0; i < own.size(); ++i) {
    const std::string index(label_of(block.parts[i], "gpu")), file(label_of(block.parts[i], "device"));
    own[i] = has_all || has(claim_.indices, index) || has(claim_.indices, file.empty() ? "nvidia" + index : file);
  }
  saw_unclaimed_gpus = saw_unclaimed_gpus || (!has_all && claim_.indices.empty());
  return own;
}

std::map<JobRows::Key, JobRows::Source> JobRows::sources_in(const series::Block& block) {
  const std::vector<bool> own = own_parts(block);
  std::vector<const Mapping*> mappings;
  for (const auto& family : block.families) mappings.push_back(mapping_of(family.name));

  std::map<Key, Source> sources;
  std::vector<Source*> by_part(block.parts.size());
  std::map<std::string_view, const series::LabelSet*> infos;
  for (const auto& column : block.columns) {
    const series::LabelSet& labels = block.parts[column.part];
    const Mapping* mapping = mappings[column.family];
    if (block.families[column.family].name == info(Metric::GpuInfo).name) infos[label_of(labels, "uuid")] = &labels;
    if (!mapping || !own[column.part]) continue;
    if (!by_part[column.part]) {
      Source& found = sources[Key(label_of(labels, "uuid"), label_of(labels, "mig_instance"))];
      found.identity.id.index = to_number<int>(label_of(labels, "gpu"));
      found.is_shared = found.is_shared || contains(label_of(labels, "job_id"), ",");
      found.columns.reserve(std::size(kMappings));
      by_part[column.part] = &found;
    }
    Source& source = *by_part[column.part];
    source.columns.emplace_back(mapping, column.values);
    if (mapping->as_rate) source.columns.back().second = source.rates.emplace_back(rates_.of(block, column));
  }
  for (auto& [key, source] : sources) {
    source.identity.node = node_;
    source.identity.id.uuid = key.first;
    source.identity.mig_instance = to_number<int>(key.second);
    if (const auto found = infos.find(key.first); found != infos.end()) {
      source.identity.model = label_of(*found->second, "model");
      source.identity.id.pci = parse_pci_address(label_of(*found->second, "pci"));
    }
  }
  for (auto& [uuid, shares] : waits_.shares(block, claim_.job_id)) {
    if (const auto found = sources.find({uuid, ""}); found != sources.end())
      found->second.nccl_wait = std::move(shares);
  }
  return sources;
}

void JobRows::add(const series::Block& block, const report::Settings& settings, const Sink& sink, Packets& packets) {
  const auto sources = sources_in(block);
  const std::vector<Row> node = traffic_.rows(block, settings, packets);
  std::vector<bool> is_running(node.size());
  for (auto entry = sources.begin(); entry != sources.end(); ++entry) {
    const auto& [key, source] = *entry;
    const auto next = std::next(entry);
    // A GPU in MIG mode is reported through its instances, which follow it.
    if (key.second.empty() && next != sources.end() && next->first.first == key.first) continue;
    const auto board = key.second.empty() ? sources.end() : sources.find({key.first, ""});
    shared_a_gpu = shared_a_gpu || source.is_shared;
    auto opened = opened_.find(key);
    for (size_t i = 0; i < node.size(); ++i) {
      auto row = source.row_at(i);
      if (!row) continue;
      row->time = static_cast<double>(block.times_ms[i]) / 1000;
      if (opened == opened_.end()) opened = opened_.emplace(key, Opened{sink.open(source.identity)}).first;
      if (row->time <= opened->second.last_time) continue;
      opened->second.last_time = row->time;
      if (const auto whole = board == sources.end() ? std::nullopt : board->second.row_at(i))
        add_share_of_board(*whole, *row);
      for (const Channel channel : {Channel::NetworkRate, Channel::IoRate, Channel::CpuBusy})
        (*row)[channel] = node[i][channel];
      sink.add(opened->second.number, *row);
      is_running[i] = true;
    }
  }
  for (const auto& column : block.columns) {
    if (block.families[column.family].name.starts_with("gpuward_nccl_"))
      continue;  // NCCL series outlive their job a little.
    const auto jobs = label_of(block.parts[column.part], "job_id");
    for (size_t i = 0; !shared_the_node && !jobs.empty() && jobs != claim_.job_id && i < node.size(); ++i)
      shared_the_node = is_running[i] && is_valid(column.values[i]);
  }
}

}  // namespace gpuward::hub
