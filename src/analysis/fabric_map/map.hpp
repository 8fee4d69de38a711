#pragma once

#include "analysis/infiniband/report.hpp"
#include "analysis/roce/cable.hpp"

// The switches of both kinds of fabric, in tiers, as the page draws them. NICs are counted and not listed.
namespace gpuward::fabric {

struct MapSwitch {
  std::string name;
  std::string kind;  // "infiniband" or "roce".
  int tier = 0;      // Leaves are 0.
  int nics = 0;
  Strings nodes{};              // The first and the last of those that it serves.
  std::vector<size_t> links{};  // The switches that it is cabled to, by their places in the list.
};

struct MapFault {
  size_t from = 0;
  std::optional<size_t> to{};  // Set for a link between two switches.
  std::string verdict;
  std::string node;  // Set for a link to a NIC.
  std::string text;
};

struct Map {
  std::vector<MapSwitch> switches;  // By kind, tier and name.
  std::vector<MapFault> faults;
};

void json_fields(MapSwitch& s, auto&& field) {
  field("name", s.name);
  field("kind", s.kind);
  field("tier", s.tier);
  field("nics", s.nics);
  field("nodes", s.nodes);
  field("links", s.links);
}

void json_fields(MapFault& f, auto&& field) {
  field("from", f.from);
  field("to", f.to);
  field("verdict", f.verdict);
  field("node", f.node);
  field("text", f.text);
}

void json_fields(Map& m, auto&& field) {
  field("switches", m.switches);
  field("faults", m.faults);
}

struct RoceFabric {
  std::span<const roce::Cable> cables;
  std::span<const Verdict> verdicts;  // Of each cable.
  const roce::Switches& switches;
};

// `scan` may be null.
Map draw_map(const infiniband::JudgedScan* scan, const RoceFabric& roce);

}  // namespace gpuward::fabric
