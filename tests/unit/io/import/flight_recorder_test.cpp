// Tests of the answers that Flight Recorder dumps give, from the files to the diagnosis.

#include "tests/support/support.hpp"
// GoogleTest must come first.
#include <rapidcheck/gtest.h>

#include "analysis/job_diagnosis/explanation/explain.hpp"
#include "base/json.hpp"
#include "io/import/traces/flight_recorder.hpp"

namespace gpuward::traces::flight_test {
namespace {

using diagnosis::Diagnosis;
using testing::Contains;

Diagnosis diagnose(FlightRecords& records) {
  Strings notes;
  return why::explain({.analysis = diagnosis::analyse_snapshot(records.finish(notes))}, {}).diagnosis;
}

Diagnosis diagnose_pickles(const std::string& folder, const std::set<int>& left_out = {},
                           const std::set<int>& cut_short = {}) {
  FlightRecords records;
  for (const auto& name : must(os::list_directory(folder))) {
    const int rank = rank_in_name(name).value();
    if (cut_short.contains(rank)) records.add_unreadable(name);
    if (!cut_short.contains(rank) && !left_out.contains(rank))
      must(records.add(must(read_flight_file(must(read_pickle(read(folder + "/" + name))), name))));
  }
  records.add_unreadable("slurm-7");
  return diagnose(records);
}

// `dumps` is keyed by rank.
Diagnosis diagnose_json(const std::map<int, Json>& dumps) {
  const sim::TemporaryDirectory scratch;
  Json all;
  for (const auto& [rank, dump] : dumps) all[std::to_string(rank)] = dump;
  write(scratch.path() + "/all.json", all.dump());
  auto text = must(must(tabular::Input::open(scratch.path() + "/all.json")).read());
  FlightRecords records;
  must(records.add(must(read_flight_file(must(read_json(text)), "all.json"))));
  return diagnose(records);
}

// Returns "hang, 3 mismatch train.py:23".
std::string answer_of(const Diagnosis& diagnosis) {
  std::string text = diagnosis.kind;
  for (const auto& each : diagnosis.culprits)
    text += fmt::format(", {} {}{}{}", each.rank.value(), each.state, each.where.empty() ? "" : " ", each.where);
  return text;
}

TEST(FlightDumps, EveryPlantedFaultGivesItsRanks) {
  REQUIRE_DATA();
  const std::string table = read(shared_data("failures/planted/expected.tsv"));
  int folders = 0;
  for (const auto row : lines(*after(table, "\n"))) {
    const auto cells = split(row, '\t');
    for (const auto& [name, expected] : {std::pair("fr", cells.at(9)), std::pair("fr-after-timeout", cells.at(11))}) {
      if (expected == "-") continue;
      ++folders;
      const std::string folder = shared_data(fmt::format("failures/planted/{}/{}", cells[0], name));
      const Diagnosis diagnosis = diagnose_pickles(folder);
      Strings ranks;
      for (const auto& each : diagnosis.culprits)
        ranks.push_back(fmt::format("{}{}", each.rank.value(), each.state == "no-dump" ? "?" : ""));
      // One dump of four cannot tell the culprit from the victims that wrote none either.
      const bool is_undecidable = must(os::list_directory(folder)).size() == 1;
      EXPECT_EQ(join(ranks, ","), expected == "none" || is_undecidable ? "" : expected) << folder;
      EXPECT_EQ(diagnosis.kind == "healthy", cells[2] == "no") << folder;
      if (cells[3] == "mismatch") {
        EXPECT_EQ(diagnosis.culprits.at(0).where, cells[6]) << folder;
      }
    }
  }
  EXPECT_GE(folders, 19);
}

// PyTorch 2.13 wrote these with gloo and a buffer of 12 entries, and only their paths were changed. In each step, four
// ranks all-reduce in the groups {0, 1} and {2, 3} (line 24), in {0, 2} and {1, 3} (line 26), and all together (line
// 30). Rank 3 has the fault.
std::string fixture(const std::string& name) { return source("tests/fixtures/gloo-dumps/" + name); }

TEST(FlightDumps, VictimsInSubGroupsAreNotBlamed) {
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("stall"))), "hang, 3 never-launched train.py:30");
  const Diagnosis late = diagnose_pickles(fixture("stall-after-timeout"));
  EXPECT_EQ(answer_of(late), "hang, 3 never-launched train.py:30");
  EXPECT_THAT(late.chain,
              Contains("rank 0 waits for rank 2 in AllReduce #6 (process group 3, ranks 0 and 2) at train.py:26"));
}

TEST(FlightDumps, TheLastRankIsMissedThoughNoDumpGivesTheJobsSize) {
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("killed"))), "hang, 3 no-dump");
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("stall-after-timeout"), {3})), "hang, 3 no-dump");
}

TEST(FlightDumps, AVictimWithNoDumpIsNotBlamedWhenTheCulpritsDumpShowsTheFault) {
  for (const int victim : {1, 2})
    EXPECT_THAT(answer_of(diagnose_pickles(fixture("stall"), {victim})), Not(HasSubstr("no-dump"))) << victim;
}

TEST(FlightDumps, ARankThatBeganItsDumpWasAlive) {
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("stall"), {}, {3})), "hang");
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("stall"), {3}, {0})), "hang, 3 no-dump");
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("stall"), {0, 3})), "hang");
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("stall-after-timeout"), {0, 3})), "unknown");
}

TEST(FlightDumps, InAPairTheRankThatLeftItsRoutineIsBlamed) {
  const Diagnosis diagnosis = diagnose_pickles(fixture("barrier-after-timeout"));
  EXPECT_EQ(answer_of(diagnosis), "hang, 3 mismatch train.py:23");
  EXPECT_THAT(diagnosis.summary,
              HasSubstr("called barrier at train.py:23 where others called AllReduce at train.py:24"));
}

TEST(FlightDumps, GloosUnrecordedReceivesLeaveTwoRanksInDoubt) {
  const Diagnosis diagnosis = diagnose_pickles(fixture("recv-after-timeout"));
  EXPECT_EQ(answer_of(diagnosis), "hang");
  EXPECT_THAT(diagnosis.summary, HasSubstr("ranks 2 and 3, which may be held up in a send or a receive"));
}

TEST(FlightDumps, CollectivesWhoseSizesMayDifferAreNoMismatch) {
  EXPECT_EQ(answer_of(diagnose_pickles(fixture("healthy"))), "unknown");
}

Json call(const std::string& group, int local_id, int sequence, const std::string& title, const std::string& state,
          bool is_retired, int line = 1) {
  const Json frames = Json::array({{{"filename", "/env/lib/python3.12/site-packages/torch/x.py"}, {"line", 9}},
                                   {{"filename", "/p/lm/step.py"}, {"line", line}},
                                   {{"filename", "/p/train.py"}, {"line", 5}}});
  return {{"process_group", {group, ""}},
          {"pg_id", local_id},
          {"collective_seq_id", sequence},
          {"profiling_name", title},
          {"state", state},
          {"retired", is_retired},
          {"frames", frames}};
}

Json gloo(int sequence, int line, const std::string& name = "all_reduce") {
  return call("0", 0, sequence, "gloo:" + name, "scheduled", true, line);
}
Json nccl(int sequence, const std::string& state, bool is_retired, const std::string& name = "all_reduce") {
  return call("0", 0, sequence, "nccl:" + name, state, is_retired, sequence);
}

// A dump of a job of three ranks.
Json dump_of(const std::vector<Json>& entries, int enqueued = -1, int completed = -1) {
  return {{"entries", entries},
          {"pg_config", {{"0", {{"ranks", "[0, 1, 2]"}}}}},
          {"pg_status", {{"0", {{"last_enqueued_collective", enqueued}, {"last_completed_collective", completed}}}}}};
}

std::string two_and_one(const Json& two, const Json& one) {
  return answer_of(diagnose_json({{0, two}, {1, two}, {2, one}}));
}

TEST(FlightDumps, NcclCallsThatFailedOrWereAbortedStillWait) {
  const Json done = nccl(1, "completed", true);
  for (const Json& failed : {nccl(2, "scheduled", true), nccl(2, "completed", false)})
    EXPECT_EQ(two_and_one(dump_of({done, failed}), dump_of({done})), "hang, 2 never-launched lm/step.py:1");
  EXPECT_EQ(two_and_one(dump_of({done}), dump_of({nccl(1, "completed", false)})), "healthy");
}

TEST(FlightDumps, ACapturedCallIsNoHang) {
  const Json dump = dump_of({nccl(1, "scheduled", false), nccl(2, "completed", true)});
  EXPECT_EQ(two_and_one(dump, dump), "healthy");
}

TEST(FlightDumps, TwoOperationsWithNoFunctionOfTheirOwnDiffer) {
  EXPECT_EQ(
      two_and_one(dump_of({nccl(1, "started", false, "all_to_all")}), dump_of({nccl(1, "started", false, "gather")})),
      "hang, 2 mismatch lm/step.py:1");
}

TEST(FlightDumps, TheStatusStandsInForOverwrittenEntries) {
  EXPECT_EQ(two_and_one(dump_of({}, 7, 7), dump_of({nccl(7, "scheduled", false)}, 7, 6)),
            "hang, 2 left-behind lm/step.py:7");
  // Two ranks have queued so much that the call in which all three are stuck has left their buffers.
  EXPECT_EQ(two_and_one(dump_of({nccl(9, "scheduled", false)}, 9, 6), dump_of({nccl(7, "scheduled", false)}, 7, 6)),
            "hang");
}

TEST(FlightDumps, AGroupThatWasMadeAgainStartsAgain) {
  const Json old = nccl(50, "completed", true);
  const Json done = call("0", 1, 1, "nccl:all_reduce", "completed", true);
  const Json open = call("0", 1, 2, "nccl:all_reduce", "scheduled", false);
  EXPECT_EQ(two_and_one(dump_of({old, done, open}), dump_of({old, done})), "hang, 2 never-launched lm/step.py:1");
}

TEST(FlightDumps, DumpsFromDifferentStepsBlameNobody) {
  const Json early = dump_of({gloo(1, 10), gloo(2, 20)});
  EXPECT_EQ(two_and_one(dump_of({gloo(1, 10), gloo(2, 20), gloo(3, 10), gloo(4, 20), gloo(5, 10)}), early), "unknown");
  // The buckets of one backward pass all fail, and all have one line.
  EXPECT_EQ(two_and_one(dump_of({gloo(1, 10), gloo(2, 20), gloo(3, 10), gloo(4, 10), gloo(5, 10)}), early),
            "hang, 2 never-launched lm/step.py:20");
}

TEST(FlightDumps, AClosingBarrierIsNoHangEvenIfADumpIsLateOrMissing) {
  const Json closed = dump_of({gloo(1, 10), gloo(2, 30, "barrier")});
  Json unretired = closed;
  unretired["entries"][1]["retired"] = false;
  EXPECT_EQ(two_and_one(closed, unretired), "healthy");
  EXPECT_EQ(answer_of(diagnose_json({{0, closed}, {1, closed}})), "unknown");
  EXPECT_EQ(answer_of(diagnose_json({{0, unretired}, {1, unretired}})), "hang, 2 no-dump");
}

TEST(FlightDumps, ARankThatNeverMadeACallIsBlamed) {
  EXPECT_EQ(two_and_one(dump_of({gloo(1, 10, "barrier")}), dump_of({})), "hang, 2 never-launched");
}

TEST(FlightDumps, ReadsTheFormatsOfPyTorch22And23) {
  const auto entry = [](int local_id, int sequence, const char* state, const char* title = "nccl:all_reduce") {
    return Json{{"pg_id", local_id}, {"seq_id", sequence}, {"profiling_name", title}, {"state", state}};
  };
  const Json done = entry(0, 1, "completed");
  const Json waiting = Json::array({done, entry(0, 2, "scheduled")});
  EXPECT_EQ(two_and_one(waiting, Json::array({done})), "hang, 2 never-launched");
  // Rank 2 waits too, for ranks that its dump does not name.
  EXPECT_EQ(two_and_one(waiting, Json::array({done, entry(3, 1, "scheduled")})), "hang");
  EXPECT_EQ(two_and_one(waiting, Json::array({done, entry(0, 2, "scheduled", "nccl:recv")})), "hang");

  // In 2.3, the same group has a different id on each rank.
  const auto with_pair = [](const Json& entries, const char* id) {
    return Json{{"entries", entries}, {"pg_config", {{"0", {0, 1, 2}}, {id, {1, 2}}}}};
  };
  EXPECT_EQ(answer_of(diagnose_json({{0, {{"entries", waiting}}},
                                     {1, with_pair(Json::array({done, entry(2, 1, "scheduled")}), "2")},
                                     {2, with_pair(Json::array({done}), "1")}})),
            "hang, 2 never-launched");
}

// A gloo job of `width` x `depth` ranks. Each step has a collective in the rank's row, in its column, and of all.
struct GridJob {
  int width = 2;
  int depth = 2;
  int culprit = 0;
  int stop = 3;  // How many calls the culprit makes.

  int group_of(int rank, int index) const {
    return index % 3 == 0 ? 1 + rank / width : index % 3 == 1 ? 1 + depth + rank % width : 0;
  }

  // Returns how many calls each rank makes before it is stuck.
  std::vector<int> calls_made() const {
    std::vector<int> made(static_cast<size_t>(width) * depth, INT32_MAX);
    made[culprit] = stop;
    for (int index = stop; index < stop + 3; ++index) {
      std::set<int> blocked;
      for (int rank = 0; rank < std::ssize(made); ++rank) {
        if (made[rank] <= index) blocked.insert(group_of(rank, index));
      }
      for (int rank = 0; rank < std::ssize(made); ++rank) {
        if (made[rank] > index && blocked.contains(group_of(rank, index))) made[rank] = index + 1;
      }
    }
    return made;
  }

  std::map<int, Json> dumps(const std::function<bool()>& has_timed_out) const {
    std::map<int, Json> all;
    for (int rank = 0; const int made : calls_made()) {
      all[rank] = {{"pg_config", {{"", {{"ranks", "[]"}}}}}};
      for (int index = 0; index < made; ++index) {
        const bool is_retired = rank == culprit || index + 1 < made || has_timed_out();
        all[rank]["entries"].push_back(call(std::to_string(group_of(rank, index)), (index + 1) % 3, 1 + index / 3,
                                            "gloo:all_reduce", "scheduled", is_retired, index % 3));
      }
      ++rank;
    }
    return all;
  }
};

RC_GTEST_PROP(FlightDumps, OnlyTheRankThatStoppedIsBlamedWithOrWithoutItsDump, ()) {
  GridJob job{.width = *rc::gen::inRange(2, 4), .depth = *rc::gen::inRange(2, 4)};
  job.culprit = *rc::gen::resize(100, rc::gen::inRange(0, job.width * job.depth));
  job.stop = *rc::gen::resize(100, rc::gen::inRange(3, 6));
  auto dumps = job.dumps([] { return *rc::gen::arbitrary<bool>(); });
  RC_ASSERT(answer_of(diagnose_json(dumps)) ==
            fmt::format("hang, {} never-launched lm/step.py:{}", job.culprit, (job.stop - 1) % 3));
  dumps.erase(job.culprit);
  RC_ASSERT(answer_of(diagnose_json(dumps)) == fmt::format("hang, {} no-dump", job.culprit));
}

RC_GTEST_PROP(FlightDumps, AVictimIsNotBlamedForHavingNoDump, ()) {
  GridJob job{.width = *rc::gen::inRange(2, 4), .depth = *rc::gen::inRange(2, 4)};
  const auto any_rank = rc::gen::resize(100, rc::gen::inRange(0, job.width * job.depth));
  job.culprit = *any_rank;
  job.stop = *rc::gen::resize(100, rc::gen::inRange(3, 6));
  auto dumps = job.dumps([] { return *rc::gen::arbitrary<bool>(); });
  const int victim = *rc::gen::distinctFrom(any_rank, job.culprit);
  // Without the dump of its only partner, the culprit's last call may as well have failed.
  const int last = job.stop - 1;
  const bool is_pair = last % 3 != 2 && (last % 3 == 0 ? job.width : job.depth) == 2;
  RC_PRE(!is_pair || job.group_of(victim, last) != job.group_of(job.culprit, last));
  dumps.erase(victim);
  for (const auto& each : diagnose_json(dumps).culprits) RC_ASSERT(each.rank.value() == job.culprit);
}

TEST(FlightDumps, OfADeadlockOnlyTheRankThatLeftItsRoutineIsBlamed) {
  auto dumps = GridJob{.culprit = 3, .stop = 6}.dumps([] { return true; });
  dumps[3]["entries"].push_back(gloo(3, 77, "barrier"));
  EXPECT_EQ(answer_of(diagnose_json(dumps)), "hang, 3 deadlock lm/step.py:77");
}

RC_GTEST_PROP(FlightDumps, AnySnapshotBlamesOnlyItsOwnRanks, ()) {
  const auto below = [](int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); };
  diagnosis::Snapshot snapshot{.groups = {{"0", {0, 1, 2, 3}}, {"1", {1, 2}}, {"2", {3, diagnosis::kUnknownRank}}}};
  for (int rank = 0; rank < 4; ++rank) {
    if (below(5) == 0) continue;
    auto& calls = snapshot.ranks.emplace_back(diagnosis::RecordedRank{.rank = rank}).calls;
    for (int count = below(5); count > 0; --count) {
      calls.push_back({.group = std::to_string(below(4)),
                       .sequence = static_cast<uint64_t>(below(3)),
                       .shape = {.function = static_cast<Function>(below(8)), .peer = below(3)},
                       .state = static_cast<diagnosis::CallState>(below(4)),
                       .where = std::to_string(below(2))});
    }
  }
  const Diagnosis diagnosis = why::explain({.analysis = diagnosis::analyse_snapshot(snapshot)}, {}).diagnosis;
  for (const auto& culprit : diagnosis.culprits) {
    const bool has_dump = std::ranges::count(snapshot.ranks, culprit.rank.value(), &diagnosis::RecordedRank::rank) > 0;
    RC_ASSERT(has_dump == (culprit.state != "no-dump"));
  }
}

}  // namespace
}  // namespace gpuward::traces::flight_test
