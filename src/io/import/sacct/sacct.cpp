#include "io/import/sacct/sacct.hpp"

#include "base/time.hpp"
#include "io/import/sacct/sacct_json.hpp"
#include "io/import/sacct/sacct_values.hpp"
#include "io/import/sacct/spans_seen.hpp"

namespace gpuward::fleet {
namespace {

using Cells = std::span<const std::string_view>;
using ColumnIndex = std::optional<size_t>;

constexpr size_t kMaxBadRowsShown = 10;
constexpr int64_t kMaxJobSeconds = int64_t{10} * 366 * 86400;
// This allows for a daylight-saving change, and for seconds that a spreadsheet dropped.
constexpr int64_t kClockSlack = 3600 + 120;

struct JobColumns {
  ColumnIndex id, cluster, account, user, partition, state, submit, start, end, seconds, elapsed, suspended, tres;
  ColumnIndex free_text;  // The free-text column that absorbs extra cells, as it may contain the separator.
  size_t count = 0;
};

JobColumns job_columns(const tabular::Header& header) {
  JobColumns at{.id = header.find({"JobIDRaw", "JobID"}),
                .cluster = header.find({"Cluster"}),
                .account = header.find({"Account"}),
                .user = header.find({"User"}),
                .partition = header.find({"Partition"}),
                .state = header.find({"State"}),
                .submit = header.find({"Submit"}),
                .start = header.find({"Start"}),
                .end = header.find({"End"}),
                .seconds = header.find({"ElapsedRaw"}),
                .elapsed = header.find({"Elapsed"}),
                .suspended = header.find({"Suspended"}),
                .tres = header.find({"AllocTRES"}),
                .count = header.size()};
  std::vector<size_t> texts;
  for (const auto* name :
       {"JobName", "Comment", "AdminComment", "SystemComment", "WorkDir", "SubmitLine", "Constraints"}) {
    if (const auto column = header.find({name})) texts.push_back(*column);
  }
  if (texts.empty()) return at;
  const auto [first, last] = std::ranges::minmax(texts);
  const std::array used{at.id,    at.cluster, at.account, at.user,    at.partition, at.state, at.submit,
                        at.start, at.end,     at.seconds, at.elapsed, at.suspended, at.tres};
  if (std::ranges::none_of(used,
                           [&, from = first, to = last](ColumnIndex column) { return column > from && column < to; }))
    at.free_text = first;
  return at;
}

bool says_no_time(std::string_view cell) { return cell.empty() || cell == "Unknown" || cell == "None"; }

// A count of rows, and where the first was.
struct RowCount {
  size_t count = 0;
  std::string first;

  void add(const std::string& source, size_t line) {
    if (count++ == 0) first = fmt::format("{}:{}", source, line);
  }
  void add_note(View& view, std::string_view what) const {
    if (count > 0) view.notes.push_back(fmt::format("{} (the first at {}) {}", counted(count, "row"), first, what));
  }
};

}  // namespace

struct SacctReader::State {
  Options options;
  TakeAllocation take;
  std::string source{};
  JobColumns at{};
  TimeReader times{std::nullopt};
  std::vector<std::pair<Strings, size_t>> undated{};  // Rows deferred until the date order is known.
  SpansSeen seen{};
  slurm::Tres tres{};
  bool expects_node = false;
  bool may_be_cut = false;
  bool lacks_accounts = false;
  std::string last_id{};
  int64_t last_start = 0, last_end = 0;
  size_t rows = 0, jobs = 0, gpu_jobs = 0, running = 0, bad = 0;
  RowCount repeats{}, ownerless{}, sharded{};
  Strings bad_rows{};

  std::string_view cell(Cells cells, ColumnIndex column) const {
    return !column ? "" : cells[*column + (*column > at.free_text ? cells.size() - at.count : 0)];
  }

  Result<TimeReader::Time> time_in(Cells cells, ColumnIndex column, const char* name) {
    if (const auto time = times.read(cell(cells, column));
        time && time->moment > 0 && time->moment < UINT32_MAX - kMaxJobSeconds)
      return *time;
    return failure("{} is \"{}\", which is not a time", name, printable(cell(cells, column), 40));
  }

  // Slurm has already taken suspended time off its own figures.
  Result<int64_t> seconds_run(Cells cells) {
    std::optional<int64_t> seconds;
    if (at.seconds || at.elapsed) {
      seconds = at.seconds ? tabular::whole_number_in(cell(cells, at.seconds)) : duration_in(cell(cells, at.elapsed));
      if (seconds && *seconds <= kMaxJobSeconds) return *seconds;
      // Some exports leave a zero out.
      if (cell(cells, at.seconds ? at.seconds : at.elapsed).empty() && cell(cells, at.tres).empty() && at.start &&
          at.end && cell(cells, at.start) == cell(cells, at.end))
        return 0;
      return failure("{} is \"{}\", which is not a valid duration", at.seconds ? "ElapsedRaw" : "Elapsed",
                     printable(cell(cells, at.seconds ? at.seconds : at.elapsed), 40));
    }
    if (says_no_time(cell(cells, at.start))) return 0;
    if (says_no_time(cell(cells, at.end))) return failure("the job has no End, and there is no column ElapsedRaw");
    const auto start = time_in(cells, at.start, "Start"), end = time_in(cells, at.end, "End");
    if (!start || !end) return failure(start ? end : start);
    if (start->is_guess || end->is_guess) return failure("its dates could be read two ways; give --date-order");
    const auto paused = at.suspended ? duration_in(cell(cells, at.suspended)) : 0;
    if (paused) seconds = end->moment - start->moment - *paused;
    if (seconds >= 0 && seconds <= kMaxJobSeconds) return *seconds;
    return failure("Start, End and Suspended do not give a valid duration");
  }

  // A spreadsheet turns step 123.0 into 123, which only its empty user and partition reveal. pandas turns job 123 into
  // 123.0.
  bool is_step(Cells cells, size_t line) {
    const auto id = tabular::without_point(cell(cells, at.id));
    if (id != cell(cells, at.id) && id == last_id) return true;
    const size_t mark = id.rfind(contains(id, ".") ? '.' : ',');
    const bool may_be_grouped = mark != id.npos && id.size() - mark == 4 && tabular::whole_number_in(id);
    if (mark != id.npos && !may_be_grouped && !id.ends_with(']')) return true;
    if (!at.user && !at.partition) return may_be_grouped;
    if (!cell(cells, at.user).empty() || !cell(cells, at.partition).empty()) return false;
    if (mark == id.npos && id != last_id) ownerless.add(source, line);
    return true;
  }

  // Only a cell that the bill needs counts.
  std::optional<std::string_view> cut_cell(Cells cells) const {
    const std::string by = lower(options.by);
    for (const ColumnIndex column : {at.id, at.tres,
                                     by == "user"        ? at.user
                                     : by == "partition" ? at.partition
                                                         : at.account}) {
      if (cell(cells, column).ends_with('+')) return cell(cells, column);
    }
    return std::nullopt;
  }

  Result<> read(Cells cells, size_t line) {
    if (cells.size() < at.count || (cells.size() > at.count && !at.free_text))
      return failure("it has {} where the header has {}", counted(cells.size(), "field"), at.count);
    const auto id = cell(cells, at.id);
    if (id.empty() || !is_digit(id[0]) || contains(id, "E+"))
      return failure("\"{}\" is not a job's id", printable(id, 40));
    if (is_step(cells, line)) return {};
    if (const auto cut = may_be_cut ? cut_cell(cells) : std::nullopt)
      return failure("sacct has cut \"{}\" to fit its column; run it with -P, or widen the column, as -o AllocTRES%200",
                     printable(*cut, 40));
    const auto seconds = seconds_run(cells);
    if (!seconds) return failure(seconds);
    if (auto known = slurm::read_tres(cell(cells, at.tres), tres); !known) return known;
    if (*seconds > 0 && !tres.has_node && (expects_node || cell(cells, at.tres).empty()))
      return failure("the job ran, but its AllocTRES is empty or cut short");
    expects_node = expects_node || tres.has_node;
    if (tres.gpus.empty() || *seconds == 0) {
      if (tres.has_shards && *seconds > 0) sharded.add(source, line);
      last_id = id;
      last_end = 0;
      ++jobs;
      gpu_jobs += !tres.gpus.empty();
      return {};
    }
    return read_gpu_job(cells, line, *seconds);
  }

  uint64_t run_of(Cells cells) const {
    const std::hash<std::string_view> hash;
    return hash(cell(cells, at.id)) + 0x9e3779b97f4a7c15 * hash(cell(cells, at.submit ? at.submit : at.start)) +
           (at.cluster ? 31 * hash(cell(cells, at.cluster)) : 0);
  }

  Result<> read_gpu_job(Cells cells, size_t line, int64_t seconds) {
    const uint64_t run = run_of(cells);
    seen.expect(run);
    const auto start = at.start ? time_in(cells, at.start, "Start") : TimeReader::Time{1, true};
    if (!start) return failure(start);
    const auto id = cell(cells, at.id);
    if (start->is_guess && !options.period.is_everything()) {
      last_id = id;
      undated.emplace_back(Strings(cells.begin(), cells.end()), line);
      return {};
    }
    const bool has_end = !says_no_time(cell(cells, at.end));
    if (has_end) {
      const auto end = time_in(cells, at.end, "End");
      if (!end) return failure(end);
      if (!start->is_guess && !end->is_guess && start->moment + seconds > end->moment + kClockSlack)
        return failure("the elapsed time is longer than the time from Start to End");
    }
    const int64_t from = start->moment, to = from + seconds;
    if (!at.user && !at.partition && id == last_id && from >= last_start && to <= last_end + 60) return {};
    last_id = id;
    last_start = from;
    last_end = to;

    const auto before = seen.widen(run, {static_cast<uint32_t>(from), static_cast<uint32_t>(to)});
    if (before.end == 0) {
      ++jobs;
      ++gpu_jobs;
      running += at.end && !has_end;
      emit(cells, from, to, true);
      return {};
    }
    if (from < before.end && to > before.start) repeats.add(source, line);
    emit(cells, from, std::min<int64_t>(to, before.start), false);
    emit(cells, std::max<int64_t>(from, before.end), to, false);
    return {};
  }

  void emit(Cells cells, int64_t from, int64_t to, bool is_new_job) const {
    if (options.period.overlap(from, to) == 0) return;
    for (const auto& [type, count] : tres.gpus) {
      take({.job = cell(cells, at.id),
            .account = cell(cells, at.account),
            .user = cell(cells, at.user),
            .partition = cell(cells, at.partition),
            .state = cell(cells, at.state),
            .type = type,
            .parts = count * parts_of(type),
            .start = from,
            .end = to,
            .is_new_job = std::exchange(is_new_job, false)});
    }
  }

  void add(Cells cells, size_t line) {
    const auto result = read(cells, line);
    if (!result && ++bad <= kMaxBadRowsShown)
      bad_rows.push_back(fmt::format("{}:{}: {}", source, line, result.error()));
  }

  Result<> read_undated() {
    if (!undated.empty() && !times.knows_order())
      return failure("{}:{}: its dates could have the day or the month first; give --date-order dmy or mdy", source,
                     undated[0].second);
    for (const auto& [cells, line] : std::exchange(undated, {}))
      add(std::vector<std::string_view>(cells.begin(), cells.end()), line);
    return {};
  }
};

SacctReader::SacctReader(Options options, TakeAllocation take)
    : state_(new State{std::move(options), std::move(take)}) {}
SacctReader::~SacctReader() = default;

Result<> SacctReader::begin(const std::string& source, const tabular::Header& header) {
  State& s = *state_;
  s.source = source;
  s.at = job_columns(header);
  s.expects_node = s.may_be_cut = false;
  s.times = TimeReader(s.options.date_order.empty() ? std::nullopt : std::optional(s.options.date_order == "dmy"));
  Strings lacking;
  if (!s.at.id) lacking.emplace_back("JobID");
  if (!s.at.tres) lacking.emplace_back("AllocTRES");
  if (!s.at.seconds && !s.at.elapsed && !(s.at.start && s.at.end)) lacking.emplace_back("ElapsedRaw");
  if (!s.at.start && !s.options.period.is_everything()) lacking.emplace_back("Start");
  const bool is_by_account = lower(s.options.by) == "account";
  s.lacks_accounts = s.lacks_accounts || (is_by_account && !s.at.account);
  if (!is_by_account && !header.find({s.options.by})) lacking.push_back(s.options.by);
  if (lacking.empty()) return {};
  return failure(
      "{} has no column {}; make it with `sacct -a -D -P -o "
      "Cluster,JobIDRaw,Account,User,Partition,State,Submit,Start,End,ElapsedRaw,AllocTRES`",
      source, join(lacking, " or "));
}

void SacctReader::add(std::span<const std::string_view> cells, size_t line) {
  ++state_->rows;
  state_->add(cells, line);
}

Result<> SacctReader::read_file(const std::string& path) {
  auto source = os::TextSource::open(path);
  if (!source) return failure(source);
  tabular::Buffer text(std::move(*source));
  text.refill();
  if (trim(text.unread()).starts_with('{')) {
    return begin(path, tabular::Header(kSacctJsonColumns))
        .and_then([&] { return read_sacct_json(text, std::bind_front(&SacctReader::add, this)); })
        .map_error([&](const Error& why) -> Error { return fmt::format("{}: {}", path, why); });
  }
  auto table = tabular::SavedTable::open(os::LineReader(std::bind_front(&tabular::Buffer::read, &text)), path,
                                         {"JobID", "JobIDRaw"});
  if (!table)
    return failure("{}{}", table.error(), failed_with(table, ErrorCode::NoHeader) ? "; run sacct with -P" : "");
  if (auto begun = begin(path, table->header()); !begun) return begun;
  state_->may_be_cut = table->has_fixed_widths();
  while (const auto cells = table->next()) add(*cells, table->line());
  return table->status().and_then([&] { return state_->read_undated(); });
}

Result<> SacctReader::finish() {
  const State& s = *state_;
  if (s.bad == 0 || s.options.skips_bad_rows) return {};
  return failure("{} cannot be read, so no figure is given; fix them or pass --skip-bad-rows: {}",
                 counted(s.bad, "row"), join(s.bad_rows, "; "));
}

bool SacctReader::has_seen_gpus() const { return state_->gpu_jobs > 0; }

void SacctReader::describe(View& view) const {
  const State& s = *state_;
  view.figure({"rows_read", "Rows read", Kind::Exact}, s.rows);
  view.figure({"jobs_read", "Jobs read", Kind::Exact}, s.jobs);
  view.figure({"gpu_jobs_read", "Jobs with GPUs", Kind::Exact}, s.gpu_jobs);
  view.figure({"running_jobs", "Running", Kind::Exact}, s.running);
  view.figure({"bad_rows", "Bad rows", Kind::Exact}, s.bad);
  if (s.bad > 0) view.headline = fmt::format("INCOMPLETE, without {}: {}", counted(s.bad, "bad row"), view.headline);
  for (const auto& row : s.bad_rows) view.notes.push_back("Left out: " + row);
  if (s.running > 0)
    view.notes.push_back(counted(s.running, "job") + " had not ended, and count as far as they had run.");
  if (s.lacks_accounts) view.notes.emplace_back("A table has no Account column, so its jobs are under (none).");
  s.repeats.add_note(view, "repeated a job's time, which counts once.");
  s.ownerless.add_note(view, "had no user and no partition, and so counted as steps.");
  s.sharded.add_note(view, "held only shards or MPS shares, which are not billed.");
  if (s.times.lost_seconds() && !s.options.period.is_everything())
    view.notes.emplace_back(
        "The timestamps have no seconds, so a job may cross the period's boundary up to a minute early.");
}

}  // namespace gpuward::fleet
