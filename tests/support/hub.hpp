#pragma once

#include "base/http/client.hpp"
#include "model/json.hpp"
#include "sim/played_node.hpp"
#include "tests/support/support.hpp"

namespace gpuward {

std::string free_address();

// The real hub in a directory of its own, on a port that it keeps across restarts.
class TestHub {
 public:
  // `toml` is added to a base config with short intervals. Use dotted keys.
  explicit TestHub(const std::string& toml = "", const std::string& address = free_address());

  void configure(const std::string& toml);
  void start(Strings launcher = {}) { running_.emplace(path(), std::move(launcher)); }
  void stop() { running_.reset(); }
  void kill();
  void signal(int number) { running_->process().signal(number); }

  // An empty `token` sends no credential.
  os::HttpClient::Reply call(const std::string& route, const std::string& token = "",
                             std::optional<std::string> body = std::nullopt) const;
  // Throws unless the answer is 200.
  Json get(const std::string& route) const;
  void send(const protocol::Batch& batch) const;
  Ran command(Strings arguments, Strings environment = {}) const;
  std::string token(const std::string& option, const std::string& name) const;

  // Simulates a finished job that used whole nodes, and returns its record.
  JobRecord play(const std::string& id, sim::Workload workload, double minutes, size_t nodes = 1,
                 JobRecord more = {}) const;
  Json final_card(const std::string& id) const;

  // Returns the config lines that connect an agent to this hub.
  std::string agent_settings(const std::string& node) const;
  const std::string& path() const { return directory_.path(); }
  std::string url() const { return "http://" + address_; }
  std::string log() const { return running_->log(); }

 private:
  sim::TemporaryDirectory directory_;
  std::string address_;
  std::optional<sim::RunningHub> running_;
  mutable std::map<std::string, std::string> tokens_;
};

// Returns one line for each finding of a card or a page, such as "warn job.idle_gpu".
Strings rules_in(const Json& findings);

}  // namespace gpuward
