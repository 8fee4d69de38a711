#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "model/evidence.hpp"
#include "model/ids.hpp"
#include "model/rules.hpp"

namespace gpuward {

using EvidenceValue = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, Strings>;

// One thing that is wrong, or could not be checked.
struct Finding {
  std::string id;  // Stable while the same part has the same fault.
  Rule rule = Rule::Unknown;
  Verdict severity = Verdict::Unknown;
  Action action = Action::None;
  std::string subject;  // The part, unless it is a GPU. It reaches drain reasons, so it is never user input.
  std::string summary;
  std::string check;
  std::string node;
  std::optional<GpuId> gpu;
  std::vector<JobId> jobs;
  std::optional<double> first_seen;
  std::optional<double> last_seen;
  std::map<std::string, EvidenceValue, std::less<>> evidence;
  bool acknowledged = false;        // A person resumed the node in spite of it.
  int64_t recurrences = 0;          // Grows when a critical fault happens again or gets worse.
  std::optional<double> closed_at;  // Only the hub remembers findings that are over.

  bool operator==(const Finding&) const = default;

  // These return the finding, so that a rule can build one in a single expression.
  Finding& as(Verdict verdict);
  Finding& needing(Action repair);
  Finding& qualified(std::string_view suffix);  // Extends the id, for two findings of one rule on one part.
  Finding& with(std::string_view key, EvidenceValue value);
  Finding& with(std::string_view key, const char* text) { return with(key, EvidenceValue(std::string(text))); }
  Finding& with(std::string_view key, std::string_view text) { return with(key, EvidenceValue(std::string(text))); }
  Finding& with(std::string_view key, const std::string& text) { return with(key, EvidenceValue(text)); }
  Finding& with(std::string_view key, double number);
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Finding& with(std::string_view key, T number) {
    return with(key, EvidenceValue(static_cast<int64_t>(number)));
  }
  Finding& with(std::string_view key, bool flag) { return with(key, EvidenceValue(flag)); }
  template <class T, class Value>
    requires std::constructible_from<T, Value>
  Finding& with(gpuward::evidence::Field<T> field, Value&& value) {
    return with(field.key, static_cast<T>(std::forward<Value>(value)));
  }

  template <class T>
  bool has(gpuward::evidence::Field<T> field) const {
    return evidence.contains(field.key);
  }

  // Whole numbers are stored as integers, so a field of doubles reads those too.
  template <class T>
  std::optional<T> get(gpuward::evidence::Field<T> field) const {
    const auto entry = evidence.find(field.key);
    if (entry == evidence.end()) return std::nullopt;
    if constexpr (std::same_as<T, double>) {
      if (const auto* whole = std::get_if<int64_t>(&entry->second)) return static_cast<double>(*whole);
    }
    const auto* value = std::get_if<T>(&entry->second);
    return value ? std::optional(*value) : std::nullopt;
  }
};

using Findings = std::vector<Finding>;

// These start from the rule's default severity and action.
Finding finding(Rule rule, const GpuId& gpu, std::string summary);
Finding finding(Rule rule, std::string_view subject, std::string summary);
Finding unknown(std::string_view subject, std::string why);

Verdict worst(std::span<const Finding> findings);
const Finding* find_by_id(std::span<const Finding> findings, std::string_view id);
bool is_definite(const Finding& finding);
// "GPU 3", "mlx5_0/1", or nothing for the node as a whole.
std::string part_label(const Finding& finding);
// The part, what a port is cabled to, and the summary, as one line.
std::string headline(const Finding& finding);

}  // namespace gpuward
