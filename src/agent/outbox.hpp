#pragma once

#include <deque>

#include "fabric/nic.hpp"
#include "link/batch.hpp"
#include "os/files.hpp"
#include "series/block.hpp"
#include "store/spool.hpp"

namespace gpuward::agent {

// Takes samples and reports without ever waiting for a disk, and moves them into the spool when told to. Thread-safe.
class Outbox {
 public:
  struct Options {
    os::Root root;
    size_t spool_bytes;
    double batch_s;
    bool keeps_events;  // There is a hub to send them to.
  };

  explicit Outbox(Options options);

  // All say whether there is now something to save.
  bool add_samples(double time, const SampleSet& samples);
  bool add_report(link::NodeReport report);
  // It is kept only if it has changed, or has not been sent for an hour.
  bool add_fabric(const fabric::NodeFabric& fabric);
  bool add_parts(const link::NodeParts& parts);

  // Also takes in the new lines of the action log. With `everything`, it does not wait for a batch to fill.
  void save(bool everything);

  // It changes if the file fails, when one in memory takes over.
  std::shared_ptr<store::Spool> spool();

  // The latest report, unless an earlier one has yet to reach the spool.
  std::optional<link::NodeReport> current_report();

 private:
  void seal();
  std::shared_ptr<store::Spool> open_file() const;
  void fall_back(const std::exception& error);
  void return_to_file();
  std::optional<std::string> read_actions(const std::string& bookmark, std::vector<store::Spool::Entry>& entries) const;

  const Options options_;
  std::mutex mutex_;
  std::shared_ptr<store::Spool> spool_;
  series::BlockBuilder builder_;
  std::deque<series::Block> sealed_;
  std::vector<link::NodeReport> changes_;
  std::optional<link::NodeReport> latest_;
  std::string gist_;
  std::vector<std::string> fabrics_;
  std::vector<std::string> part_lists_;
  Parts last_parts_;
  os::Deadline parts_due_ = os::Deadline::in(0);
  fabric::NodeFabric last_fabric_;
  os::Deadline fabric_due_ = os::Deadline::in(0);
  bool is_saving_ = false;
  double saved_until_ = 0;
  std::string bookmark_;                    // The action log's identity, and how much of it is in the spool.
  std::optional<os::Deadline> retry_file_;  // Set while the spool is in memory.
};

}  // namespace gpuward::agent
