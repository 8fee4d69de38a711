#pragma once

#include "core/style.hpp"
#include "report/card.hpp"

namespace gpuward::report {

// For a terminal: the verdict and the advice, then the evidence. Users' text cannot control the terminal.
std::string render_text(const Card& card, Style style);

}  // namespace gpuward::report
