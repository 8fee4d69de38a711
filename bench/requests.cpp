#include "bench/played_cluster.hpp"
#include "io/sqlite.hpp"
#include "model/json.hpp"

namespace gpuward::bench {
namespace {

constexpr int kFinishedJobs = 220'000, kTasks = 20'000;
constexpr const char* kModelJob = "700000";
constexpr const char* kWeekJob = "800000";
constexpr const char* kArray = "1000001";
// No samples arrive while requests are timed, so that both hubs have the same ones.
constexpr const char* kQuietSettings = "hub.silent_s = 3600\nhub.sample_days = 8\n";

struct Answer {
  std::string what;
  double seconds = 0;
  Json figures{};  // What the two hubs must agree on.
};

void play_job_on(const BenchHub& hub, const std::string& prefix, size_t count, const JobRecord& job, double until) {
  const Strings tokens = tokens_of(hub, fmt::format("{}[0-{}]", prefix, count));
  std::vector<sim::PlayedNode> nodes;
  for (size_t i = 0; i < count; ++i) nodes.emplace_back(prefix + std::to_string(i), i + 1);
  HubConnection connection(hub.running->url());
  sim::play_job(nodes, job, busy, until, [&](const protocol::Batch& batch) {
    connection.post("batches", tokens[to_number<size_t>(batch.node.substr(prefix.size())).value()],
                    protocol::encode_batch(batch));
  });
}

// Copies the rows of the model job, whatever the database's version, over the last 29 days. The first are an array.
void copy_model_job(const std::string& path) {
  store::Sqlite sql(path);
  const auto model = static_cast<int64_t>(sql.number("SELECT key FROM jobs WHERE id = ?", kModelJob).value());
  sql.transaction([&] {
    sql.script(fmt::format(R"(
CREATE TEMP TABLE copies AS WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {0})
  SELECT 1000000 + n AS copy, ({0} - n) * 11 AS ago, 'user' || (n % 300) AS who, 'lab' || (n % 40) AS lab,
         'sweep-' || (n % 500) AS title, iif(n <= {1}, '{2}', '') AS array, iif(n <= {1}, n || '', '') AS task FROM numbers;
INSERT INTO jobs SELECT copy, copy, run - ago, array, who, uid, started - ago, ended - ago, gpus, is_final, verdict, headline,
  utilization, format('%s%c%s%c%s%c%s%c%s', iif(task = '', copy, array || '_' || task), char(10), copy, char(10), title, char(10), who,
         char(10), lab),
  json_set(record, '$.id', copy || '', '$.array_job_id', array, '$.array_task_id', task, '$.name', title, '$.user', who,
           '$.account', lab, '$.start', strftime('%Y-%m-%dT%H:%M:%SZ', started - ago, 'unixepoch'),
           '$.end', strftime('%Y-%m-%dT%H:%M:%SZ', ended - ago, 'unixepoch'))
  FROM copies, jobs WHERE key = {3};
INSERT INTO tenures SELECT node, copy, type, parts, lab, who, part_of, started - ago, ended - ago FROM copies, tenures WHERE job = '{4}';)",
                           kFinishedJobs, kTasks, kArray, model, kModelJob));
    for (const std::string table :
         {"job_nodes", "job_loads", "goodput_facts", "goodput_slices", "cards", "abridged_cards", "diagnoses"}) {
      const auto columns = sql.text(
          "SELECT group_concat(CASE name WHEN 'job' THEN 'copy' WHEN 'id' THEN 'iif(length(task), array || char(95) || "
          "task, copy)' "
          "WHEN 'name' THEN 'title' WHEN 'account' THEN 'lab' WHEN 'started' THEN 'started - ago' "
          "WHEN 'ended' THEN 'ended - ago' ELSE name END) FROM pragma_table_info(?) HAVING count(*) > 0",
          table);
      const bool is_large = table.ends_with("cards") || table == "diagnoses";
      if (columns)
        sql.script(fmt::format("INSERT INTO {0} SELECT {1} FROM copies, {0} WHERE job = {2} {3}", table, *columns,
                               model, is_large ? "AND task != ''" : ""));
    }
  });
}

void add_finished_jobs(BenchHub& hub) {
  const double end = std::floor(os::now().wall) - kHour;
  play_job_on(hub, "m", 1, {.id = kModelJob, .start = {end - kHour}, .end = Instant{end}}, end);
  seconds_until([&] { return hub.get(fmt::format("jobs/{}/card", kModelJob))["final"] == true; });
  hub.running.reset();
  copy_model_job(hub.database());
  hub.start();
}

Answer time_card(const BenchHub& hub, const std::string& what, const std::string& job) {
  const Cost cost = measure_success(hub.command({"report", job}));
  const Json card = hub.get("cards?runs=1&jobs=" + job);
  Json figures{card["runs"].size() + card.value("omitted_runs", size_t{0})};
  for (const char* key : {"gpus", "samples", "utilization", "sm_active", "power_w", "peak_memory_mib"})
    figures.push_back(card["summary"][key]);
  return {what, cost.wall_s, figures};
}

double median_seconds(const std::function<void()>& work) {
  std::vector<double> times;
  for (int round = 0; round < 3; ++round) {
    const double started = os::uptime();
    work();
    times.push_back(os::uptime() - started);
  }
  return median(times);
}

double time_command(const BenchHub& hub, const Strings& arguments) {
  return median_seconds([&] { measure_success(hub.command(arguments), 2); });
}

void check_other_requests(const BenchHub& hub) {
  std::vector<std::pair<double, std::string>> times;
  for (const std::string_view line :
       {"jobs", "jobs --user user7", "why 1", "why 800000", "why --node n5", "report 700000", "report 1000001_7",
        "fleet usage", "fleet chargeback", "fleet goodput", "fleet reliability", "fleet repairs", "fleet inventory",
        "fleet would-drain", "fleet cooling", "fleet power"}) {
    const auto split_line = words(line);
    times.emplace_back(time_command(hub, {split_line.begin(), split_line.end()}), line);
  }
  const double now = os::now().wall;
  for (const std::string& route :
       Strings{"fleet/diag", "overview", "nodes?limit=512", "nodes?state=out", "nodes/n5", "findings?state=all",
               "actions", "jobs?node=m0", "jobs?state=failed", "jobs?state=running", "jobs/800000/goodput", "fabric",
               "fabric/map", "fabric/links",
               fmt::format("series?node=w0&metric=gpuward_gpu_power_watts&from={:.0f}&to={:.0f}", now - 7 * kDay, now)})
    times.emplace_back(median_seconds([&] { hub.get(route); }), "/" + route.substr(0, 24));
  std::ranges::sort(times, std::greater{});
  Strings figures;
  for (const auto& [seconds, what] : times) figures.push_back(fmt::format("{} {:.0f} ms", what, seconds * 1e3));
  const double status = time_command(hub, {"status"});
  report("the slowest other request, against status",
         fmt::format("status {:.0f} ms; {}", status * 1e3, join(figures, ", ")), times.front().first / status, 20, "x");
}

// The history arrives faster than it would, so the hub's watch over running jobs is given time to catch up.
void wait_until_watched(BenchHub& hub) {
  constexpr double kWatchInterval = 30;
  hub.wait_until_quiet();
  os::sleep_for(kWatchInterval);
  hub.wait_until_quiet();
}

std::vector<Answer> ask_embedded(const std::string& program, size_t nodes) {
  BenchHub hub({.toml = kQuietSettings, .program = program});
  add_finished_jobs(hub);
  const double now = std::floor(os::now().wall);
  play_job_on(hub, "w", 4, {.id = kWeekJob, .start = {now - 7 * kDay}}, now);
  PlayedCluster(hub, {nodes, 300, nodes / 4}, {}).play(300, false);
  wait_until_watched(hub);

  std::vector<Answer> answers{time_card(hub, "the card of a running week-long job of 32 GPUs", kWeekJob),
                              time_card(hub, fmt::format("the card of a job on {} GPUs", 2 * nodes), "1")};
  const double memory = memory_mb(hub.pid(), "VmHWM");
  answers.push_back(time_card(hub, "the card of an array of 20,000 tasks", kArray));
  fmt::print("       {}: a peak of {:.0f} MB, and {:.0f} MB after the array's card\n", program, memory,
             memory_mb(hub.pid(), "VmHWM"));
  answers.push_back({"fleet advise", time_command(hub, {"fleet", "advise"})});
  for (const Json advice = hub.get("fleet/advise"); const auto& figure : advice)
    if (figure.is_number()) answers.back().figures.push_back(figure);
  answers.push_back(
      {"a job search with no match",
       median_seconds([&] { hub.get("jobs?q=zebra"); }),
       {hub.get("jobs?q=zebra")["items"].size(), hub.get("jobs?q=sweep-499&limit=1000")["items"].size()}});
  if (program == sim::product_path("gpuward")) check_other_requests(hub);
  return answers;
}

std::vector<Answer> ask_with_store(const std::string& program, size_t nodes) {
  const SeriesServer store;
  BenchHub hub({.toml = fmt::format("{}store.query_url = '{}'", kQuietSettings, store.url), .program = program});
  // The samples end before the store's own delay.
  PlayedCluster(hub, {nodes, 240, nodes / 4, store.url}, {}).play(120, false);
  sim::must(os::http_get(store.url + "/internal/force_flush", os::Deadline::in(60)));
  os::sleep_for(kMinute);  // The hub's watch over running jobs has had a turn by then, though perhaps not a whole one.
  return {{fmt::format("the cluster page at {} GPUs", 8 * nodes), hub.time_page()},
          time_card(hub, fmt::format("the card of a job on {} GPUs, from VictoriaMetrics", 2 * nodes), "1")};
}

bool agree(const Json& ours, const Json& theirs) {
  return std::ranges::equal(ours, theirs, [](const Json& a, const Json& b) {
    return a == b || (a.is_number() && b.is_number() && std::abs(a.get<double>() / b.get<double>() - 1) < 1e-4);
  });
}

void compare_requests(const Options& options, size_t nodes) {
  const auto ask = nodes > kMaxEmbeddedNodes ? ask_with_store : ask_embedded;
  const auto ours = ask(sim::product_path("gpuward"), nodes);
  for (const auto& [what, seconds, figures] : ours) fmt::print("       {}: {:.3f} s\n", what, seconds);
  fflush(stdout);
  if (options.old_gpuward.empty()) return;
  const auto theirs = ask(options.old_gpuward, nodes);
  for (size_t i = 0; i < ours.size(); ++i) {
    const bool is_same = agree(ours[i].figures, theirs[i].figures);
    report(ours[i].what + ", against the earlier release",
           fmt::format(
               "{:.3f} s and {:.3f} s; {}", ours[i].seconds, theirs[i].seconds,
               is_same ? "the answers agree"
                       : fmt::format("THE ANSWERS DIFFER: {} and {}", dump(ours[i].figures), dump(theirs[i].figures))),
           is_same ? ours[i].seconds / theirs[i].seconds : INFINITY, 0.1, "x");
  }
}

}  // namespace

void bench_requests(const Options& options) {
  if (options.gpus > 0) return compare_requests(options, std::max<size_t>(options.gpus / 256, 2) * 32);
  for (const size_t nodes : {2048, 16384}) compare_requests(options, nodes);
}

}  // namespace gpuward::bench
