#include "analysis/health/gpu/saved_readings.hpp"

#include <algorithm>

namespace gpuward::gpu {

void SavedReadings::add(Reading reading, std::optional<double> time) {
  ++count_;
  // The file may be from a job, a container or `-i`, which show only some GPUs. It says nothing of NVLinks either.
  reading.confined = true;
  const Settings settings{.count = static_cast<int>(reading.gpus.size())};
  if (time) track(reading, *time, trends_);
  for (Finding& found : judge({reading, settings, trends_, time.value_or(0)})) {
    const auto known = std::ranges::find(findings_, found.id, &Finding::id);
    if (known == findings_.end()) {
      findings_.push_back(std::move(found));
    } else if (found.severity >= known->severity) {
      *known = std::move(found);
    }
  }
}

}  // namespace gpuward::gpu
