#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <filesystem>
#include <thread>

#include "io/hub_db/embedded_series.hpp"
#include "io/hub_db/jobs.hpp"
#include "io/spool/spool.hpp"
#include "protocol/series_codec.hpp"
#include "services/job_tracking/cases.hpp"
#include "tests/support/support.hpp"

namespace gpuward::store {
namespace {

using Kind = protocol::Record::Kind;
using Lane = Spool::Lane;
using Points = std::map<std::pair<std::string, int64_t>, double>;

template <class Work>
std::string error_of(Work work) {
  try {
    work();
  } catch (const DatabaseError& error) {
    return error.what();
  }
  return "no error";
}

void add_points(const series::Block& block, Points& points) {
  for (const auto& column : block.columns) {
    for (size_t i = 0; i < block.times_ms.size(); ++i) {
      if (std::isnan(column.values[i])) continue;
      const std::string name =
          block.families[column.family].name + std::string(series::label_of(block.parts[column.part], "gpu"));
      if (!points.emplace(std::pair(name, block.times_ms[i]), column.values[i]).second)
        throw std::runtime_error("a sample came twice");
    }
  }
}

Points points_of(const series::Block& block) {
  Points points;
  add_points(block, points);
  return points;
}

// Series come and go, and values run from tiny to huge.
series::Block random_block(int64_t& time_ms) {
  series::BlockBuilder builder;
  for (int tick = *rc::gen::inRange(1, 12); tick > 0; --tick) {
    SampleSet set;
    for (const std::string gpu : {"", "0", "1"}) {
      const auto part = set.part({{"gpu", gpu}});
      if (*rc::gen::inRange(0, 4) != 3) set.add(Metric::Utilization, part, *rc::gen::inRange(0, 101) / 100.0);
      set.add(Metric::Energy, part, static_cast<double>(*rc::gen::arbitrary<int64_t>()) / 4096);
      set.add(Metric::PowerLimit, part, 700);
    }
    builder.add(time_ms += *rc::gen::resize(100, rc::gen::inRange(1, 60'000)), set);
  }
  return builder.take();
}

Points read_all(Database& database, int64_t from_ms, int64_t to_ms) {
  Points points;
  const SeriesQuery query{"n1", from_ms, to_ms, {Metric::Utilization, Metric::Energy, Metric::PowerLimit}};
  must(EmbeddedSeries(database).read({&query, 1},
                                     [&](size_t, const series::Block& block) { add_points(block, points); }));
  return points;
}

RC_GTEST_PROP(Codec, KeepsEveryValueAndEveryGap, ()) {
  int64_t time_ms = 1'700'000'000'000;
  const auto block = random_block(time_ms);
  RC_ASSERT(points_of(must(series::decode(series::encode(block)))) == points_of(block));
}

RC_GTEST_PROP(Codec, RefusesDamageOrGivesAWholeBlock, ()) {
  int64_t time_ms = 0;
  std::string plain = must(series::decompress(series::encode(random_block(time_ms)), 1 << 20));
  for (int flips = 0; flips < 30; ++flips) {
    std::string damaged = plain;
    damaged[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, plain.size()))] =
        *rc::gen::resize(100, rc::gen::arbitrary<char>());
    const auto block = series::decode(series::compress(damaged));
    for (const auto& column : block.value_or(series::Block{}).columns)
      RC_ASSERT(column.values.size() == block->times_ms.size() && column.part < block->parts.size() &&
                column.family < block->families.size());
  }
  RC_ASSERT(!series::decode(plain));
}

TEST(Codec, RoundsToTheCataloguesPrecision) {
  series::BlockBuilder builder;
  SampleSet set;
  set.add(Metric::Utilization, set.part({}), 0.5749);
  set.add(Metric::MemoryUsed, set.part({}), 2.6 * kMiB);
  builder.add(5, set);
  EXPECT_EQ(points_of(builder.take()),
            (Points{{{"gpuward_gpu_utilization_ratio", 5}, 0.57}, {{"gpuward_gpu_memory_used_bytes", 5}, 3 * kMiB}}));
}

RC_GTEST_PROP(Embedded, ReadsTheSameBeforeAndAfterCompaction, ()) {
  const sim::TemporaryDirectory directory("/dev/shm");
  Database database(directory.path() + "/hub.db");
  int64_t time_ms = 0;
  Points sent;
  for (int blocks = *rc::gen::inRange(1, 8); blocks > 0; --blocks) {
    const auto block = random_block(time_ms);
    add_points(block, sent);
    database.write([&](Sqlite& sql) { must(add_piece(sql, "n1", series::encode(block), 0)); });
    if (*rc::gen::arbitrary<bool>()) compact(database, 0);
  }
  const int64_t from_ms = *rc::gen::inRange<int64_t>(0, time_ms);
  std::erase_if(sent, [&](const auto& point) { return point.first.second < from_ms || point.first.second >= time_ms; });
  RC_ASSERT(read_all(database, from_ms, time_ms - 1) == sent);
  compact(database, kHour);
  RC_ASSERT(*database.read([](Sqlite& sql) { return sql.number("SELECT count(*) FROM pieces"); }) == 0);
  RC_ASSERT(read_all(database, from_ms, time_ms - 1) == sent);
}

TEST(Embedded, KeepsOldSamplesOnlyWhileAJobNeedsThem) {
  const sim::TemporaryDirectory directory;
  Database database(directory.path() + "/hub.db");
  database.write([&](Sqlite& sql) {
    sql.run("INSERT INTO nodes VALUES ('n1', 0, '')");
    for (const int64_t hour : {1, 2, 3}) {
      series::BlockBuilder builder;
      builder.add(hour * 3'600'000, {{{}}, {{Metric::Energy, 0, 1}}});
      must(add_piece(sql, "n1", series::encode(builder.take()), 0));
    }
    put_slurm_job(sql, {.id = "1", .submit = Instant{1}, .start = {1.5 * kHour}, .nodes = {"n1"}});
  });
  compact(database, kDay);
  expire_samples(database, 2.5 * kHour);
  EXPECT_EQ(read_all(database, 0, 86'400'000).size(), 2);
  database.write([](Sqlite& sql) { put_card(sql, 1, 0, "{}"); });
  expire_samples(database, 2.5 * kHour);
  EXPECT_EQ(read_all(database, 0, 86'400'000).size(), 1);
}

TEST(Migration, AppliesEachMigrationOnceAtomicallyAndLeavesUnknownDatabasesAlone) {
  const sim::TemporaryDirectory directory;
  const std::string path = directory.path() + "/a.db";
  const char* const steps[] = {"CREATE TABLE t (a); INSERT INTO t VALUES (7)",
                               "ALTER TABLE t ADD b; UPDATE t SET b = a + 1, a = a * 2",
                               "UPDATE t SET a = 0; this is a mistake"};
  const auto open = [&](size_t version, int32_t id = 5) {
    return error_of([&] { Sqlite(path).migrate(id, std::span(steps).first(version)); });
  };
  const auto row = [&] { return Sqlite(path).text("SELECT a || ' ' || b FROM t"); };
  for (const size_t version : {1, 2, 2}) EXPECT_EQ(open(version), "no error");
  EXPECT_EQ(row(), "14 8");
  EXPECT_THAT(open(3), HasSubstr("syntax error"));
  EXPECT_THAT(open(1), HasSubstr("format version 2, from a newer gpuward"));
  EXPECT_THAT(open(2, 6), HasSubstr("some other program's"));
  EXPECT_EQ(row(), "14 8");
  write(path, std::string(5000, 'x'));
  EXPECT_THAT(open(1), HasSubstr("not a database"));
  EXPECT_EQ(read(path), std::string(5000, 'x'));
}

TEST(Database, AFailedWriteDoesNotAffectOthersInItsCommit) {
  const sim::TemporaryDirectory directory;
  Database database(directory.path() + "/hub.db");
  std::atomic<int> refused = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 40; ++i) {
    threads.emplace_back([&, i] {
      refused += error_of([&] {
                   database.write([&](Sqlite& sql) {
                     put_setting(sql, std::to_string(i), "");
                     if (i % 2 == 1) sql.run("INSERT INTO settings VALUES ('x', NULL)");
                   });
                 }) != "no error";
    });
  }
  threads.clear();
  EXPECT_EQ(refused, 20);
  EXPECT_EQ(
      database.read([](Sqlite& sql) { return sql.text("SELECT count(*) || ' ' || sum(name % 2) FROM settings"); }),
      "20 0");
}

TEST(Database, ReclaimsTheSpaceOfDeletedRows) {
  const sim::TemporaryDirectory directory;
  Database database(directory.path() + "/hub.db");
  database.write([](Sqlite& sql) { sql.run("INSERT INTO chunks VALUES ('n1', 0, 0, zeroblob(40000000))"); });
  database.write([](Sqlite& sql) { sql.run("DELETE FROM chunks"); });
  database.shrink();
  database.close();
  EXPECT_LT(std::filesystem::file_size(directory.path() + "/hub.db"), 10'000'000);
}

TEST(Spool, DropsTheOldestSamplesBeforeAnyEventCountsThemAndStaysBounded) {
  const sim::TemporaryDirectory directory;
  const std::string path = directory.path() + "/spool.db";
  constexpr size_t kLimit = 200'000;
  const auto add = [](Spool& spool, Kind kind, int number) {
    spool.add(std::array{Spool::Entry{kind, fmt::format("{:<5000}", number), kind == Kind::Samples ? 10 : 0}});
  };
  {
    Spool spool(path, kLimit);
    for (int i = 0; i < 200; ++i) add(spool, i % 20 == 0 ? Kind::Report : Kind::Samples, i);
  }
  EXPECT_LE(std::filesystem::file_size(path), kLimit);
  Spool spool(path, kLimit);
  const auto samples = spool.oldest(Lane::Samples, SIZE_MAX);
  EXPECT_EQ(spool.oldest(Lane::Events, SIZE_MAX).size(), 10);
  EXPECT_EQ(trim(samples.back().payload), "199");
  EXPECT_GT(to_number<int>(samples.front().payload), 160);
  EXPECT_EQ(spool.dropped().samples, 10 * (190 - std::ssize(samples)));
  EXPECT_EQ(spool.dropped().events, 0);

  for (int i = 0; i < 50; ++i) add(spool, Kind::Action, i);
  spool.add(std::array{Spool::Entry{Kind::Samples, std::string(50'000, 'x'), 10}});
  const auto events = spool.oldest(Lane::Events, SIZE_MAX);
  EXPECT_THAT(spool.oldest(Lane::Samples, SIZE_MAX), IsEmpty());
  EXPECT_EQ(spool.dropped().samples, 1910);
  EXPECT_EQ(spool.dropped().events, 60 - std::ssize(events));
  EXPECT_NE(events.back().stream, samples.back().stream);
}

TEST(Jobs, AShrunkJobIsOneRunAndARequeuedOneTwo) {
  const sim::TemporaryDirectory directory;
  Database(directory.path() + "/hub.db").write([](Sqlite& sql) {
    put_slurm_job(sql, {.id = "1", .submit = Instant{10}, .start = {20}, .nodes = {"a", "b"}});
    put_slurm_job(sql, {.id = "1", .submit = Instant{80}, .start = {80}, .end = Instant{90}, .nodes = {"a"}});
    put_slurm_job(sql, {.id = "1", .submit = Instant{91}, .start = {91}, .nodes = {"c"}});
    Strings runs;
    for (const auto& run : runs_of_job(sql, "1"))
      runs.push_back(
          fmt::format("{} {} {}", run.record().attempt, run.record().start.seconds, join(run.record().nodes, ",")));
    EXPECT_THAT(runs, ElementsAre("0 20 a,b", "1 91 c"));
  });
}

TEST(Jobs, ANodeCannotReassignAnotherNodesJobOrRepeatItsLog) {
  const sim::TemporaryDirectory directory;
  Database(directory.path() + "/hub.db").write([](Sqlite& sql) {
    put_node_jobs(sql, "a", {{.id = "1", .user = "alice"}}, 5);
    put_node_jobs(sql, "b", {{.id = "1", .user = "mallory"}, {.id = "1", .uid = 4242}}, 5);
    EXPECT_FALSE((Owner{"mallory", 4242}).owns(runs_of_job(sql, "1").at(0).record()));
    for (int i = 0; i < 2; ++i) must(add_action(sql, "a", R"({"version":1,"action":"drain"})"));
    EXPECT_EQ(list_actions(sql, "a", {}).items.size(), 1);
  });
}

TEST(Findings, CloseOnlyWhenConclusiveAndAreNewOnlyWhenTheyRestart) {
  const sim::TemporaryDirectory directory;
  Database database(directory.path() + "/hub.db");
  const auto after = [&](std::optional<double> since, double time, const Strings& unsettled = {}) {
    Finding hot = finding(Rule::Thermal, "x", "hot");
    hot.check = "gpu";
    hot.first_seen = since;
    database.write([&](Sqlite& sql) { sync_findings(sql, "n1", since ? Findings{hot} : Findings{}, time, unsettled); });
    Strings spans;
    for (const auto& each : database.read([](Sqlite& sql) { return list_findings(sql, {true, true}, {}); }).items)
      spans.push_back(fmt::format("{}-{}", *each.first_seen, each.closed_at ? fmt::format("{}", *each.closed_at) : ""));
    return join(spans, " ");
  };
  EXPECT_EQ(after(10, 20), "10-");
  EXPECT_EQ(after({}, 30, {"gpu"}), "10-");
  EXPECT_EQ(after({}, 40), "10-40");
  EXPECT_EQ(after(10, 50), "10-");
  EXPECT_EQ(after({}, 60), "10-60");
  EXPECT_EQ(after(70, 70), "70- 10-60");
}

TEST(Findings, OnACardHoldNothingOfAnotherJob) {
  const sim::TemporaryDirectory directory;
  Database database(directory.path() + "/hub.db");
  Finding xid = finding(Rule::Xid, "x", "Xid 48").with("code", 48).with("processes", Strings{"secret"});
  xid.node = "n1";
  xid.jobs = {{"", "1"}, {"", "2"}};
  database.write([&](Sqlite& sql) { sync_findings(sql, "n1", {xid}, 100); });
  const auto events = [&](const JobRecord& job) {
    return database.read([&](Sqlite& sql) { return hub::events_of(sql, job, 200); });
  };
  const Findings seen = events({.id = "1", .nodes = {"n1"}});
  ASSERT_EQ(seen.size(), 1);
  EXPECT_EQ(seen[0].jobs, (std::vector<JobId>{{"", "1"}}));
  EXPECT_EQ(seen[0].evidence.size(), 1);
  EXPECT_THAT(events({.id = "1", .nodes = {"n2"}}), IsEmpty());
  EXPECT_THAT(events({.id = "1", .start = {150}, .nodes = {"n1"}}), IsEmpty());
}

}  // namespace
}  // namespace gpuward::store
