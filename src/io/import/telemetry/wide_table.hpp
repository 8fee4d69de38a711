#pragma once

#include "io/import/telemetry/table.hpp"

// Tables with a column for each GPU, as Weights & Biases, MLflow and Grafana export them.
namespace gpuward::importer {

// A name that says which GPU it is about, such as "run - system/gpu.0.gpu" or "GPU 3".
struct WideName {
  std::string host;
  int gpu = 0;
  std::string quantity;  // A heading that `meaning_of` knows, or empty if the name is only a GPU's.
};
std::optional<WideName> split_wide_name(std::string_view name);

// Passes on such a table as one that has a row for each GPU, and any other table as it is.
class WideTable final : public TableSink {
 public:
  static constexpr const char* kGpuHeading = "gpu index";

  // The file's name tells what Grafana's columns hold.
  WideTable(TableSink& sink, const Mappings& mappings, std::string_view file);

  void header(const Strings& headings, char delimiter) override;
  std::optional<Skip> row(std::span<const std::string_view> cells, size_t line) override;
  void skip(Skip why, size_t line, std::string_view text) override { sink_.skip(why, line, text); }
  bool wants_more() const override { return sink_.wants_more(); }

 private:
  struct Gpu {
    std::string host, index;                         // Both are padded.
    std::vector<std::pair<size_t, size_t>> cells{};  // From a column of the file, to one of `cells_`.
  };

  bool lay_out_gpus(const Strings& headings);
  std::optional<Skip> row_of_metric(std::span<const std::string_view> cells, size_t line);

  TableSink& sink_;
  const Mappings& mappings_;
  std::string default_quantity_;
  Strings headings_;
  char delimiter_ = 0;
  std::vector<size_t> shared_;
  std::vector<Gpu> gpus_;
  std::optional<size_t> metric_column_;  // Of a table with one reading to a row and no column for the GPU.
  bool has_added_gpu_column_ = false;
  std::vector<std::string_view> cells_;
};

}  // namespace gpuward::importer
