#include "analysis/fleet_reports/calendar.hpp"

#include "base/time.hpp"

namespace gpuward::fleet {
namespace {

constexpr int kDayMinutes = 24 * 60;

// "2025", "2025-Q3", "2025-09" or "2025-09-25".
std::optional<Period> calendar_span(std::string_view text, Zone& zone) {
  const auto parts = split(trim(text), '-');
  if (parts.size() == 2 && lower(parts[1]).starts_with('q')) {
    const int quarter = to_number<uint8_t>(parts[1].substr(1)).value_or(0);
    const auto first = calendar_span(fmt::format("{}-{}", parts[0], 3 * quarter - 2), zone);
    const auto last = calendar_span(fmt::format("{}-{}", parts[0], 3 * quarter), zone);
    return first && last ? std::optional(Period{first->start, last->end}) : std::nullopt;
  }
  std::array date{0, 1, 1};
  if (parts.size() > date.size()) return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) date[i] = to_number<uint16_t>(parts[i]).value_or(0);
  if (date[0] < 1970 || date[0] > 2200 || date[1] < 1 || date[1] > 12 || date[2] < 1) return std::nullopt;
  const auto midnight = [](int year, int month, int day) {
    return static_cast<int64_t>(utc_seconds(year + month / 13, (month - 1) % 12 + 1, 1, 0, 0, 0) + (day - 1) * kDay);
  };
  const int64_t start = midnight(date[0], date[1], date[2]);
  if (start >= midnight(date[0], date[1] + 1, 1)) return std::nullopt;
  ++date[parts.size() - 1];
  return Period{zone.moment_of(start), zone.moment_of(midnight(date[0], date[1], date[2]))};
}

std::optional<int> weekday_of(std::string_view name) {
  constexpr std::string_view kDays[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
  for (int day = 0; day < 7; ++day) {
    if (name.size() >= 3 && kDays[day].starts_with(lower(name))) return day;
  }
  return std::nullopt;
}

std::optional<int> take_minute(std::string_view& text) {
  const auto hour = take_number<uint8_t>(text);
  const auto minute = take(text, ":") ? take_number<uint8_t>(text) : std::nullopt;
  if (!hour || !minute || *minute > 59 || *hour * 60 + *minute > kDayMinutes) return std::nullopt;
  return *hour * 60 + *minute;
}

}  // namespace

Result<Period> read_period(const PeriodText& text, Zone& zone) {
  if (!text.whole.empty()) {
    if (!text.start.empty() || !text.end.empty()) return failure("give a period, or a start and an end, but not both");
    if (const auto span = calendar_span(text.whole, zone)) return *span;
    return failure("\"{}\" is not a period, such as 2025, 2025-Q3, 2025-09 or 2025-09-25", printable(text.whole, 40));
  }
  Period period;
  for (const auto& [given, into] : {std::pair(text.start, &period.start), std::pair(text.end, &period.end)}) {
    if (given.empty()) continue;
    const auto span = calendar_span(given, zone);
    auto moment = span ? span->start : moment_in(given, zone);
    if (!moment) moment = moment_in(given + ":00", zone);
    if (!moment) return failure("\"{}\" is not a time, such as 2025-09-25 or 2025-09-25T14:00", printable(given, 40));
    *into = *moment;
  }
  if (period.start >= period.end) return failure("the start must be before the end, which is not itself included");
  return period;
}

std::string period_text(const Period& period, Zone& zone) {
  const auto brief = [&](int64_t moment) {
    std::string text = zone.iso_text(moment).substr(0, 19);
    text[10] = ' ';
    return text.substr(0, text.ends_with(":00") ? 16 : 19);
  };
  return (period.start == -Period::kNever ? "" : " from " + brief(period.start)) +
         (period.end == Period::kNever ? "" : " to " + brief(period.end));
}

Result<Window> read_window(std::string_view text) {
  const auto wrong = [&] {
    return failure(R"("{}" is not a window, such as "Mon-Fri 22:00-06:00", "Sat,Sun" or "02:00-04:00")",
                   printable(text, 60));
  };
  const auto digit = static_cast<size_t>(std::ranges::find_if(text, is_digit) - text.begin());
  const auto days = trim(text.substr(0, digit));
  auto hours = trim(text.substr(digit));
  if (days.empty() && hours.empty()) return wrong();
  Window window;
  if (!days.empty()) window.days = 0;
  for (const auto range : days.empty() ? std::vector<std::string_view>{} : split(days, ',')) {
    const auto first = weekday_of(trim(range.substr(0, range.find('-'))));
    const auto last = weekday_of(trim(after(range, "-").value_or(range)));
    if (!first || !last) return wrong();
    for (int step = 0; step <= (*last - *first + 7) % 7; ++step) window.days |= 1U << (*first + step) % 7;
  }
  if (hours.empty()) return window;
  const auto from = take_minute(hours);
  const auto to = take(hours, "-") ? take_minute(hours) : std::nullopt;
  if (!from || !to || !hours.empty() || from == to || from == kDayMinutes) return wrong();
  return Window{window.days, *from, *to};
}

bool is_open(const Strings& windows, int64_t moment, Zone& zone) {
  const int64_t minutes = (moment + zone.offset_at(moment)) / 60;
  const int64_t minute = minutes % kDayMinutes;
  const int64_t today = (minutes / kDayMinutes + 3) % 7;  // 1970 began on a Thursday.
  return std::ranges::any_of(windows, [&](const std::string& text) {
    const auto window = read_window(text);
    if (!window) return false;
    const auto starts_on = [&](int64_t day) { return (window->days >> day & 1) != 0; };
    const bool has_begun = starts_on(today) && minute >= window->from_minute;
    if (window->from_minute < window->to_minute) return has_begun && minute < window->to_minute;
    return has_begun || (starts_on((today + 6) % 7) && minute < window->to_minute);
  });
}

}  // namespace gpuward::fleet
