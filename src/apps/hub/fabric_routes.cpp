#include "analysis/fabric_map/map.hpp"
#include "analysis/roce/incidents.hpp"
#include "apps/hub/routes.hpp"
#include "model/json.hpp"
#include "protocol/scan_codec.hpp"
#include "services/cluster_state/fabric_views.hpp"

namespace gpuward::hub {
namespace {

// Parses ADDRESS/QP/TIME, of which the last two may be empty.
EndpointQuery parse_endpoint_query(std::string_view text) {
  auto fields = split(text, '/');
  fields.resize(std::max<size_t>(fields.size(), 3));
  const auto address = parse_address(fields[0]);
  const auto qp = to_number<int>(fields[1]);
  const auto time = fields[2].empty() ? os::now().wall : to_number<double>(fields[2]);
  if (!address || !time || (!qp && !fields[1].empty()) || fields.size() > 3)
    throw HttpError{400, fmt::format("\"{}\" is not ADDRESS, ADDRESS/QP or ADDRESS/QP/TIME", printable(text, 80))};
  return {to_string(*address), qp, *time};
}

}  // namespace

std::string get_fabric(const Call& call) { return dump(summarize_fabric(call.context(), call.services.fabric)); }

std::string get_fabric_links(const Call& call) {
  FabricWatch& watch = call.services.fabric;
  const auto known = watch.verified();
  const auto& cables = known->cabling->cables;
  const std::string node = call.request.parameter("node");
  const bool wants_all = choice(call, "state", {"all", "broken"}) == "all";
  const std::string part = lower(trim(call.request.parameter("q")));
  std::vector<size_t> chosen;
  std::vector<Verdict> verdicts(cables.size());
  for (size_t i = 0; i < cables.size(); ++i) {
    if ((!node.empty() && cables[i].node != node) || !contains(lower(cables[i].node), part)) continue;
    verdicts[i] = watch.verdict_now(cables[i], known->verdicts[i]);
    if (wants_all || verdicts[i] >= Verdict::Warn) chosen.push_back(i);
  }
  if (!wants_all) std::ranges::stable_sort(chosen, std::greater(), [&](size_t i) { return verdicts[i]; });
  const auto indices = page_from(call, std::move(chosen));
  protocol::Page<roce::Link> page{{}, indices.next};
  for (const size_t i : indices.items) page.items.push_back(watch.verify(cables[i]));
  return dump(page);
}

std::string get_fabric_switches(const Call& call) {
  const auto cabling = call.context().fabric.cabling();
  return dump(page_from(call, roce::describe_switches(cabling->switches, cabling->cables)));
}

std::string get_fabric_drops(const Call& call) {
  const double since = call.context().now() - number(call, "minutes", 0.01, 525'600.0).value_or(60) * kMinute;
  packets::Summary summary = summarize_drops(call.context(), since);
  summary.notes = call.services.fabric.listener().notes();
  return packets::encode_summary(summary);
}

std::string get_fabric_map(const Call& call) {
  FabricWatch& watch = call.services.fabric;
  const auto known = watch.verified();
  const auto& cables = known->cabling->cables;
  std::vector<Verdict> verdicts(cables.size());
  for (size_t i = 0; i < cables.size(); ++i) verdicts[i] = watch.verdict_now(cables[i], known->verdicts[i]);
  return dump(fabric::draw_map(call.context().fabric.scan().get(), {cables, verdicts, known->cabling->switches}));
}

std::string get_fabric_scan(const Call& call) {
  const bool lists_ports = choice(call, "ports", {"false", "true"}) == "true";
  const auto judged = call.context().fabric.scan();
  return dump(judged ? report_of(*judged, lists_ports)
                     : infiniband::ScanReport{
                           .notes = {"the hub has no scan; set fabric.scan_s, or run `gpuward fabric scan --send`"}});
}

std::string post_fabric_scan(const Call& call) {
  if (call.caller.expires) throw HttpError{403, "a link is read-only"};
  call.services.fabric.scans().ingest(value_or_throw(infiniband::decode_scan(call.request.body), 400));
  return dump({{"kept", "scan"}});
}

std::string post_fabric_acceptance(const Call& call) {
  if (call.caller.expires) throw HttpError{403, "a link is read-only"};
  call.services.fabric.scans().accept_cabling();
  return dump({{"kept", "cabling"}});
}

std::string get_fabric_endpoints(const Call& call) {
  const std::string list = call.request.parameter("of");
  if (list.empty()) throw HttpError{400, "name the addresses, as of=192.0.2.1,192.0.2.2/17"};
  const auto cabling = call.context().fabric.cabling();
  return dump(read(call, [&](store::Sqlite& sql) {
    protocol::Page<Endpoint> page;
    for (const auto text : split(list, ','))
      page.items.push_back(find_endpoint(call.context(), sql, *cabling, parse_endpoint_query(text)));
    return page;
  }));
}

}  // namespace gpuward::hub
