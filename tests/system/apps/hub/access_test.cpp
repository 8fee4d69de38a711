#include <sys/stat.h>

#include "apps/hub/routes.hpp"
#include "base/os/paths.hpp"
#include "protocol/inspection.hpp"
#include "protocol/ranks.hpp"
#include "tests/support/hub.hpp"
#include "tests/support/simulated.hpp"

namespace gpuward {
namespace {

std::string user_token(const TestHub& hub, const std::string& user, std::optional<double> until = std::nullopt) {
  store::Database database(hub.path() + std::string(os::paths::kHubDatabase));
  return hub::Access(database, {}).token_for({hub::Role::User, user}, until);
}

TEST(Access, EveryRouteAnswersOnlyThoseItIsFor) {
  const TestHub hub("hub.trust_local = false");
  hub.play("1", sim::stencil, 0.1, 1, {.user = "alice"});
  const Strings tokens{"",
                       hub.token("--node", "job1-0"),
                       hub.token("--node", "other"),
                       user_token(hub, "alice"),
                       user_token(hub, "bob"),
                       hub.token("--operator", "carol")};
  // The statuses are for no credential, the node, another node, the job's owner, another user, and an operator.
  const std::map<std::string, std::vector<int>> expected{{"batches", {401, 200, 403, 403, 403, 403}},
                                                         {"ranks", {401, 200, 403, 403, 403, 403}},
                                                         {"inspections", {401, 200, 403, 403, 403, 403}},
                                                         {"inspection-requests", {401, 400, 400, 403, 403, 403}},
                                                         {"jobs/{}/goodput", {401, 403, 403, 200, 404, 200}},
                                                         {"jobs/{}/why", {401, 403, 403, 200, 404, 200}},
                                                         {"jobs/{}/runs", {401, 403, 403, 200, 404, 200}},
                                                         {"nodes/{}/why", {401, 403, 403, 403, 403, 200}},
                                                         {"drain-grants", {401, 503, 403, 403, 403, 403}},
                                                         {"links", {401, 403, 403, 200, 404, 200}},
                                                         {"session", {401, 403, 403, 200, 200, 200}},
                                                         {"identity", {404, 404, 404, 404, 404, 404}},
                                                         {"rules", {401, 403, 403, 200, 200, 200}},
                                                         {"overview", {401, 403, 403, 200, 200, 200}},
                                                         {"enrolments", {400, 400, 400, 400, 400, 400}},
                                                         {"actions", {401, 403, 403, 403, 403, 200}},
                                                         {"jobs", {401, 403, 403, 200, 200, 200}},
                                                         {"jobs/{}", {401, 403, 403, 200, 404, 200}},
                                                         {"jobs/{}/card", {401, 403, 403, 200, 404, 200}},
                                                         {"cards", {401, 403, 403, 200, 404, 200}},
                                                         {"status", {401, 403, 403, 403, 403, 200}},
                                                         {"nodes", {401, 403, 403, 403, 403, 200}},
                                                         {"nodes/{}", {401, 403, 403, 403, 403, 200}},
                                                         {"nodes/{}/actions", {401, 403, 403, 403, 403, 200}},
                                                         {"findings", {401, 403, 403, 403, 403, 200}},
                                                         {"silences", {401, 403, 403, 403, 403, 200}},
                                                         {"POST silences", {401, 403, 403, 403, 403, 400}},
                                                         {"silences/{}/remove", {401, 403, 403, 403, 403, 404}},
                                                         {"series", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric/links", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric/switches", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric/drops", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric/endpoints", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric/map", {401, 403, 403, 403, 403, 200}},
                                                         {"fabric/scan", {401, 403, 403, 403, 403, 200}},
                                                         {"POST fabric/scan", {401, 403, 403, 403, 403, 400}},
                                                         {"fabric/scan/accept", {401, 403, 403, 403, 403, 200}},
                                                         {"usual-speeds", {401, 200, 200, 403, 403, 403}},
                                                         {"fleet/{}", {401, 403, 403, 403, 403, 200}},
                                                         {"fleet/{}/record", {401, 403, 403, 403, 403, 400}}};
  for (const auto& route : hub::all_routes()) {
    const std::string path =
        fmt::format(fmt::runtime(route.path), route.path.starts_with("jobs")    ? "1"
                                              : route.path.starts_with("fleet") ? "rollout"
                                                                                : "job1-0") +
        // The hub would hold a valid call for requests open.
        (route.path == "inspection-requests" ? "" : "?node=job1-0&jobs=1&metric=gpuward_gpu_up&of=192.0.2.1");
    const auto body = route.path == "ranks"          ? protocol::encode_ranks({"job1-0", 10})
                      : route.path == "inspections"  ? protocol::encode_inspection({.node = "job1-0"})
                      : route.path == "jobs/{}/runs" ? why::encode_run_report({})
                      : route.method == "POST"       ? std::optional(protocol::encode_batch({"job1-0"}))
                                                     : std::nullopt;
    std::vector<int> statuses;
    for (const auto& token : tokens) statuses.push_back(hub.call(path, token, body).status);
    const std::string with_method = fmt::format("{} {}", route.method, route.path);
    EXPECT_EQ(statuses, expected.at(expected.contains(with_method) ? with_method : std::string(route.path)))
        << route.path;
  }
  EXPECT_THAT(hub.call("jobs", tokens[3]).body, HasSubstr("alice"));
  EXPECT_THAT(hub.call("jobs?q=alice", tokens[4]).body, HasSubstr("\"items\":[]"));
}

TEST(Access, TokensCannotBeAlteredAndEndWhenTheyShould) {
  const TestHub hub, other;
  const std::string token = user_token(hub, "alice");
  const auto status = [&](const std::string& with) { return hub.call("session", with).status; };
  EXPECT_EQ(status(token), 200);
  for (size_t i = 0; i < token.size(); i += 3) {
    std::string altered = token;
    altered[i] = altered[i] == '1' ? '2' : '1';
    EXPECT_EQ(status(altered), 401) << altered;
  }
  EXPECT_EQ(status(user_token(other, "alice")), 401);
  EXPECT_THAT(hub.call("session", user_token(hub, "alice", os::now().wall - 5)).body, HasSubstr("expired"));

  const std::string link = Json::parse(hub.call("links", token, "").body)["token"];
  EXPECT_THAT(hub.call("session", link).body, HasSubstr("\"role\":\"user\",\"name\":\"alice\""));
  EXPECT_EQ(hub.call("links", link, "").status, 403);
  EXPECT_EQ(hub.command({"hub", "revoke", "--user", "alice"}).code, 0);
  EXPECT_EQ(status(link), 401);
  EXPECT_EQ(status(user_token(hub, "alice")), 200);
  struct stat file{};
  ASSERT_EQ(stat((hub.path() + std::string(os::paths::kHubDatabase)).c_str(), &file), 0);
  EXPECT_EQ(file.st_mode & 077, 0);
}

TEST(Access, LoopbackCallersAreIdentifiedByTheirSocketUnlessProxied) {
  const TestHub hub;
  const auto status = [&](const Strings& headers) {
    return must(os::HttpClient().send({hub.url() + "/api/v1/status", headers}, os::Deadline::in(30))).status;
  };
  EXPECT_EQ(status({}), 200);
  for (const auto header : {"X-Forwarded-For: 192.0.2.1", "Host: example.org:10410", "Origin: http://example.org"})
    EXPECT_EQ(status({header}), 401) << header;
}

TEST(Access, AnotherUserOnLoopbackIsOnlyThatUser) {
  REQUIRE(geteuid() == 0, "root, to call as another user");
  const TestHub hub;
  const auto as_nobody = [&](const std::string& request) {
    return run({"setpriv", "--reuid=65534", "bash", "-c",
                R"(exec 3<>"/dev/tcp/127.0.0.1/$0"; printf '%s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$1" >&3; cat <&3)",
                std::string(*after_last(hub.url(), ":")), request})
        .out;
  };
  EXPECT_THAT(as_nobody("GET /api/v1/session"), HasSubstr("\"role\":\"user\",\"name\":\"nobody\""));
  for (const auto request : {"GET /api/v1/status", "POST /api/v1/batches"})
    EXPECT_THAT(as_nobody(request), HasSubstr(" 403 "));
}

TEST(Access, ALargeBodyIsReadOnlyFromAnAgentAndOnlyUpToTheLimit) {
  const TestHub hub("hub.trust_local = false");
  // curl may still be sending when the hub closes the connection.
  const auto status = [&](const std::string& token, size_t size) {
    const Strings headers{"Authorization: Bearer " + token, fmt::format("Content-Length: {}", size)};
    return must(os::HttpClient().send({hub.url() + "/api/v1/batches", headers, ""}, os::Deadline::in(30))).status;
  };
  EXPECT_EQ(status("none", 1 << 20), 401);
  EXPECT_EQ(status(hub.token("--node", "n1"), 17 << 20), 413);
}

TEST(Access, AnAgentAndTheCommandsSpeakTlsAndCheckTheCertificate) {
  const sim::TemporaryDirectory keys;
  const std::string certificate = keys.path() + "/hub.pem";
  ASSERT_EQ(run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
                 "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", keys.path() + "/hub.key", "-out",
                 certificate})
                .code,
            0);
  const std::string address = free_address();
  const std::string trust = fmt::format("hub.ca_file = '{}'\n", certificate);
  const TestHub hub(
      trust + fmt::format("hub.trust_local = false\nhub.tls_certificate = '{}'\nhub.tls_key = '{}/hub.key'",
                          certificate, keys.path()),
      address);
  Simulated machine;
  machine.configure(trust +
                    fmt::format("hub.url = 'https://{}'\nslurm.node_name = 'n1'\nagent.batch_s = 0.4", address));
  const sim::RunningAgent agent(machine.path());
  EXPECT_TRUE(eventually([&] { return contains(agent.log(), "needs to know who you are"); }));
  machine.node.write(std::string(os::paths::kAgentToken), "\xef\xbb\xbf" + hub.token("--node", "n1") + "\r\n");

  const Strings as_operator{"GPUWARD_TOKEN=" + hub.token("--operator", "carol")};
  EXPECT_TRUE(eventually([&] { return contains(hub.command({"status"}, as_operator).out, "1 node: 1 ok"); }));
  EXPECT_THAT(
      gpuward({"--root", keys.path(), "--hub", "https://" + address, "status"}, {"GPUWARD_TOKEN=gw1.wrong"}).err,
      HasSubstr("cannot verify the certificate"));
  EXPECT_FALSE(os::http_get(hub.url(), os::Deadline::in(30)));
}

TEST(Hub, SaysWhyItCannotStart) {
  TestHub hub;
  EXPECT_THAT(hub.command({"hub"}).err, HasSubstr("a hub is already running"));
  hub.stop();
  for (const auto& [toml, message] : {std::pair("hub.tls_key = '/x'", "set both"),
                                      {"hub.tls_key = '/no.key'\nhub.tls_certificate = '/no.pem'", "/no.pem"},
                                      {"store.query_url = 'host:9090'", "takes a URL"}}) {
    hub.configure(toml);
    const Ran ran = hub.command({"hub"});
    EXPECT_EQ(ran.code, 3);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace gpuward
