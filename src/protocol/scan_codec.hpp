#pragma once

#include "base/result.hpp"
#include "model/network/infiniband.hpp"

// A scan as its helper prints it, as it is sent to the hub, and as it is stored. docs/formats.md has the format.
namespace gpuward::infiniband {

constexpr size_t kMaxScanBytes = size_t{256} << 20;

// The forwarding tables are most of a scan, and are of no use to the next one.
enum class Routes : uint8_t { Included, Omitted };

std::string encode_scan(const Scan& scan, Routes routes = Routes::Included);
Result<Scan> decode_scan(std::string_view bytes);

}  // namespace gpuward::infiniband
