#pragma once

#include <memory>

#include "analysis/infiniband/fabric.hpp"
#include "base/time.hpp"
#include "model/network/settings.hpp"

namespace gpuward::infiniband {

// A scan and what the rules make of it.
struct JudgedScan {
  JudgedScan(Scan scan, const KnownNics& known, const fabric::Settings& settings, const Strings& ignored_rules);

  const Fabric fabric;
  Strings notes;
  Faults faults;
};

// What `fabric scan` prints, and the hub serves.
struct ScanReport {
  struct ManagerView {
    std::string place;
    std::string role;  // "master", "standby" or "silent".
  };
  struct NicView {
    std::string node;  // This and `nic` are empty if the host is not known.
    std::string nic;
    std::string guid;
    std::string switch_name;
    int port = 0;
    std::string rate;  // Empty if the link is down.
  };

  std::string verdict = "unknown";
  std::optional<Instant> time{};  // Saved files have none.
  size_t switches = 0;
  size_t nics = 0;
  size_t links = 0;
  std::vector<ManagerView> managers{};
  Findings findings{};
  Strings notes{};
  std::vector<NicView> ports{};  // Only if they are asked for.
};

void json_fields(ScanReport::ManagerView& m, auto&& field) {
  field("place", m.place);
  field("role", m.role);
}

void json_fields(ScanReport::NicView& n, auto&& field) {
  field("node", n.node);
  field("nic", n.nic);
  field("guid", n.guid);
  field("switch", n.switch_name);
  field("port", n.port);
  field("rate", n.rate);
}

void json_fields(ScanReport& r, auto&& field) {
  field("verdict", r.verdict);
  field("time", r.time);
  field("switches", r.switches);
  field("nics", r.nics);
  field("links", r.links);
  field("managers", r.managers);
  field("findings", r.findings);
  field("notes", r.notes);
  field("ports", r.ports);
}

ScanReport report_of(const JudgedScan& judged, bool lists_ports);

}  // namespace gpuward::infiniband
