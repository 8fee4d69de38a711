// Writes the pickle fuzzer's first inputs: one dump, and two keyed by rank.

#include <fstream>
#include <initializer_list>
#include <string>

namespace {

using std::string;
using Items = std::initializer_list<string>;

string marked(const string& before, Items items, const string& after) {
  string bytes = before + "(";
  for (const auto& item : items) bytes += item;
  return bytes + after;
}

string text(const string& value) { return string{'\x8c', static_cast<char>(value.size())} + value + "\x94"; }
string number(char value) { return {'K', value}; }
string list(Items items) { return marked("]", items, "e"); }
string dict(Items items) { return marked("}", items, "u"); }

string entry(const string& name, const string& state, char sequence) {
  return dict({text("process_group"), text("0") + text("default_pg") + "\x86", text("pg_id"), number(0),
               text("collective_seq_id"), number(sequence), text("p2p_seq_id"), number(1), text("profiling_name"),
               text("nccl:" + name), text("state"), text(state), text("input_sizes"), list({list({number(8)})}),
               text("input_dtypes"), list({text("Float")})});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 3;
  const string dump =
      dict({text("pg_config"), dict({text("0"), dict({text("ranks"), text("[0, 1]")})}), text("pg_status"),
            dict({text("0"), dict({text("last_completed_collective"), number(1)})}), text("entries"),
            list({entry("all_reduce", "completed", 1), entry("send 1->0", "scheduled", 2),
                  entry("coalesced", "started", 2)})});
  std::ofstream(string(argv[1]) + "/one") << "\x80\x04" << dump << ".";
  std::ofstream(string(argv[1]) + "/keyed")
      << "\x80\x04" << dict({number(0), dump + "q\xff", number(1), "h\xff"}) << ".";
}
