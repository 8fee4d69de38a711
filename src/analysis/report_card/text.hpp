#pragma once

#include "analysis/report_card/card.hpp"
#include "model/style.hpp"

namespace gpuward::report {

constexpr size_t kGpusInText = 16;

// If the card has more than `count` GPUs, keeps only the least busy ones and their heatmap rows, least busy first.
void keep_least_busy(Card& card, size_t count);

// Renders the verdict, the advice and the evidence, with control characters removed from users' text. Routine notes
// appear only if `style.verbose` is set.
std::string render_text(const Card& card, Style style);

// Returns 3 to 6 lines for a mail or a job's output: three of figures, then the first pieces of advice. Each begins
// with a label of one word, as "GPUs:". They hold no verdict, headline or control character, and are not wrapped.
Strings brief_lines(const Card& card);

}  // namespace gpuward::report
