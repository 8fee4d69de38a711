#include "base/json.hpp"
#include "bench/bench.hpp"

namespace gpuward::bench {
namespace {

// Each rank has PyTorch's default of 2,000 entries. Rank 5 has not called the last all-reduce.
constexpr const char* kWriteDumps = R"(
import os, pickle, sys
folder, ranks, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def entry(i, state):
    return {"record_id": i, "pg_id": 0, "process_group": ("0", "default_pg"), "collective_seq_id": i + 1, "p2p_seq_id": 0,
            "op_id": i + 1, "profiling_name": "nccl:all_reduce", "time_created_ns": 1767600000 * 10**9 + i * 10**8,
            "input_sizes": [[1024 + i % 7, 4096]], "input_dtypes": ["BFloat16"], "output_sizes": [[1024 + i % 7, 4096]],
            "output_dtypes": ["BFloat16"], "state": state, "time_discovered_started_ns": None,
            "time_discovered_completed_ns": None, "retired": state == "completed", "timeout_ms": 600000, "is_p2p": False,
            "frames": frames}
frames = [{"name": f"layer{depth}", "filename": "/work/model.py", "line": depth} for depth in range(20)]
def dump(entries):
    status = {"last_enqueued_collective": len(entries), "last_started_collective": -1, "last_completed_collective": count - 1}
    config = {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}
    return pickle.dumps({"version": "2.10", "pg_config": {"0": config}, "pg_status": {"0": status}, "entries": entries}, 2)
done = [entry(i, "completed") for i in range(count - 1)]
os.mkdir(folder)
for name, entries in (("0", done + [entry(count - 1, "scheduled")]), ("5", done)):
    open(f"{folder}/trace_{name}", "wb").write(dump(entries))
for rank in set(range(ranks)) - {0, 5}:
    os.link(f"{folder}/trace_0", f"{folder}/trace_{rank}")
)";

constexpr const char* kLoadDumps = R"(
import os, pickle, sys
for name in os.listdir(sys.argv[1]):
    with open(f"{sys.argv[1]}/{name}", "rb") as file:
        pickle.load(file)
)";

std::string write_dumps(const std::string& python, const std::string& directory, int ranks) {
  const std::string folder = fmt::format("{}/{}", directory, ranks);
  measure_success({{python, "-c", kWriteDumps, folder, std::to_string(ranks), "2000"}});
  return folder;
}

Cost explain_dumps(const std::string& folder) {
  Cost cost = measure_success({{sim::product_path("gpuward"), "why", "--json", "--from", folder}}, 2);
  if (const Json culprits = Json::parse(cost.output)["culprits"]; culprits.size() != 1 || culprits[0]["rank"] != 5)
    throw std::runtime_error("why missed the rank: " + printable(cost.output, 500));
  return cost;
}

}  // namespace

void bench_dumps(const Options& options) {
  constexpr int kFew = 1024, kMany = 16'384;
  const sim::TemporaryDirectory directory;
  const std::string python = os::find_program(options.python).value_or(options.python);
  const std::string few = write_dumps(python, directory.path(), kFew);
  std::vector<double> ours, theirs;
  for (int round = 0; round < 3; ++round) {
    ours.push_back(explain_dumps(few).cpu_s);
    theirs.push_back(measure_success({{python, "-c", kLoadDumps, few}}).cpu_s);
  }
  report("CPU of why --from on 1,024 Flight Recorder pickles, against pickle.load",
         fmt::format("{:.2f} s and {:.2f} s", median(ours), median(theirs)), median(ours) / median(theirs), 0.5, "x");
  const Cost many = explain_dumps(write_dumps(python, directory.path(), kMany));
  report("its CPU for a rank among 16,384, against one among 1,024",
         fmt::format("{:.1f} s of CPU in {:.1f} s", many.cpu_s, many.wall_s),
         many.cpu_s / kMany / (median(ours) / kFew), 1.5, "x");
}

}  // namespace gpuward::bench
