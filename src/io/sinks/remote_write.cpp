#include "io/sinks/remote_write.hpp"

#include <snappy.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "analysis/report_card/job_tally.hpp"
#include "base/text.hpp"

namespace gpuward::sinks {

void thin_constants(series::Block& block) {
  std::vector<bool> is_needed;
  for (const auto& family : block.families) {
    is_needed.push_back(std::ranges::any_of(hub::JobTally::metrics(), [&](Metric metric) {
      return metric != Metric::NcclSizeBucket && info(metric).name == family.name;
    }));
  }
  for (auto& [family, part, values] : block.columns) {
    const auto first = std::ranges::find_if(values, report::is_valid);
    if (is_needed[family] || first == values.end()) continue;
    if (std::all_of(first, values.end(), [&](double value) { return value == *first || std::isnan(value); }))
      std::fill(first + 1, values.end(), NAN);
  }
}

std::string to_remote_write(const series::Block& block, const series::LabelSet& more) {
  std::string bytes;
  protozero::pbf_writer request(bytes);
  for (const auto& column : block.columns) {
    series::LabelSet labels = block.parts[column.part];
    labels.emplace_back("__name__", block.families[column.family].name);
    for (const auto& label : more) {
      if (!label.second.empty() && series::label_of(labels, label.first).empty()) labels.push_back(label);
    }
    std::ranges::sort(labels);

    protozero::pbf_writer one_series(request, 1);
    for (const auto& [name, value] : labels) {
      protozero::pbf_writer label(one_series, 1);
      label.add_string(1, name);
      label.add_string(2, valid_utf8(value));
    }
    for (size_t i = 0; i < column.values.size(); ++i) {
      if (std::isnan(column.values[i])) continue;
      protozero::pbf_writer sample(one_series, 2);
      sample.add_double(1, column.values[i]);
      sample.add_int64(2, block.times_ms[i]);
    }
  }
  std::string packed;
  snappy::Compress(bytes.data(), bytes.size(), &packed);
  return packed;
}

}  // namespace gpuward::sinks
