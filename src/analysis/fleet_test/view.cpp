#include <algorithm>
#include <numeric>

#include "analysis/fleet_test/record.hpp"
#include "base/time.hpp"

namespace gpuward::fleet {
namespace {

constexpr size_t kMaxListedPairs = 1000;

// One row of the matrix: a node's speeds as shares of the fleet's, by column.
using Shares = std::map<std::string, double>;

// A node's own test shows its worst part. A rail shows its best pair, since a bad one may be the partner's fault.
std::vector<Shares> shares_of(const TestRecord& record, const Network& network, const UsualSpeeds& usual) {
  std::vector<Shares> all(record.nodes.size());
  for (size_t i = 0; i < all.size(); ++i) {
    for (const Measurement& measured : record.nodes[i].measurements) {
      const auto ratio = usual.ratio_of(measured);
      if (!ratio) continue;
      double& share = all[i].try_emplace(measured.test, *ratio).first->second;
      share = std::min(share, *ratio);
    }
  }
  for (const PairResult& result : network.results) {
    std::optional<double> slower;
    for (const Measurement& measured : network.measurements_of(result)) {
      const auto ratio = measured.value == 0 ? 0 : usual.ratio_of(measured);
      if (ratio && measured.test != kRdmaLatency) slower = std::min(slower.value_or(*ratio), *ratio);
    }
    for (const size_t host : slower ? std::vector{result.a, result.b} : std::vector<size_t>{}) {
      double& share = all[host][network.rails[result.rail]];
      share = std::max(share, *slower);
    }
  }
  return all;
}

std::optional<double> lowest_of(const Shares& shares) {
  if (shares.empty()) return std::nullopt;
  return std::ranges::min_element(shares, {}, &Shares::value_type::second)->second;
}

void add_matrix(const TestRecord& record, const Network& network, const std::vector<Shares>& shares,
                const std::vector<size_t>& order, View& view) {
  constexpr std::pair<const char*, const char*> kTitles[] = {
      {"tensor_tflops", "Tensor"},      {"fp32_tflops", "FP32"},         {"memory_gb_per_s", "Memory"},
      {"to_device_gb_per_s", "To GPU"}, {"to_host_gb_per_s", "To host"}, {"network_all_reduce", "Via NICs"},
      {kPairAllReduce, "Two nodes"}};
  std::vector<Column> columns{{"node", "Node", Kind::Node}};
  const auto add_column = [&](const std::string& key) {
    const auto* known = std::ranges::find_if(kTitles, [&](const auto& each) { return each.first == key; });
    if (std::ranges::count(columns, key, &Column::key) == 0)
      columns.push_back({key, known == std::end(kTitles) ? key : known->second, Kind::Ratio});
  };
  for (size_t i = 0; i < shares.size(); ++i) {
    for (const Measurement& measured : record.nodes[i].measurements) {
      if (shares[i].contains(measured.test)) add_column(measured.test);
    }
  }
  for (const auto& rail : network.rails) {
    if (std::ranges::any_of(shares, [&](const Shares& each) { return each.contains(rail); })) add_column(rail);
  }
  Sheet& matrix = view.sheet("matrix", "Speed, as a share of the fleet's usual", columns);
  for (const size_t i : order) {
    if (shares[i].empty()) continue;
    std::vector<Cell> row{record.nodes[i].name};
    for (const Column& column : std::span(columns).subspan(1))
      row.push_back(shares[i].contains(column.key) ? Cell(shares[i].at(column.key)) : Cell());
    matrix.add(std::move(row));
  }
}

void add_bad_pairs(const TestRecord& record, const Network& network, const UsualSpeeds& usual, View& view) {
  Sheet& pairs = view.sheet("pairs", "Pairs that were slow or failed",
                            {{"round", "Round", Kind::Count},
                             {"a", "A", Kind::Node},
                             {"b", "B", Kind::Node},
                             {"rail", "Rail"},
                             {"forward", "A to B", Kind::Number},
                             {"backward", "B to A", Kind::Number},
                             {"latency_us", "Latency (us)", Kind::Number}});
  for (const PairResult& result : network.results) {
    if (is_good(network, usual, result) != false || pairs.rows.size() == kMaxListedPairs) continue;
    pairs.add({result.round, record.nodes[result.a].name, record.nodes[result.b].name, network.rails[result.rail],
               result.forward, result.backward, result.latency});
  }
}

std::string headline_of(const TestRecord& record, const std::map<std::string_view, size_t>& counts) {
  if (record.nodes.empty()) return "No nodes have been tested. Run `gpuward fleet test NODES`.";
  Strings parts;
  for (const auto& [result, count] : counts) parts.push_back(fmt::format("{} {}", count, result));
  return fmt::format("{}: {}.", record.is_over ? "The test is over" : "The test is under way, or was cut off",
                     join(parts, ", "));
}

}  // namespace

View view_of(const TestRecord& record, const UsualSpeeds& usual) {
  const Network network = network_of(record);
  const auto shares = shares_of(record, network, usual);
  std::vector<size_t> order(record.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::tuple(record.nodes[i].faults.empty(), record.nodes[i].result() == "passed",
                      lowest_of(shares[i]).value_or(1));
  });

  View view{.notes = record.notes};
  Sheet& rows = view.sheet("rows", "Nodes, the worst first",
                           {{"node", "Node", Kind::Node},
                            {"result", "Result"},
                            {"lowest", "Lowest speed", Kind::Ratio},
                            {"peak_celsius", "Hottest GPU (C)", Kind::Count},
                            {"note", "Note"}});
  std::map<std::string_view, size_t> counts;
  for (const size_t i : order) {
    const TestedNode& node = record.nodes[i];
    const bool is_only_partner = node.is_partner && node.faults.empty();
    if (is_only_partner && !node.is_tested()) continue;
    if (!is_only_partner) ++counts[node.result()];
    Strings texts = node.faults.empty() ? node.gaps : node.faults;
    if (!node.note.empty()) texts.push_back(node.note);
    rows.add({node.name, is_only_partner ? "partner" : node.result(), lowest_of(shares[i]), node.peak_celsius,
              printable(join(texts, "; "), 1000)});
    if (!node.measurements.empty() && !usual.ratio_of(node.measurements.back()))
      view.notes.push_back(fmt::format(
          "Some speeds of {} were not judged, since no other node with its hardware has been tested.", node.name));
  }
  add_matrix(record, network, shares, order, view);
  add_bad_pairs(record, network, usual, view);
  view.headline = headline_of(record, counts);
  if (record.nodes.empty()) return view;
  view.figure({"started", "Started", Kind::Time}, record.started);
  view.figure({"rounds", "Rounds between nodes", Kind::Count}, record.rounds);
  for (const char* result : {"passed", "failed", "incomplete", "skipped"})
    view.figure({result, result, Kind::Exact}, counts[result]);
  return view;
}

}  // namespace gpuward::fleet
