#include "io/series_store/remote_series.hpp"

#include <simdjson.h>

#include "base/os/in_order.hpp"
#include "base/os/secrets.hpp"

namespace gpuward::store {
namespace {

using series::label_of;
using series::LabelSet;

// A request covers this much time, summed over its nodes. At 1 Hz that is some 10 MB of JSON.
constexpr int64_t kQueryMs = 1'800'000;
constexpr size_t kMaxNodeBytes = 6000;  // VictoriaMetrics takes queries of 16 KB.
constexpr size_t kRequestsAtOnce = 4;
constexpr double kTimeout = 60;

struct Series {
  LabelSet labels;
  std::vector<std::pair<int64_t, double>> points;
};

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) result.append(contains(special, {&c, 1}) ? "\\" : "") += c;
  return result;
}
std::string string_literal(std::string_view text) { return '"' + escaped(text, "\\\"") + '"'; }
std::string as_pattern(std::string_view text) { return escaped(text, "\\.+*?()|[]{}^$"); }

// Thanos warns when one of its stores did not answer, and VictoriaMetrics sets a flag.
std::string why_partial(simdjson::ondemand::document& document) {
  std::string why;
  for (auto member : document.get_object()) {
    const std::string_view key = member.unescaped_key();
    if (key == "isPartial" && member.value().get_bool()) why = "some of its storage nodes did not answer";
    if (key != "warnings") continue;
    for (auto warning : member.value().get_array()) why = printable(warning.get_string().value(), 200);
  }
  document.rewind();
  return why;
}

Result<std::vector<Series>> parse_matrix(std::string body) {
  std::vector<Series> all;
  try {
    body.reserve(body.size() + simdjson::SIMDJSON_PADDING);
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document document = parser.iterate(body.data(), body.size(), body.capacity());
    if (const std::string why = why_partial(document); !why.empty()) return failure("its answer is partial: {}", why);
    for (auto entry : document["data"]["result"]) {
      Series& one = all.emplace_back();
      for (auto label : entry["metric"].get_object()) {
        std::string name(label.unescaped_key().value());
        one.labels.emplace_back(std::move(name), label.value().get_string().value());
      }
      for (auto pair : entry["values"]) {
        std::optional<double> time, value;
        for (auto item : pair) {
          if (time) {
            value = to_number<double>(item.get_string().value());
          } else {
            time = item.get_double().value();
          }
        }
        if (value) one.points.emplace_back(std::llround(*time * 1000), *value);
      }
    }
  } catch (const simdjson::simdjson_error&) {
    return failure("its answer is not in the format of Prometheus's query API");
  }
  return all;
}

series::Block block_of(const std::vector<Series>& found, const std::string& job_label) {
  std::vector<int64_t> times;
  for (const auto& one : found) {
    if (std::ranges::equal(one.points, times, {}, &std::pair<int64_t, double>::first)) continue;
    const auto before = static_cast<ptrdiff_t>(times.size());
    for (const auto& point : one.points) times.push_back(point.first);
    if (!std::is_sorted(times.begin() + before, times.end())) std::sort(times.begin() + before, times.end());
    std::inplace_merge(times.begin(), times.begin() + before, times.end());
    times.erase(std::unique(times.begin(), times.end()), times.end());
  }
  series::BlockBuilder builder;
  builder.set_times(times);
  for (const auto& one : found) {
    const auto fill = [&](const MetricInfo& metric, LabelSet labels, auto convert) {
      auto& values = builder.values_of({std::string(metric.name), metric.precision}, std::move(labels));
      size_t place = 0;
      for (const auto& [time, value] : one.points) {
        if (place == times.size() || times[place] != time)
          place = static_cast<size_t>(std::ranges::lower_bound(times, time) - times.begin());
        values[place++] = convert(value);
      }
    };
    const auto label = [&](std::string_view name) { return std::string(label_of(one.labels, name)); };
    if (const MetricInfo* metric = find_metric(label("__name__"))) {
      LabelSet labels = one.labels;
      std::erase_if(labels, [](const auto& each) {
        return each.first == "__name__" || each.first == "node" || each.first == "cluster";
      });
      // VictoriaMetrics keeps fewer digits than a large counter has.
      fill(*metric, std::move(labels), [&](double value) {
        return series::from_steps(series::to_steps(value, metric->precision), metric->precision);
      });
    } else if (const MetricInfo* field = find_dcgm_metric(label("__name__"))) {
      const std::string uuid = label("UUID").empty() ? label("gpu") : label("UUID");
      fill(*field, {{"gpu", label("gpu")}, {"device", label("device")}, {"uuid", uuid}, {"job_id", label(job_label)}},
           [&](double value) { return from_dcgm(*field, value).value_or(NAN); });
      fill(info(Metric::GpuInfo),
           {{"gpu", label("gpu")}, {"device", label("device")}, {"uuid", uuid}, {"model", label("modelName")}},
           [](double) { return 1; });
    }
  }
  return builder.take();
}

}  // namespace

// Some queries over one range of time.
struct RemoteSeries::Request {
  size_t first;
  std::span<const SeriesQuery> queries;
  int64_t from_ms;
  int64_t to_ms;
};

Result<os::HttpClient::Call> call_to_store(const Settings& settings, std::string url) {
  if (!settings.refusal.empty()) return tl::unexpected(settings.refusal);
  const auto credentials = os::read_credentials(settings.credentials_file);
  if (!credentials) return failure(credentials);
  os::HttpClient::Call call{.url = std::move(url), .credentials = *credentials, .proxy = settings.proxy};
  if (!settings.tenant.empty()) call.headers.push_back(os::tenant_header(settings.tenant));
  if (settings.token_file.empty()) return call;
  const auto bearer = os::bearer_header_from(settings.token_file);
  if (!bearer) return failure(bearer);
  call.headers.push_back(*bearer);
  return call;
}

std::string RemoteSeries::selector(std::span<const SeriesQuery> queries) const {
  Strings names, nodes;
  for (const Metric metric : queries[0].metrics) {
    if (writer_ == Writer::Agent) {
      names.emplace_back(info(metric).name);
    } else {
      for (const auto& name : dcgm_names(info(metric))) names.push_back(name);
    }
  }
  for (const SeriesQuery& query : queries) nodes.push_back(as_pattern(query.node));
  // An empty `instance` excludes the copies made by a store that also scrapes the agents.
  if (writer_ == Writer::Agent)
    return fmt::format("{{__name__=~{},node=~{},cluster={},instance=\"\"}}", string_literal(join(names, "|")),
                       string_literal(join(nodes, "|")), string_literal(cluster_));
  return fmt::format("{{__name__=~{},{}=~{},GPU_I_ID=\"\"{}{}}}", string_literal(join(names, "|")),
                     settings_.dcgm_node_label, string_literal(fmt::format("({})([.:].*)?", join(nodes, "|"))),
                     settings_.dcgm_selector.empty() ? "" : ",", settings_.dcgm_selector);
}

Result<std::vector<series::Block>> RemoteSeries::fetch(const Request& request, os::HttpClient::Call call,
                                                       os::HttpClient& client) const {
  const auto& [first, queries, from, to] = request;
  // Stores differ on whether a range includes its start, so it is made wider and then clipped.
  const std::string form =
      fmt::format("nocache=1&partial_response=false&deny_partial_response=1&time={}&query={}", to / 1000 + 1,
                  os::url_encoded(fmt::format("{}[{}s]", selector(queries), (to - from) / 1000 + 3)));
  call.body = form;
  auto reply = client.send(call, os::Deadline::in(kTimeout));
  // One transient error must not fail a card that has taken thousands of requests.
  if (reply && (reply->status >= 500 || reply->status == 429)) {
    os::sleep_for(1);
    reply = client.send(call, os::Deadline::in(kTimeout));
  }
  if (!reply) return failure(reply);
  if (!reply->is_success())
    return failure("{} answered {}: {}", os::redacted_url(call.url), reply->status, printable(reply->body, 200));
  auto found = parse_matrix(std::move(reply->body));
  if (!found) return failure("{}: {}", os::redacted_url(call.url), found.error());

  std::map<std::string_view, std::vector<Series>> by_node;
  for (const SeriesQuery& query : queries) by_node[query.node];
  for (Series& one : *found) {
    // dcgm-exporter's label may have a domain or a port after the node's name.
    auto node = label_of(one.labels, writer_ == Writer::Agent ? "node" : std::string_view(settings_.dcgm_node_label));
    while (!by_node.contains(node) && node.find_last_of(".:") != node.npos)
      node = node.substr(0, node.find_last_of(".:"));
    if (const auto own = by_node.find(node); own != by_node.end()) own->second.push_back(std::move(one));
  }
  std::vector<series::Block> blocks;
  for (const SeriesQuery& query : queries) {
    blocks.push_back(series::clipped(block_of(by_node.at(query.node), settings_.dcgm_job_label),
                                     std::max(from, query.from_ms), std::min(to, query.to_ms)));
  }
  return blocks;
}

Result<> RemoteSeries::read(std::span<const SeriesQuery> queries, const Visit& visit) {
  if (queries.empty()) return {};
  const auto call = call_to_store(settings_, settings_.query_url + "/api/v1/query");
  if (!call) return failure(call);
  std::vector<Request> requests;
  for (size_t first = 0, count = 1; first < queries.size(); first += count) {
    int64_t from = queries[first].from_ms, to = queries[first].to_ms;
    size_t bytes = 0;
    for (count = 1; first + count < queries.size(); ++count) {
      const SeriesQuery& next = queries[first + count];
      const int64_t span = std::max(to, next.to_ms) - std::min(from, next.from_ms);
      if (span * static_cast<int64_t>(count + 1) > kQueryMs || (bytes += next.node.size() + 1) > kMaxNodeBytes) break;
      from = std::min(from, next.from_ms);
      to = std::max(to, next.to_ms);
    }
    for (; from <= to; from += kQueryMs)
      requests.push_back({first, queries.subspan(first, count), from, std::min(to, from + kQueryMs - 1)});
  }

  thread_local std::map<std::string, std::deque<os::HttpClient>> kept;  // This reuses the connections.
  std::deque<os::HttpClient>& clients = kept[settings_.ca_file];
  while (clients.size() < kRequestsAtOnce) clients.emplace_back(settings_.ca_file);
  return os::make_ahead(
      requests.size(), kRequestsAtOnce,
      [&](size_t i) { return fetch(requests[i], *call, clients[i % kRequestsAtOnce]); },
      [&](size_t i, const Result<std::vector<series::Block>>& blocks) -> Result<> {
        if (!blocks) return failure(blocks);
        for (size_t own = 0; own < blocks->size(); ++own) {
          if (!(*blocks)[own].columns.empty()) visit(requests[i].first + own, (*blocks)[own]);
        }
        return {};
      });
}

}  // namespace gpuward::store
