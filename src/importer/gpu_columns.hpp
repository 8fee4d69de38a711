#pragma once

#include <map>
#include <unordered_map>

#include "importer/identity.hpp"
#include "importer/layout.hpp"
#include "importer/survey.hpp"

namespace gpuward::importer {

// Numbers the GPUs of one file as its rows name them.
class GpuColumns {
 public:
  // For the rows that follow, during which `layout` must last.
  void use(const Layout& layout);
  // A place in `gpus`.
  tl::expected<uint32_t, Skip> find(std::span<const std::string_view> cells);

  std::vector<SeenGpu> gpus;

 private:
  // One way in which a GPU's cells are written.
  struct Spelling {
    std::string key;  // For each of `columns_`, its role and its cell.
    uint32_t gpu = 0;
    Spelling* next = nullptr;  // In the row that followed last time, which is nearly always that of this time.
  };

  bool is_spelled(const Spelling& spelling, std::span<const std::string_view> cells) const;
  tl::expected<Spelling*, Skip> look_up(std::span<const std::string_view> cells);

  const Layout* layout_ = nullptr;
  std::vector<std::pair<Role, size_t>> columns_;
  std::unordered_map<std::string, Spelling> spellings_;
  std::map<std::string, uint32_t> by_identity_;
  Spelling* last_ = nullptr;
};

}  // namespace gpuward::importer
