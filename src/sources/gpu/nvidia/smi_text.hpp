#pragma once

#include <functional>

#include "base/text.hpp"
#include "model/gpu/state.hpp"

namespace gpuward::gpu {

// Finds the output of `nvidia-smi -q` in a text, which may hold other things and many such outputs. Not thread-safe.
class SmiText {
 public:
  // `time` is the output's timestamp, in seconds of the machine's local time, if it has one.
  using Take = std::function<void(const Reading&, std::optional<double> time)>;

  explicit SmiText(Take take) : take_(std::move(take)) {}

  // `text` must be whole lines.
  void feed(std::string_view text);
  void finish();
  bool is_inside() const { return is_inside_; }

 private:
  void read_line(std::string_view line);
  void read_value(const std::string& path, std::string_view value);

  Take take_;
  bool is_inside_ = false;
  Reading reading_;
  std::optional<double> time_;
  std::vector<std::pair<size_t, std::string>> sections_;  // The indent and the path of each that is open.
};

}  // namespace gpuward::gpu
