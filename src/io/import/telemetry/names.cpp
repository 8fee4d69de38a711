#include "io/import/telemetry/names.hpp"

#include <algorithm>
#include <unordered_map>

#include "model/metrics.hpp"

namespace gpuward::importer {
namespace {

using Channel = report::Channel;
using enum tabular::Dimension;

// Names are compared in lower case, and with only their letters and digits.
struct Quantity {
  std::string_view name;
  tabular::Dimension dimension;
  std::string_view vendor_unit;
  std::string_view vendor_names;  // The vendors' tools write these, always in that unit.
  std::string_view usual_names;   // People write these, in any unit.
  std::optional<Metric> metric{};
};

// In the order of the slots.
constexpr Quantity kQuantities[] = {
    {"utilization", Share, "percent", "gputl utilizationgpu gpuuse gfx gfxactivity gfxusage",
     "util utilisation usage load busy gpupercent utilgpu utilisationgpu", Metric::Utilization},
    {"engine_active", Share, "ratio", "gract grengineactive grengineutilratio", "graphicsactive", Metric::EngineActive},
    {"sm_active", Share, "ratio", "smact smutilratio", "smactivity smutil smutilization smefficiency",
     Metric::SmActive},
    {"dram_active", Share, "ratio", "drama dramutilratio", "dram dramactivity dramutil", Metric::DramActive},
    {"fp64_active", Share, "ratio", "fp64a fp64utilratio", "fp64 fp64activity fp64util", Metric::Fp64Active},
    {"fp32_active", Share, "ratio", "fp32a fp32utilratio", "fp32 fp32activity fp32util", Metric::Fp32Active},
    {"fp16_active", Share, "ratio", "fp16a fp16utilratio", "fp16 fp16activity fp16util", Metric::Fp16Active},
    {"tensor_active", Share, "ratio", "tenso tensorutilratio", "tensor tensoractivity tensorutil mmaact",
     Metric::TensorActive},
    {"tensor_imma_active", Share, "ratio", "timma pipetensorimmaactive tensorimmautilratio immautilratio", "immaat"},
    {"tensor_hmma_active", Share, "ratio", "thmma pipetensorhmmaactive tensorhmmautilratio hmmautilratio", "hmmaat"},
    {"tensor_dfma_active", Share, "ratio", "tdfma pipetensordfmaactive tensordfmautilratio dfmautilratio", "dfmaat"},
    {"memory_used", Memory, "MiB", "fbusd fbused fb",
     "memused usedmemory usedmem memoryusage memusage vram vramused usedvram vramtotalusedmemory", Metric::MemoryUsed},
    {"memory_total", Memory, "MiB", "fbttl fbtotal",
     "memtotal totalmemory totalmem vramtotal totalvram vramtotalmemory", Metric::MemoryTotal},
    {"power", Power, "W",
     "powerdraw powerdrawaverage powerdrawinstant powerusageinstant powinst socketpower averagesocketpower "
     "currentsocketgraphicspackagepower averagegraphicspackagepower",
     "pwr powerusage powerconsumption boardpower watts", Metric::Power},
    {"power_limit", Power, "W", "pmlmt eplmt enforcedpowerlimit maxgraphicspackagepower", "powercap",
     Metric::PowerLimit},
    {"energy", Energy, "mJ", "totec totalenergyconsumption", "totalenergy energytotal energycounter", Metric::Energy},
    {"temperature", Temperature, "C", "tmptr gtemp temperaturegpu hotspot hotspottemperature temperaturesensorjunction",
     "temp temperaturesensoredge", Metric::Temperature},
    {"sm_clock", Frequency, "MHz", "smclk pclk clockssm clockscurrentsm gfxclk gfx0clk", "clocksm", Metric::SmClock},
    {"clock_events", None, "", "dvcctr clockthrottlereasons clocksthrottlereasonsactive clockseventreasonsactive",
     "throttlereasons", Metric::ClockEvents},
    {"nvlink_tx", Rate, "B/s", "nvltx", "nvlinktransmit", Metric::NvlinkTransmitRate},
    {"nvlink_rx", Rate, "B/s", "nvlrx", "nvlinkreceive", Metric::NvlinkReceiveRate},
    {"pcie_tx", Rate, "B/s", "pcitx", "txpci pcietransmit", Metric::PcieTransmitRate},
    {"pcie_rx", Rate, "B/s", "pcirx", "rxpci pciereceive", Metric::PcieReceiveRate},
    {"nccl_wait", Share, "", "", ""},
    {"network_rate", Rate, "", "", ""},
    {"io_rate", Rate, "", "", ""},
    {"cpu_busy", Share, "", "", "cpuutil cpuutilization cpuutilisation cpuusage"},
    {"memory_free", Memory, "MiB", "fbfre fbfree", "memfree freememory freemem vramfree freevram"},
};
static_assert(std::size(kQuantities) == kSlots);

struct Key {
  std::string_view name;
  Role role;
  std::string_view vague_names;
  std::string_view usual_names;
  std::string_view best_names{};
};

constexpr Key kKeys[] = {
    {"time", Role::Time,
     "t elapsed elapsedtime timeelapsed relativetime flooredrelativetime reltime runtime seconds uptime", "ts",
     "timestamp datetime epoch epochtime unixtime unixtimestamp timeutc timestamputc sampletime walltime"},
    {"date", Role::Date, "", "day"},
    {"host", Role::Host, "instance machine server", "node nodeid producername", "hostname nodename"},
    {"gpu", Role::Gpu, "index idx id", "device deviceid deviceindex card entity entityid minornumber",
     "gpuid gpuindex gpuidx gpunumber gpunum gpuno"},
    {"uuid", Role::Uuid, "", "gpuuuid"},
    {"pci", Role::Pci, "", "pcibusid busid gpubusid"},
    {"mig_instance", Role::Instance, "", "gpuiid gpuinstance gpuinstanceid"},
    {"model", Role::Model, "name", "modelname", "gpuname gpumodel gputype devicename productname dvnam cardseries"},
    {"job", Role::Job, "", "jobid slurmjobid"},
    {"metric", Role::Metric, "key", "metricname field fieldname"},
    {"value", Role::Value, "", "metricvalue"},
    {"ignore", Role::Ignored, "", ""},
};

// DCGM's fields, as dcgm-exporter and LDMS name them.
constexpr std::string_view kDcgmPrefixes[] = {"nerscldmsdcgm", "ldmsdcgm", "dcgmfidev", "dcgmfiprof", "dcgm"};

// These names are generic, but in exactly this spelling they come from `dcgmi` or `nvidia-smi`.
constexpr std::pair<std::string_view, std::string_view> kVendorSpellings[] = {
    {"POWER", "W"}, {"power.limit", "W"}, {"memory.used", "MiB"}, {"memory.free", "MiB"}, {"memory.total", "MiB"}};

bool is_word_character(char c) { return is_digit(c) || (c >= 'a' && c <= 'z'); }

std::string normalized(std::string_view text) {
  std::string letters = lower(text);
  std::erase_if(letters, [](char c) { return !is_word_character(c); });
  return letters;
}

Meaning reading(size_t slot, Rank rank, std::string_view unit = "") {
  return {Role::Reading, rank, slot, tabular::find_unit(unit, dimension_of(slot))};
}

// The catalogue's names are in base units, and DCGM's in whatever its scale says.
void add_catalogue_names(size_t slot, std::unordered_map<std::string, Meaning>& names) {
  const Quantity& quantity = kQuantities[slot];
  const MetricInfo& metric = info(*quantity.metric);
  const std::string_view base = quantity.dimension == Memory ? "bytes" : quantity.dimension == Frequency ? "Hz" : "";
  names[normalized(metric.name)] =
      reading(slot, Rank::Vendor, base.empty() ? tabular::default_unit(quantity.dimension)->name : base);
  const std::string_view field = after(metric.dcgm.name, "_").value_or("");
  names.emplace(normalized(field), reading(slot, Rank::Usual));
}

const std::unordered_map<std::string, Meaning>& known_names() {
  static const auto known = [] {
    std::unordered_map<std::string, Meaning> names;
    const auto add = [&](std::string_view list, Meaning meaning) {
      for (const auto name : words(list)) names[normalized(name)] = meaning;
    };
    for (size_t slot = 0; slot < kSlots; ++slot) {
      const Quantity& quantity = kQuantities[slot];
      add(quantity.name, reading(slot, Rank::Usual));
      add(quantity.usual_names, reading(slot, Rank::Usual));
      add(quantity.vendor_names, reading(slot, Rank::Vendor, quantity.vendor_unit));
      if (quantity.metric) add_catalogue_names(slot, names);
    }
    for (const Key& key : kKeys) {
      add(key.name, {key.role, Rank::Usual});
      add(key.vague_names, {key.role, Rank::Vague});
      add(key.usual_names, {key.role, Rank::Usual});
      add(key.best_names, {key.role, Rank::Vendor});
    }
    return names;
  }();
  return known;
}

std::optional<Meaning> look_up(std::string_view name) {
  const auto find = [](std::string_view letters) {
    const auto found = known_names().find(std::string(letters));
    return found == known_names().end() ? std::nullopt : std::optional(found->second);
  };
  if (const auto meaning = find(name)) return meaning;
  const bool is_dcgm = std::ranges::any_of(kDcgmPrefixes, [&](auto prefix) { return take(name, prefix); });
  auto meaning = find(name);
  if (!meaning && take(name, "gpu")) meaning = find(name);
  if (!meaning || meaning->role != Role::Reading) return std::nullopt;
  return is_dcgm ? reading(meaning->slot, Rank::Vendor, kQuantities[meaning->slot].vendor_unit) : meaning;
}

tabular::Dimension dimension_of(const Meaning& meaning) {
  return meaning.role == Role::Time      ? Time
         : meaning.role == Role::Reading ? importer::dimension_of(meaning.slot)
                                         : None;
}

// A unit of another dimension makes it another quantity, as "memory used [%]".
std::optional<Meaning> look_up(std::string_view name, std::string_view unit) {
  std::string letters = normalized(name);
  // Alone these could be anything, but the unit tells.
  if (tabular::find_unit(unit, Memory) && has(Strings{"mem", "memory", "gpumem", "gpumemory"}, letters))
    letters = "memoryused";
  if (tabular::find_unit(unit, Share) && letters == "gpu") letters = "utilization";
  auto meaning = look_up(letters);
  if (!meaning || !tabular::is_unit(unit)) return meaning;
  meaning->unit = tabular::find_unit(unit, dimension_of(*meaning));
  return meaning->unit ? meaning : std::nullopt;
}

// "power.draw [W]" gives "power.draw" and "W".
std::pair<std::string_view, std::string_view> split_bracket(std::string_view heading) {
  heading = trim(heading);
  const size_t open = heading.find_last_of("([");
  if (open == heading.npos || !(heading.ends_with(')') || heading.ends_with(']'))) return {heading, ""};
  const auto inside = heading.substr(open + 1, heading.size() - open - 2);
  return {trim(heading.substr(0, open)), after(inside, "GPM:").value_or(inside)};
}

Meaning recognise(std::string_view heading) {
  constexpr size_t kMaxNameLength = 100;
  if (heading.size() > kMaxNameLength) return {};
  if (heading == "__name__") return {Role::Metric, Rank::Vendor};
  auto [name, unit] = split_bracket(heading);
  for (const auto& [pattern, implied] : kVendorSpellings) unit = heading == pattern ? implied : unit;
  if (!tabular::is_unit(unit) && contains(name, "%")) unit = "%";
  if (tabular::is_unit(unit)) {
    if (const auto meaning = look_up(name, unit)) return *meaning;
    // It may be stated twice, as in "power_w [W]".
    const Meaning plain = name.size() < heading.size() ? recognise(name) : Meaning{};
    return plain.unit && plain.unit == tabular::find_unit(unit, plain.unit->dimension) ? plain : Meaning{};
  }
  if (const auto meaning = look_up(normalized(name))) return *meaning;
  // The unit may be the name's last words, as in "power_w", "powerW" and "pcie_rx_bytes_per_s".
  for (size_t cut = name.size(); cut-- > 1;) {
    const bool is_hump = name[cut] >= 'A' && name[cut] <= 'Z' && name[cut - 1] >= 'a' && name[cut - 1] <= 'z';
    if (!is_hump && !contains(" _-./", name.substr(cut - 1, 1))) continue;
    const std::string tail =
        tabular::is_unit(name.substr(cut)) ? std::string(name.substr(cut)) : normalized(name.substr(cut));
    if (!tabular::is_unit(tail)) continue;
    if (const auto meaning = look_up(name.substr(0, cut), tail)) return *meaning;
  }
  return {};
}

Strings quantity_names() {
  Strings names;
  for (const Key& key : kKeys) names.emplace_back(key.name);
  for (const Quantity& quantity : kQuantities) names.emplace_back(quantity.name);
  return names;
}

}  // namespace

std::string_view quantity_name(size_t slot) { return kQuantities[slot].name; }
tabular::Dimension dimension_of(size_t slot) { return kQuantities[slot].dimension; }

Result<Mapping> parse_mapping(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos || trim(text.substr(0, equals)).empty())
    return failure("--map {}: write it as COLUMN=QUANTITY[:UNIT], such as --map watt=power:W", text);
  const auto target = text.substr(equals + 1);
  const auto quantity = trim(target.substr(0, target.find(':')));
  Meaning meaning = recognise(quantity);
  if (meaning.role == Role::Ignored && quantity != "ignore") {
    const std::string hint = suggestion(quantity, quantity_names());
    return failure("--map {}: there is no quantity \"{}\"{}", text, quantity,
                   hint.empty() ? "; use one of: " + join(quantity_names(), ", ") : hint);
  }
  if (const auto unit = after(target, ":")) {
    meaning.unit = tabular::find_unit(*unit, dimension_of(meaning));
    if (!meaning.unit && dimension_of(meaning) == None) return failure("--map {}: {} has no unit", text, quantity);
    if (!meaning.unit)
      return failure("--map {}: the unit of {} is one of: {}", text, quantity,
                     tabular::unit_names(dimension_of(meaning)));
  }
  meaning.rank = Rank::Mapped;
  return Mapping{std::string(trim(text.substr(0, equals))), meaning};
}

bool applies_to(const Mapping& mapping, std::string_view heading, size_t position) {
  const std::string wanted = lower(mapping.column);
  return (position > 0 && to_number<size_t>(wanted) == position) || wanted == lower(trim(heading)) ||
         wanted == lower(split_bracket(heading).first);
}

Meaning meaning_of(std::string_view heading, size_t position, const Mappings& mappings) {
  for (const Mapping& mapping : mappings) {
    if (!applies_to(mapping, heading, position)) continue;
    Meaning meaning = mapping.meaning;
    if (!meaning.unit) meaning.unit = tabular::find_unit(split_bracket(heading).second, dimension_of(meaning));
    return meaning;
  }
  return recognise(heading);
}

std::vector<Meaning> meanings_of(const Strings& headings, const Mappings& mappings) {
  const auto is_named = [](std::string_view name) {
    return [name](const std::string& heading) { return split_bracket(heading).first == name; };
  };
  // In `nvidia-smi dmon`, "sm" is the plain utilisation and not the SMs' activity.
  const bool is_smi_dmon = std::ranges::any_of(headings, is_named("mem"));
  // In `rocm-smi`, a node is the driver's number for the GPU.
  const bool is_rocm_smi =
      std::ranges::any_of(headings, is_named("Node ID")) && std::ranges::any_of(headings, is_named("device"));
  std::vector<Meaning> meanings;
  for (const auto& heading : headings) {
    Meaning& meaning = meanings.emplace_back(meaning_of(heading, meanings.size() + 1, mappings));
    if (is_rocm_smi && heading == "Node ID" && meaning.rank != Rank::Mapped) meaning = {};
    if (is_smi_dmon && is_named("sm")(heading) && meaning.rank != Rank::Mapped)
      meaning = reading(slot_of(Channel::Utilization), Rank::Vendor, "percent");
  }
  return meanings;
}

Layout lay_out(const Strings& headings, const Mappings& mappings, bool index_counts_rows) {
  Layout layout{meanings_of(headings, mappings)};
  std::array<std::optional<size_t>, kSlots> by_slot;
  for (size_t column = 0; column < headings.size(); ++column) {
    const Meaning& meaning = layout.meanings[column];
    if (meaning.role == Role::Ignored) continue;
    if (index_counts_rows && meaning.role == Role::Gpu && meaning.rank == Rank::Vague) continue;
    auto& holder =
        meaning.role == Role::Reading ? by_slot[meaning.slot] : layout.keys[static_cast<size_t>(meaning.role)];
    // Ties go by name, so that the order of the columns does not matter.
    if (!holder ||
        std::tie(meaning.rank, headings[*holder]) > std::tie(layout.meanings[*holder].rank, headings[column]))
      holder = column;
  }
  const auto key = [&](Role role) -> auto& { return layout.keys[static_cast<size_t>(role)]; };
  if (key(Role::Date) && (!key(Role::Time) || layout.is_vague(Role::Time)))
    key(Role::Time) = std::exchange(key(Role::Date), {});
  if (!key(Role::Metric) || !key(Role::Value)) key(Role::Metric) = key(Role::Value) = std::nullopt;

  for (size_t column = 0; column < headings.size(); ++column) {
    if (std::ranges::count(by_slot, column) > 0) {
      layout.readings.push_back(column);
    } else if (std::ranges::count(layout.keys, column) == 0) {
      layout.unused.push_back(column);
    }
  }
  return layout;
}

}  // namespace gpuward::importer
