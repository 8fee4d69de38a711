#include "analysis/report_card/card.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "model/json.hpp"

namespace gpuward::report {

// Nine digits hide the noise of summing in another order, and keep a card of thousands of GPUs small.
std::string encode_card(const Card& card, bool indented) { return to_json_text(card, {indented, 9}); }

Result<Card> decode_card(std::string_view text) {
  try {
    return JsonReader::with_root(text, [](JsonReader::Element root) -> Result<Card> {
      const int64_t version = root["version"].get_int64().value();
      if (version > kCardVersion) return failure("it has format version {}, from a newer gpuward", version);
      Card card;
      JsonReader::read(root, card);
      return card;
    });
  } catch (const std::exception& error) {
    return failure("it is damaged ({})", printable(error.what(), 120));
  }
}

}  // namespace gpuward::report
