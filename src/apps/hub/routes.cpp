#include "apps/hub/routes.hpp"

#include <set>

#include "analysis/report_card/combine.hpp"
#include "base/json_writer.hpp"
#include "base/time_zone.hpp"
#include "model/json.hpp"
#include "protocol/identity.hpp"
#include "protocol/munge.hpp"
#include "protocol/ranks.hpp"
#include "services/cluster_state/ingest.hpp"
#include "services/cluster_state/series_view.hpp"
#include "services/job_tracking/permit.hpp"

namespace gpuward::hub {
namespace {

using store::Sqlite;

constexpr size_t kMaxJobs = 20'000;
constexpr size_t kMaxCompared = 16;
constexpr size_t kMaxLinkedJobs = 100;
constexpr size_t kMaxJobsOfSmallCard = 100;
constexpr double kMaxInspectionWait = 15;

void require_own_node(const Call& call, const std::string& node) {
  if (!call.caller.may_report_for(node))
    throw HttpError{403,
                    fmt::format("the token is that of {}, not of {}; see slurm.node_name", call.caller.name, node)};
}

using Runs = std::vector<store::StoredJob>;

// A job that the caller may not see is treated as nonexistent.
Runs allowed(Runs runs, const Caller& caller, std::optional<int> attempt) {
  std::erase_if(runs, [&](const store::StoredJob& run) {
    return !caller.may_see(run.record()) || (attempt && run.record().attempt != *attempt);
  });
  return runs;
}

// Returns at most one run, by raw id or as ARRAY_TASK. Without `attempt`, it is the latest.
Runs select_job(Sqlite& sql, const Caller& caller, const std::string& id, std::optional<int> attempt) {
  const bool is_task = contains(id, "_");
  Runs runs = allowed(is_task ? store::runs_of_array(sql, id.substr(0, id.find('_')), id.substr(id.find('_') + 1))
                              : store::runs_of_job(sql, id),
                      caller, attempt);
  if (is_task) std::erase_if(runs, [&](const store::StoredJob& run) { return run.record().display_id() != id; });
  return runs.empty() ? runs : Runs{runs.back()};
}

// Like select_job, except that an array's id selects the latest run of each of its tasks.
Runs select_jobs(Sqlite& sql, const Caller& caller, const std::string& id, std::optional<int> attempt) {
  // Ids wrap, and an old array's may now be a plain job's.
  if (Runs job = select_job(sql, caller, id, attempt); !job.empty() && job[0].record().array_job_id != id) return job;
  std::map<int64_t, store::StoredJob> tasks;
  for (auto& run : allowed(store::runs_of_array(sql, id), caller, attempt)) {
    const int64_t task = to_number<int64_t>(run.record().array_task_id).value_or(0);
    tasks[task] = std::move(run);
  }
  Runs runs;
  runs.reserve(tasks.size());
  for (auto& [task, run] : tasks) runs.push_back(std::move(run));
  return runs;
}

// If no job matches, this polls Slurm and tries once more. It never returns an empty list.
Runs find_jobs(const Call& call, const std::string& id, decltype(select_job) select) {
  const auto attempt = number<int>(call, "attempt", 0, INT32_MAX);
  for (const bool is_retry : {false, true}) {
    if (is_retry) call.services.poller.poll_if_stale();
    if (Runs found = read(call, [&](Sqlite& sql) { return select(sql, call.caller, id, attempt); }); !found.empty())
      return found;
  }
  throw HttpError{404, fmt::format("the hub knows no job {}{}{}; a job is known from some seconds after it starts",
                                   printable(id, 40), attempt ? fmt::format(", attempt {}", *attempt) : "",
                                   call.caller.role == Role::User ? " of yours" : "")};
}

std::string post_batch(const Call& call) {
  auto batch = value_or_throw(protocol::decode_batch(call.request.body), 400);
  require_own_node(call, batch.node);
  Context& context = call.context();
  const Moment now = os::now();
  const Moment received{now.wall - (now.uptime - call.request.received_at), call.request.received_at};
  const auto skew_s = batch.sent_at ? context.clock.observe_node(batch.node, *batch.sent_at, received) : 0.0;
  if (!skew_s)
    throw HttpError{409,
                    "this node's clock seems to differ from the cluster's; the hub checks that with its next batch"};
  return dump(ingest(context, std::move(batch), *skew_s));
}

std::string post_ranks(const Call& call) {
  auto ranks = value_or_throw(protocol::decode_ranks(call.request.body), 400);
  require_own_node(call, ranks.node);
  const size_t jobs = ranks.jobs.size();
  return dump({{"jobs", jobs}, {"causes", call.services.diagnoses.ingest(std::move(ranks))}});
}

std::string own_node_of(const Call& call) {
  std::string node = call.request.parameter("node");
  if (!protocol::is_node_name(node)) throw HttpError{400, "the parameter node must be a node's name"};
  require_own_node(call, node);
  return node;
}

std::string get_inspection_requests(const Call& call) {
  const std::string node = own_node_of(call);
  const auto deliver = [respond = call.request.defer()](const InspectionQueue::Requests& requests) {
    respond({200, "application/json", protocol::encode_requests(requests) + "\n", {{"Cache-Control", "no-store"}}});
  };
  call.services.diagnoses.requests().listen(node, {deliver, call.request.is_abandoned});
  return "";
}

std::string post_inspection(const Call& call) {
  auto answer = value_or_throw(protocol::decode_inspection(call.request.body), 400);
  require_own_node(call, answer.node);
  call.services.diagnoses.ingest(std::move(answer));
  return "{}";
}

std::string post_drain_grant(const Call& call) {
  const std::string node = own_node_of(call);
  const auto count = value_or_throw(call.services.breaker.ask(node, call.request.parameter("rule")), 503);
  return dump(
      {{"granted", count.admits()}, {"ahead", count.ahead}, {"limit", count.limit}, {"refusal", count.refusal}});
}

std::string post_link(const Call& call) {
  if (call.caller.expires) throw HttpError{403, "a link has no permission to create another link"};
  Caller linked = call.caller;
  const std::string jobs = call.request.parameter("jobs");
  for (const auto id : jobs.empty() ? std::vector<std::string_view>{} : split(jobs, ',')) {
    if (trim(id).empty() || linked.only_jobs.size() == kMaxLinkedJobs)
      throw HttpError{400, fmt::format("name 1 to {} jobs, as jobs=12,13_4", kMaxLinkedJobs)};
    const JobRecord job = find_jobs(call, std::string(trim(id)), select_jobs)[0].record();
    linked.only_jobs.push_back(job.array_job_id == trim(id) ? job.array_job_id : job.display_id());
  }
  const double until = os::now().wall + call.context().config.hub.link_hours * kHour;
  return dump({{"token", call.services.access.token_for(linked, until)}, {"expires", Instant{until}}});
}

std::string get_identity(const Call& call) {
  const Services& services = call.services;
  if (services.key_hash.empty()) throw HttpError{404, "this hub does not serve TLS"};
  const std::string token = call.request.parameter("token");
  const std::string sealed = call.request.parameter("munge");
  if (token.empty() && sealed.empty()) throw HttpError{400, "the parameter token or munge is required"};
  const std::string secret =
      token.empty() ? value_or_throw(protocol::unseal(sealed, services.context.config.hub.munge_socket), 400)
                    : services.access.secret_of(token);
  return dump(protocol::Identity{services.key_hash, protocol::hmac(secret, services.key_hash)});
}

std::string get_session(const Call& call) {
  const Role role = call.caller.sees_cluster() ? Role::Operator : Role::User;
  const std::string offset = Zone().iso_text(static_cast<int64_t>(call.context().now())).substr(19);
  return dump(protocol::Session{std::string(kRoleNames[static_cast<size_t>(role)]), call.caller.name,
                                call.context().nodes.cluster(), GPUWARD_VERSION, "UTC" + offset});
}

std::string get_status(const Call& call) {
  protocol::Status status = call.context().nodes.status();
  status.running_jobs = read(call, store::count_running_jobs);
  return dump(status);
}

std::string get_nodes(const Call& call) {
  const std::string state =
      choice(call, "state", {"all", "attention", "ok", "warn", "critical", "unknown", "drained", "silent", "out"});
  const std::string search = lower(trim(call.request.parameter("q")));
  return to_json_text(call.context().nodes.nodes(paging(call), [&](const protocol::NodeView& node) {
    const bool is_in_state = state == "attention" ? node.needs_attention()
                             : state == "drained" ? node.drain.has_value()
                             : state == "silent"  ? node.agent != "reporting"
                             : state == "out"     ? node.drain || node.agent == "silent"
                                                  : state == "all" || state == node.verdict;
    return is_in_state && (search.empty() || contains(lower(node.name), search));
  }));
}

std::string get_node(const Call& call) { return dump(find_node(call, call.subject)); }

std::string get_story(const Call& call) {
  const double days = number(call, "days", 0.01, 3660.0).value_or(7);
  return diagnosis::encode_diagnosis(
      why::explain_node(gather_case(call.context(), find_node(call, call.subject), days, call.context().now())));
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

std::string get_linked_jobs(const Call& call) {
  std::vector<protocol::JobView> views;
  for (const auto& id : call.caller.only_jobs) {
    for (auto& job : read(call, [&](Sqlite& sql) { return select_jobs(sql, call.caller, id, std::nullopt); }))
      views.push_back(std::move(job.view));
  }
  return dump(page_from(call, std::move(views)));
}

std::string get_jobs(const Call& call) {
  if (!call.caller.only_jobs.empty()) return get_linked_jobs(call);
  store::JobFilter filter{.search = call.request.parameter("q"),
                          .node = call.request.parameter("node"),
                          .user = call.request.parameter("user"),
                          .account = call.request.parameter("account")};
  const std::string state = choice(call, "state",
                                   {"all", "running", "finished", "completed", "failed", "cancelled", "timeout",
                                    "node_fail", "out_of_memory", "preempted", "requeued", "deadline", "ended"});
  if (state == "running" || state == "finished") {
    filter.running = state == "running";
  } else if (state != "all") {
    filter.state = upper(state);
  }
  if (call.caller.role != Role::Operator) {
    if (!filter.user.empty() && !call.caller.name.empty() && filter.user != call.caller.name)
      throw HttpError{403, "only operators may list another user's jobs"};
    filter.owner = call.caller.owner();
  }
  return dump(read(call, [&, page = paging(call)](Sqlite& sql) { return store::list_jobs(sql, filter, page); }));
}

std::string get_job(const Call& call) {
  store::StoredJob job = find_jobs(call, call.subject, select_job)[0];
  const diagnosis::Diagnosis result = call.services.diagnoses.diagnosis_of(job);
  job.view.verdict = result.verdict;
  job.view.headline = result.summary;
  return dump(job.view);
}

HttpError busy_with_cards() { return {429, "the hub is busy making cards; ask again in a moment"}; }

std::string card_json(const Call& call, const store::StoredJob& job, std::optional<size_t> max_gpus = std::nullopt) {
  call.throw_if_disconnected();
  auto json = value_or_throw(call.services.cards.card_of(job, [&] { call.throw_if_disconnected(); }, max_gpus), 503);
  if (!json) throw busy_with_cards();
  return std::move(*json);
}

std::string get_card(const Call& call) { return card_json(call, find_jobs(call, call.subject, select_job)[0]); }

std::string get_goodput(const Call& call) { return goodput_json(call, find_jobs(call, call.subject, select_job)[0]); }

// Returns whether the agents have answered. `job` is read again if it may have ended meanwhile.
bool inspect_for(const Call& call, store::StoredJob& job, Freshness freshness) {
  const Permit permit(call.services.limits.waiting_diagnoses, {});
  const auto deadline = os::Deadline::in(permit ? kMaxInspectionWait : 0);
  const auto should_wait = [&] { return !deadline.passed() && !call.request.is_abandoned(); };
  auto progress = call.services.diagnoses.inspect(job, freshness, should_wait);
  if (progress == JobDiagnosis::Progress::FoundNoProcess) call.services.poller.poll_if_stale();
  const bool had_ended = job.record().end.has_value();
  job = find_jobs(call, call.subject, select_job)[0];
  if (job.record().end && !had_ended) progress = call.services.diagnoses.inspect(job, freshness, should_wait);
  return progress != JobDiagnosis::Progress::Pending;
}

std::string get_why(const Call& call) {
  const std::string inspect = choice(call, "inspect", {"0", "auto", "1"});
  store::StoredJob job = find_jobs(call, call.subject, select_job)[0];
  const bool is_complete =
      inspect == "0" || inspect_for(call, job, inspect == "1" ? Freshness::Always : Freshness::IfNeeded);
  diagnosis::Diagnosis result = call.services.diagnoses.diagnosis_of(job);
  if (!is_complete) result.notes.emplace_back("Its agents are still reading its stacks or its output; ask again.");
  if (!call.caller.sees_cluster()) result.next = result.owner_next;
  return diagnosis::encode_diagnosis(result);
}

std::string post_runs(const Call& call) {
  if (call.caller.expires) throw HttpError{403, "a link has no permission to report a job's runs"};
  auto report = value_or_throw(why::decode_run_report(call.request.body), 400);
  diagnosis::Diagnosis result =
      call.services.diagnoses.ingest(find_jobs(call, call.subject, select_job)[0], std::move(report));
  result.next = result.owner_next;
  // This is asked every few seconds, so the bulky parts are left out.
  result.waits = {};
  result.runs.clear();
  return diagnosis::encode_diagnosis(result);
}

std::string get_cards(const Call& call) {
  constexpr size_t kMaxListedGpus = 1'000'000;
  const bool compare = choice(call, "compare", {"false", "true"}) == "true";
  const std::string list = call.request.parameter("jobs");
  if (list.empty()) throw HttpError{400, "name the jobs, as jobs=12,13_4"};
  const size_t runs = number(call, "runs", size_t{1}, size_t{kMaxJobs}).value_or(kMaxJobs);
  const auto gpus = number(call, "gpus", size_t{1}, kMaxListedGpus);
  // Even listing a large array is slow, so its size is checked first.
  const auto size = read(call, [&](Sqlite& sql) { return store::count_array_tasks(sql, split(list, ',')); });
  std::optional<Permit> permit;
  if (size > kMaxJobsOfSmallCard && !permit.emplace(call.services.limits.large_cards, std::chrono::seconds(1)))
    throw busy_with_cards();

  Strings ids;
  Runs jobs;
  std::set<int64_t> seen;
  for (const auto id : split(list, ',')) {
    call.throw_if_disconnected();
    for (auto& job : find_jobs(call, ids.emplace_back(trim(id)), select_jobs)) {
      if (seen.insert(job.key).second) jobs.push_back(std::move(job));
    }
  }
  if (compare && (jobs.size() < 2 || jobs.size() > kMaxCompared))
    throw HttpError{400, fmt::format("a comparison takes 2 to {} jobs, not {}", kMaxCompared, jobs.size())};
  if (jobs.size() > kMaxJobs) throw HttpError{400, fmt::format("a card takes at most {} jobs", kMaxJobs)};
  if (jobs.size() == 1) return card_json(call, jobs[0], gpus);

  const auto found =
      value_or_throw(call.services.cards.abridged_cards_of(jobs, [&] { call.throw_if_disconnected(); }), 503);
  if (!found) throw busy_with_cards();
  if (compare) return report::encode_card(report::comparison_of(*found, call.context().config.report));
  report::Card workflow =
      report::workflow_of(*found, (ids.size() == 1 ? "Array " : "Jobs ") + printable(join(ids, ", "), 60));
  workflow.omitted_runs = report::keep_most_wasteful(workflow.runs, runs);
  return report::encode_card(workflow);
}

std::string get_series(const Call& call) {
  constexpr double kLatest = 7e9;
  const double to = number(call, "to", 0.0, kLatest).value_or(call.context().now());
  const double from = number(call, "from", 0.0, kLatest).value_or(to - kHour);
  if (from > to || to - from > 31 * kDay) throw HttpError{400, "from must be before to, by at most 31 days"};
  const double step = number(call, "step", 0.0, kLatest).value_or(std::ceil((to - from) / 599));
  store::SeriesQuery query{find_node(call, call.request.parameter("node")).name, std::llround(from * 1000),
                           std::llround(to * 1000)};
  const std::string names = call.request.parameter("metric");
  for (const auto name : split(names, ',')) {
    const MetricInfo* metric = find_metric(name);
    if (!metric) throw HttpError{400, fmt::format("there is no metric \"{}\"", printable(name, 80))};
    query.metrics.push_back(metric->metric);
  }
  auto views = value_or_throw(read_series_views(call.context(), query, std::llround(step * 1000)), 503);
  if (!views)
    throw HttpError{400,
                    fmt::format("that is more than {} points; ask for a longer step or a shorter time", kMaxPoints)};
  return to_json_text(page_from(call, std::move(*views)));
}

std::string get_rules(const Call& call) {
  return dump(page_from(call, std::vector<Json>(all_rules().begin(), all_rules().end())));
}

using enum Audience;

constexpr Route kRoutes[] = {
    {"POST", "batches", Agents, Pool::Ingest, post_batch},
    {"POST", "ranks", Agents, Pool::Ingest, post_ranks},
    {"GET", "inspection-requests", Agents, Pool::Ingest, get_inspection_requests},
    {"POST", "inspections", Agents, Pool::Ingest, post_inspection},
    {"POST", "drain-grants", Agents, Pool::Grants, post_drain_grant},
    {"GET", "usual-speeds", Agents, Pool::Queries, get_usual_speeds},
    {"POST", "enrolments", Anyone, Pool::Queries, post_enrolment},
    {"POST", "links", People, Pool::Queries, post_link},
    {"GET", "identity", Anyone, Pool::Status, get_identity},
    {"GET", "session", People, Pool::Status, get_session},
    {"GET", "rules", People, Pool::Status, get_rules},
    {"GET", "overview", People, Pool::Queries, get_overview},
    {"GET", "jobs", People, Pool::Queries, get_jobs},
    {"GET", "jobs/{}", People, Pool::Queries, get_job},
    {"GET", "jobs/{}/card", People, Pool::Reports, get_card},
    {"GET", "jobs/{}/goodput", People, Pool::Reports, get_goodput},
    {"GET", "jobs/{}/why", People, Pool::Diagnoses, get_why},
    {"POST", "jobs/{}/runs", People, Pool::Queries, post_runs},
    {"GET", "cards", People, Pool::Reports, get_cards},
    {"GET", "status", Operators, Pool::Status, get_status},
    {"GET", "nodes", Operators, Pool::Status, get_nodes},
    {"GET", "nodes/{}", Operators, Pool::Status, get_node},
    {"GET", "nodes/{}/actions", Operators, Pool::Queries, get_actions},
    {"GET", "nodes/{}/why", Operators, Pool::Queries, get_story},
    {"GET", "actions", Operators, Pool::Queries, get_cluster_actions},
    {"GET", "findings", Operators, Pool::Status, get_findings},
    {"GET", "silences", Operators, Pool::Status, get_silences},
    {"POST", "silences", Operators, Pool::Queries, post_silence},
    {"POST", "silences/{}/remove", Operators, Pool::Queries, post_silence_removal},
    {"GET", "series", Operators, Pool::Reports, get_series},
    {"GET", "fabric", Operators, Pool::Queries, get_fabric},
    {"GET", "fabric/links", Operators, Pool::Queries, get_fabric_links},
    {"GET", "fabric/switches", Operators, Pool::Queries, get_fabric_switches},
    {"GET", "fabric/drops", Operators, Pool::Queries, get_fabric_drops},
    {"GET", "fabric/endpoints", Operators, Pool::Queries, get_fabric_endpoints},
    {"GET", "fabric/map", Operators, Pool::Queries, get_fabric_map},
    {"GET", "fabric/scan", Operators, Pool::Queries, get_fabric_scan},
    {"POST", "fabric/scan", Operators, Pool::Queries, post_fabric_scan},
    {"POST", "fabric/scan/accept", Operators, Pool::Queries, post_fabric_acceptance},
    {"GET", "fleet/{}", Operators, Pool::Reports, get_fleet_view},
    {"POST", "fleet/{}/record", Operators, Pool::Queries, post_fleet_record},
};

}  // namespace

protocol::NodeView find_node(const Call& call, const std::string& name) {
  auto node = call.context().nodes.node(name);
  if (!node) throw HttpError{404, fmt::format("the hub knows no node \"{}\"", printable(name, 80))};
  return std::move(*node);
}

std::span<const Route> all_routes() { return kRoutes; }

}  // namespace gpuward::hub
