#pragma once

#include "tests/support/operator.hpp"
#include "tests/support/stand_in_slurm.hpp"

namespace gpuward {

// Simulated nodes from gpu1 on, with a stand-in for nccl-tests and without DCGM and the probe.
class TestedFleet {
 public:
  TestedFleet(int size, int nics, const std::string& toml = "") : slurm(names(size)) {
    slurm.install();
    operator_.configure(slurm.settings() + toml);
    for (const auto& name : names(size)) {
      Simulated& machine = machines_.emplace_back(sim::NodeSpec{.gpus = 2, .nics = nics});
      machine.configure(
          fmt::format("slurm.node_name = '{}'\nprofile.deep.skip = ['dcgm', 'probe']\n"
                      "nccl_tests.directory = '{}/nccl'\nnccl_tests.operations = ['all_reduce']\n",
                      name, machine.path()));
      write_script(
          machine.path() + "/nccl/all_reduce_perf",
          fmt::format("cd {}/nccl\necho >>runs\n[ ! -e hook ] || sh hook\n"
                      "printf '# nThread 1\\n# Out of bounds values : 0 OK\\n# Avg bus bandwidth : %s\\n' $(cat speed)",
                      machine.path()));
      write(machine.path() + "/nccl/speed", std::to_string(476 + machines_.size() % 4));
      operator_.add(name, machine);
    }
  }

  Simulated& machine(int number) { return machines_.at(static_cast<size_t>(number - 1)); }
  const Operator& command_host() const { return operator_; }
  Ran fleet(const Strings& arguments) const { return operator_.fleet(arguments); }

  // Returns a line for each node of a test's JSON, such as "gpu3 failed".
  static Strings results_in(const std::string& json) {
    Strings all;
    const Json view = Json::parse(json);
    for (const auto& row : view.at("rows")) all.push_back(row.value("node", "") + " " + row.value("result", ""));
    std::ranges::sort(all);
    return all;
  }

  const StandInSlurm slurm;

 private:
  static Strings names(int size) {
    Strings all;
    for (int number = 1; number <= size; ++number) all.push_back(fmt::format("gpu{}", number));
    return all;
  }

  Operator operator_;
  std::deque<Simulated> machines_;
};

}  // namespace gpuward
