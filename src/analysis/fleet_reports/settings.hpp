#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/text.hpp"

// src/apps/config/fleet_schema.cpp describes each setting.
namespace gpuward::fleet {

struct Settings {
  Strings remote;
  Strings windows;
  double poll_s = 10;
  double work_s = 3600;
  int diag_level = 2;
  double diag_days = 7;
  int diag_nodes = 1;
  Strings perftest_options{"-s", "1048576", "-q", "2", "-D", "4"};
  int perftest_port = 18515;
  std::map<std::string, std::string> wanted;
};

struct RepairSettings {
  bool reset_gpus = false;
  Strings stop_services{"dcgm-exporter", "nvidia-dcgm-exporter", "nvidia-dcgm", "dcgm", "nvsm"};
  bool reboot = false;
  Strings reboot_command{"systemctl", "reboot"};
  std::string nvlink = "drain";
  std::string nvlink_feature = "nvlink";
  double proof_s = 60;
};

struct CostSettings {
  std::optional<double> rate;
  std::map<std::string, double> rates;
  std::string currency;
  bool credit_hardware = false;
  double target = 0.7;
  std::optional<double> kwh;
  Strings restartable;
  double spot_discount = 0.65;
  double spot_warning_s = 120;
  double spot_lifetime_h = 24;
  double checkpoint_s = 60;
  double restart_s = 600;
};

struct PowerSettings {
  Strings windows;
  double ratio = 0.7;
};

struct CoolingSettings {
  std::string rack;
  double inlet_c = 35;
  double rise_c = 5;
  double bmc_s = 60;
};

struct AlertSettings {
  std::string severity = "warn";
  double quiet_s = 120;
};

}  // namespace gpuward::fleet
