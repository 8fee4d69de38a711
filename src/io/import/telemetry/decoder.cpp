#include "io/import/telemetry/decoder.hpp"

#include <algorithm>

#include "io/import/telemetry/gpu_columns.hpp"
#include "io/import/telemetry/reading_column.hpp"
#include "io/import/telemetry/wide_table.hpp"

namespace gpuward::importer {
namespace {

using report::Clock;

constexpr size_t kMaxLayouts = 256;

// In the order of Skip.
constexpr std::string_view kReasons[] = {"above the header",
                                         "of other text",
                                         "with more or fewer cells than the header",
                                         "with no readable time",
                                         "with an implausible time",
                                         "with no readable GPU or host",
                                         "about a compute instance or another entity that is not a GPU",
                                         "with no reading"};

std::string example(const Occurrences& found) {
  return fmt::format("{}line {}: \"{}\"", found.count > 1 ? "the first is " : "", found.line, found.text);
}

std::string skipped_note(Skip why, const Occurrences& lines) {
  if (why == Skip::CutShort)
    return fmt::format("The JSON breaks off at line {}; the whole rows before that were used.", lines.line);
  return fmt::format("Skipped {} {}; {}.",
                     counted(static_cast<size_t>(lines.count), why <= Skip::Ragged ? "line" : "row"),
                     kReasons[static_cast<size_t>(why)], example(lines));
}

Strings column_notes(std::span<const ReadingColumn* const> columns) {
  Strings notes, assumed;
  for (const ReadingColumn* column : columns) {
    const std::string heading = printable(column->heading(), 60);
    if (const tabular::Unit* unit = column->assumed_unit(); unit && !unit->name.empty())
      assumed.push_back(fmt::format("{} as {}", heading, unit->name));
    for (const auto& [found, kind] : {std::pair(&column->unreadable(), "unreadable value"),
                                      std::pair(&column->out_of_range(), "out-of-range value")}) {
      if (found->count == 0) continue;
      notes.push_back(fmt::format("Took {} of {} as missing; {}.", counted(static_cast<size_t>(found->count), kind),
                                  heading, example(*found)));
    }
  }
  if (!assumed.empty())
    notes.push_back(fmt::format("Units were guessed from the values: read {}. --map sets a unit.", some_of(assumed)));
  return notes;
}

// Turns the cells of one file into samples.
class Decoder final : public TableSink {
 public:
  Decoder(const Options& options, const Conventions& conventions, const SampleTaker& take, int64_t max_rows)
      : options_(options),
        used_(conventions),
        max_rows_(max_rows),
        times_(conventions.time),
        pipeline_(take, gpus_.gpus) {}

  void header(const Strings& headings, char delimiter) override;
  std::optional<Skip> row(std::span<const std::string_view> cells, size_t line) override;
  void skip(Skip why, size_t line, std::string_view text) override {
    skipped_[static_cast<size_t>(why)].add(line, trim(text));
  }
  bool wants_more() const override {
    return !pipeline_.was_stopped() && rows_ < max_rows_ && gpus_.gpus.size() <= kMaxGpus;
  }

  Survey finish(std::string file);

 private:
  struct Table {
    Layout layout;
    std::vector<std::pair<size_t, ReadingColumn*>> readings;
  };

  ReadingColumn* column_for(const std::string& heading, const Meaning& meaning);
  ReadingColumn* metric_named(std::string_view name);
  void note_mappings(std::string_view heading, size_t position);
  void ignore(std::string_view heading);
  void read_values(std::span<const std::string_view> cells, size_t line, Sample& sample);
  Conventions inferred(Strings& ambiguities) const;
  std::string why_unusable(const Survey& survey) const;
  Strings notes(const Survey& survey) const;
  const Occurrences& skipped(Skip why) const { return skipped_[static_cast<size_t>(why)]; }

  const Options& options_;
  const Conventions& used_;
  const int64_t max_rows_;

  char delimiter_ = 0;
  std::map<Strings, Table> tables_;
  const Table* table_ = nullptr;
  std::map<std::pair<size_t, std::string>, ReadingColumn> columns_;  // By slot and heading.
  std::map<std::string, ReadingColumn*, std::less<>> metrics_;
  TimeColumn times_;
  GpuColumns gpus_;
  SamplePipeline pipeline_;

  int64_t rows_ = 0;
  int64_t samples_ = 0;
  int64_t rows_with_time_column_ = 0;
  bool has_vague_gpu_column_ = false;
  bool has_added_gpu_column_ = false;
  bool is_from_nersc_ = false;
  std::set<std::string, std::less<>> jobs_;
  Strings ignored_;
  std::set<size_t> mappings_used_;
  std::array<Occurrences, kSkips> skipped_;
};

void Decoder::note_mappings(std::string_view heading, size_t position) {
  for (size_t i = 0; i < options_.mappings.size(); ++i) {
    if (applies_to(options_.mappings[i], heading, position)) mappings_used_.insert(i);
  }
}

void Decoder::ignore(std::string_view heading) {
  std::string name = printable(heading, 60);
  if (!name.empty() && ignored_.size() < kMaxColumns && !has(ignored_, name)) ignored_.push_back(std::move(name));
}

ReadingColumn* Decoder::column_for(const std::string& heading, const Meaning& meaning) {
  is_from_nersc_ = is_from_nersc_ || heading.starts_with("nersc_");
  return &columns_
              .try_emplace({meaning.slot, heading}, heading, meaning, used_.decimal_comma.contains(heading),
                           used_.smaller_unit.contains(heading))
              .first->second;
}

void Decoder::header(const Strings& headings, char delimiter) {
  delimiter_ = delimiter;
  if (tables_.size() > kMaxLayouts) tables_.clear();
  const auto [place, is_new] = tables_.try_emplace(headings);
  Table& table = place->second;
  if (is_new) {
    table.layout = lay_out(headings, options_.mappings, used_.index_counts_rows);
    for (const size_t column : table.layout.readings)
      table.readings.emplace_back(column, column_for(headings[column], table.layout.meanings[column]));
    for (const size_t column : table.layout.unused) ignore(headings[column]);
    for (size_t column = 0; column < headings.size(); ++column) note_mappings(headings[column], column + 1);
    has_added_gpu_column_ = !headings.empty() && headings.back() == WideTable::kGpuHeading;
    has_vague_gpu_column_ = has_vague_gpu_column_ || table.layout.is_vague(Role::Gpu);
  }
  table_ = &table;
  gpus_.use(table.layout);
}

ReadingColumn* Decoder::metric_named(std::string_view name) {
  if (const auto known = metrics_.find(name); known != metrics_.end()) return known->second;
  if (metrics_.size() >= kMaxColumns) std::erase_if(metrics_, [](const auto& each) { return !each.second; });
  const Meaning meaning = meaning_of(name, 0, options_.mappings);
  note_mappings(name, 0);
  const bool is_wanted = meaning.role == Role::Reading && columns_.size() < kMaxColumns / 2;
  if (!is_wanted) ignore(name);
  return metrics_[std::string(name)] = is_wanted ? column_for(std::string(name), meaning) : nullptr;
}

void Decoder::read_values(std::span<const std::string_view> cells, size_t line, Sample& sample) {
  for (const auto& [cell, column] : table_->readings) column->read(cells[cell], line, sample);
  const Layout& layout = table_->layout;
  if (auto* column = layout[Role::Metric] ? metric_named(cells[*layout[Role::Metric]]) : nullptr)
    column->read(cells[*layout[Role::Value]], line, sample);
}

std::optional<Skip> Decoder::row(std::span<const std::string_view> cells, size_t line) {
  const Layout& layout = table_->layout;
  if (table_->readings.empty() && !layout[Role::Metric]) return Skip::NoReading;
  // A row of an unknown metric counts as an ignored column, not as a skipped row.
  if (table_->readings.empty() && !metric_named(cells[*layout[Role::Metric]])) return std::nullopt;
  ++rows_;
  Sample& sample = pipeline_.next();
  if (const auto time = layout[Role::Time]) {
    ++rows_with_time_column_;
    const auto date = layout[Role::Date] ? cells[*layout[Role::Date]] : std::string_view();
    sample.row.time = times_.read(cells[*time], date, layout.meanings[*time].unit, line);
    if (!times_.is_plausible()) return std::isnan(sample.row.time) ? Skip::NoTime : Skip::OddTime;
  } else if (used_.time.clock != Clock::None) {
    return Skip::NoTime;
  }
  if (const auto why = gpus_.read(cells)) return why;
  sample.gpu = gpus_.current();
  SeenGpu& seen = gpus_.gpus[sample.gpu];
  if ((used_.names_gpus && !is_named(seen.identity)) || (used_.names_hosts && seen.identity.node.empty()))
    return Skip::NoGpu;
  if (!layout[Role::Time]) sample.row.time = static_cast<double>(seen.rows) * options_.interval_s.value_or(1);
  read_values(cells, line, sample);
  // A line of prose is not a sample, but a row of "N/A" is, and advances the time.
  const auto is_gap = [&](const auto& reading) { return tabular::is_missing_marker(cells[reading.first]); };
  if (sample.slots != 0 || std::ranges::all_of(table_->readings, is_gap) || is_named(seen.identity)) ++seen.rows;
  if (sample.slots == 0) return Skip::NoReading;

  ++samples_;
  seen.slots |= sample.slots;
  seen.first = std::min(seen.first, sample.row.time);
  seen.last = std::max(seen.last, sample.row.time);
  if (const auto job = layout[Role::Job];
      job && jobs_.size() < 3 && !jobs_.contains(cells[*job]) && !tabular::is_missing_marker(cells[*job]))
    jobs_.emplace(cells[*job]);
  pipeline_.keep();
  return std::nullopt;
}

Conventions Decoder::inferred(Strings& ambiguities) const {
  const auto settle = [&](std::optional<bool> option, const Result<bool>& evidence) {
    if (!option && !evidence) ambiguities.push_back(evidence.error());
    return option.value_or(evidence.value_or(false));
  };
  MarksSeen marks = times_.numbers.marks();
  for (const auto& [key, column] : columns_)
    marks = {marks.point || column.numbers.marks().point, marks.comma || column.numbers.marks().comma};

  Conventions found{times_.inferred()};
  if (2 * rows_with_time_column_ <= rows_) found.time.clock = Clock::None;
  found.time.day_first = settle(options_.day_first, times_.is_day_first());
  found.time.decimal_comma = settle(options_.decimal_comma, times_.numbers.has_decimal_comma(marks, delimiter_));
  for (const auto& [key, column] : columns_) {
    if (settle(options_.decimal_comma, column.numbers.has_decimal_comma(marks, delimiter_)))
      found.decimal_comma.insert(column.heading());
  }
  for (const auto& [key, column] : columns_) {
    if (settle(std::nullopt, column.is_in_smaller_unit())) found.smaller_unit.insert(column.heading());
  }

  // The GPUs of one round are read within a second, and no node has very many.
  const auto& gpus = gpus_.gpus;
  const bool none_repeats =
      gpus.size() > 1 && std::ranges::all_of(gpus, [](const SeenGpu& gpu) { return gpu.rows <= 1; });
  found.index_counts_rows =
      used_.index_counts_rows ||
      (has_vague_gpu_column_ && none_repeats &&
       (std::abs(gpus.back().first - gpus.front().first) >= 1 ||
        std::ranges::any_of(gpus, [](const SeenGpu& gpu) { return gpu.identity.id.index > 64; })));
  found.names_gpus = found.index_counts_rows == used_.index_counts_rows &&
                     std::ranges::any_of(gpus, [](const SeenGpu& gpu) { return is_named(gpu.identity); });
  found.names_hosts = std::ranges::any_of(gpus, [](const SeenGpu& gpu) { return !gpu.identity.node.empty(); });
  return found;
}

std::string Decoder::why_unusable(const Survey& survey) const {
  if (columns_.empty() && has(ignored_, "value") && has_added_gpu_column_)
    return "it has a column for each GPU, but nothing says what they hold; say so, as --map value=utilization:percent";
  if (columns_.empty() && !ignored_.empty()) {
    return fmt::format("no column is a known GPU reading; name them with --map COLUMN=QUANTITY[:UNIT]. It has: {}",
                       some_of(ignored_));
  }
  const std::pair<Skip, std::string_view> problems[] = {
      {Skip::Ragged, "have more or fewer cells than the header; quote the cells that hold the delimiter"},
      {Skip::NoTime,
       "have no readable time; name the right column with --map COLUMN=time, or drop this one with --map "
       "COLUMN=ignore"},
      {Skip::OddTime, "have an implausible time; give its unit with --map COLUMN=time:UNIT"},
      {Skip::NoGpu, "have no readable GPU or host; name the right column with --map COLUMN=gpu"}};
  for (const auto& [why, problem] : problems) {
    if (skipped(why).count > samples_)
      return fmt::format("line {} (\"{}\") and most other rows {}", skipped(why).line, skipped(why).text, problem);
  }
  for (const auto& [key, column] : columns_) {
    if (const Occurrences& found = column.unreadable(); samples_ == 0 && found.count > 0)
      return fmt::format("it holds no readings; on line {}, \"{}\" is not a valid {}", found.line, found.text,
                         quantity_name(key.first));
  }
  if (samples_ == 0) return "it holds no readings";
  if (jobs_.size() > 1 && !survey.conventions.names_gpus)
    return fmt::format("it mixes jobs, such as {} and {}; give each a file of its own", *jobs_.begin(),
                       *jobs_.rbegin());
  return "";
}

Strings Decoder::notes(const Survey& survey) const {
  Strings notes;
  if (!ignored_.empty()) notes.push_back(fmt::format("Ignored columns: {}.", some_of(ignored_)));
  for (size_t why = 0; why < kSkips; ++why) {
    if (skipped_[why].count > 0) notes.push_back(skipped_note(static_cast<Skip>(why), skipped_[why]));
  }
  std::vector<const ReadingColumn*> columns;
  for (const auto& [key, column] : columns_) columns.push_back(&column);
  std::ranges::move(column_notes(columns), std::back_inserter(notes));
  const auto add_if = [&](bool applies, std::string_view text) {
    if (applies) notes.emplace_back(text);
  };
  add_if(times_.lacks_zone(), "The times name no zone, and are taken as local. Set TZ if the file is from elsewhere.");
  add_if(times_.assumed_seconds(),
         "The times have no unit, and are taken as seconds. --map COLUMN=time:UNIT sets one.");
  add_if(used_.time.spreadsheet_days, "The times are taken as a spreadsheet's days since 1900.");
  add_if(options_.interval_s && used_.time.clock != Clock::None, "--interval was not used, as the rows have times.");
  add_if(
      !used_.names_gpus && !survey.is_averaged,
      "No column names a GPU, so all rows of a model are treated as one GPU. If there were several, only the means are "
      "valid: record the GPU's index too.");
  add_if(jobs_.size() > 1, "The rows belong to several jobs, which the card does not tell apart.");
  return notes;
}

Survey Decoder::finish(std::string file) {
  pipeline_.finish();
  Strings ambiguities;
  Survey survey{.file = std::move(file),
                .conventions = inferred(ambiguities),
                .is_complete = wants_more(),
                .clock = used_.time.clock == Clock::None && options_.interval_s ? Clock::Relative : used_.time.clock,
                .is_averaged = is_from_nersc_ && !used_.names_gpus,
                .gpus = gpus_.gpus,
                .mappings_used = mappings_used_};
  survey.problem = ambiguities.empty() ? why_unusable(survey) : ambiguities[0];
  survey.notes = notes(survey);
  return survey;
}

}  // namespace

Result<Survey> decode(const tabular::Input& input, const Options& options, const Conventions& conventions,
                      const SampleTaker& take, int64_t max_rows) {
  auto text = input.read();
  if (!text) return failure(text);
  text->refill();
  Decoder decoder(options, conventions, take, max_rows);
  WideTable table(decoder, options.mappings, input.name());
  const auto read =
      looks_like_json(text->unread()) ? read_json_table(*text, table) : read_text_table(*text, options.mappings, table);
  if (!read)
    return text->error().empty() ? failure("{}: {}", input.name(), read.error()) : failure("{}", text->error());
  Survey survey = decoder.finish(input.name());
  if (survey.gpus.size() > kMaxGpus)
    return failure("{}: it names more GPUs than the limit of {}; if the wrong column was taken, give --map COLUMN=gpu",
                   input.name(), kMaxGpus);
  if (text->zero_bytes() > 0)
    survey.notes.push_back(fmt::format("Skipped {}, which a crash or a second writer can leave in a file.",
                                       counted(text->zero_bytes(), "zero byte")));
  if (!text->error().empty()) survey.notes.push_back(fmt::format("Only the start was used: {}.", text->error()));
  return survey;
}

}  // namespace gpuward::importer
