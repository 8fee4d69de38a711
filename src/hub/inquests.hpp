#pragma once

#include "hub/inquest.hpp"

namespace gpuward::hub {

// Answers why, of every job. Thread-safe.
class Inquests {
 public:
  explicit Inquests(Context& context) : context_(context) {}

  // Gives the node's findings that are holding a job up.
  std::vector<why::Charge> hear(NodeRanks ranks);
  // As JSON.
  std::string diagnosis_of(const store::StoredJob& job);
  // For one thread only.
  Result<> look();

 private:
  using Run = std::pair<std::string, int>;  // The id, and the attempt as agents count it.

  std::shared_ptr<Inquest> find_or_open(const JobId& job, const std::string& node);
  void tidy_up();

  Context& context_;
  os::Deadline tidy_until_ = os::Deadline::in(0);
  std::mutex mutex_;  // Guards the rest.
  std::map<Run, int64_t> keys_;
  std::map<int64_t, std::shared_ptr<Inquest>> open_;
};

}  // namespace gpuward::hub
