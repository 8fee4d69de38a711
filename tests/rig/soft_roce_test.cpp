#include "base/os/paths.hpp"
#include "tests/support/hub.hpp"
#include "tests/support/tested_fleet.hpp"

namespace gpuward {
namespace {

std::string guest_kernel() { return os::environment_variable("GPUWARD_GUEST_KERNEL"); }

#define REQUIRE_QEMU()                                                                       \
  REQUIRE(os::exists(guest_kernel() + "/vmlinuz") && os::find_program("qemu-system-x86_64"), \
          "QEMU, and the kernel that `./dev test` fetches")

// Boots a guest that has the files of `root`, gpuward and `paths`. Its console goes to ROOT.log.
os::Child boot_guest(const std::string& root, const std::string& init, const Strings& paths,
                     const std::string& variables, const std::string& more_options) {
  Strings pack{"sh",
               "-c",
               "\"$0\" \"$@\" >\"$2.cpio\"",
               source("tests/rig/guest/pack"),
               guest_kernel(),
               root,
               source("tests/rig/guest/" + init),
               sim::product_path("gpuward"),
               os::helper_path("gpuward-nvml")};
  pack.insert(pack.end(), paths.begin(), paths.end());
  if (const Ran packed = run(pack); packed.code != 0) throw std::runtime_error(packed.err);
  Strings argv{*os::find_program("qemu-system-x86_64"), "-append",
               fmt::format("console=ttyS0 quiet panic=1 PREFIX={} {}", os::install_prefix(), variables)};
  const std::string options = fmt::format(
      "-accel tcg -m 1024 -nodefaults -display none -no-reboot -serial file:{0}.log -kernel {1}/vmlinuz -initrd "
      "{0}.cpio {2}",
      root, guest_kernel(), more_options);
  for (const auto word : words(options)) argv.emplace_back(word);
  return must(os::Child::start({argv, {"TZ=UTC"}}, {-1, STDOUT_FILENO, STDERR_FILENO}));
}

// Two virtual machines with Debian's kernel and soft-RoCE, each with a real agent that reports to a hub on the host.
class SoftRoce : public testing::Test {
 protected:
  os::Child boot(int number) const {
    const std::string name = fmt::format("guest{}", number);
    const std::string root = path(name);
    write(root + std::string(os::paths::kAgentToken), hub_.token("--node", name));
    write(root + std::string(os::paths::kConfig),
          fmt::format("slurm.node_name = '{}'\nhub.url = 'http://10.0.2.2:{}'\nhub.plain_http = true\nagent.batch_s = "
                      "1\nfabric.survey_s = "
                      "1\nstorage.disks = []\n",
                      name, *after_last(hub_.url(), ":")));
    return boot_guest(
        root, "init", {sim::product_path("soft-roce-peer")}, fmt::format("NUMBER={}", number),
        fmt::format("-netdev stream,id=rdma,server={},addr.type=unix,addr.path={} "
                    "-device e1000,netdev=rdma,romfile=,mac=02:00:00:00:00:0{} -netdev user,id=hub,ipv6=off "
                    "-device e1000,netdev=hub,romfile= -object filter-dump,id=dump,netdev=rdma,file={}.pcap",
                    number == 1 ? "on" : "off", path("cable"), number, root));
  }

  struct Peer {
    int pid, qp, status;
  };
  Peer peer(int guest, const std::string& scenario) const {
    const std::string log = read(path(fmt::format("guest{}.log", guest)));
    const auto fields = words(first_line(after(log, "peer " + scenario).value_or("")));
    if (fields.size() < 6) throw std::runtime_error(log);
    return {*to_number<int>(fields[1]), *to_number<int>(fields[3]), *to_number<int>(fields[5])};
  }

  std::string path(const std::string& name) const { return scratch_.path() + "/" + name; }

  sim::TemporaryDirectory scratch_;
  TestHub hub_{"fabric.survey_s = 1"};
};

TEST_F(SoftRoce, EachErrorIsTiedToItsProcessAndJobAfterTheyHaveGone) {
  REQUIRE_QEMU();
  os::Child first = boot(1);
  ASSERT_TRUE(eventually([&] { return os::exists(path("cable")); }));
  os::Child second = boot(2);
  const auto deadline = os::Deadline::in(270);
  ASSERT_EQ(first.wait(deadline), 0) << read(path("guest1.log")) << read(path("guest2.log"));
  ASSERT_EQ(second.wait(deadline), 0) << read(path("guest2.log"));

  const Ran ran = hub_.command({"fabric", "drops", "--json", "--hub", hub_.url(), path("guest1.pcap")});
  ASSERT_EQ(ran.code, 0) << ran.err;
  const Json output = Json::parse(ran.out);
  Strings failed;
  for (const Json& flow : output["flows"]) {
    const Json& end = flow["destination"];
    if (flow["status"] != "")
      failed.push_back(dump(Json::array(
          {flow["status"], end["node"], flow["qp"], end["pid"], end["process"], end["jobs"], end["match"]})));
  }
  // A NAK is addressed to the requester's queue pair. An unanswered request is addressed to the responder's.
  const auto expected = [&](const char* status, int guest, const char* scenario, const char* job) {
    const Peer own = peer(guest, scenario);
    return dump(Json::array(
        {status, fmt::format("guest{}", guest), own.qp, own.pid, "soft-roce-peer", Json::array({job}), "qp"}));
  };
  EXPECT_THAT(failed, UnorderedElementsAre(expected("IBV_WC_REM_ACCESS_ERR", 1, "stale-key", "72"),
                                           expected("IBV_WC_RNR_RETRY_EXC_ERR", 1, "no-receive", "73"),
                                           expected("IBV_WC_RETRY_EXC_ERR", 2, "no-answer", "74")))
      << ran.out;
  for (const auto& [scenario, status] :
       {std::pair("healthy", 0), {"stale-key", 10}, {"no-receive", 13}, {"no-answer", 12}})
    EXPECT_EQ(peer(1, scenario).status, status) << scenario;

  // The real counters rose, the real GIDs were read, and the DCB query returned nothing.
  EXPECT_THAT(hub_.get("findings?state=all&node=guest1").dump(), HasSubstr("retry_exceeded_err rose by 1"));
  const Json link = hub_.get("fabric/links?node=guest2")["items"].at(0);
  EXPECT_EQ(link["rows"][10]["host"]["value"], "1: v2 192.0.2.2");
  EXPECT_EQ(link["rows"][0]["result"], "not-verified");
  EXPECT_THAT(link["notes"].dump(), HasSubstr("cannot read the DCB settings of"));
}

TEST(RealPerftest, LossOnOneOfFourEndpointsIsIsolatedToIt) {
  REQUIRE_QEMU();
  REQUIRE(os::find_program("ib_write_bw"), "perftest");
  TestedFleet nodes(4, 1, "fleet.perftest_options = ['-s', '4096', '-t', '8', '-n', '100']");
  const sim::TemporaryDirectory scratch;
  const std::string root = scratch.path() + "/guest", wrapper = source("tests/rig/guest/perftest");
  Strings paths{"/usr/bin/ib_write_bw",
                "/usr/bin/ib_write_lat",
                "/usr/sbin/ip",
                "/usr/sbin/tc",
                wrapper,
                os::helper_path("libsimulated-nvml.so"),
                nodes.command_host().path(),
                nodes.slurm.path()};
  for (int number = 1; number <= 4; ++number) {
    paths.push_back(nodes.machine(number).path());
    for (const char* tool : {"ib_write_bw", "ib_write_lat"})
      write_script(fmt::format("{}/usr/bin/{}", paths.back(), tool),
                   fmt::format("exec {} {} {} \"$@\"", wrapper, tool, number));
  }
  write(root + "/command", join(nodes.command_host().command({"test", "all"}), " "));
  // The guest's clock counts its instructions, so that the speeds do not depend on this machine's load.
  os::Child guest = boot_guest(root, "perftest-init", paths, "", "-icount shift=3,sleep=off");
  ASSERT_EQ(guest.wait(os::Deadline::in(900)), 0) << read(root + ".log");

  const std::string log = read(root + ".log"), answer(first_line(after(log, "answer ").value_or("")));
  ASSERT_TRUE(Json::accept(answer)) << log;
  EXPECT_THAT(TestedFleet::results_in(answer), ElementsAre("gpu1 passed", "gpu2 passed", "gpu3 failed", "gpu4 passed"))
      << log;
  EXPECT_THAT(Json::parse(answer)["rows"][0]["note"], HasSubstr("mlx5_0/1 or its cable"));
}

}  // namespace
}  // namespace gpuward
