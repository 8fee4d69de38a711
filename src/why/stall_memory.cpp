#include "why/stall_memory.hpp"

#include <algorithm>
#include <set>

#include "core/time.hpp"

namespace gpuward::why {
namespace {

// Core dumps and a script's last lines come between the ranks' end and the job's.
constexpr double kLongestEnding = 10 * kMinute;

std::set<int> ranks_in(const diagnosis::Stall& stall) {
  std::set<int> ranks;
  for (const auto& root : stall.roots) {
    for (const auto& who : root.ranks) {
      if (root.ending != diagnosis::Ending::InTransport) ranks.insert(who.rank);
    }
  }
  return ranks;
}

}  // namespace

void StallMemory::see(const std::optional<diagnosis::Stall>& stall, int alive, double now) {
  const bool is_falling_apart = stall_ && alive < alive_;
  is_current_ = stall.has_value();
  if (!stall) {
    if (!is_falling_apart) stall_.reset();
    return;
  }
  const bool is_same = stall_ && now - stall->seconds <= seen_at_;
  const bool keeps_verdict = is_falling_apart && is_same && !std::ranges::includes(ranks_in(*stall_), ranks_in(*stall));
  if (keeps_verdict) {
    stall_->seconds += now - seen_at_;
  } else {
    stall_ = stall;
    alive_ = alive;
  }
  seen_at_ = now;
}

std::optional<diagnosis::Stall> StallMemory::at_end(double end, double shortest_s) const {
  if (!stall_ || seen_at_ < end - kLongestEnding) return std::nullopt;
  diagnosis::Stall stall = *stall_;
  stall.seconds += end - seen_at_;
  // Slurm rounds the end down to a whole second.
  return stall.seconds > std::max(shortest_s - 1, 0.0) ? std::optional(stall) : std::nullopt;
}

}  // namespace gpuward::why
