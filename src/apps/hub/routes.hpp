#pragma once

#include "apps/hub/api.hpp"

namespace gpuward::hub {

// A handler throws this to end the request with a status and a one-line message.
struct HttpError {
  int status;
  std::string message;
};

struct Call {
  Services& services;
  const os::HttpRequest& request;
  Caller caller;
  std::string subject;  // The path segment in place of the route's {}.

  Context& context() const { return services.context; }
  // Throws an HttpError if the client has disconnected, to stop work that nobody waits for.
  void throw_if_disconnected() const {
    if (request.is_abandoned()) throw HttpError{499, "the client has disconnected"};
  }
};

enum class Audience : uint8_t { Agents, Operators, People, Anyone };

// Each pool has its own threads, so that no kind of request waits behind a slower kind.
enum class Pool : uint8_t { Ingest, Grants, Status, Queries, Reports, Diagnoses };

struct Route {
  std::string_view method;
  std::string_view path;  // After /api/v1/.
  Audience audience;
  Pool pool;
  std::string (*answer)(const Call&);  // Returns JSON, or throws an HttpError.
};

std::span<const Route> all_routes();

// The next functions help handlers to read a request. Each throws an HttpError that names what is wrong.

template <class T>
T value_or_throw(Result<T> result, int status) {
  if (!result) throw HttpError{status, result.error()};
  return std::move(*result);
}

template <class T>
std::optional<T> number(const Call& call, std::string_view name, T min, T max) {
  const std::string text = call.request.parameter(name);
  const auto value = to_number<T>(text);
  if (!text.empty() && !(value >= min && value <= max))
    throw HttpError{400, fmt::format("{} must be a number from {} to {}", name, min, max)};
  return value;
}

// The first choice is the default.
inline std::string choice(const Call& call, std::string_view name, const Strings& choices) {
  const std::string text = call.request.parameter(name);
  if (!text.empty() && !has(choices, text))
    throw HttpError{400, fmt::format("{} must be one of {}", name, join(choices, ", "))};
  return text.empty() ? choices[0] : text;
}

inline store::Paging paging(const Call& call) {
  return {number<int64_t>(call, "limit", 1, 1000).value_or(100), call.request.parameter("after")};
}

// Returns the requested page of a list that is already in memory.
template <class T>
protocol::Page<T> page_from(const Call& call, std::vector<T> all) {
  const size_t from = std::min(all.size(), number<size_t>(call, "after", 0, INT32_MAX).value_or(0));
  const size_t to = std::min(all.size(), from + static_cast<size_t>(paging(call).limit));
  protocol::Page<T> page{{}, to < all.size() ? std::optional(std::to_string(to)) : std::nullopt};
  for (size_t i = from; i < to; ++i) page.items.push_back(std::move(all[i]));
  return page;
}

template <class Read>
auto read(const Call& call, Read reader) {
  return call.context().database.read(reader);
}

// These handlers are in enrolment_routes.cpp and overview_routes.cpp.
std::string post_enrolment(const Call& call);
std::string get_overview(const Call& call);
std::string get_cluster_actions(const Call& call);
// Throws an HttpError if the hub does not know the node.
protocol::NodeView find_node(const Call& call, const std::string& name);

// These handlers are in fabric_routes.cpp and fleet_routes.cpp.
std::string get_fabric(const Call& call);
std::string get_fabric_links(const Call& call);
std::string get_fabric_switches(const Call& call);
std::string get_fabric_drops(const Call& call);
std::string get_fabric_endpoints(const Call& call);
std::string get_fabric_map(const Call& call);
std::string get_fabric_scan(const Call& call);
std::string post_fabric_scan(const Call& call);
std::string post_fabric_acceptance(const Call& call);
std::string get_usual_speeds(const Call& call);
std::string get_fleet_view(const Call& call);
// Returns the goodput of all attempts of a job, one of which the caller has been allowed to see.
std::string goodput_json(const Call& call, const store::StoredJob& job);
// Stores a copy of the record that a fleet command keeps where it runs.
std::string post_fleet_record(const Call& call);

// These handlers are in silence_routes.cpp.
std::string get_silences(const Call& call);
std::string post_silence(const Call& call);
std::string post_silence_removal(const Call& call);

}  // namespace gpuward::hub
