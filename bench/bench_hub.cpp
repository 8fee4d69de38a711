#include "bench/bench_hub.hpp"

#include "base/http/client.hpp"
#include "base/os/paths.hpp"
#include "protocol/identity.hpp"

namespace gpuward::bench {

BenchHub::BenchHub(Plan plan) : plan_(std::move(plan)) {
  const std::string address = unused_address();
  std::string toml = fmt::format("hub.listen = '{}'\nhub.trust_local = true\n", address);
  if (plan_.has_tls) {
    sim::must(protocol::make_certificate(certificate(), root.path() + "/hub.key", {"127.0.0.1"}));
    toml += fmt::format(
        "hub.url = 'https://{0}'\nhub.ca_file = '{1}'\nhub.tls_certificate = '{1}'\nhub.tls_key = '{2}/hub.key'\n",
        address, certificate(), root.path());
  }
  sim::must(os::replace_file(root.path() + std::string(os::paths::kConfig), toml + plan_.toml, 0644,
                             os::Durability::Volatile));
  start();
}

// The shell drops this build's program from the command, and runs the plan's in its place.
void BenchHub::start() {
  running.emplace(root.path(), Strings{"/bin/sh", "-c", R"(shift; exec "$0" "$@")", plan_.program});
}

os::Command BenchHub::command(Strings arguments) const {
  arguments.insert(arguments.begin(), {plan_.program, "--root", root.path()});
  return {arguments};
}

Json BenchHub::get(const std::string& route) const {
  const auto reply =
      sim::must(os::HttpClient(certificate()).send({running->url() + "/api/v1/" + route}, os::Deadline::in(300)));
  if (!reply.is_success()) throw std::runtime_error(route + ": " + reply.body);
  return Json::parse(reply.body);
}

double BenchHub::time_page() const {
  const std::string seconds =
      sim::must(os::output_of({{os::find_program("node").value_or("node"),
                                GPUWARD_SOURCE_DIR "/web/tests/support/time-page.js", running->url()}},
                              os::Deadline::in(300)));
  return to_number<double>(trim(seconds)).value();
}

void BenchHub::wait_until_quiet() {
  seconds_until(
      [&] {
        const double before = cpu_seconds(pid());
        os::sleep_for(2);
        return cpu_seconds(pid()) - before < 0.2;
      },
      10 * kMinute);
}

std::string BenchHub::database() const { return root.path() + std::string(os::paths::kHubDatabase); }

SeriesServer::SeriesServer()
    : child(sim::must(
          os::Child::start({{os::find_program("victoria-metrics").value(), "-storageDataPath=" + directory.path(),
                             "-httpListenAddr=" + url.substr(7), "-memory.allowedBytes=2GB"}},
                           {}))) {
  seconds_until([&] { return os::http_get(url + "/health", os::Deadline::in(5)).has_value(); });
}

}  // namespace gpuward::bench
