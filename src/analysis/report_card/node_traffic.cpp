#include "analysis/report_card/node_traffic.hpp"

#include "analysis/report_card/tally.hpp"

namespace gpuward::hub {
namespace {

using report::is_valid;
using report::kMissing;
using report::larger;
using report::sum_of;
using series::label_of;

// Rates at one moment.
struct Sums {
  double rdma = kMissing;
  double disk = kMissing;
  double remote_files = kMissing;
  double cassini_bytes = kMissing;
  double cassini_packets = kMissing;
  double cassini_mpi = 0;
  double cassini_io = 0;
  double cpu = kMissing;
  double cpu_busy = kMissing;
};
using Sum = double Sums::*;

report::Row row_of(const Sums& sums) {
  using enum report::Channel;
  // Cassini counts bytes only for the whole NIC, so a class's bytes are estimated from its share of the packets.
  const auto cassini = [&](double packets) {
    return sums.cassini_packets == 0 ? 0 : sums.cassini_bytes * packets / sums.cassini_packets;
  };
  // Lustre and NFS may run over the same RDMA ports.
  const double rdma =
      is_valid(sums.rdma - sums.remote_files) ? std::max(0.0, sums.rdma - sums.remote_files) : sums.rdma;
  report::Row row;
  row[NetworkRate] = sum_of(rdma, cassini(sums.cassini_mpi));
  row[IoRate] = sum_of(sums.disk, larger(sums.remote_files, cassini(sums.cassini_io)));
  if (sums.cpu > 0) row[CpuBusy] = sums.cpu_busy / sums.cpu;
  return row;
}

std::pair<const char*, Sum> use_of(std::string_view traffic_class, const report::Settings& settings) {
  if (has(settings.mpi_classes, traffic_class)) return {"MPI", &Sums::cassini_mpi};
  if (has(settings.io_classes, traffic_class)) return {"I/O", &Sums::cassini_io};
  return {has(settings.tcp_classes, traffic_class) ? "TCP" : "other", nullptr};
}

void count_size(std::string_view size, double count, Packets& packets) {
  const auto bounds = split(size, '_');  // "64", "65_to_127" or "8192_to_max".
  auto& entry = packets.by_size[to_number<int>(bounds.front()).value_or(0)];
  entry.name = std::string(bounds.front()) + (bounds.size() == 1       ? ""
                                              : bounds.back() == "max" ? "+"
                                                                       : "-" + std::string(bounds.back()));
  entry.packets += count;
}

}  // namespace

std::vector<double> Rates::of(const series::Block& block, const series::Column& column, double* risen) {
  const uint64_t hash =
      series::hash_with(series::hash_of(block.parts[column.part]), block.families[column.family].name);
  auto& [last_ms, last] = last_.try_emplace(hash, 0, kMissing).first->second;
  std::vector<double> rates(block.times_ms.size(), kMissing);
  for (size_t i = 0; i < rates.size(); ++i) {
    const double value = column.values[i];
    if (!is_valid(value) || block.times_ms[i] <= last_ms) continue;
    if (value >= last) {
      rates[i] = (value - last) * 1000 / static_cast<double>(block.times_ms[i] - last_ms);
      if (risen) *risen += value - last;
    }
    last_ms = block.times_ms[i];
    last = value;
  }
  return rates;
}

const std::vector<Metric>& NodeTraffic::metrics() {
  using enum Metric;
  static const std::vector<Metric> kAll{PortTransmitted, PortReceived, HostCpuTime,         IoRead,
                                        IoWritten,       CassiniBytes, CassiniClassPackets, CassiniSizePackets};
  return kAll;
}

std::vector<report::Row> NodeTraffic::rows(const series::Block& block, const report::Settings& settings,
                                           Packets& packets) {
  std::vector<Sums> sums(block.times_ms.size());
  std::vector<const MetricInfo*> known;
  for (const auto& family : block.families) {
    const auto found = std::ranges::find(metrics(), family.name, [](Metric each) { return info(each).name; });
    known.push_back(found == metrics().end() ? nullptr : &info(*found));
  }
  for (const auto& column : block.columns) {
    if (!known[column.family]) continue;
    const Metric metric = known[column.family]->metric;
    const auto label = [&](std::string_view name) { return label_of(block.parts[column.part], name); };
    double risen = 0;
    const auto rates = rates_.of(block, column, &risen);
    const auto add_to = [&](Sum sum) {
      for (size_t i = 0; sum && i < sums.size(); ++i) sums[i].*sum = sum_of(sums[i].*sum, rates[i]);
    };
    if (metric == Metric::HostCpuTime) {
      add_to(&Sums::cpu);
      if (label("mode") == "user" || label("mode") == "system") add_to(&Sums::cpu_busy);
    } else if (metric == Metric::IoRead || metric == Metric::IoWritten) {
      add_to(label("kind") == "disk" ? &Sums::disk : &Sums::remote_files);
    } else if (metric == Metric::CassiniClassPackets) {
      const auto [use, sum] = use_of(label("class"), settings);
      add_to(&Sums::cassini_packets);
      add_to(sum);
      packets.by_use[use] += risen;
    } else if (metric == Metric::CassiniSizePackets) {
      count_size(label("size"), risen, packets);
    } else {
      add_to(metric == Metric::CassiniBytes ? &Sums::cassini_bytes : &Sums::rdma);
    }
  }
  std::vector<report::Row> rows;
  std::ranges::transform(sums, std::back_inserter(rows), row_of);
  return rows;
}

}  // namespace gpuward::hub
