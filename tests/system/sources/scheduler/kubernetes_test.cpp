#include "tests/support/kubernetes.hpp"

#include <future>

#include "sources/scheduler/kubernetes/settings.hpp"

namespace gpuward {
namespace {

TEST_F(Kubernetes, ARolloutWaitsForJobsAndBudgetsLeavesOthersNodesAloneAndStopsOnAFailure) {
  start_disruption_controller();
  add_node("gpu1");
  Simulated& failing = add_node("gpu2");
  add_node("gpu3");
  add_node("gpu4");
  kubectl({"cordon", "gpu3"});
  add_pod("train", "gpu1", "Job/train");
  add_pod("web-1", "gpu1", "ReplicaSet/web", "labels: {app: web}");
  add_pod("logs", "gpu1", "DaemonSet/logs");
  add_pod("mirror", "gpu1", "", "annotations: {kubernetes.io/config.mirror: x}");
  create(
      "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\n"
      "spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}");
  failing.inject("remap-failure gpu=1");

  auto rollout = std::async([&] { return operator_.fleet(operator_.rollout("all")); });
  EXPECT_TRUE(eventually([&] { return contains(operator_.progress(), "waiting for pod default/train and 1 more"); }))
      << operator_.progress();
  EXPECT_EQ(cordoned(), "gpu1 gpu3");
  set_phase("train", "Succeeded");
  EXPECT_TRUE(eventually([&] { return contains(operator_.progress(), "web-1 (its disruption budget)"); }));
  EXPECT_EQ(operator_.updated(), "");
  add_pod("web-2", "elsewhere", "ReplicaSet/web", "labels: {app: web}");

  const Ran stopped = rollout.get();
  EXPECT_EQ(stopped.code, 2) << stopped.err;
  EXPECT_THAT(stopped.out, HasSubstr("gpu2 failed: gpu.row_remap_failed"));
  EXPECT_THAT(operator_.stages(), ElementsAre("gpu1 done", "gpu2 failed", "gpu3 waiting", "gpu4 waiting"));
  EXPECT_EQ(pods(), "logs mirror train web-2");

  EXPECT_EQ(operator_.fleet({"hold", "gpu2"}).code, 0);
  EXPECT_EQ(operator_.fleet({"rollout", "--resume"}).code, 0);
  EXPECT_THAT(operator_.stages(), ElementsAre("gpu1 done", "gpu2 left-alone", "gpu3 left-alone", "gpu4 done"));
  EXPECT_EQ(operator_.updated(), "gpu1\ngpu2\ngpu4\n");
  EXPECT_THAT(operator_.fleet({"release", "gpu[2-3]"}).out, HasSubstr("cordoned by someone"));
  EXPECT_EQ(cordoned(), "gpu3");

  // Our note outlives an operator's uncordon, and must not make their next cordon ours.
  operator_.fleet({"hold", "gpu4"});
  for (const auto* verb : {"uncordon", "cordon"}) kubectl({verb, "gpu4"});
  EXPECT_EQ(operator_.fleet({"release", "gpu4"}).code, 2);

  EXPECT_EQ(operator_.kill_at_each_step(operator_.rollout("gpu1", {}, "600.2")), kEveryStage);
  EXPECT_EQ(operator_.updated(), "gpu1\ngpu2\ngpu4\ngpu1\n");
  EXPECT_EQ(cordoned(), "gpu3 gpu4");

  operator_.configure(settings(kubeconfig("operator-token")) + "kubernetes.node_selector = 'gpu=yes'");
  EXPECT_THAT(operator_.fleet({"hold", "gpu1"}).err, HasSubstr("with gpu=yes; see kubernetes.node_selector"));
}

TEST_F(Kubernetes, ATestCordonsIdleNodesEvictsNothingAndKeepsOnlyTheFailedOneOut) {
  add_node("gpu1");
  add_node("gpu2").inject("remap-failure gpu=1");
  add_node("gpu3");
  add_pod("logs", "gpu1", "DaemonSet/logs", "", "default", "cpu");
  add_pod("train", "gpu3", "Job/train");
  const Ran ran = operator_.fleet({"test", "gpu[1-3]"});
  ASSERT_EQ(ran.code, 2) << ran.err;
  EXPECT_EQ(column(Json::parse(ran.out)["rows"], "/result"), (Json{"failed", "skipped", "passed"})) << ran.out;
  EXPECT_EQ(cordoned(), "gpu2");
  EXPECT_EQ(pods(), "logs train");
}

TEST_F(Kubernetes, AnAgentNamesWorkloadsAndGuardsItsOwnNodeAndNoOther) {
  Simulated& machine = add_node("gpu1");
  add_node("gpu2");
  kubectl({"create", "namespace", "ml"});
  for (const std::string example : {"job-with-plugin.yaml", "job-with-restarts.yaml"})
    kubectl({"create", "--dry-run=server", "-f", source("deploy/kubernetes/" + example)});
  const std::string serving =
      add_pod("serve-5d4f-x", "gpu1", "ReplicaSet/serve-5d4f", "labels: {pod-template-hash: 5d4f}", "ml");
  const std::string training = add_pod("train-0", "gpu1", "Job/train", "", "ml");
  const std::string slurm = add_pod("slurm-0", "gpu1", "Job/slurm", "", "ml");
  // With no kubelet to ask, a GPU is known by the processes on it.
  machine.node.start_process(0, 41000, "python", "/kubepods/pod" + serving + "/1", 1000);
  machine.node.start_process(1, 41001, "python", "/kubepods/burstable/pod" + training + "/1", 1000);
  machine.node.start_process(2, 41002, "python", "/kubepods/pod" + slurm + "/1" + job_cgroup("job_77"), 1000);
  machine.node.set_load(1, 0.8);
  const TestHub hub(settings(kubeconfig(kubectl({"create", "token", "gpuward-hub", "-n=gpuward"}))));
  const auto& agent =
      start_agent("gpu1", machine, hub.agent_settings("gpu1") + "repair.nvlink = 'single-gpu'\ngpu.nvlinks = 18");

  const auto holds = [&](int gpu, const std::string& job) {
    return series_value(agent.scrape(), "gpuward_gpu_allocation",
                        {fmt::format("gpu=\"{}\"", gpu), "job_id=\"" + job + "\""}) == 1;
  };
  ASSERT_TRUE(eventually([&] { return holds(0, "ml.serve") && holds(1, "ml.train") && holds(2, "77"); }))
      << agent.log();
  EXPECT_TRUE(eventually([&] { return !where(hub.get("fleet/chargeback")["rows"], "/account", "ml").empty(); }));
  EXPECT_EQ(hub.get("status")["nodes"], 2);

  machine.inject("nvlinks-down gpu=0 count=2");
  EXPECT_TRUE(eventually([&] {
    return kubectl({"get", "nodes", "-l=gpuward/nvlink=failed", "-o=name"}) == "node/gpu1";
  })) << agent.log();
  EXPECT_EQ(cordoned(), "");

  // A fault only cordons.
  machine.inject("xid gpu=1 code=48");
  const auto running = [&] { return kubectl({"get", "pods", "-n=ml", "-o=jsonpath={.items[*].metadata.name}"}); };
  EXPECT_TRUE(eventually([&] { return cordoned() == "gpu1" && has(machine.actions(), "bundle"); })) << agent.log();
  EXPECT_THAT(kubectl({"describe", "node", "gpu1"}), HasSubstr("To keep the node out"));
  EXPECT_TRUE(eventually([&] { return contains(hub.command({"why", "ml.train"}).out, "Xid 48"); }));
  const std::string logs = "/var/log/pods/ml_train-0_" + training + "/main/";
  machine.node.write(logs + "0.log", "2027-01-01T10:00:00.1Z stderr F ValueError: an earlier start\n");
  machine.node.write(logs + "1.log",
                     "2027-01-01T10:00:01.1Z stderr F Traceback (most recent call last):\n"
                     "2027-01-01T10:00:01.2Z stderr F   File \"/app/train.py\", line 9, in main\n"
                     "2027-01-01T10:00:01.3Z stderr P RuntimeError: CUDA error: uncorrectable \n"
                     "2027-01-01T10:00:01.4Z stderr F ECC error encountered\n");
  set_phase("train-0", "Failed", "ml");
  EXPECT_EQ(hub.final_card("ml.train")["job"]["account"], "ml");
  EXPECT_EQ(hub.get("jobs/ml.train/why")["failure"],
            Json({{"class", "gpu-fault"},
                  {"message", "RuntimeError: CUDA error: uncorrectable ECC error encountered"},
                  {"where", "train.py:9"},
                  {"retry", "yes"}}));
  EXPECT_EQ(running(), "serve-5d4f-x slurm-0 train-0");
  machine.inject("reset-gpu gpu=1");
  EXPECT_TRUE(eventually([&] { return cordoned().empty(); })) << agent.log();

  const std::string other = kubeconfig(agent_token("gpu2"));
  EXPECT_THAT(try_kubectl({"cordon", "gpu1"}, other).err, HasSubstr("only its own node"));
  EXPECT_THAT(try_kubectl({"label", "node", "gpu2", "a=b"}, other).err, HasSubstr("no label but its own"));
  const auto set_status = [&](const std::string& node, const std::string& status) {
    return try_kubectl({"patch", "node", node, "--subresource=status", "-p", "{\"status\": " + status + "}"}, other)
        .err;
  };
  const std::string own = R"({"conditions": [{"type": "GpuwardHealthy", "status": "False"}]})";
  EXPECT_EQ(set_status("gpu2", own), "");
  EXPECT_THAT(set_status("gpu1", own), HasSubstr("only its own node"));
  for (const char* status :
       {R"({"conditions": [{"type": "Ready", "status": "False"}]})", R"({"allocatable": {"cpu": "99"}})"})
    EXPECT_THAT(set_status("gpu2", status), HasSubstr("no condition but its own"));
  EXPECT_THAT(try_kubectl({"get", "secrets"}, other).err, HasSubstr("forbidden"));
}

TEST_F(Kubernetes, TheHubListsTheNodesOnceAndThenWatchesThem) {
  add_node("gpu1");
  const TestHub hub(settings(kubeconfig(kubectl({"create", "token", "gpuward-hub", "-n=gpuward"}))));
  const auto has_status = [&](int nodes, int drained) {
    return eventually([&] {
      const Json status = hub.get("status");
      return status["nodes"] == nodes && status["drained"] == drained;
    });
  };
  const auto lists = [&] {
    return series_value(kubectl({"get", "--raw=/metrics"}), "apiserver_request_total",
                        {"resource=\"nodes\"", "verb=\"LIST\""});
  };
  ASSERT_TRUE(has_status(1, 0));
  add_node("gpu2");
  ASSERT_TRUE(has_status(2, 0));
  const auto before = lists();
  ASSERT_TRUE(before);
  kubectl({"cordon", "gpu1"});
  EXPECT_TRUE(has_status(2, 1));
  kubectl({"uncordon", "gpu1"});
  EXPECT_TRUE(has_status(2, 0));
  EXPECT_EQ(lists(), before) << hub.log();
}

TEST(Helm, TheManifestsAreTheChartsAndItsOtherValuesRender) {
  const std::string helm = os::environment_variable("GPUWARD_KUBE_BIN") + "/helm",
                    chart = source("deploy/helm/gpuward");
  REQUIRE(os::exists(helm), "Helm, which `./dev test` fetches");
  const sim::TemporaryDirectory scratch;
  ASSERT_EQ(run({source("tools/render-manifests.sh"), helm, scratch.path()}).code, 0);
  for (const auto& name : must(os::list_directory(scratch.path())))
    EXPECT_EQ(read(scratch.path() + "/" + name), read(source("deploy/kubernetes/" + name)))
        << "run tools/render-manifests.sh";
  EXPECT_THAT(read(chart + "/Chart.yaml"), HasSubstr("appVersion: " GPUWARD_VERSION));

  const Ran gke = run(
      {helm, "template", chart, "--namespace=health", "--kube-version=1.30.0", "--values", chart + "/values-gke.yaml"});
  for (const char* text :
       {"operator: Exists}]}]", "operator: DoesNotExist", "health/gpuward-agent", "serviceaccount:health:"})
    EXPECT_THAT(gke.out, HasSubstr(text)) << gke.err;
  EXPECT_THAT(run({helm, "template", chart, "--kube-version=1.30.0", "--set=mode=enforcing"}).err,
              HasSubstr("observe or enforce"));
}

TEST_F(Kubernetes, ARepairEvictsEachStatelessGpuPodOnceAndSaysSo) {
  Simulated& machine = add_node("gpu1");
  install_nvidia_smi(machine);
  add_pod("serve-1", "gpu1", "ReplicaSet/serve");
  add_pod("dns", "gpu1", "ReplicaSet/dns", "", "default", "cpu");
  add_pod("etl", "gpu1", "Job/etl", "", "default", "cpu");
  add_pod("nic", "gpu1", "ReplicaSet/nic", "", "default", "nvidia.com/hostdev");
  add_pod("train-0", "gpu1", "StatefulSet/train");
  add_pod("notebook", "gpu1", "ReplicaSet/notebook", "", "default", "nvidia.com/gpu",
          "volumes: [{name: work, emptyDir: {}}]");
  const auto& agent = start_agent("gpu1", machine, "repair.reset_gpus = true");
  machine.inject("xid gpu=1 code=48");
  ASSERT_TRUE(eventually([&] { return has(machine.actions(), "evict"); })) << agent.log();

  // Its replacement tolerates the cordon. The agent has seen it by the time that it has seen the others end.
  add_pod("serve-2", "gpu1", "ReplicaSet/serve");
  EXPECT_EQ(pods(), "dns etl nic notebook serve-2 train-0");
  for (const auto* pod : {"nic", "notebook", "train-0"}) set_phase(pod, "Succeeded");
  const auto pod_lists = [&] {
    return series_value(kubectl({"get", "--raw=/metrics"}), "apiserver_request_total",
                        {"resource=\"pods\"", "verb=\"LIST\"", "scope=\"cluster\""})
        .value_or(0);
  };
  const double before = pod_lists();
  ASSERT_TRUE(eventually([&] { return pod_lists() > before + 10; }));
  EXPECT_EQ(pods(), "dns etl nic notebook serve-2 train-0");
  EXPECT_FALSE(has(machine.actions(), "reset"));

  set_phase("serve-2", "Succeeded");
  EXPECT_TRUE(eventually([&] { return has(machine.actions(), "reset"); })) << agent.log();
  EXPECT_EQ(std::ranges::count(machine.actions(), "evict"), 1);
  EXPECT_EQ(kubectl({"get", "events", "--field-selector=reason=EvictedByGpuward",
                     "-o=jsonpath={.items[*].involvedObject.name}"}),
            "serve-1");
}

}  // namespace
}  // namespace gpuward
