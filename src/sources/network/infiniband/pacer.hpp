#pragma once

#include <deque>
#include <optional>
#include <vector>

namespace gpuward::infiniband {

// Chooses which query to send next. Many devices are asked at once, in turn, but each has only one query at a time,
// since a switch answers on a small CPU that the subnet manager needs too. Not thread-safe.
template <class Query>
class Pacer {
 public:
  // A device that leaves this many queries in a row unanswered gets no more.
  static constexpr int kMaxUnanswered = 2;

  explicit Pacer(size_t window) : window_(window) {}

  void add(size_t device, Query query) {
    if (device >= devices_.size()) devices_.resize(device + 1);
    Queue& queue = devices_[device];
    if (queue.unanswered >= kMaxUnanswered) return;
    if (!queue.is_asked && queue.next == queue.queries.size()) ready_.push_back(device);
    queue.queries.push_back(std::move(query));
  }

  // Returns nothing while the window is full, or every device that has a query is busy.
  std::optional<std::pair<size_t, Query>> next() {
    if (ready_.empty() || in_flight_ == window_) return std::nullopt;
    const size_t device = ready_.front();
    ready_.pop_front();
    Queue& queue = devices_[device];
    queue.is_asked = true;
    ++in_flight_;
    return std::pair(device, std::move(queue.queries[queue.next++]));
  }

  // Call this once for each query that `next` returned.
  void finish(size_t device, bool is_alive) {
    Queue& queue = devices_[device];
    queue.is_asked = false;
    --in_flight_;
    queue.unanswered = is_alive ? 0 : queue.unanswered + 1;
    if (queue.unanswered >= kMaxUnanswered) queue.next = queue.queries.size();
    if (queue.next < queue.queries.size()) ready_.push_back(device);
  }

  size_t in_flight() const { return in_flight_; }

 private:
  struct Queue {
    std::vector<Query> queries;
    size_t next = 0;
    bool is_asked = false;
    int unanswered = 0;
  };

  const size_t window_;
  size_t in_flight_ = 0;
  std::vector<Queue> devices_;
  std::deque<size_t> ready_;
};

}  // namespace gpuward::infiniband
