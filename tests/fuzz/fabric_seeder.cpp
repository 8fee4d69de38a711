// fuzz-fabric-seeder DIR: one input of each kind that the fabric's parsers know.

#include <fstream>

#include "sim/leaf.hpp"

int main(int argc, char** argv) {
  using namespace gpuward::sim;
  using namespace std::string_literals;
  if (argc != 2) return 3;
  const std::string roce = roce_frame({.opcode = 17, .syndrome = 0x62, .vlan = 5});
  const DropNotice drops[] = {drop_notice({1, 0}, {2, 0}, 17, 1), {.frame = mirrored(roce, 3)}};
  const std::string sflow = sflow_datagram("2001:db8::1", drops);
  const std::string lldp =
      "\x02\x07\x04\x02\0\0\0\0\x01\x04\x04\x05\x65\x74\x31\x0a\x04leaf\xfe\x06\0\x80\xc2\x0b\x08\x08\xfe\x08\0\x80\xc2"
      "\x0c\0\x65\0\x1a"
      "\xfe\x0c\0\x1b\x21\x02\x06\x06\0\0\x80\0\x08\x08\xfe\x19\0\x80\xc2\x09"s +
      std::string(23, '\0');
  const std::string dcb = "\0\x15\0\0\x9c\0\x0d\0\x8c\0\x02\0\x08\x08"s + std::string(134, '\0') +
                          "\x0c\0\x03\0\x08\0\x01\0\x05\x03\x1a\0"s;
  const std::string log =
      "3: [2026-05-11 16:52:49] n1:41:42 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer fe80::1%ib0<3> "
      "with "
      "status=IBV_WC_RETRY_EXC_ERR(12) vendor_err=129 localGid ::ffff:192.0.2.1 remoteGids::ffff:192.0.2.2 hca mlx5_0\n"
      "n2:4:5 [1] x NCCL WARN NET/IB : Got completion from peer fe80::1<4> with error 5, opcode 1, len 0, vendor err "
      "249\n"
      "n2:4:5 [1] x NCCL WARN NET/IB : mlx5_0:1 Got async event : port error\n"
      "n2:4:5 [1] x NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory\n";
  int number = 0;
  for (const std::string& seed :
       {roce, roce_frame({"2001:db8::1", "2001:db8::2"}), mirrored(roce, 1), mirrored(roce, 2), sflow,
        udp_frame("192.0.2.254", "192.0.2.9", 6343, sflow),
        std::string(12, '\1') + "\x88\x08\x01\x01\0\x08"s + std::string(16, '\xff'), lldp, dcb, log})
    std::ofstream(fmt::format("{}/{}", argv[1], number++), std::ios::binary) << seed;
}
