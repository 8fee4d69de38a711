#pragma once

#include "hub/context.hpp"
#include "sinks/exporter.hpp"

// The hub's chores for the fleet.
namespace gpuward::hub {

// Notes which nodes are out of service and which racks are hot.
void keep_books(Context& context);

// Tells the sinks of each incident as it opens, escalates and is resolved, also across a restart. Not thread-safe.
class Announcer {
 public:
  Result<> announce(Context& context, sinks::Exporter& exporter);

 private:
  os::Deadline reminded_until_ = os::Deadline::in(0);  // Alertmanager forgets its alerts when it restarts.
};

}  // namespace gpuward::hub
