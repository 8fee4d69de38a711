#pragma once

#include <semaphore>

#include "apps/hub/access.hpp"
#include "services/cluster_state/breaker.hpp"
#include "services/cluster_state/cluster_load.hpp"
#include "services/cluster_state/node_proofs.hpp"
#include "services/fabric_monitor/fabric_watch.hpp"
#include "services/job_tracking/cards.hpp"
#include "services/job_tracking/job_diagnoses.hpp"
#include "services/job_tracking/poller.hpp"
#include "services/notification/telemetry.hpp"

namespace gpuward::hub {

// Limits concurrent report requests, so that one user cannot monopolize the hub. Thread-safe.
class ReportLimits {
 public:
  static constexpr long kMaxPerUser = 2;
  static constexpr long kMaxWaitingDiagnoses = 12;

  // A report counts until its ticket is destroyed. Returns null if the user is at the limit.
  std::shared_ptr<void> admit(const std::string& user) {
    const std::lock_guard lock(mutex_);
    std::erase_if(tickets_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<void>& known = tickets_[user];
    if (known.use_count() >= kMaxPerUser) return nullptr;
    std::shared_ptr<void> ticket = known.lock();
    if (!ticket) ticket = std::make_shared<char>();
    known = ticket;
    return ticket;
  }

  // A card of many jobs holds them all in memory, so only two are made at a time.
  std::counting_semaphore<> large_cards{2};
  // A diagnosis holds a thread while it waits for the agents. Beyond this many, it is answered from what is known.
  std::counting_semaphore<> waiting_diagnoses{kMaxWaitingDiagnoses};

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<void>> tickets_;
};

// The long-lived objects that request handlers and background tasks share.
struct Services {
  Context& context;
  std::string key_hash;  // The hash of the TLS key, or empty without TLS.
  Access access{context.database, context.config.hub};
  Breaker breaker{context};
  NodeProofs proofs{context};
  ClusterLoad load{context};
  JobDiagnoses diagnoses{context};
  JobTallies tallies{context};
  Cards cards{context, diagnoses, tallies};
  Poller poller{context};
  FabricWatch fabric{context};
  Telemetry telemetry{context};
  ReportLimits limits{};
};

// These return the server's thread pools, and the index of the pool that handles a request.
std::vector<os::HttpPool> request_pools();
size_t pool_of(const os::HttpRequest& request);

// Serves the web page and the API of docs/reference/openapi.json. Failures become HTTP errors. Thread-safe.
os::HttpResponse answer(Services& services, const os::HttpRequest& request);

// Authenticates a request before its large body is read. Returns the error response if the caller is not allowed.
std::optional<os::HttpResponse> refuse_large_body(Services& services, os::HttpRequest& request);

}  // namespace gpuward::hub
