#pragma once

#include "services/cluster_state/context.hpp"
#include "services/fabric_monitor/drop_listener.hpp"
#include "services/fabric_monitor/scan_watch.hpp"

namespace gpuward::hub {

// Polls the switches, stores their drops, and keeps the hub's own findings about the fabric up to date.
class FabricWatch {
 public:
  explicit FabricWatch(Context& context) : context_(context), listener_(context.config), scans_(context) {}

  // Each of these two must be called from one thread only. They fail if a switch or the sFlow port is unavailable.
  Result<> poll_switches();
  Result<> look();

  // The rest are thread-safe.
  DropListener& listener() { return listener_; }
  ScanWatch& scans() { return scans_; }
  // Verifies one link. It is never ok while its node's agent is silent.
  roce::Link verify(const roce::Cable& cable) const;

  struct Verified {
    std::shared_ptr<const Cabling> cabling;
    std::vector<Verdict> verdicts;  // Of each cable.
    Findings mismatches;
  };
  // Returns all the cables' results, which are cached until the cabling changes.
  std::shared_ptr<const Verified> verified();
  // Combines the verdict on the `settings` with the port's open findings. The result is never ok for a silent node.
  Verdict verdict_now(const roce::Cable& cable, Verdict settings) const;

 private:
  struct Published {
    std::string fingerprint;
    os::Deadline fresh_until;
  };

  void store_drops();
  Findings judge();
  void name_jobs(std::vector<packets::Drop>& drops, const Cabling& cabling) const;
  void name_jobs(Findings& findings) const;
  void publish(Findings findings);

  Context& context_;
  DropListener listener_;
  ScanWatch scans_;
  // The nodes' reports at the previous update. New drops may belong to a job that has ended since then.
  std::map<std::string, std::shared_ptr<const LastReport>> earlier_reports_;
  std::mutex mutex_;  // Guards verified_.
  std::shared_ptr<const Verified> verified_;
  std::optional<std::map<std::string, Published>> published_;  // By node. Unknown after a restart.
};

}  // namespace gpuward::hub
