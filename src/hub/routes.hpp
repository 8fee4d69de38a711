#pragma once

#include "hub/api.hpp"

namespace gpuward::hub {

// Ends a request with this status and one line for the caller.
struct Refusal {
  int status;
  std::string why;
};

struct Call {
  Services& services;
  const os::HttpRequest& request;
  Caller caller;
  std::string subject;  // What stands for {} in the route's path.
};

enum class Audience : uint8_t { Agents, Operators, People };

struct Route {
  std::string_view method;
  std::string_view path;  // After /api/v1/.
  Audience audience;
  std::string (*answer)(const Call&);  // Gives JSON, or throws a Refusal.
};

std::span<const Route> all_routes();

}  // namespace gpuward::hub
