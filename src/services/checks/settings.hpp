#pragma once

#include <map>

#include "base/text.hpp"

// src/apps/config/schema.cpp describes each setting. A check runs only if one of its settings asks for something.
namespace gpuward::checks {

struct InfinibandSettings {
  std::optional<int> adapters;
  std::optional<int> interfaces;
  bool all_active = false;
  Strings unused_ports;
  std::optional<double> errors_warn;
  std::optional<double> errors_critical;
  Strings critical_counters;
};

struct GpuLimits {
  std::optional<double> graphics_mhz;
  std::optional<double> memory_mhz;
  double warn_delta_mhz = 30;
  double critical_delta_mhz = 75;
  std::string vbios;  // "same" means the version that most of the GPUs have.
  std::optional<double> celsius;
  std::optional<double> retired_pages;
  std::optional<double> corrected_errors;
  std::optional<double> uncorrected_errors;
};

struct NvlinkLimits {
  bool all_up = false;
  std::optional<double> crc_errors;
  std::optional<double> replays;
  std::optional<double> recoveries;
};

struct BandwidthSettings {
  std::string directory;
  Strings operations{"all_reduce"};
  Strings options{"-b", "32M", "-e", "1G", "-f", "2"};
  Strings launcher;
  double critical_gb_per_s = 0;
  double warn_gb_per_s = 0;
};

struct ProbeSettings {
  std::string program;
  double memory_ratio = 0.9;
  double slow_ratio = 0.85;
};

struct Settings {
  std::string manifest;
  InfinibandSettings infiniband;
  std::optional<int> carrier_losses;
  bool smart = false;
  struct {
    bool events = false;
    double event_days = 7;
    std::string program = "ipmitool";
    bool sensors = false;
  } bmc;
  struct {
    std::optional<double> zombie_s;
    std::optional<double> blocked_s;
    Strings blocked_names;
    Strings required;
  } processes;
  struct {
    Strings present;
    Strings absent;
    Strings directories;
    Strings fstab_mounts;
    std::map<std::string, double> min_gib;
  } files;
  struct {
    std::optional<double> min_mhz;
    std::string governor;
    std::string clocksource;
  } cpu;
  struct {
    std::optional<int> dimms;
    std::optional<double> installed_gib;
    bool fragmentation = false;
  } memory;
  struct {
    Strings modules;
    Strings services;
    Strings packages;  // NAME=VERSION
    bool repositories = false;
    std::optional<double> min_uptime_s;
  } software;
  struct {
    std::optional<int> controllers;
    bool node_state = false;
    std::optional<double> out_warn_ratio;
    std::optional<double> out_critical_ratio;
  } scheduler;
  struct {
    Strings passwords;  // USER=STATUS
    Strings readable;   // USER=PATH
    Strings writable;
    Strings ssh_hosts;
    Strings ipa_hosts;
  } access;
  GpuLimits gpu;
  NvlinkLimits nvlink;
  BandwidthSettings bandwidth;
  ProbeSettings probe;
};

}  // namespace gpuward::checks
