#include "hub/series_view.hpp"

namespace gpuward::hub {
namespace {

struct Gathered {
  SeriesView view;
  double in_step = 0;  // The samples behind the last point.
};

}  // namespace

Result<std::optional<std::vector<SeriesView>>> read_series_views(const Context& context,
                                                                 const store::SeriesQuery& query, int64_t step_ms) {
  std::map<std::pair<std::string, series::LabelSet>, Gathered> all;
  size_t points = 0;
  const auto read = context.read_series(query, [&](const series::Block& block) {
    for (const auto& column : block.columns) {
      const MetricInfo* metric = find_metric(block.families[column.family].name);
      if (!metric || std::ranges::count(query.metrics, metric->metric) == 0 || points > kMostPoints) continue;
      auto& [view, in_step] = all[{std::string(metric->name), block.parts[column.part]}];
      for (size_t i = 0; i < column.values.size(); ++i) {
        const double value = column.values[i];
        if (std::isnan(value)) continue;
        const double time =
            static_cast<double>(block.times_ms[i] - block.times_ms[i] % std::max<int64_t>(step_ms, 1)) / 1000;
        if (step_ms == 0 || view.times.empty() || view.times.back() != time) {
          view.times.push_back(time);
          view.values.push_back(value);
          in_step = 1;
          ++points;
        } else {
          view.values.back() += (value - view.values.back()) / (metric->kind == MetricKind::Gauge ? ++in_step : 1);
        }
      }
    }
  });
  if (!read) return failure(read);
  if (points > kMostPoints) return std::nullopt;
  std::vector<SeriesView> views;
  for (auto& [key, gathered] : all) {
    gathered.view.metric = key.first;
    gathered.view.labels.insert(key.second.begin(), key.second.end());
    views.push_back(std::move(gathered.view));
  }
  return views;
}

}  // namespace gpuward::hub
