#include "sim/scenario.hpp"

namespace gpuward::sim {
namespace {

constexpr std::string_view kUsage =
    "Simulated hardware for `gpuward --root DIR`.\n\n"
    "  gpuward-sim create DIR [SCENARIO]          make a healthy node\n"
    "  gpuward-sim inject DIR FAULT [NAME=VALUE]  apply one fault or repair\n"
    "  gpuward-sim play DIR SCENARIO              apply a scenario's events at their times\n"
    "  gpuward-sim demo [SCENARIO]                do all that around real agents and a hub\n\n"
    "Faults and repairs:\n";

Fault parse_fault(std::span<const std::string> words) {
  Fault fault{words[0]};
  for (const auto& word : words.subspan(1))
    fault.arguments[word.substr(0, word.find('='))] = after(word, "=").value_or("");
  return fault;
}

bool run(const Strings& arguments) {
  const std::string command = arguments.empty() ? "" : arguments[0];
  if (command == "demo") {
    DemoOptions options;
    std::string scenario = os::install_prefix() + "/share/gpuward/tour.toml";
    for (size_t i = 1; i < arguments.size(); ++i) {
      if (arguments[i] == "--serve") {
        options.serve = true;
      } else if (arguments[i] == "--html" && i + 1 < arguments.size()) {
        options.html = arguments[++i];
      } else {
        scenario = arguments[i];
      }
    }
    run_demo(load_scenario(scenario), options);
  } else if (command == "create" && (arguments.size() == 2 || arguments.size() == 3)) {
    Node::create(arguments[1], arguments.size() == 3 ? load_scenario(arguments[2]).node : NodeSpec{});
  } else if (command == "inject" && arguments.size() >= 3) {
    Node node(arguments[1]);
    inject(node, parse_fault(std::span(arguments).subspan(2)));
  } else if (command == "play" && arguments.size() == 3) {
    Node node(arguments[1]);
    const double start = os::uptime();
    for (const auto& event : load_scenario(arguments[2]).events) {
      os::sleep_for(start + event.at_s - os::uptime());
      inject(node, event.fault);
    }
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace gpuward::sim

int main(int argc, char** argv) {
  using namespace gpuward;
  try {
    const Strings arguments(argv + 1, argv + argc);
    const bool wants_help = has(arguments, "--help") || has(arguments, "-h");
    if (!wants_help && sim::run(arguments)) return 0;
    fmt::print(wants_help ? stdout : stderr, "{}{}", sim::kUsage, sim::describe_faults());
    if (wants_help) return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "gpuward-sim: {}\n", printable(error.what(), 1000));
  }
  return 3;
}
