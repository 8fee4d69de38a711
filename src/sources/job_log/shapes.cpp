#include "sources/job_log/shapes.hpp"

#include <re2/set.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "sources/job_log/expression.hpp"

namespace gpuward::job_log {
namespace {

class ShapeIndex {
 public:
  ShapeIndex() {
    for (const auto table : {launcher_shapes(), error_shapes()}) {
      for (const auto& shape : table) {
        if (set_.Add({shape.pattern.data(), shape.pattern.size()}, nullptr) < 0) continue;
        shapes_.push_back(&shape);
        expressions_.emplace_back(contains(shape.pattern, "(?P<") ? shape.pattern : "");
      }
    }
    set_.Compile();
  }

  std::optional<Match> match(std::string_view text, bool is_in_exception) const {
    std::vector<int> rows;
    if (!set_.Match({text.data(), text.size()}, &rows)) return std::nullopt;
    std::ranges::sort(rows);
    for (const int row : rows) {
      if (is_in_exception || shapes_[row]->alone) return capture(static_cast<size_t>(row), text);
    }
    return std::nullopt;
  }

 private:
  Match capture(size_t row, std::string_view text) const {
    Match match{.shape = shapes_[row], .is_from_launcher = row < launcher_shapes().size()};
    const Expression& expression = expressions_[row];
    const int count = expression.NumberOfCapturingGroups() + 1;
    std::vector<re2::StringPiece> parts(static_cast<size_t>(count));
    expression.Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, parts.data(), count);
    for (const auto& [index, name] : expression.CapturingGroupNames()) {
      if (!parts[index].empty()) match.groups[name] = {parts[index].data(), parts[index].size()};
    }
    return match;
  }

  RE2::Set set_{byte_options(), RE2::UNANCHORED};
  std::vector<const Shape*> shapes_;
  std::deque<Expression> expressions_;
};

// A signal may be given by its number, its name, or strsignal's text.
std::optional<int> parse_signal(std::string_view text) {
  const auto number = to_number<uint8_t>(text);
  if (number) return *number;
  for (const auto& signal : kSignals) {
    if (text == signal.name || text.starts_with(signal.text)) return signal.number;
  }
  return std::nullopt;
}

// A shell reports a signal as 128 plus its number, and Python's sys.exit(-9) gives 247.
int with_signals_negative(int code) {
  for (const int signal : {SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV, SIGTERM}) {
    if (code == 128 + signal || code == 256 - signal) return -signal;
  }
  return code;
}

}  // namespace

std::optional<Match> match_shape(std::string_view text, bool is_in_exception) {
  static const ShapeIndex index;
  return index.match(text, is_in_exception);
}

std::vector<int> parse_number_list(std::string_view text) {
  constexpr size_t kMaxNumbers = 1024;
  std::vector<int> numbers;
  for (auto part : split(text, ',')) {
    take_spaces(part);
    const auto first = take_number<int>(part);
    if (!first) continue;
    const int last = std::min(take(part, "-") ? take_number<int>(part).value_or(*first) : *first, kMaxRanks);
    for (int number = *first; number <= last && numbers.size() < kMaxNumbers; ++number) numbers.push_back(number);
  }
  return numbers;
}

Event event_of(const Match& match) {
  const Shape& shape = *match.shape;
  Event event{.role = shape.role,
              .kind = shape.kind,
              .weight = shape.alone.value_or(Weight::Logged),
              .launcher = shape.launcher,
              .nature = shape.nature};
  event.process = {.rank = match.number("rank"),
                   .local_rank = match.number("local"),
                   .node = printable(match.text("node"), 80),
                   .pid = match.number("pid")};
  // torchrun prints this on any machine whose name resolves to loopback, so it names no node.
  if (event.process.node == "localhost" || event.process.node.starts_with("localhost.")) event.process.node.clear();
  if (const auto code = match.number("code")) event.code = with_signals_negative(*code);
  if (const auto signal = parse_signal(match.text("signal"))) event.code = -*signal;
  event.named = parse_number_list(match.text("named"));
  if (const auto other = match.number("other")) event.named.push_back(*other);
  if (match.groups.contains("sequence") || match.groups.contains("op")) {
    event.collective = Collective{.name = printable(match.text("op"), 40),
                                  .group = match.number<int64_t>("group"),
                                  .sequence = match.number<int64_t>("sequence"),
                                  .completed = match.number<int64_t>("completed"),
                                  .size = match.number<int64_t>("size")};
  }
  return event;
}

}  // namespace gpuward::job_log
