#include "importer/gpu_columns.hpp"

#include "importer/numbers.hpp"
#include "importer/options.hpp"

namespace gpuward::importer {

void GpuColumns::use(const Layout& layout) {
  layout_ = &layout;
  columns_.clear();
  for (const Role role : {Role::Host, Role::Gpu, Role::Uuid, Role::Pci, Role::Instance}) {
    if (layout[role]) columns_.emplace_back(role, *layout[role]);
  }
}

bool GpuColumns::is_spelled(const Spelling& spelling, std::span<const std::string_view> cells) const {
  std::string_view key = spelling.key;
  for (const auto& [role, column] : columns_) {
    if (!key.starts_with(static_cast<char>(role))) return false;
    key.remove_prefix(1);
    if (!take(key, cells[column])) return false;
  }
  return key.empty();
}

tl::expected<uint32_t, Skip> GpuColumns::find(std::span<const std::string_view> cells) {
  if (!last_ || !last_->next || !is_spelled(*last_->next, cells)) {
    const auto found = look_up(cells);
    if (!found) return tl::unexpected(found.error());
    if (!last_) last_ = *found;
    last_->next = *found;
  }
  last_ = last_->next;
  return last_->gpu;
}

tl::expected<GpuColumns::Spelling*, Skip> GpuColumns::look_up(std::span<const std::string_view> cells) {
  std::string key;
  for (const auto& [role, column] : columns_) key.append(1, static_cast<char>(role)).append(cells[column]);
  if (const auto known = spellings_.find(key); known != spellings_.end()) return &known->second;

  const auto cell = [&](Role role) {
    return (*layout_)[role] ? std::optional(cells[*(*layout_)[role]]) : std::nullopt;
  };
  auto gpu =
      read_identity({cell(Role::Host), cell(Role::Gpu), cell(Role::Uuid), cell(Role::Pci), cell(Role::Instance)});
  if (!gpu) return tl::unexpected(gpu.error());
  if (const auto model = cell(Role::Model); model && is_gpu_model(*model)) gpu->model = printable(*model, 100);
  const std::string identity = fmt::format("{}\n{}\n{}\n{}\n{}", gpu->node, gpu->id.index.value_or(-1), gpu->id.uuid,
                                           gpu->id.pci ? to_string(*gpu->id.pci) : "", gpu->mig_instance.value_or(-1));
  const auto [place, is_new] = by_identity_.emplace(identity, gpus.size());
  if (is_new) gpus.push_back({std::move(*gpu)});
  if (spellings_.size() > 4 * kMostGpus) {
    spellings_.clear();
    last_ = nullptr;
  }
  return &(spellings_[key] = {key, place->second});
}

}  // namespace gpuward::importer
