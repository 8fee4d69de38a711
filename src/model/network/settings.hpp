#pragma once

#include <map>
#include <optional>

#include "base/text.hpp"

namespace gpuward::fabric {

// src/apps/config/schema.cpp describes each setting.
struct Settings {
  std::map<std::string, double> ports;   // "mlx5_0/1" to its rate in Gb/s.
  std::map<std::string, double> limits;  // A counter's name to the most it may rise in its window.
  Strings skip_counters;
  double paused_ratio = 0.1;
  double storm_ratio = 0.9;
  double pause_window_s = 30;

  std::string intent = "pfc+ecn";
  std::optional<int> tos;
  Strings skip_rules;
  Strings roce_profiles{"deep"};
  std::string lldp_socket;
  std::string topology_file;
  double survey_s = 5;

  std::string sflow_listen = ":6343";
  double switch_poll_s = 60;
  double drop_window_s = 300;

  double scan_s = 0;
  Strings scan_ports;
  std::string node_name_map = "/etc/infiniband-diags/ib-node-name-map";
  bool adaptive_routing = false;
};

}  // namespace gpuward::fabric
