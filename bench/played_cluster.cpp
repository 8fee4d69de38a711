#include "bench/played_cluster.hpp"

#include <openssl/ssl.h>
#include <sys/resource.h>

#include <future>

#include "base/http/server.hpp"
#include "base/os/paths.hpp"
#include "io/sinks/remote_write.hpp"
#include "io/spool/spool.hpp"
#include "io/sqlite.hpp"
#include "model/json.hpp"
#include "protocol/ranks.hpp"
#include "protocol/series_codec.hpp"

namespace gpuward::bench {
namespace {

using sim::must;

constexpr size_t kSenders = 16;

// The arguments of the listing of names end in "Name:MARK", and the mark follows each field.
constexpr std::string_view kSqueue = R"sh(case "$*" in
  *Name:x*) format="$*"; exec awk -F'|' -v mark="${format##*:}" '{print $1 mark $5 mark "research" mark "train" mark}' "$0.rows" ;;
  *) exec cat "$0.rows" ;;
esac)sh";

bool goes_to_store(std::string_view family) {
  using enum Metric;
  return std::ranges::any_of(std::array{GpuUp, Utilization, SmActive, MemoryUsed},
                             [&](Metric metric) { return info(metric).name == family; });
}

}  // namespace

series::Block record_an_agent(const Options& options) {
  const BenchNode bench(options);
  const std::string config = bench.node.root() / os::paths::kConfig;
  bench.node.write(std::string(os::paths::kConfig),
                   fmt::format("{}\n[hub]\nurl = 'http://{}'\n", must(os::read_file(config)), unused_address()));
  {
    const sim::RunningAgent agent(bench.directory.path());
    os::sleep_for(2.5);
  }
  store::Spool spool(bench.node.root() / os::paths::kSpool, 1 << 30);
  return must(series::decode(spool.oldest(store::Spool::Lane::Samples, 0).at(0).payload));
}

sim::Load busy(double seconds, int rank) { return sim::warming_up(seconds + 3600, rank); }

HubConnection::HubConnection(const std::string& url) {
  static SSL_CTX* const kTls = SSL_CTX_new(TLS_client_method());
  bio_.reset(url.starts_with("https") ? BIO_new_ssl_connect(kTls) : BIO_new(BIO_s_connect()));
  BIO_set_conn_hostname(bio_.get(), std::string(*after(url, "://")).c_str());
  BIO_set_conn_mode(bio_.get(), BIO_SOCK_NODELAY);
  if (BIO_do_connect(bio_.get()) <= 0) throw std::runtime_error("cannot connect to the hub: " + os::last_error());
}

void HubConnection::post(std::string_view route, const std::string& token, const std::string& body) {
  const std::string request =
      fmt::format("POST /api/v1/{} HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n{}",
                  route, token, body.size(), body);
  if (BIO_write(bio_.get(), request.data(), static_cast<int>(request.size())) != std::ssize(request))
    throw std::runtime_error("cannot write to the hub");
  std::string reply;
  while (!reply.ends_with("}\n")) {
    char buffer[1024];
    const int length = BIO_read(bio_.get(), buffer, sizeof buffer);
    if (length <= 0) throw std::runtime_error("the hub closed a connection");
    reply.append(buffer, static_cast<size_t>(length));
  }
  if (!reply.starts_with("HTTP/1.1 200")) throw std::runtime_error("the hub refused a request: " + reply);
}

Strings tokens_of(const BenchHub& hub, const std::string& hostlist) {
  const std::string listed =
      must(os::output_of(hub.command({"hub", "token", "--node", hostlist}), os::Deadline::in(60)));
  Strings tokens;
  for (const auto line : lines(listed)) tokens.emplace_back(after(line, " ").value());
  return tokens;
}

PlayedCluster::Training::Training(size_t nodes)
    : reports(nodes),
      cluster({.tensor = 8, .replicas = static_cast<int>(nodes), .step_s = 5},
              {.scan_s = kBatchSeconds, .hub = [this](const std::string&, std::vector<RankReport> ranks, double) {
                 const auto node = static_cast<size_t>(ranks.at(0).id.rank.value() / sim::parallel::kRanksPerNode);
                 reports.at(node) = std::move(ranks);
               }}) {}

PlayedCluster::PlayedCluster(const BenchHub& hub, Plan plan, const series::Block& recorded)
    : plan_(std::move(plan)),
      hub_url_(hub.running->url()),
      start_(std::floor(os::now().wall) - plan_.history_s),
      tokens_(tokens_of(hub, fmt::format("n[0-{}]", plan_.nodes - 1))),
      connections_(plan_.nodes) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  if (plan_.sends_ranks) {
    first_training_.emplace(std::max(plan_.nodes_of_first, kNodesOfAJob));
    other_training_.emplace(kNodesOfAJob);
  }
  for (size_t job = 0; job < plan_.nodes / kNodesOfAJob; ++job) {
    const size_t id = job * kNodesOfAJob < plan_.nodes_of_first ? 1 : job + 1;
    jobs_.emplace_back("", job + 1, recorded)
        .start_job({.id = std::to_string(id), .start = {time_}, .gpus = sim::PlayedNode::kGpus}, busy);
  }
}

void PlayedCluster::write_slurm_commands(const std::string& directory) const {
  std::string nodes, jobs;
  for (size_t node = 0; node < plan_.nodes; ++node) nodes += fmt::format("n{}|allocated|Unknown;gpu:8|none\n", node);
  for (size_t first = 0, count = 0; first < plan_.nodes; first += count) {
    count = std::max(first == 0 ? plan_.nodes_of_first : 0, kNodesOfAJob);
    jobs += fmt::format(
        "{0}|1000|alice|RUNNING|{1:.0f}|{1:.0f}|NONE|gres/gpu={2}|n[{3}-{4}]|train|normal|UNLIMITED|{0}|N/A|0\n",
        first / kNodesOfAJob + 1, start_, 8 * count, first, first + count - 1);
  }
  for (const auto& [name, text] : std::map<std::string, std::string_view>{
           {"sinfo.rows", nodes},
           {"squeue.rows", jobs},
           {"sinfo", R"(case "$*" in *StateComplete*) exec cat "$0.rows" ;; esac)"},
           {"squeue", kSqueue},
           {"sacct", ""},
           {"scontrol", R"(printf 'Configuration data as of %(%s)T\nClusterName = bench\n')"}}) {
    must(os::replace_file(fmt::format("{}/{}", directory, name),
                          fmt::format("{}{}", contains(name, ".") ? "" : "#!/bin/bash\n", text), 0755,
                          os::Durability::Volatile));
  }
}

void PlayedCluster::send_batches(size_t job, bool with_ranks, os::HttpClient& store) {
  const bool has_store = !plan_.store_url.empty();
  protocol::Batch batch =
      has_store ? jobs_[job].batch(time_ + kBatchSeconds - 1, 1) : jobs_[job].batch(time_, kBatchSeconds);
  const bool is_stores_turn = has_store && (static_cast<size_t>(played_s_ / kBatchSeconds) + job) % 2 == 0;
  const auto block = is_stores_turn ? must(series::decode(batch.records[0].payload, goes_to_store)) : series::Block{};
  if (has_store) batch.records.erase(batch.records.begin());
  for (size_t node = job * kNodesOfAJob; node < (job + 1) * kNodesOfAJob; ++node) {
    batch.node = fmt::format("n{}", node);
    auto& connection = connections_[node];
    if (!connection) connection.emplace(hub_url_);
    connection->post("batches", tokens_[node], protocol::encode_batch(batch));
    if (with_ranks) {
      const bool is_first = node < first_training_->reports.size();
      const auto& ranks = is_first ? first_training_->reports[node] : other_training_->reports[node % kNodesOfAJob];
      connection->post("ranks", tokens_[node],
                       protocol::encode_ranks(
                           {batch.node, kBatchSeconds, {{{"bench", std::to_string(is_first ? 1 : job + 1)}, ranks}}}));
    }
    if (is_stores_turn && !must(store.send({plan_.store_url + "/api/v1/write",
                                            {"Content-Encoding: snappy", "Content-Type: application/x-protobuf"},
                                            sinks::to_remote_write(block, {{"node", batch.node}})},
                                           os::Deadline::in(120)))
                               .is_success())
      throw std::runtime_error("the series store refused a block");
  }
}

void PlayedCluster::play(int seconds, bool in_real_time) {
  for (const int until = played_s_ + seconds; played_s_ < until; played_s_ += kBatchSeconds, time_ += kBatchSeconds) {
    const double started = os::uptime();
    const bool with_ranks = in_real_time && plan_.sends_ranks;
    if (with_ranks) {
      first_training_->cluster.tick();
      other_training_->cluster.tick();
    }
    std::atomic<size_t> next = 0;
    std::vector<std::future<void>> senders(kSenders);
    for (auto& sender : senders) {
      sender = std::async(std::launch::async, [&] {
        os::HttpClient store;
        for (size_t job = next++; job < jobs_.size(); job = next++) {
          const double place = static_cast<double>(job + 1) / static_cast<double>(jobs_.size());
          if (in_real_time) os::sleep_for(started + kBatchSeconds * place - os::uptime());
          send_batches(job, with_ranks, store);
        }
      });
    }
    for (auto& sender : senders) sender.get();
  }
}

void PlayedCluster::catch_up() {
  const int max_played_s = played_s_ + 4 * plan_.history_s;
  while (time_ + kBatchSeconds < os::now().wall) {
    if (played_s_ > max_played_s) throw std::runtime_error("this machine cannot play that many nodes in real time");
    play(kBatchSeconds, false);
  }
}

void PlayedCluster::settle(const BenchHub& hub) {
  constexpr double kChunkSeconds = 300;
  const auto is_behind = [&] {
    return store::Sqlite(hub.database())
        .number("SELECT 1 FROM pieces WHERE first_ms < ? LIMIT 1", (time_ - kChunkSeconds - 4 * kBatchSeconds) * 1000);
  };
  const auto timeout = os::Deadline::in(10 * kMinute);
  for (play(3 * kBatchSeconds, true); is_behind(); play(kBatchSeconds, true)) {
    if (timeout.passed()) throw std::runtime_error("the hub compacts more slowly than the samples come");
  }
}

double PlayedCluster::values(int64_t sim::PlayedNode::* count) const {
  double all = 0;
  for (const auto& job : jobs_) all += static_cast<double>(job.*count) * kNodesOfAJob;
  return all;
}

}  // namespace gpuward::bench
