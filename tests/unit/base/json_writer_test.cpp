#include "base/json_writer.hpp"

#include <random>

#include "tests/support/support.hpp"

namespace gpuward {
namespace {

TEST(JsonWriter, NumbersReadBackExactlyOrToTheirDigits) {
  std::mt19937_64 random(20);
  for (int round = 0; round < 20'000; ++round) {
    const double value =
        std::uniform_real_distribution(-1.0, 1.0)(random) * std::pow(10, static_cast<int>(random() % 40) - 20);
    ASSERT_EQ(Json::parse(to_json_text(value)).get<double>(), value);
    ASSERT_NEAR(Json::parse(to_json_text(value, {.digits = 7})).get<double>() / value, 1, 5.1e-7) << value;
  }
  EXPECT_EQ(to_json_text(std::vector<double>{0.99999999, 0.05, NAN, 3}, {.digits = 4}), "[1,0.05,null,3]");
}

TEST(JsonWriter, AnyBytesGiveTheSameStringAsTheLibrary) {
  std::mt19937 random(20);
  for (int round = 0; round < 2000; ++round) {
    std::string text(random() % 6, ' ');
    for (char& c : text) c = static_cast<char>(random());
    ASSERT_EQ(to_json_text(text), dump(text));
  }
}

}  // namespace
}  // namespace gpuward
