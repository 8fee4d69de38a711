#pragma once

#include "hub/cards.hpp"
#include "report/watch.hpp"

namespace gpuward::hub {

// Raises a card's findings while the job still runs. It reads each sample once; after a restart it reads a job's
// samples again from its start. Not thread-safe.
class Watcher {
 public:
  explicit Watcher(Context& context) : context_(context) {}

  Result<> look();

 private:
  struct OnNode {
    JobRows rows;
    int64_t next_ms;
  };
  struct Running {
    std::map<std::string, OnNode> nodes;
    std::vector<report::Watch> gpus;
    report::Mean<> utilization;
  };

  Result<> catch_up(const store::StoredJob& job, Running& running);

  Context& context_;
  std::map<int64_t, Running> jobs_;
};

}  // namespace gpuward::hub
