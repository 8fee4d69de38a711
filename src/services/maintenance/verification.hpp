#pragma once

#include "analysis/fleet_test/speeds.hpp"
#include "services/maintenance/context.hpp"

// Holds the speeds that nodes measure against the fleet's history, which is a record beside the others.
namespace gpuward::maintenance {

Result<fleet::SpeedHistory> load_speeds(const Context& context);
// Changes the history under its lock, and gives the hub the usual speeds, for the nodes' own repairs.
Result<> update_speeds(const Context& context, const std::function<void(fleet::SpeedHistory&)>& change);

// Returns what is still short after a second measurement, since a single one can be unlucky.
Strings confirm_shortfalls(const fleet::UsualSpeeds& usual, Measurements& measured,
                           const std::function<Measurements()>& measure_again);

// Runs the deep checks on each node in turn. A speed that is short of the history's, or of the other nodes', is a
// fault.
std::vector<Result<Answer>> verify_nodes(const Context& context, const Remote& remote, const Strings& nodes,
                                         double timeout_s);

}  // namespace gpuward::maintenance
