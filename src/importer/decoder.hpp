#pragma once

#include <functional>

#include "importer/input.hpp"
#include "importer/options.hpp"
#include "importer/survey.hpp"

namespace gpuward::importer {

// Takes each sample in the file's order, with the GPUs seen so far, and may change it. False stops the reading.
using SampleTaker = std::function<bool(Sample& sample, const std::vector<SeenGpu>& gpus)>;

// Reads the file once, or its first `most_rows` rows, by these conventions. `take` may be empty.
Result<Survey> decode(const Input& input, const Options& options, const Conventions& conventions,
                      const SampleTaker& take, int64_t most_rows = std::numeric_limits<int64_t>::max());

}  // namespace gpuward::importer
