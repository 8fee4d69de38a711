#include "apps/hub/api.hpp"

#include "apps/hub/routes.hpp"
#include "apps/hub/web_assets.hpp"
#include "base/http/client.hpp"
#include "base/os/log.hpp"
#include "io/sinks/prometheus.hpp"
#include "model/json.hpp"
#include "services/maintenance/runbook_text.hpp"

namespace gpuward::hub {
namespace {

constexpr std::string_view kPrefix = "/api/v1/";

os::HttpResponse respond(int status, std::string_view content_type, std::string body) {
  return {status,
          std::string(content_type),
          std::move(body),
          {{"Content-Security-Policy",
            "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
            "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"},
           {"X-Content-Type-Options", "nosniff"},
           {"Referrer-Policy", "no-referrer"},
           {"Cache-Control", "no-store"}}};
}

os::HttpResponse respond(const HttpError& error) {
  auto response = respond(error.status, "application/json", dump({{"error", error.message}}) + "\n");
  if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 429) response.headers["Retry-After"] = "1";
  return response;
}

// If the path matches the pattern, returns the segment in place of {}.
std::optional<std::string> match(std::string_view pattern, std::string_view path) {
  const auto wanted = split(pattern, '/');
  const auto given = split(path, '/');
  if (wanted.size() != given.size()) return std::nullopt;
  std::string subject;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] != "{}" && wanted[i] != given[i]) return std::nullopt;
    if (wanted[i] == "{}") subject = os::url_decoded(given[i]);
  }
  return subject;
}

Caller admit(const Services& services, const os::HttpRequest& request, Audience audience) {
  if (audience == Audience::Anyone) return {};
  // A MUNGE credential can be decoded only once, so an earlier result is reused.
  const auto* admitted = std::any_cast<Caller>(&request.caller);
  const auto caller = admitted ? *admitted : services.access.identify(request);
  if (!caller) throw HttpError{401, caller.error()};
  const bool is_node = caller->role == Role::Node;
  if (audience == Audience::Agents && !is_node && !caller->is_hub_owner)
    throw HttpError{403, "this endpoint requires a node's token"};
  if (audience != Audience::Agents && is_node) throw HttpError{403, "a node's token has no permission to read"};
  if (audience == Audience::Operators && !caller->only_jobs.empty())
    throw HttpError{403, "this link opens only the job that it was made for"};
  if (audience == Audience::Operators && caller->role != Role::Operator)
    throw HttpError{403, "this is for operators: you must be listed in hub.operators, or use an operator's token"};
  return *caller;
}

struct Routed {
  const Route* route;
  std::string subject;
};

// A path may have a route for each method. With none for the request's, this returns another.
std::optional<Routed> find_route(const os::HttpRequest& request) {
  std::string_view path = request.path;
  if (!take(path, kPrefix)) return std::nullopt;
  std::optional<Routed> routed;
  for (const auto& route : all_routes()) {
    if (auto subject = match(route.path, path)) routed = Routed{&route, std::move(*subject)};
    if (routed && routed->route->method == request.method) break;
  }
  return routed;
}

std::string dispatch(Services& services, const os::HttpRequest& request) {
  const auto routed = find_route(request);
  if (!routed) throw HttpError{404, fmt::format("there is no such route; {}openapi.json lists them", kPrefix)};
  const Route& route = *routed->route;
  if (request.method != route.method) throw HttpError{405, fmt::format("use {}", route.method)};
  const Call call{services, request, admit(services, request, route.audience), routed->subject};
  if (route.pool != Pool::Reports) return route.answer(call);

  call.throw_if_disconnected();
  const bool is_limited = !call.caller.sees_cluster();
  const auto ticket = is_limited
                          ? services.limits.admit(fmt::format("{} {}", call.caller.name, call.caller.uid.value_or(-1)))
                          : nullptr;
  if (is_limited && !ticket)
    throw HttpError{429, fmt::format("you already have {} reports under way; ask again when one is done",
                                     ReportLimits::kMaxPerUser)};
  return route.answer(call);
}

}  // namespace

std::vector<os::HttpPool> request_pools() {
  // In the order of `Pool`.
  return {{.threads = 8},
          {.threads = 2},
          {.threads = 3},
          {.threads = 4},
          {.threads = 12, .is_background = true},
          {.threads = ReportLimits::kMaxWaitingDiagnoses + 4}};
}

size_t pool_of(const os::HttpRequest& request) {
  const auto routed = find_route(request);
  return static_cast<size_t>(routed ? routed->route->pool : Pool::Status);
}

os::HttpResponse answer(Services& services, const os::HttpRequest& request) {
  if (const auto asset = request.method == "GET" ? web_assets::find_asset(request.path) : std::nullopt)
    return respond(200, asset->content_type, std::string(asset->body));
  try {
    // Runbooks say nothing about this cluster, and an alert's link to one must open without a token.
    if (const auto id = request.method == "GET" ? match("/runbooks/{}", request.path) : std::nullopt) {
      const auto text = maintenance::find_runbook_text(*id);
      if (!text) throw HttpError{404, "there is no such runbook; `gpuward runbook` lists them"};
      return respond(200, "text/plain; charset=utf-8", *text);
    }
    if (request.path == "/metrics" && request.method == "GET") {
      admit(services, request, services.context.config.hub.public_metrics ? Audience::Anyone : Audience::Operators);
      return respond(200, sinks::kPrometheusContentType, sinks::to_prometheus(services.telemetry.metrics()));
    }
    return respond(200, "application/json", dispatch(services, request) + "\n");
  } catch (const HttpError& error) {
    return respond(error);
  } catch (const store::DatabaseError& error) {
    return respond({503, fmt::format("the hub cannot use its database: {}", error.what())});
  } catch (const std::exception& error) {
    os::log_error("internal error in {}: {}", request.path, error.what());
    return respond({500, "internal error; the hub's log has more"});
  }
}

std::optional<os::HttpResponse> refuse_large_body(Services& services, os::HttpRequest& request) {
  try {
    const bool is_operators = request.path.ends_with("/record") || request.path.ends_with("/fabric/scan");
    request.caller = admit(services, request, is_operators ? Audience::Operators : Audience::Agents);
    return std::nullopt;
  } catch (const HttpError& error) {
    return respond(error);
  }
}

}  // namespace gpuward::hub
