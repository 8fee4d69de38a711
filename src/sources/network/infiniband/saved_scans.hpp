#pragma once

#include <map>

#include "base/result.hpp"
#include "model/network/infiniband.hpp"

namespace gpuward::infiniband {

// Reads the saved output of ibnetdiscover, iblinkinfo and ibqueryerrors. Outputs of different tools add up to one
// scan, and a tool's second output begins the next, so files must be in the order of their times.
class SavedScans {
 public:
  static constexpr size_t kMaxFileBytes = size_t{256} << 20;

  // Fails if the text has none of those outputs.
  Result<> add(std::string_view text);
  std::vector<Scan> finish() &&;

 private:
  enum class Tool : uint8_t { Discover, LinkInfo, Errors };
  // Without -l, iblinkinfo names a port's peer only by LID and description.
  struct LooseLink {
    End from;
    int lid;
    std::string description;
    int port;
  };

  void note_output_of(Tool tool);
  void end_scan();
  Device& device(Guid guid);
  void link(End from, End to);
  bool add_discovered(std::string_view line);
  bool add_link_info(std::string_view line);
  bool add_errors(std::string_view line);

  std::vector<Scan> scans_;
  std::map<Guid, Device> devices_;
  std::map<int, Guid> by_lid_;
  std::vector<LooseLink> loose_links_;
  Strings notes_;
  unsigned tools_in_scan_ = 0;  // A bit for each Tool.
  std::optional<Tool> reading_;
  Guid current_ = 0;  // The switch whose ports follow, or 0 for a NIC.
  std::string current_description_;
};

}  // namespace gpuward::infiniband
