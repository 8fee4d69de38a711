#pragma once

#include "model/network/infiniband.hpp"

// Decodes the attributes that devices answer with.
namespace gpuward::infiniband {

// `capabilities` are the port's own on a NIC, and port 0's on a switch.
void read_port_info(uint8_t* data, uint32_t capabilities, Port& port);
void read_counters(uint8_t* data, Port& port);
// Only some devices have their error counters among the extended ones.
void read_extended_counters(uint8_t* data, bool has_errors, Port& port);
// Returns whether the block is full, so that more keys may follow.
bool read_partition_keys(const uint8_t* data, Port& port);

}  // namespace gpuward::infiniband
