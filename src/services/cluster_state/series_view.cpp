#include "services/cluster_state/series_view.hpp"

namespace gpuward::hub {
Result<std::optional<std::vector<SeriesView>>> read_series_views(const Context& context,
                                                                 const store::SeriesQuery& query, int64_t step_ms) {
  std::map<std::pair<std::string, series::LabelSet>, SeriesView> all;
  size_t points = 0;
  const auto read = context.read_series({&query, 1}, [&](size_t, const series::Block& block) {
    for (const auto& column : block.columns) {
      const MetricInfo* metric = find_metric(block.families[column.family].name);
      if (!metric || std::ranges::count(query.metrics, metric->metric) == 0 || points > kMaxPoints) continue;
      SeriesView& view = all[{std::string(metric->name), block.parts[column.part]}];
      for (size_t i = 0; i < column.values.size(); ++i) {
        const double value = column.values[i];
        if (std::isnan(value)) continue;
        const double time =
            static_cast<double>(block.times_ms[i] - block.times_ms[i] % std::max<int64_t>(step_ms, 1)) / 1000;
        if (step_ms == 0 || view.times.empty() || view.times.back() != time) {
          view.times.push_back(time);
          view.values.push_back(value);
          ++points;
          if (step_ms == 0) continue;
          view.counts.push_back(1);
          view.peaks.push_back(value);
        } else {
          const double count = ++view.counts.back();
          view.values.back() += (value - view.values.back()) / (metric->kind == MetricKind::Gauge ? count : 1);
          view.peaks.back() = std::max(view.peaks.back(), value);
        }
      }
    }
  });
  if (!read) return failure(read);
  if (points > kMaxPoints) return std::nullopt;
  std::vector<SeriesView> views;
  for (auto& [key, view] : all) {
    view.metric = key.first;
    view.labels.insert(key.second.begin(), key.second.end());
    views.push_back(std::move(view));
  }
  return views;
}

}  // namespace gpuward::hub
