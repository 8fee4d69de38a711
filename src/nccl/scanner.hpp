#pragma once

#include <memory>

#include "nccl/reading.hpp"
#include "os/files.hpp"

namespace gpuward::nccl {

// Reads the plugin's files in the job directories under os::paths::kNcclJobs. Users write them, so nothing in them is
// believed unchecked, and no file can make it wait. Not thread-safe.
class Scanner {
 public:
  struct Process {
    std::string job_key;  // Of its cgroup or, if it was never seen alive, of the directory that root made for the job.
    Reading reading;
  };
  struct Problem {
    std::string job_key;
    std::string why;  // In our own words, never the file's.
  };
  struct Look {
    std::vector<Process> processes;  // One that has ended is given once more, with its last state, and then no more.
    std::vector<Problem> problems;
  };

  // No job gets more than `most_per_job` places.
  Scanner(os::Root root, size_t most_per_job);
  ~Scanner();

  Look look();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Why a process that uses a GPU has no file, in our own words and with what to do about it.
std::string explain_absence(const os::Root& root, int pid);

}  // namespace gpuward::nccl
