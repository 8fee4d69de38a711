#pragma once

#include <map>
#include <string>

#include "sim/node.hpp"

namespace gpuward::sim {

// A fault or a repair by name, with its arguments as text: {"xid", {{"gpu", "3"}, {"code", "48"}}}.
struct Fault {
  std::string kind;
  std::map<std::string, std::string> arguments{};
};

void inject(Node& node, const Fault& fault);
// One line for each kind.
std::string describe_faults();

}  // namespace gpuward::sim
