#pragma once

#include "hub/access.hpp"
#include "hub/breaker.hpp"
#include "hub/cards.hpp"
#include "hub/fabric_watch.hpp"
#include "hub/inquests.hpp"
#include "hub/poller.hpp"
#include "hub/telemetry.hpp"

namespace gpuward::hub {

struct Services {
  Context& context;
  Access access;
  Breaker breaker;
  Cards cards;
  Poller poller;
  Inquests inquests;
  FabricWatch fabric;
  Telemetry telemetry;
};

// The web page, and the API that docs/reference/openapi.json describes. Thread-safe.
os::HttpResponse answer(Services& services, const os::HttpRequest& request);

// Only an agent has reason to send much, so nobody else's body is read.
std::optional<os::HttpResponse> refuse_large_body(Services& services, const os::HttpRequest& request);

}  // namespace gpuward::hub
