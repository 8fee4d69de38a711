#include "hub/routes.hpp"

#include <set>

#include "core/json.hpp"
#include "hub/calls.hpp"
#include "hub/fabric_routes.hpp"
#include "hub/fleet_routes.hpp"
#include "hub/ingest.hpp"
#include "hub/selection.hpp"
#include "hub/series_view.hpp"
#include "link/ranks.hpp"
#include "report/combine.hpp"

namespace gpuward::hub {
namespace {

using store::Sqlite;

constexpr size_t kMostJobs = 20'000;
constexpr size_t kMostCompared = 16;

void require_own_node(const Call& call, const std::string& node) {
  if (!call.caller.may_speak_for(node))
    throw Refusal{403, fmt::format("the token is that of {}, not of {}; see slurm.node_name", call.caller.name, node)};
}

// Gives Slurm one more look before it gives up.
Runs find_jobs(const Call& call, const std::string& id, decltype(select_job) select) {
  const auto attempt = number<int>(call, "attempt", 0, INT32_MAX);
  for (const bool is_retry : {false, true}) {
    if (is_retry) call.services.poller.poll_if_stale();
    if (Runs found = read(call, [&](Sqlite& sql) { return select(sql, call.caller, id, attempt); }); !found.empty())
      return found;
  }
  throw Refusal{404, fmt::format("the hub knows no job {}{}{}; a job is known from some seconds after it starts",
                                 printable(id, 40), attempt ? fmt::format(", attempt {}", *attempt) : "",
                                 call.caller.role == Role::User ? " of yours" : "")};
}

std::string post_batch(const Call& call) {
  const auto batch = or_refuse(link::decode_batch(call.request.body), 400);
  require_own_node(call, batch.node);
  ingest(call.services.context, batch);
  return dump({{"records", batch.records.size()}});
}

std::string post_ranks(const Call& call) {
  auto ranks = or_refuse(link::decode_ranks(call.request.body), 400);
  require_own_node(call, ranks.node);
  const size_t jobs = ranks.jobs.size();
  return dump({{"jobs", jobs}, {"causes", call.services.inquests.hear(std::move(ranks))}});
}

std::string post_drain_grant(const Call& call) {
  const std::string node = call.request.parameter("node");
  if (!link::is_node_name(node)) throw Refusal{400, "name the node"};
  require_own_node(call, node);
  const auto count = or_refuse(call.services.breaker.ask(node, call.request.parameter("rule")), 503);
  return dump(
      {{"granted", count.admits()}, {"ahead", count.ahead}, {"limit", count.limit}, {"refusal", count.refusal}});
}

std::string post_link(const Call& call) {
  if (call.caller.expires) throw Refusal{403, "a link cannot make another"};
  const double until = os::now().wall + call.services.context.config.hub.link_hours * kHour;
  return dump({{"token", call.services.access.token_for(call.caller, until)}, {"expires", Instant{until}}});
}

std::string get_session(const Call& call) {
  return dump(link::Session{std::string(kRoleNames[static_cast<size_t>(call.caller.role)]), call.caller.name,
                            call.services.context.fleet.cluster(), GPUWARD_VERSION});
}

std::string get_status(const Call& call) {
  link::Status status = call.services.context.fleet.status();
  status.running_jobs = read(call, store::count_running_jobs);
  return dump(status);
}

std::string get_nodes(const Call& call) {
  return dump(
      call.services.context.fleet.nodes(paging(call), choice(call, "state", {"all", "attention"}) == "attention"));
}

link::NodeView find_node(const Call& call, const std::string& name) {
  auto node = call.services.context.fleet.node(name);
  if (!node) throw Refusal{404, fmt::format("the hub knows no node \"{}\"", printable(name, 80))};
  return std::move(*node);
}

std::string get_node(const Call& call) { return dump(find_node(call, call.subject)); }

std::string get_story(const Call& call) {
  const double days = number(call, "days", 0.01, 3660.0).value_or(7);
  return diagnosis::encode_diagnosis(
      why::tell_story(gather_case(call.services.context, find_node(call, call.subject), days, os::now().wall)));
}

std::string get_actions(const Call& call) {
  const std::string node = find_node(call, call.subject).name;
  return dump(read(call, [&, page = paging(call)](Sqlite& sql) { return store::list_actions(sql, node, page); }));
}

std::string get_findings(const Call& call) {
  const std::string state = choice(call, "state", {"open", "closed", "all"});
  const store::FindingFilter filter{state != "closed", state != "open", call.request.parameter("node"),
                                    call.request.parameter("job")};
  return dump(read(call, [&, page = paging(call)](Sqlite& sql) { return store::list_findings(sql, filter, page); }));
}

std::string get_jobs(const Call& call) {
  store::JobFilter filter{.search = call.request.parameter("q"), .node = call.request.parameter("node")};
  if (const std::string state = choice(call, "state", {"all", "running", "finished"}); state != "all")
    filter.running = state == "running";
  if (call.caller.role != Role::Operator) filter.owner = call.caller.owner();
  return dump(read(call, [&, page = paging(call)](Sqlite& sql) { return store::list_jobs(sql, filter, page); }));
}

std::string get_job(const Call& call) { return dump(find_jobs(call, call.subject, select_job)[0].view); }

std::string get_card(const Call& call) {
  return or_refuse(call.services.cards.card_of(find_jobs(call, call.subject, select_job)[0]), 503);
}

std::string get_why(const Call& call) {
  return call.services.inquests.diagnosis_of(find_jobs(call, call.subject, select_job)[0]);
}

std::string get_cards(const Call& call) {
  const bool compare = choice(call, "compare", {"false", "true"}) == "true";
  const std::string list = call.request.parameter("jobs");
  if (list.empty()) throw Refusal{400, "name the jobs, as jobs=12,13_4"};
  Strings ids;
  Runs jobs;
  std::set<int64_t> seen;
  for (const auto id : split(list, ',')) {
    for (auto& job : find_jobs(call, ids.emplace_back(trim(id)), select_jobs)) {
      if (seen.insert(job.key).second) jobs.push_back(std::move(job));
    }
  }
  if (compare && (jobs.size() < 2 || jobs.size() > kMostCompared))
    throw Refusal{400, fmt::format("a comparison takes 2 to {} jobs, not {}", kMostCompared, jobs.size())};
  if (jobs.size() > kMostJobs) throw Refusal{400, fmt::format("a card takes at most {} jobs", kMostJobs)};
  if (jobs.size() == 1) return or_refuse(call.services.cards.card_of(jobs[0]), 503);

  std::vector<report::Card> cards;
  for (const auto& job : jobs)
    cards.push_back(report::abridged(or_refuse(call.services.cards.card_of(job).and_then(report::decode_card), 503)));
  return report::encode_card(
      compare ? report::comparison_of(cards, call.services.context.config.report)
              : report::workflow_of(cards, (ids.size() == 1 ? "Array " : "Jobs ") + printable(join(ids, ", "), 60)));
}

std::string get_series(const Call& call) {
  constexpr double kLatest = 7e9;
  const double to = number(call, "to", 0.0, kLatest).value_or(os::now().wall);
  const double from = number(call, "from", 0.0, kLatest).value_or(to - kHour);
  if (from > to || to - from > 31 * kDay) throw Refusal{400, "from must be before to, by at most 31 days"};
  const double step = number(call, "step", 0.0, kLatest).value_or(std::ceil((to - from) / 599));
  store::SeriesQuery query{find_node(call, call.request.parameter("node")).name, std::llround(from * 1000),
                           std::llround(to * 1000)};
  const std::string names = call.request.parameter("metric");
  for (const auto name : split(names, ',')) {
    const MetricInfo* metric = find_metric(name);
    if (!metric) throw Refusal{400, fmt::format("there is no metric \"{}\"", printable(name, 80))};
    query.metrics.push_back(metric->metric);
  }
  auto views = or_refuse(read_series_views(call.services.context, query, std::llround(step * 1000)), 503);
  if (!views)
    throw Refusal{400,
                  fmt::format("that is more than {} points; ask for a longer step or a shorter time", kMostPoints)};
  return dump(page_from(call, std::move(*views)));
}

std::string get_rules(const Call& call) {
  return dump(page_from(call, std::vector<Json>(all_rules().begin(), all_rules().end())));
}

using enum Audience;

constexpr Route kRoutes[] = {
    {"POST", "batches", Agents, post_batch},
    {"POST", "ranks", Agents, post_ranks},
    {"POST", "drain-grants", Agents, post_drain_grant},
    {"POST", "links", People, post_link},
    {"GET", "session", People, get_session},
    {"GET", "rules", People, get_rules},
    {"GET", "jobs", People, get_jobs},
    {"GET", "jobs/{}", People, get_job},
    {"GET", "jobs/{}/card", People, get_card},
    {"GET", "jobs/{}/why", People, get_why},
    {"GET", "cards", People, get_cards},
    {"GET", "status", Operators, get_status},
    {"GET", "nodes", Operators, get_nodes},
    {"GET", "nodes/{}", Operators, get_node},
    {"GET", "nodes/{}/actions", Operators, get_actions},
    {"GET", "nodes/{}/why", Operators, get_story},
    {"GET", "findings", Operators, get_findings},
    {"GET", "series", Operators, get_series},
    {"GET", "fabric", Operators, get_fabric},
    {"GET", "fabric/links", Operators, get_fabric_links},
    {"GET", "fabric/switches", Operators, get_fabric_switches},
    {"GET", "fabric/drops", Operators, get_fabric_drops},
    {"GET", "fabric/endpoints", Operators, get_fabric_endpoints},
    {"GET", "fleet/{}", Operators, get_fleet_view},
    {"POST", "fleet/{}/record", Operators, post_fleet_record},
};

}  // namespace

std::span<const Route> all_routes() { return kRoutes; }

}  // namespace gpuward::hub
