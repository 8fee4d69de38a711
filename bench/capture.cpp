#include <fcntl.h>

#include "bench/bench.hpp"
#include "sim/packets.hpp"

namespace gpuward::bench {
namespace {

constexpr int kRounds = 3;
constexpr uint32_t kPackets = 500'000;

// Writes with their acknowledgements, and now and then a NAK or a CNP. A third come through a mirror.
void write_capture(const std::string& path, uint32_t packets, uint32_t flows) {
  const os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  std::string bytes = sim::pcap_header();
  for (uint32_t i = 0; i < packets; ++i) {
    const uint32_t flow = i % flows;
    const uint32_t turn = i / flows;
    sim::RocePacket packet{fmt::format("198.18.0.{}", flow % 64 + 1), fmt::format("198.18.1.{}", flow % 61 + 1), 7,
                           256 + flow, turn};
    packet.payload_bytes = 128;
    if (turn % 8 == 7) {
      std::swap(packet.source, packet.destination);
      packet.opcode = i % 97 == 0 ? 0x81 : 17;
      packet.syndrome = packet.opcode != 17 ? -1 : i % 101 == 0 ? 0x60 : 0x1f;
      packet.payload_bytes = packet.opcode == 17 ? 0 : 16;
    }
    const std::string frame = sim::roce_frame(packet);
    bytes += sim::pcap_record(1.8e9 + i * 1e-6, flow % 3 == 0 ? sim::mirrored(frame, 2) : frame);
    if (bytes.size() > 1 << 20 || i + 1 == packets) sim::must(os::write_all(file.get(), std::exchange(bytes, {})));
  }
}

double median_seconds(const os::Command& command, std::string_view expected) {
  std::vector<double> seconds;
  for (int round = 0; round < kRounds; ++round) {
    const Cost cost = measure(command);
    if (cost.exit_code != 0 || !contains(cost.output, expected))
      throw std::runtime_error(command.argv[0] + " did not read all: " + cost.output.substr(0, 400));
    seconds.push_back(cost.wall_s);
  }
  return median(seconds);
}

}  // namespace

void bench_capture() {
  const sim::TemporaryDirectory directory;
  const std::string path = directory.path() + "/roce.pcap";
  const os::Command summing{{sim::product_path("gpuward"), "--root", directory.path(), "fabric", "drops", path}};
  os::Command listing = summing;
  listing.argv.emplace_back("--packets");
  os::Command tshark{{os::find_program("tshark").value(), "-n", "-r", path, "-T", "fields", "-E", "occurrence=l"}};
  for (const auto field :
       words("frame.number ip.src ip.dst udp.srcport ip.dsfield.dscp ip.dsfield.ecn infiniband.bth.opcode "
             "infiniband.bth.destqp infiniband.bth.psn infiniband.aeth.syndrome"))
    tshark.argv.insert(tshark.argv.end(), {"-e", std::string(field)});

  write_capture(path, kPackets, 1000);
  const std::string last = fmt::format("\n{}\t198.18.", kPackets);
  const double theirs = median_seconds(tshark, last);
  for (const auto& [what, ours] : {std::pair("Grouping", median_seconds(summing, "500,000 RoCE")),
                                   {"Printing ten fields of", median_seconds(listing, last)}}) {
    report(fmt::format("{} 500,000 RoCE packets, against tshark printing those fields", what),
           fmt::format("{:.3f} s and {:.1f} s: {:.0f} times as fast", ours, theirs, theirs / ours), ours / theirs,
           1.0 / 20, "x");
  }
  const double small = peak_mib(summing);
  const double tshark_peak = peak_mib(tshark);
  write_capture(path, 10 * kPackets, 1000);
  const double large = peak_mib(summing);
  report("Peak memory for ten times the packets in as many flows",
         fmt::format("{:.1f} MiB and {:.1f} MiB; tshark took {:.0f} MiB for the smaller", large, small, tshark_peak),
         large / small, 1.1, "x");
  write_capture(path, kPackets, 100'000);
  const double capped = peak_mib(summing);
  write_capture(path, 4 * kPackets, 4 * kPackets);
  const double flooded = peak_mib(summing);
  report("Peak memory for 2,000,000 flows, against 100,000", fmt::format("{:.1f} MiB and {:.1f} MiB", flooded, capped),
         flooded / capped, 1.1, "x");
}

}  // namespace gpuward::bench
