#pragma once

#include "services/maintenance/orders.hpp"
#include "services/node_monitor/monitor.hpp"

// A node's part in the tests between nodes, which run perftest and nccl-tests.
namespace gpuward::maintenance {

// Describes the node's NICs and the tools that it has.
void survey(node::Monitor& monitor, Answer& answer);

// Starts a server for each of the order's transfers, and waits until its peer has used them.
Result<> serve_transfers(const Order& order, node::Monitor& monitor);
// Makes the transfers one after another, and adds a value for each to the answer.
Result<> make_transfers(const Order& order, node::Monitor& monitor, Answer& answer);
// Runs an all-reduce on the GPUs of this node and of the order's peer.
Result<> reduce_with_peer(const Order& order, node::Monitor& monitor, Answer& answer);

// Reads perftest's output: Gb/s or microseconds, 0 if the transfer failed, or an error if it never began.
Result<double> read_perftest(const os::Output& output, bool is_latency);

}  // namespace gpuward::maintenance
