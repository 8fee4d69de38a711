#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "probe/trials.hpp"

int main(int argc, char** argv) {
  using namespace gpuward::probe;
  Plan plan;
  for (int i = 1; i < argc; ++i) {
    const std::string_view option = argv[i];
    const double value = i + 1 < argc ? std::strtod(argv[i + 1], nullptr) : 0;
    if (option == "--only-memory") {
      plan.only_memory = true;
    } else if (option == "--memory-ratio" && value > 0 && value <= 0.98) {
      plan.memory_ratio = value, ++i;
    } else if (option == "--most-gb" && value > 0) {
      plan.max_bytes = value * 1e9, ++i;
    } else if (option == "--burn-s" && value > 0 && value <= 86400) {
      plan.burn_s = value, ++i;
    } else {
      std::fputs(
          "Usage: gpuward-probe [--memory-ratio 0.9] [--most-gb N] [--only-memory] [--burn-s N]\n"
          "Tests the first GPU of CUDA_VISIBLE_DEVICES, which must be idle, and prints what it found as JSON.\n"
          "Exits 0 if every answer was right, 2 if one was wrong, and 3 if it could not run.\n",
          option == "--help" ? stdout : stderr);
      return option == "--help" ? 0 : 3;
    }
  }
  try {
    const Results results = run_trials(*open_device(), plan);
    std::fputs(to_json(results).c_str(), stdout);
    return results.is_right() ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpuward-probe: %s\n", error.what());
    return 3;
  }
}
