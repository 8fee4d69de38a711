#include "services/node_export/uplink.hpp"

#include "base/json.hpp"
#include "io/sinks/remote_write.hpp"
#include "protocol/series_codec.hpp"
#include "services/node_export/enrolment.hpp"

namespace gpuward::agent {
namespace {

using Lane = store::Spool::Lane;

constexpr size_t kBatchBytes = size_t{512} << 10;
constexpr double kTimeout = 30;
constexpr double kMaxDelay = 30;

// Each batch wakes the threads, so this wait is only for a node that has nothing to send.
double idle_time(const NodeConfig& config) { return 1.5 * config.agent.batch_s; }

// Whether sending the same block again would get the same answer, and so hold up all the later ones.
bool refuses_these_samples(const os::HttpClient::Reply& reply) {
  // VictoriaMetrics also answers 400 to a wrong path, which is a config error and no reason to drop samples.
  if (reply.status == 400) return !contains(reply.body, "unsupported path");
  // Thanos answers 409 for samples that are out of order, too old or already there.
  return reply.status == 409 || reply.status == 413 || reply.status == 422;
}

}  // namespace

Uplink::Sender::Sender(const std::string& receiver, double idle_s)
    : idle_s_(idle_s),
      failures_(fmt::format("cannot deliver to {}, so data is buffered on disk", receiver),
                fmt::format("delivering to {} again", receiver)),
      pacer_(std::min(idle_s, 1.0), std::min(kMaxDelay, 3 * idle_s)) {}

double Uplink::Sender::run(const std::function<Result<bool>()>& send) {
  if (!pacer_.is_due()) return pacer_.wait_s();
  const double started = os::uptime();
  const Result<bool> has_more = os::catching(send);
  if (!failures_.record(has_more)) {
    pacer_.record_failure();
    return pacer_.wait_s();
  }
  pacer_.record_success();
  // A backlog is sent at half the rate that its receiver can take.
  return *has_more ? os::uptime() - started : idle_s_;
}

Uplink::Uplink(const NodeConfig& config, const os::Root& root, std::function<std::string()> node_name)
    : config_(config),
      root_(root),
      node_name_(std::move(node_name)),
      outbox_(
          {root, static_cast<size_t>(config.agent.spool_mib * kMiB), config.agent.batch_s, !config.hub.url.empty()}),
      hub_(protocol::Client::for_node(config.hub, root, config.agent.token_file)),
      store_(config.store.ca_file),
      hub_sender_("the hub", idle_time(config)),
      store_sender_("the series store", idle_time(config)) {
  if (!config.hub.url.empty())
    hub_thread_.emplace([this] { return hub_sender_.run([this] { return send_to_hub(); }); });
  if (!config.store.write_url.empty())
    store_thread_.emplace([this] { return store_sender_.run([this] { return send_to_store(); }); });
  saving_thread_.emplace(
      [this] {
        save(false);
        return idle_time(config_);
      },
      "spooling");
}

void Uplink::save(bool everything) {
  const std::lock_guard lock(saving_);
  outbox_.save(everything);
  if (hub_thread_) hub_thread_->wake();
  if (store_thread_) store_thread_->wake();
}

void Uplink::describe(SampleSet& into) {
  const auto [bytes, dropped] = outbox_.spool().usage();
  into.add(Metric::SpoolSize, into.part({}), static_cast<double>(bytes));
  into.add(Metric::SpoolDropped, into.part({{"kind", "samples"}}), static_cast<double>(dropped.samples));
  into.add(Metric::SpoolDropped, into.part({{"kind", "events"}}), static_cast<double>(dropped.events));
}

void Uplink::finish() {
  save(true);
  const auto deadline = os::Deadline::in(0.5);
  while (outbox_.spool().oldest_sample_time() && !deadline.passed()) os::sleep_for(0.01);
  outbox_.spool().log_unsaved();
}

Result<bool> Uplink::send_to_hub() {
  // The report is read first, so that everything it refers to is already in the spool.
  auto report = outbox_.current_report();
  ResilientSpool& spool = outbox_.spool();
  protocol::Batch batch{node_name_(), spool.oldest(Lane::Events, kBatchBytes)};
  const bool has_all_events = payload_bytes(batch.records) <= kBatchBytes;
  const bool sends_samples = config_.store.write_url.empty();
  auto samples = sends_samples ? spool.oldest(Lane::Samples, kBatchBytes) : std::vector<protocol::Record>{};
  const bool has_all_samples = payload_bytes(samples) <= kBatchBytes;
  // After an outage findings go first and alone, since a hub that is behind turns large batches away.
  if (!has_all_samples && !batch.records.empty()) samples.clear();
  // A report that was spooled since is newer than the one in hand.
  const bool is_newest = std::ranges::none_of(batch.records, [&](const protocol::Record& record) {
    return report && record.kind == protocol::Record::Kind::Report &&
           protocol::decode_report(record.payload).value_or(*report).time > report->time;
  });
  std::ranges::move(samples, std::back_inserter(batch.records));
  const size_t spooled = batch.records.size();

  if (report && has_all_events && is_newest) {
    if (!sends_samples || !has_all_samples)
      report->delivered_until = std::min(report->delivered_until, spool.oldest_sample_time().value_or(INFINITY));
    const auto dropped = spool.usage().dropped;
    report->dropped_samples = dropped.samples;
    report->dropped_events = dropped.events;
    batch.records.push_back({protocol::Record::Kind::Report, "", 0, protocol::encode_report(*report)});
  }
  const size_t sent = batch.records.size();
  if (sent == 0) return false;
  batch.sent_at = os::now().wall;
  const auto answer = post_enrolling(hub_, config_, root_, batch.node, "batches", protocol::encode_batch(batch),
                                     os::Deadline::in(kTimeout));
  if (!answer) return failure(answer);
  const auto receipt = decode_as<protocol::Receipt>(*answer).value_or(protocol::Receipt{});
  batch.records.resize(spooled);
  const size_t refused =
      !receipt.refused_samples ? 0 : std::erase_if(batch.records, [](const protocol::Record& record) {
        return record.kind == protocol::Record::Kind::Samples;
      });
  // Another service that answers 200 at that address has stored nothing.
  if (receipt.records + refused != sent) return failure("{} is not a gpuward hub", os::redacted_url(hub_.url()));
  os::log_debug("delivered {} to the hub", counted(receipt.records, "record"));
  clock_skew_s_ = receipt.clock_skew_s;
  if (!batch.records.empty()) spool.remove(batch.records);
  return !has_all_events || (!has_all_samples && refused == 0);
}

// One block a request: Prometheus refuses a whole request for one sample that it already has.
Result<bool> Uplink::send_to_store() {
  ResilientSpool& spool = outbox_.spool();
  const auto records = spool.oldest(Lane::Samples, 0);
  if (records.empty()) return false;
  auto block = series::decode(records[0].payload);
  if (block) {
    series::shift_times(*block, -clock_skew_s_);
    sinks::thin_constants(*block);
  }
  auto call = store::call_to_store(config_.store, config_.store.write_url);
  if (!call) return failure(call);
  call->headers.insert(call->headers.end(), {"Content-Type: application/x-protobuf", "Content-Encoding: snappy",
                                             "X-Prometheus-Remote-Write-Version: 0.1.0"});
  const std::string body =
      block ? sinks::to_remote_write(*block, {{"node", node_name_()}, {"cluster", config_.hub.cluster}}) : "";
  call->body = body;
  const auto reply = block ? store_.send(*call, os::Deadline::in(kTimeout)) : os::HttpClient::Reply{400, block.error()};
  if (!reply) return failure(reply);
  const std::string problem = fmt::format("{} answered {}: {}", os::redacted_url(config_.store.write_url),
                                          reply->status, printable(trim(reply->body), 200));
  os::log_debug("remote write: {}", problem);
  if (!reply->is_success() && !refuses_these_samples(*reply)) return tl::unexpected(problem);
  // "Out of order" may mean a resend of what the store has, but the answer does not distinguish that from a loss.
  if (!reply->is_success()) spool.count_dropped({.samples = block ? count_values(*block) : 1}, problem);
  spool.remove(records);
  if (hub_thread_ && !spool.oldest_sample_time()) hub_thread_->wake();
  return true;
}

}  // namespace gpuward::agent
