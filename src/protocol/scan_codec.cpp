#include "protocol/scan_codec.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <utility>

namespace gpuward::infiniband {
namespace {

constexpr std::string_view kScanMagic = "gpuward scan\n";
constexpr int kScanVersion = 1;
constexpr size_t kMaxScanItems = 1 << 22;  // In all lists together. A full subnet has about 400,000 ports.

template <class T, class Of>
concept Like = std::same_as<std::remove_const_t<T>, Of>;

// Each struct lists its members once, for both writing and reading.
void members(Like<End> auto& e, auto& io) { io(e.device, e.port); }
void members(Like<Rate> auto& r, auto& io) { io(r.lanes, r.speed); }
void members(Like<Rise> auto& r, auto& io) { io(r.count, r.amount, r.time, r.seconds); }
void members(Like<Manager> auto& m, auto& io) { io(m.at, m.role); }
void members(Like<Subnet> auto& s, auto& io) { io(s.entry, s.managers, s.last_master, s.master_changes); }
void members(Like<Device> auto& d, auto& io) {
  io(d.guid, d.is_switch, d.description, d.ports, d.last_seen);
  io.routes(d.routes);
}
void members(Like<Scan> auto& s, auto& io) { io(s.time, s.devices, s.subnets, s.notes); }
void members(Like<Port> auto& p, auto& io) {
  io(p.number, p.state, p.lid, p.peer, p.rate, p.supported);
  for (auto& count : p.counts) io(count);
  io(p.has_extended_counts, p.partition_keys, p.last_seen, p.best, p.is_unused, p.has_earlier_counts, p.rises);
}

constexpr uint64_t highest(Speed) { return kSpeedNames.size() - 1; }
constexpr uint64_t highest(Count) { return kCounts.size() - 1; }
constexpr uint64_t highest(State) { return static_cast<uint64_t>(State::Active); }
constexpr uint64_t highest(Role) { return static_cast<uint64_t>(Role::Master); }
template <std::integral T>
constexpr uint64_t highest(T) {
  return std::numeric_limits<T>::max();
}

template <class T>
concept Whole = std::integral<T> || std::is_enum_v<T>;

struct ScanWriter {
  Routes with_routes;
  std::string bytes{kScanMagic};

  void operator()(const auto&... values) { (put(values), ...); }
  void routes(const std::string& table) { put(with_routes == Routes::Included ? table : std::string()); }

  void put(Whole auto value) { protozero::add_varint_to_buffer(&bytes, static_cast<uint64_t>(value)); }
  void put(double value) { put(std::bit_cast<uint64_t>(value)); }
  void put(const std::string& text) {
    put(text.size());
    bytes += text;
  }
  template <class T>
  void put(const std::optional<T>& maybe) {
    put(maybe.has_value());
    if (maybe) put(*maybe);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const auto& item : items) put(item);
  }
  template <class T>
    requires std::is_class_v<T>
  void put(const T& value) {
    members(value, *this);
  }
};

// It throws protozero::exception at anything that the writer could not have written.
struct ScanReader {
  const char* at;
  const char* end;
  size_t items = 0;

  void operator()(auto&... values) { (get(values), ...); }
  void routes(std::string& table) { get(table); }

  uint64_t number(uint64_t limit) {
    const uint64_t value = protozero::decode_varint(&at, end);
    if (value > limit) throw protozero::invalid_length_exception();
    return value;
  }
  template <Whole T>
  void get(T& value) {
    value = static_cast<T>(number(highest(value)));
  }
  void get(double& value) {
    value = std::bit_cast<double>(number(UINT64_MAX));
    if (!(std::abs(value) < 1e12)) throw protozero::invalid_length_exception();
  }
  void get(std::string& text) {
    const uint64_t size = number(UINT32_MAX);
    if (std::cmp_greater(size, end - at)) throw protozero::end_of_buffer_exception();
    text.assign(at, size);
    at += size;
  }
  template <class T>
  void get(std::optional<T>& maybe) {
    if (number(1) == 1) get(maybe.emplace());
  }
  template <class T>
  void get(std::vector<T>& list) {
    const uint64_t size = number(kMaxScanItems - items);
    items += size;
    list.reserve(std::min<size_t>(size, 256));
    while (list.size() < size) get(list.emplace_back());
  }
  template <class T>
    requires std::is_class_v<T>
  void get(T& value) {
    members(value, *this);
  }
};

bool is_ordered(const Scan& scan) {
  const auto rises = [](const auto& list, auto key) {
    return std::ranges::adjacent_find(list, std::greater_equal(), key) == list.end();
  };
  return rises(scan.devices, &Device::guid) &&
         std::ranges::all_of(scan.devices, [&](const Device& each) { return rises(each.ports, &Port::number); });
}

}  // namespace

std::string encode_scan(const Scan& scan, Routes routes) {
  ScanWriter writer{routes};
  writer(kScanVersion, scan);
  return std::move(writer.bytes);
}

Result<Scan> decode_scan(std::string_view bytes) {
  if (!take(bytes, kScanMagic)) return failure("it is not a scan of a fabric");
  ScanReader reader{bytes.data(), bytes.data() + bytes.size()};
  Scan scan;
  try {
    if (const uint64_t version = reader.number(UINT64_MAX); version > kScanVersion)
      return failure("it has format version {}, from a newer gpuward", version);
    reader(scan);
  } catch (const protozero::exception&) {
    return failure("it is damaged");
  }
  if (!is_ordered(scan)) return failure("it is damaged");
  return scan;
}

}  // namespace gpuward::infiniband
