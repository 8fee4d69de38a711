#include "sinks/prometheus.hpp"

#include <algorithm>
#include <charconv>

#include "core/text.hpp"

namespace gpuward::sinks {
namespace {

std::string render(const Labels& labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    if (value.empty()) continue;
    text.append(text.empty() ? "{" : ",").append(name).append("=\"");
    const bool is_ascii = std::ranges::all_of(value, [](char c) { return (c & 0x80) == 0; });
    for (const char c : is_ascii ? value : valid_utf8(value)) {
      if (c == '\\' || c == '"' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  return text.empty() ? text : text + '}';
}

void append_number(std::string& text, double value) {
  char buffer[32];
  // Whole numbers stay exact. Twelve digits hide the noise of scaling, as in 68.57000000000001.
  const bool whole = std::abs(value) < 9e18 && value == std::floor(value);
  const auto end = whole ? std::to_chars(buffer, std::end(buffer), static_cast<int64_t>(value))
                         : std::to_chars(buffer, std::end(buffer), value, std::chars_format::general, 12);
  text.append(buffer, end.ptr);
}

}  // namespace

std::string to_prometheus(const SampleSet& set) {
  Strings parts;
  parts.reserve(set.parts.size());
  for (const auto& labels : set.parts) parts.push_back(render(labels));
  std::vector<Sample> samples = set.samples;
  std::ranges::stable_sort(samples, {}, &Sample::metric);

  std::string text;
  text.reserve(samples.size() * 128);
  const MetricInfo* family = nullptr;
  for (const auto& sample : samples) {
    if (!family || family->metric != sample.metric) {
      family = &info(sample.metric);
      text.append("# HELP ")
          .append(family->name)
          .append(" ")
          .append(family->help)
          .append("\n# TYPE ")
          .append(family->name);
      text += family->kind == MetricKind::Counter ? " counter\n" : " gauge\n";
    }
    text.append(family->name).append(parts[sample.part]) += ' ';
    append_number(text, sample.value);
    text += '\n';
  }
  return text;
}

}  // namespace gpuward::sinks
