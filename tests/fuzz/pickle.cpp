// A pickle is a user's file: whatever is in it, reading it as Flight Recorder dumps gives them or an error.

#include "io/import/traces/flight_recorder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace gpuward;
  auto document = traces::read_pickle({reinterpret_cast<const char*>(data), size});
  if (!document) return 0;
  for (uint32_t node = 0; node < document->nodes.size(); ++node) {
    for (const uint32_t item : traces::Value(*document, node).items()) {
      if (item >= document->nodes.size()) abort();
    }
  }
  traces::FlightRecords records;
  auto file = read_flight_file(std::move(*document), "rank_1");
  if (!file || !records.add(std::move(*file))) return 0;
  Strings notes;
  const auto snapshot = records.finish(notes);
  for (const auto& rank : snapshot.ranks) {
    for (const auto& call : rank.calls) {
      if (snapshot.groups.at(call.group).empty()) abort();
    }
  }
  return 0;
}
