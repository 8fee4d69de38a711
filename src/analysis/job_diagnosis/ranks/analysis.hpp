#pragma once

#include "base/text.hpp"
#include "model/ranks.hpp"

// What the ranks' own reports show, before any hardware is looked at.
namespace gpuward::diagnosis {

// NCCL's RAS may name a process and not show its job-wide rank.
constexpr int kUnknownRank = -1;

// Identifies a rank and where it runs.
struct RankRef {
  int rank = 0;  // The process's own rank if that is unique, else its rank in its largest communicator.
  std::string node;
  int pid = 0;
  GpuId gpu;
  std::string where{};  // From a dump: the user's line of the call that it is in, or else of its last call.

  bool operator==(const RankRef&) const = default;
};

// What lies at the end of a wait-for chain.
enum class RootKind : uint8_t {
  Dead,
  Frozen,
  NeverLaunched,
  StreamStuck,
  LeftBehind,
  Mismatch,
  Deadlock,
  Unreachable,  // This and InTransport blame no rank. The node's agent is silent, or a member has never reported.
  InTransport,
  NoDump,        // It wrote no dump, and every rank that wrote one waits for it.
  Unresponsive,  // It does not answer NCCL's RAS.
  Undecided,     // The evidence fits several ranks equally. It has no `ranks`, and its detail lists them.
};

struct Root {
  RootKind ending{};
  // One rank, except for a mismatch (the minority, or both sides if tied), a deadlock (the cycle), a silent node (its
  // ranks, if any are known) and an operation stuck in transport (its members).
  std::vector<RankRef> ranks;
  std::string detail;  // Follows the rank's name: "has not called AllReduce #812 (group of ranks 0-7)".
  Strings chain;       // A longest chain of waits that ends here: "rank 5 waits for rank 4 in AllReduce #812 ...".
};

struct Stall {
  double seconds = 0;       // Since the last progress.
  double usual_s = 0;       // The longest pause that the job has come out of.
  int waiting = 0;          // Blocked ranks, not counting the roots.
  std::vector<Root> roots;  // Empty if the evidence names none.
};

enum class Pattern : uint8_t {
  Straggler,     // One rank, or a few, keeps waiting less than the others of its role.
  SlowTransfer,  // An operation takes longer even for the last to arrive.
  HeavyStage,    // This and UnevenData are caused by the application.
  UnevenData,
  Slowdown,  // Steps take longer than they did, and nothing singles out a rank.
};

struct Slowness {
  Pattern pattern{};
  // The stragglers, worst first; the ranks that the slow communicators share; the heavy stage; nobody for uneven data.
  std::vector<RankRef> ranks;
  double slowdown = 0;          // How much longer a step takes because of it: 0.31 is 31%.
  double seconds = 0;           // How long it has lasted.
  double persistence = 0;       // The share of those windows in which it showed.
  double wait_ratio = 0;        // The share of time that `ranks` spend inside operations.
  double peers_wait_ratio = 0;  // The same for the ranks that they are compared with.
  double cpu_wait_ratio = 0;    // The share of time that the first of `ranks` waits for a CPU.
  std::string detail;           // More, for the patterns that need it: which operation, how slow.
  // What singled out a straggler whose operations are not timed. The wait ratios are then 1 less that signal.
  std::optional<Signal> signal;
  bool is_upper_bound = false;  // The slowdown could not be measured, and may be less.
};

// These notes explain the method and ask nothing of the reader, so text output shows them only with --verbose.
constexpr std::string_view kLightModeNote =
    "the plugin's light mode counts launches only, so a slow link shows only as a slower job.";
constexpr std::string_view kDriftNote =
    "NCCL's GPU timestamps may have drifted in some communicators, so only their launch counts are used.";
constexpr std::string_view kStallRuleNote = "A stall is withdrawn if the job resumes, and counts as a hang after ";

struct Analysis {
  int ranks = 0;                   // Ranks that have reported and have not exited normally.
  int expected = 0;                // The size of the largest communicator.
  bool is_timed = false;           // There has been enough timing to judge speed.
  std::optional<double> step_s;    // The recent step time.
  bool has_step_baseline = false;  // There have been enough steps to notice a slowdown.
  std::optional<Stall> stall;
  std::vector<Slowness> slowness;  // The most important comes first.
  Strings notes;                   // What limits the evidence.
  int killed = 0;                  // How many of `ranks` were killed.
  // Why dumps or RAS answers that show no stall do not rule one out either, as whole sentences.
  std::optional<std::string> inconclusive{};
  std::optional<Root> silent_mismatch{};  // Ranks made different calls, and the job went on.
};

// Each rank's share of time inside operations, window by window.
struct Waits {
  struct Row {
    RankRef who;
    std::vector<std::optional<int>> percent;
  };
  double step_s = 0;
  double ago_s = 0;       // How long ago the first window began.
  std::vector<Row> rows;  // By rank.
};

}  // namespace gpuward::diagnosis
