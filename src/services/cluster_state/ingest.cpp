#include "services/cluster_state/ingest.hpp"

#include "base/os/log.hpp"
#include "io/hub_db/accounting.hpp"
#include "io/hub_db/embedded_series.hpp"
#include "io/hub_db/fabric.hpp"
#include "io/hub_db/jobs.hpp"
#include "io/hub_db/nodes.hpp"
#include "model/json.hpp"
#include "protocol/series_codec.hpp"

namespace gpuward::hub {
namespace {

using Kind = protocol::Record::Kind;

constexpr double kRecentReport = 2 * kMinute;

void shift_findings(Findings& findings, double seconds) {
  for (auto& found : findings) {
    if (found.first_seen) *found.first_seen += seconds;
    if (found.last_seen) *found.last_seen += seconds;
  }
}

std::string corrected_report(protocol::NodeReport report, double skew_s) {
  report.time -= skew_s;
  if (report.delivered_until > 0) report.delivered_until -= skew_s;
  shift_findings(report.findings, -skew_s);
  if (report.drain) shift_findings(report.drain->evidence, -skew_s);
  for (auto& job : report.jobs) {
    job.start.seconds -= skew_s;
    if (job.end) job.end->seconds -= skew_s;
  }
  return protocol::encode_report(report);
}

Result<std::string> corrected_payload(const protocol::Record& record, double skew_s) {
  switch (record.kind) {
    case Kind::Samples:
      return series::decode(record.payload).map([&](series::Block block) {
        series::shift_times(block, -skew_s);
        return series::encode(block);
      });
    case Kind::Report:
      return protocol::decode_report(record.payload).map([&](protocol::NodeReport report) {
        return corrected_report(std::move(report), skew_s);
      });
    case Kind::Action:
      return decode_versioned(record.payload, INT32_MAX, [&](Json line) {
        line["time"] = Instant{line.at("time").get<Instant>().seconds - skew_s};
        return dump(line);
      });
    case Kind::Fabric:
      return fabric::decode_fabric(record.payload).map([&](fabric::NodeFabric nics) {
        nics.time -= skew_s;
        return fabric::encode_fabric(nics);
      });
    case Kind::Parts:
      return protocol::decode_parts(record.payload).map([&](protocol::NodeParts parts) {
        parts.time -= skew_s;
        return protocol::encode_parts(parts);
      });
  }
  return record.payload;
}

// Converts every time in a node's records to the cluster's clock. An unreadable record is left unchanged.
void correct_clock(protocol::Batch& batch, double skew_s) {
  for (auto& record : batch.records) {
    if (auto payload = corrected_payload(record, skew_s)) record.payload = std::move(*payload);
  }
}

// Findings are attributed to the authenticated node, whatever the report says.
Result<protocol::NodeReport> read_report(const std::string& node, const std::string& text, double clock_skew_s) {
  auto report = protocol::decode_report(text);
  if (!report) return report;
  std::erase_if(report->findings, [](const Finding& found) { return info(found.rule).lifetime == Lifetime::Job; });
  if (clock_skew_s != 0) {
    report->findings.push_back(
        finding(Rule::ClockSkew, "",
                fmt::format("its clock is {} {} the cluster's", duration_text(std::abs(clock_skew_s)),
                            clock_skew_s > 0 ? "ahead of" : "behind"))
            .with("skew_s", clock_skew_s));
  }
  for (auto& found : report->findings) found.node = node;
  if (!report->drain) return report;
  for (auto& found : report->drain->evidence) found.node = node;
  return report;
}

// Every job's settings are checked on each NIC, so the counts are capped to bound that work.
Result<fabric::NodeFabric> read_fabric(const std::string& text) {
  constexpr size_t kMax = 256;
  auto fabric = fabric::decode_fabric(text);
  if (fabric && std::max({fabric->nics.size(), fabric->jobs.size(), fabric->addresses.size()}) > kMax)
    return failure("it has more than {} NICs, jobs or addresses", kMax);
  return fabric;
}

// Detects a healthy node's unchanged report. A job's start is computed from two clocks, so it jitters.
bool is_unchanged_report(const protocol::NodeReport& before, const protocol::NodeReport& now) {
  const auto is_same = [](JobRecord a, const JobRecord& b) {
    if (std::abs(a.start.seconds - b.start.seconds) < 2) a.start = b.start;
    return a == b;
  };
  return before.findings.empty() && now.findings.empty() && !before.drain && !now.drain &&
         before.unsettled == now.unsettled && before.assignments == now.assignments &&
         std::ranges::equal(before.jobs, now.jobs, is_same);
}

// A spool that could not be opened for a while delivers its reports after newer ones. A heartbeat is never late: it is
// the node's present state, even if the node's clock has been set back.
bool is_late(const protocol::Record& record, const protocol::NodeReport& report, const protocol::NodeReport* newest) {
  return record.sequence > 0 && newest && report.time < newest->time;
}

void store_report(const Context& context, store::Sqlite& sql, const std::string& node,
                  const protocol::NodeReport& report) {
  store::sync_findings(sql, node, report.findings, report.time, report.unsettled);
  if (!context.slurm) store::put_node_jobs(sql, node, report.jobs, report.time);
  store::put_assignments(sql, node, report);
}

// Adds the findings and the ended jobs to the node's history, and leaves its present state as `newest` gave it.
void store_late_report(const Context& context, store::Sqlite& sql, const std::string& node,
                       const protocol::NodeReport& late, const protocol::NodeReport& newest) {
  store::add_past_findings(sql, node, late.findings, late.time);
  if (context.slurm) return;
  std::vector<JobRecord> jobs;
  std::ranges::copy_if(late.jobs, std::back_inserter(jobs), [](const JobRecord& job) { return job.end.has_value(); });
  jobs.insert(jobs.end(), newest.jobs.begin(), newest.jobs.end());
  store::put_node_jobs(sql, node, jobs, newest.time);
}

// `stores_samples` is false if the batch's samples have been taken out.
void store_batch(Context& context, const protocol::Batch& batch, double clock_skew_s, bool stores_samples) {
  const std::string& node = batch.node;
  const double now = context.now();
  // Records are decoded outside the transaction, since all nodes wait for it.
  std::map<size_t, Result<protocol::NodeReport>> reports;
  std::map<size_t, Result<fabric::NodeFabric>> fabrics;
  std::map<size_t, const protocol::NodeReport*> superseded_by;
  const auto before = context.nodes.last_report_of(node);
  const protocol::NodeReport* newest = before ? &before->report : nullptr;
  for (size_t i = 0; i < batch.records.size(); ++i) {
    const protocol::Record& record = batch.records[i];
    if (record.kind == Kind::Fabric) fabrics[i] = read_fabric(record.payload);
    if (record.kind != Kind::Report) continue;
    auto& report = reports[i];
    report = read_report(node, record.payload, clock_skew_s);
    if (!report) continue;
    context.fabric.name_switch_ports(report->findings);
    if (!stores_samples) report->delivered_until = before ? before->report.delivered_until : 0;
    if (is_late(record, *report, newest)) {
      superseded_by[i] = newest;
    } else {
      // An old report's temperatures say nothing about the rack now.
      if (now - report->time < kRecentReport) context.racks.ingest(node, *report);
      newest = &*report;
    }
  }

  const protocol::NodeReport* repeated = nullptr;
  if (reports.size() == 1 && before && !before->stored_until.passed()) {
    const auto& [index, report] = *reports.begin();
    if (batch.records[index].sequence == 0 && report && is_unchanged_report(before->report, *report))
      repeated = &*report;
  }
  if (repeated && batch.records.size() == 1)
    return context.nodes.ingest(node, {now, *repeated, before->stored_until, os::uptime()});

  const protocol::NodeReport* latest = nullptr;
  fabric::NodeFabric* latest_fabric = nullptr;
  context.database.write([&](store::Sqlite& sql) {
    for (size_t i = 0; i < batch.records.size(); ++i) {
      const protocol::Record& record = batch.records[i];
      if ((repeated && record.kind == Kind::Report) || !store::advance_stream(sql, node, record, now)) continue;
      Result<> stored = failure("its kind is unknown; the agent may be newer than the hub");
      if (record.kind == Kind::Samples) stored = store::add_piece(sql, node, record.payload, now);
      if (record.kind == Kind::Action) stored = store::add_action(sql, node, record.payload);
      if (record.kind == Kind::Report) {
        stored = reports[i].map([&](const protocol::NodeReport& report) {
          if (superseded_by.contains(i)) return store_late_report(context, sql, node, report, *superseded_by[i]);
          store_report(context, sql, node, report);
          latest = &report;
        });
      }
      if (record.kind == Kind::Fabric)
        stored = fabrics[i].map([&](fabric::NodeFabric& fabric) {
          store::put_fabric(sql, node, fabric);
          latest_fabric = &fabric;
        });
      if (record.kind == Kind::Parts)
        stored = protocol::decode_parts(record.payload).map([&](const protocol::NodeParts& all) {
          store::put_parts(sql, node, all.parts, all.time);
        });
      if (stored) continue;
      os::log_warning("{} sent a record that cannot be read: {}", node, stored.error());
      if (record.sequence > 0) store::put_unreadable(sql, node, record, stored.error(), now);
    }
    if (!repeated) store::put_node(sql, node, now, latest);
  });

  if (latest_fabric) context.fabric.ingest(node, std::move(*latest_fabric));
  LastReport last_report = before ? *before : LastReport{};
  last_report.at = now;
  last_report.uptime = os::uptime();
  if (latest || repeated) last_report.report = latest ? *latest : *repeated;
  if (latest) last_report.stored_until = os::Deadline::in(4 * context.config.hub.poll_s);
  context.nodes.ingest(node, std::move(last_report));
}

// Keeps the report in memory after a failed write, so that `status` and notifications still work.
void remember_unstored(Context& context, const protocol::Batch& batch, double clock_skew_s) {
  const auto before = context.nodes.last_report_of(batch.node);
  LastReport last_report{
      .at = context.now(), .report = before ? before->report : protocol::NodeReport{}, .uptime = os::uptime()};
  for (const auto& record : batch.records) {
    auto report =
        record.kind == Kind::Report ? read_report(batch.node, record.payload, clock_skew_s) : failure("no report");
    if (!report || is_late(record, *report, &last_report.report)) continue;
    report->delivered_until = last_report.report.delivered_until;
    // The earlier time is kept, so that the spooled reports do not count as late when they are sent again.
    report->time = last_report.report.time > 0 ? last_report.report.time : report->time;
    last_report.report = std::move(*report);
  }
  context.nodes.ingest(batch.node, std::move(last_report));
}

}  // namespace

protocol::Receipt ingest(Context& context, protocol::Batch batch, double clock_skew_s) {
  if (clock_skew_s != 0) correct_clock(batch, clock_skew_s);
  protocol::Receipt receipt{.clock_skew_s = clock_skew_s};
  const auto store_what_fits = [&] {
    if (!context.disk.accepts_samples())
      receipt.refused_samples |=
          std::erase_if(batch.records, [](const protocol::Record& record) { return record.kind == Kind::Samples; }) > 0;
    receipt.records = batch.records.size();
    store_batch(context, batch, clock_skew_s, !receipt.refused_samples);
  };
  try {
    try {
      store_what_fits();
    } catch (const store::DiskFull&) {
      context.disk.make_room();
      store_what_fits();
    }
  } catch (const store::DatabaseError& error) {
    context.nodes.set_problem(kDatabaseTopic, error.what());
    remember_unstored(context, batch, clock_skew_s);
    throw;
  }
  return receipt;
}

}  // namespace gpuward::hub
