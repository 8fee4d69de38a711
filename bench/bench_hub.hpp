#pragma once

#include "base/json.hpp"
#include "bench/bench.hpp"

namespace gpuward::bench {

// A real hub with its files on a disk, so that each commit is really synced.
class BenchHub {
 public:
  struct Plan {
    std::string toml{};
    std::string program = sim::product_path("gpuward");
    bool has_tls = false;
  };

  BenchHub() : BenchHub(Plan{}) {}
  explicit BenchHub(Plan plan);

  void start();
  // Builds the command `gpuward ARGUMENTS`, as an operator would run it.
  os::Command command(Strings arguments) const;
  Json get(const std::string& route) const;
  // Returns the seconds until the cluster page is drawn in Chromium.
  double time_page() const;
  // Waits until the hub uses little CPU.
  void wait_until_quiet();
  std::string database() const;
  // Empty without TLS.
  std::string certificate() const { return plan_.has_tls ? root.path() + "/hub.pem" : ""; }
  pid_t pid() { return running->process().pid(); }

  sim::TemporaryDirectory root{"/var/tmp"};
  std::optional<sim::RunningHub> running;

 private:
  const Plan plan_;
};

// A real VictoriaMetrics.
struct SeriesServer {
  SeriesServer();

  sim::TemporaryDirectory directory{"/var/tmp"};
  std::string url = "http://" + unused_address();
  os::Child child;
};

// More nodes than this keep their samples in a store.
constexpr size_t kMaxEmbeddedNodes = 2048;

}  // namespace gpuward::bench
