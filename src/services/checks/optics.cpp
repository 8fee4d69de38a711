#include "analysis/health/network/optics.hpp"

#include "services/checks/hardware.hpp"
#include "sources/network/nic/module_text.hpp"
#include "sources/network/nic/ports.hpp"

namespace gpuward::checks {
namespace {

// Only mlxlink reads the bit error rate, and the modules of InfiniBand ports.
std::optional<Strings> module_command(const Context& context, const fabric::Port& port) {
  if (port.device.starts_with("mlx") && port.pci) {
    for (const char* tool : {"mlxlink", "mstlink"}) {
      if (context.find(tool)) return Strings{tool, "-d", to_string(*port.pci), "-p", port.number, "-m", "-c"};
    }
  }
  return !port.interface.empty() && context.find("ethtool") ? std::optional(Strings{"ethtool", "-m", port.interface})
                                                            : std::nullopt;
}

}  // namespace

Outcome check_optics(const Context& context) {
  auto ports = fabric::Reader(context.root, {"*"}).read(Depth::Quick);
  if (!ports) return {.summary = ports.error(), .ran = false};
  std::erase_if(*ports, [](const fabric::Port& port) { return !port.is_active(); });
  if (ports->empty()) return {"no active RDMA port"};
  std::vector<fabric::Module> modules;
  std::string problem = "mlxlink is not installed";
  for (const fabric::Port& port : *ports) {
    const auto command = module_command(context, port);
    if (!command) continue;
    const auto output = context.output_of(*command, Context::Needs::Root);
    if (output) modules.push_back(fabric::parse_module(port.name(), *output));
    if (!output) problem = output.error();
  }
  // A virtual machine's NICs have no module to read.
  if (modules.empty()) return {.summary = problem, .ran = false};
  return {fmt::format("{} of {}", modules.size(), counted(ports->size(), "module")), fabric::judge_optics(modules)};
}

}  // namespace gpuward::checks
