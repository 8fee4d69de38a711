// gpuward-ibscan [--routes] [DEVICE/PORT...]: the only process that links libibmad. It scans the subnets behind those
// ports, or behind the first that is up, and writes the scan to standard output.

#include <unistd.h>

#include "base/os/files.hpp"
#include "protocol/scan_codec.hpp"
#include "sources/network/infiniband/helper/scanner.hpp"

int main(int argc, char** argv) {
  using namespace gpuward;
  Strings ports(argv + 1, argv + argc);
  infiniband::Scanner scanner(std::erase(ports, "--routes") > 0);
  if (ports.empty()) ports.emplace_back();
  Strings problems;
  for (const auto& name : ports) {
    const auto done = infiniband::MadPort::open(name.substr(0, name.find('/')),
                                                to_number<int>(after(name, "/").value_or("")).value_or(0))
                          .and_then([&](infiniband::MadPort local) { return scanner.scan_from(local); });
    if (!done) problems.push_back(name.empty() ? done.error().message() : fmt::format("{}: {}", name, done.error()));
  }
  infiniband::Scan scan = std::move(scanner).finish();
  scan.notes = problems;
  return os::write_all(STDOUT_FILENO, infiniband::encode_scan(scan)) ? 0 : 3;
}
