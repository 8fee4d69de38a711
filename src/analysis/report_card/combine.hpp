#pragma once

#include <span>

#include "analysis/report_card/card.hpp"
#include "analysis/report_card/settings.hpp"

// Cards of several jobs, made from their own cards.
namespace gpuward::report {

// Drops the per-GPU figures and time series, to save memory when combining thousands of cards.
Card abridged(Card card);

Run run_of(const Card& card);

// Merges the jobs into one card. Means are weighted by GPU-hours.
Card workflow_of(std::span<const Card> cards, std::string title);

// Compares each run with the first. `cards` must not be empty.
Card comparison_of(std::span<const Card> cards, const Settings& settings);

constexpr size_t kRunsInText = 50;
// Keeps the `count` runs that left the most GPU time unused, if there are more, and returns how many it dropped.
size_t keep_most_wasteful(std::vector<Run>& runs, size_t count);

}  // namespace gpuward::report
