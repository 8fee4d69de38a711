#pragma once

#include "analysis/fleet_reports/view.hpp"
#include "analysis/fleet_test/isolation.hpp"

// The state of one `gpuward fleet test`, from which it can resume. docs/formats.md has its JSON.
namespace gpuward::fleet {

// A NIC as its node describes it for a test.
struct TestNic {
  std::string name;  // "mlx5_3/1"
  std::string model;
  double rate_gbps = 0;
  bool is_active = false;
  bool serves_gpus = false;
  std::string switch_name;
};

void json_fields(TestNic& n, auto&& field) {
  field("name", n.name);
  field("model", n.model);
  field("rate_gbps", n.rate_gbps);
  field("active", n.is_active);
  field("serves_gpus", n.serves_gpus);
  field("switch", n.switch_name);
}

struct TestedNode {
  enum class Stage : uint8_t { Waiting, Skipped, Reserved, Checked, Compared, Returned };

  std::string name;
  bool is_partner = false;  // It was not asked for, and only gives the others a node to be paired with.
  Stage stage = Stage::Waiting;
  bool was_in_service = false;  // If not, its state is left as it was.
  bool has_left = false;        // Someone resumed it, so no more is run on it.
  std::string note{};
  std::string gpu_model{};
  std::string address{};
  std::vector<TestNic> nics{};
  bool has_perftest = false;
  bool has_launcher = false;
  Strings faults{};
  Strings gaps{};  // What could not be tested.
  Measurements measurements{};
  std::optional<double> peak_celsius{};

  bool is_tested() const { return stage >= Stage::Reserved; }
  // "failed", "incomplete", "passed", "skipped", or how far it is.
  std::string_view result() const;
};

struct TestRecord {
  double started = 0;
  double duration_s = 0;
  bool is_over = false;
  std::vector<TestedNode> nodes;
  int rounds = 0;  // Those that are finished.
  bool has_network_verdicts = false;
  std::vector<PairResult> results;
  Strings notes;
};

std::string encode_test(const TestRecord& record);
Result<TestRecord> decode_test(const std::string& text);

// Makes a rail of each NIC that serves GPUs on at least half of the nodes with the same hardware.
Network network_of(const TestRecord& record);
UsualSpeeds usual_speeds_of(const TestRecord& record, const SpeedHistory& history);
// Adds what the tests between nodes show to the nodes' faults and gaps, and to the record's notes.
void add_network_verdicts(TestRecord& record, const UsualSpeeds& usual);
// Adds the speeds of the nodes that have no fault.
void remember_passes(const TestRecord& record, const UsualSpeeds& usual, SpeedHistory& history);

// Ranks the nodes, the worst first.
View view_of(const TestRecord& record, const UsualSpeeds& usual);

}  // namespace gpuward::fleet
