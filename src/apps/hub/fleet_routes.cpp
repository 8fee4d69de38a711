#include "analysis/fleet_reports/diag_record.hpp"
#include "analysis/fleet_reports/rollout_record.hpp"
#include "analysis/fleet_test/record.hpp"
#include "apps/hub/routes.hpp"
#include "io/hub_db/accounting.hpp"
#include "io/hub_db/actions.hpp"
#include "io/hub_db/goodput.hpp"
#include "model/json.hpp"
#include "services/cluster_state/fleet_views.hpp"

namespace gpuward::hub {
namespace {

using fleet::View;

constexpr int64_t kDefaultPeriod = int64_t{30} * 86400;

fleet::Period period_of(const Call& call) {
  Zone zone;
  const auto& request = call.request;
  auto period = value_or_throw(
      fleet::read_period({request.parameter("period"), request.parameter("start"), request.parameter("end")}, zone),
      400);
  const auto now = static_cast<int64_t>(call.context().now()) + 1;
  if (period.end == fleet::Period::kNever) period.end = std::max(now, period.start + 1);
  if (period.start == -fleet::Period::kNever) period.start = period.end - kDefaultPeriod;
  return period;
}

fleet::CostSettings cost_of(const Call& call) {
  fleet::CostSettings cost = call.context().config.cost;
  const std::string rates = call.request.parameter("rates");
  for (const auto rate : rates.empty() ? std::vector<std::string_view>{} : split(rates, ','))
    if (const auto set = fleet::set_rate(rate, cost); !set) throw HttpError{400, set.error()};
  cost.target = number(call, "target", 0.0, 1.0).value_or(cost.target);
  if (!call.request.parameter("credit").empty())
    cost.credit_hardware = choice(call, "credit", {"true", "false"}) == "true";
  return cost;
}

template <View (fleet::Bill::*kShape)() const>
View bill_view(const Call& call) {
  return value_or_throw(
      view_of_bill(call.context(), period_of(call), choice(call, "by", fleet::kGroupings), cost_of(call), kShape), 503);
}

View advice_view(const Call& call) {
  const fleet::Period period = period_of(call);
  fleet::Advisor advisor(cost_of(call), call.context().config.power);
  call.context().database.with_reader([&](store::Sqlite& sql) {
    store::visit_job_loads(sql, period, std::bind_front(&fleet::Advisor::add, &advisor));
  });
  return advisor.view(period);
}

View inventory_view(const Call& call) {
  Versions wanted = call.context().config.fleet.wanted;
  for (const auto& component : kComponents) {
    if (const std::string version = call.request.parameter(component); !version.empty()) wanted[component] = version;
  }
  std::erase_if(wanted, [](const auto& each) { return each.second.empty(); });
  return fleet::inventory_of(read(call, store::all_parts), read(call, store::part_changes), wanted);
}

View would_drain_view(const Call& call) {
  const fleet::Period period = period_of(call);
  int observing = 0;
  for (const auto& group : call.context().nodes.status().agents) observing += group.mode == "observe" ? group.nodes : 0;
  const auto drains = read(call, [&](store::Sqlite& sql) {
    return store::observed_drains(sql, static_cast<double>(period.start), static_cast<double>(period.end));
  });
  return fleet::would_drain_view(drains, observing, call.context().now());
}

template <class T>
T fleet_record(const Call& call, Result<T> (*decode)(const std::string&)) {
  const auto text = read(call, [&](store::Sqlite& sql) { return store::get_setting(sql, "record/" + call.subject); });
  return text ? value_or_throw(decode(*text), 503) : T{};
}

View diag_view(const Call& call) {
  Strings nodes;
  for (const auto& node : call.context().nodes.nodes({INT32_MAX}).items) nodes.push_back(node.name);
  return fleet::view_of(fleet_record(call, fleet::decode_diag), nodes, call.context().config.fleet, os::now().wall);
}

View test_view(const Call& call) {
  View view = fleet_record(call, fleet::decode_view);
  return view.headline.empty() ? fleet::view_of(fleet::TestRecord{}, {}) : view;
}

// Decodes a record and encodes it again, so that only a valid one is kept.
Result<std::string> checked_record(const std::string& name, const std::string& body) {
  if (name == "diag") return fleet::decode_diag(body).map(fleet::encode_diag);
  if (name == "rollout") return fleet::decode_rollout(body).map(fleet::encode_rollout);
  if (name == "test") return fleet::decode_view(body).map([](const View& view) { return fleet::encode_view(view); });
  if (name == "speeds") return fleet::UsualSpeeds::decode(body).map(&fleet::UsualSpeeds::encode);
  throw HttpError{404, "the records are rollout, diag, test and speeds"};
}

constexpr std::pair<std::string_view, View (*)(const Call&)> kFleetViews[] = {
    {"chargeback", bill_view<&fleet::Bill::chargeback>},
    {"usage", bill_view<&fleet::Bill::usage>},
    {"goodput",
     [](const Call& call) {
       return goodput_view(call.context(), period_of(call), choice(call, "by", fleet::kGroupings),
                           call.request.parameter("account"));
     }},
    {"advise", advice_view},
    {"inventory", inventory_view},
    {"would-drain", would_drain_view},
    {"reliability",
     [](const Call& call) { return value_or_throw(reliability_view(call.context(), period_of(call)), 404); }},
    {"repairs", [](const Call& call) { return repairs_view(call.context(), period_of(call)); }},
    {"cooling", [](const Call& call) { return call.context().racks.read(std::mem_fn(&fleet::Racks::view)); }},
    {"power", [](const Call& call) { return power_view(call.context()); }},
    {"rollout", [](const Call& call) { return fleet::view_of(fleet_record(call, fleet::decode_rollout)); }},
    {"diag", diag_view},
    {"test", test_view}};

std::string encode_as_asked(const Call& call, View view) {
  const std::string table = call.request.parameter("csv");
  if (table.empty()) return fleet::encode_view(view);
  const std::string wanted = lower(call.request.parameter("q"));
  const auto matches = [&](const fleet::Cell& cell) {
    const auto* text = std::get_if<std::string>(&cell.value);
    return wanted.empty() || (text && contains(lower(*text), wanted));
  };
  for (auto& sheet : view.sheets)
    std::erase_if(sheet.rows, [&](const auto& row) { return std::ranges::none_of(row, matches); });
  return dump({{"csv", value_or_throw(fleet::csv_of(view, table), 400)}});
}

}  // namespace

std::string goodput_json(const Call& call, const store::StoredJob& job) {
  // This brings the stored verdict of an open job up to date.
  call.services.diagnoses.diagnosis_of(job);
  store::JobGoodput all =
      read(call, [&, now = call.context().now()](store::Sqlite& sql) { return store::goodput_of_job(sql, job, now); });
  for (size_t i = all.attempts.size(); i-- > 0;) {
    if (call.caller.may_see(all.attempts[i]) || all.keys[i] == job.key) continue;
    all.attempts.erase(all.attempts.begin() + static_cast<ptrdiff_t>(i));
    all.results.erase(all.results.begin() + static_cast<ptrdiff_t>(i));
  }
  return encode_as_asked(call, fleet::job_goodput_view(all.attempts, all.results));
}

std::string get_fleet_view(const Call& call) {
  for (const auto& [name, make] : kFleetViews) {
    if (name == call.subject) return encode_as_asked(call, make(call));
  }
  throw HttpError{404, fmt::format("there is no fleet view \"{}\"", printable(call.subject, 40))};
}

std::string get_usual_speeds(const Call& call) {
  return read(call, [](store::Sqlite& sql) { return store::get_setting(sql, "record/speeds"); })
      .value_or(fleet::UsualSpeeds().encode());
}

std::string post_fleet_record(const Call& call) {
  if (call.caller.expires) throw HttpError{403, "a link is read-only"};
  const std::string text = value_or_throw(checked_record(call.subject, call.request.body), 400);
  call.context().database.write([&](store::Sqlite& sql) { store::put_setting(sql, "record/" + call.subject, text); });
  return dump({{"kept", call.subject}});
}

}  // namespace gpuward::hub
