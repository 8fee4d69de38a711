#include <filesystem>

#include "tests/support/simulated.hpp"

namespace gpuward {
namespace {

// Both tools are stand-ins that print the layouts of their manuals.
class Optics : public testing::Test {
 protected:
  void install(const Simulated& machine, const std::string& tool, const std::string& odd_one, const std::string& change,
               const std::string& text) const {
    write(machine.path() + "/module", text);
    write_script(machine.path() + "/usr/bin/" + tool,
                 fmt::format("case $2 in {}) sed '{}' ;; *) cat ;; esac <{}/module", odd_one, change, machine.path()));
  }
  static Strings warnings(Simulated& machine) {
    Strings texts;
    for (const auto& found : machine.check({"optics"}).findings()) texts.push_back(headline(found));
    return texts;
  }
};

TEST_F(Optics, MlxlinkShowsAModuleThatLeavesItsLimitsOrItsPeers) {
  Simulated machine({.gpus = 4, .nics = 4, .roce_node = 1});
  const std::string text =
      "State                           : \x1b[32mActive\x1b[0m\n"
      "Vendor Part Number              : MMA4Z00-NS400\n"
      "Temperature [C]                 : 48 [-10..80]\n"
      "Rx Power Current [dBm]          : 0.8,0.6,0.9,1.1 [-8..5]\n"
      "Tx Power Current [dBm]          : 1,1,1,1 [-6..5]\n"
      "Effective Physical BER          : 15E-255\n"
      "Raw Physical BER                : 2E-9\n";
  const std::string odd_one =
      std::filesystem::canonical(machine.path() + "/sys/class/infiniband/mlx5_2/device").filename();
  for (const auto& [change, warning] :
       {std::pair("s/0.6,/-9.5,/", "receives -9.5 dBm, below its limit of -8.0"),
        {"s/0.6,/-5,/", "receives -5.0 dBm, where its peers have 0.6"},
        {"s/: 48/: 71/", "is at 71 C, where its peers are at 48"},
        {"s/15E-255/3E-9/", "has a bit error rate of 3e-09 after correction"},
        {"s/2E-9/4E-4/", "has a raw bit error rate of 4e-04, where its peers have 2e-09"}}) {
    install(machine, "mlxlink", odd_one, change, text);
    EXPECT_THAT(warnings(machine), ElementsAre(AllOf(testing::StartsWith("mlx5_2/1"), testing::EndsWith(warning))));
  }
  // A split cable leaves lanes dark, and another model may run hotter.
  for (const char* change : {"s/0.9,1.1/-40,-40/", "s/NS400/NS800/;s/: 48/: 71/"}) {
    install(machine, "mlxlink", odd_one, change, text);
    EXPECT_THAT(warnings(machine), IsEmpty()) << change;
  }
}

TEST_F(Optics, EthtoolDoesWithoutMlxlinkAndThePrologRunsNeither) {
  Simulated machine({.gpus = 2, .nics = 2, .roce_node = 1});
  install(machine, "ethtool", "eth1", "s/0.9522 mW . -0.21/0.0500 mW \\/ -13.01/",
          "\tVendor PN                                 : QSFP-100G-SR4\n"
          "\tModule temperature                        : 41.00 degrees C / 105.80 degrees F\n"
          "\tRcvr signal avg optical power(Channel 1)  : 0.9522 mW / -0.21 dBm\n"
          "\tLaser rx power low warning   (Chan 1)     : Off\n"
          "\tLaser rx power high warning threshold     : 1.7378 mW / 2.40 dBm\n"
          "\tLaser rx power low warning threshold      : 0.0933 mW / -10.30 dBm\n");
  EXPECT_THAT(warnings(machine), ElementsAre(testing::EndsWith("receives -13.0 dBm, below its limit of -10.3")));
  EXPECT_THAT(machine.check({"--profile", "prolog"}).out, Not(HasSubstr("optics")));
}

}  // namespace
}  // namespace gpuward
