#pragma once

#include "services/maintenance/context.hpp"

// `gpuward fleet test`. It drains idle nodes, tests each and then pairs of them, and resumes those that pass. Every
// stage is saved, and a node that did not pass counts in Outcome::undone.
namespace gpuward::maintenance {

struct TestRequest {
  std::string nodes;
  double duration_s = 0;
  std::map<std::pair<std::string, std::string>, std::string> switches{};  // From a scan, by node and NIC.
};

Result<Outcome> start_test(const Context& context, const TestRequest& request);
// It uses only the request's switches.
Result<Outcome> resume_test(const Context& context, const TestRequest& request);
// Returns the nodes of a test that was cut off to service, unless they had already failed.
Result<Outcome> abort_test(const Context& context);
Result<Outcome> last_test(const Context& context);

}  // namespace gpuward::maintenance
