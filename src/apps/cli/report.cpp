#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/text.hpp"
#include "apps/cli/commands.hpp"
#include "apps/cli/html_file.hpp"
#include "apps/cli/hub_calls.hpp"
#include "apps/hub/web_assets.hpp"
#include "io/import/telemetry/card.hpp"

namespace gpuward::cli {
namespace {

std::string job_list(const ReportOptions& options) {
  return options.jobs.empty() ? current_job() : join(options.jobs, ",");
}

Result<std::string> query_of(const ReportOptions& options) {
  const std::string list = job_list(options);
  if (list.empty())
    return failure("name a job, or telemetry files with --from; outside a job there is no $SLURM_JOB_ID");
  for (const auto id : split(list, ',')) {
    if (const auto checked = check_job_id(id); !checked) return failure(checked);
  }
  return fmt::format("cards?jobs={}{}{}", list, options.compare ? "&compare=true" : "",
                     options.attempt ? fmt::format("&attempt={}", *options.attempt) : "");
}

Result<importer::Options> import_options(const FileOptions& typed) {
  if (typed.interval_s && !(*typed.interval_s >= 0.001 && *typed.interval_s <= kDay))
    return failure("--interval is in seconds, from 0.001 to 86400; `dcgmi dmon -d 50` is 0.05");
  importer::Options options{.interval_s = typed.interval_s, .gpu_model = typed.gpu_model, .gpus = typed.gpus};
  if (!typed.decimal.empty()) options.decimal_comma = typed.decimal == "comma";
  if (!typed.date_order.empty()) options.day_first = typed.date_order == "dmy";
  for (const auto& text : typed.mappings) {
    auto mapping = importer::parse_mapping(text);
    if (!mapping) return failure(mapping);
    options.mappings.push_back(std::move(*mapping));
  }
  return options;
}

Result<report::Card> compare_files(const Strings& files, const importer::Options& options,
                                   const report::Settings& settings) {
  if (files.size() < 2) return failure("--compare needs two files or more, each of one run");
  std::vector<report::Card> cards;
  for (const auto& file : files) {
    auto card = importer::card_from_files({file}, options, settings);
    if (!card) return card;
    cards.push_back(std::move(*card));
  }
  // Runs are often kept under one name in different directories.
  const bool names_repeat = std::ranges::any_of(
      cards, [&](const report::Card& card) { return std::ranges::count(cards, card.title, &report::Card::title) > 1; });
  for (size_t i = 0; i < cards.size() && names_repeat; ++i) cards[i].title = printable(files[i]);
  report::Card comparison = report::comparison_of(cards, settings);
  for (const auto& card : cards) {
    for (const auto& note : card.notes) comparison.notes.push_back(fmt::format("{}: {}", card.title, note));
  }
  return comparison;
}

}  // namespace

Result<int> report_card(const Globals& globals, const Config& config, const ReportOptions& options) {
  if (const auto checked = check_html_path(options.html, options.from.files); !checked) return failure(checked);
  Result<report::Card> card;
  if (options.from.files.empty()) {
    const auto query = query_of(options);
    if (!query) return failure(query);
    auto hub = protocol::Client::for_user(config.hub);
    const bool is_text = !globals.json && options.html.empty();
    card = ask_hub(hub, is_text ? fmt::format("{}&runs={}&gpus={}", *query, report::kRunsInText, report::kGpusInText)
                                : *query)
               .and_then([](const std::string& body) {
                 return report::decode_card(body).map_error(
                     [](const Error& why) -> Error { return "cannot read the hub's card: " + why; });
               });
    if (card && options.link)
      return print_link(
          hub, card->job ? fmt::format("/jobs/{}?attempt={}", card->job->id, card->job->attempt) : "/" + *query,
          globals.json, card->job ? card->job->display_id() : job_list(options));
  } else {
    card = import_options(options.from).and_then([&](const importer::Options& how) {
      return options.compare ? compare_files(options.from.files, how, config.report)
                             : importer::card_from_files(options.from.files, how, config.report);
    });
  }
  if (!card) return failure(card);
  if (!options.html.empty()) {
    const auto written = write_html(options.html, web_assets::card_html(report::encode_card(*card), card->title));
    if (!written) return failure(written);
  }
  if (options.html != "-")
    print(globals.json ? report::encode_card(*card, true) + "\n" : report::render_text(*card, globals.style()));
  return 0;
}

}  // namespace gpuward::cli
