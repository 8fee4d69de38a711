#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "io/import/traces/document.hpp"

namespace gpuward::traces {
namespace {

using Kind = Document::Kind;

// GLOBAL, INST, OBJ, REDUCE, BUILD, the two PERSIDs, NEWOBJ, the three EXTs, NEWOBJ_EX and STACK_GLOBAL.
constexpr std::string_view kObjectOpcodes = "cioRbPQ\x81\x82\x83\x84\x92\x93";
constexpr uint8_t kStop = '.';
constexpr size_t kMaxOpcodes = 8 * Document::kMaxValues;

constexpr uint32_t kNoValue = UINT32_MAX;

struct BadPickle {
  std::string why = "is damaged";
};

// The pickle's bytes are the start of the document's text, so that its strings need no copy.
class Unpickler {
 public:
  explicit Unpickler(std::string bytes) : end_(bytes.size()) {
    document_.text = std::move(bytes);
    document_.nodes.reserve(std::min(end_ / 8, Document::kMaxValues));
    document_.items.reserve(std::min(end_ / 2, Document::kMaxValues));
    small_numbers_.fill(kNoValue);
  }

  [[gnu::flatten]] Result<Document> run() {
    size_t offset = 0;
    try {
      for (size_t count = 0; count < kMaxOpcodes && document_.nodes.size() <= Document::kMaxValues; ++count) {
        offset = at_;
        const auto opcode = static_cast<uint8_t>(number(1));
        if (opcode == kStop && stack_.size() == 1 && marks_.empty()) {
          document_.top = stack_[0];
          return std::move(document_);
        }
        execute(opcode);
      }
    } catch (const BadPickle& bad) {
      return failure("the pickle {} (at byte {})", bad.why, offset);
    }
    return failure("the pickle holds more than the limit of {} values", Document::kMaxValues);
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void fail(std::string_view why = "is damaged") {
    throw BadPickle{std::string(why)};
  }

  // Returns where they start.
  size_t take_bytes(uint64_t count) {
    if (count > end_ - at_) fail("is cut short");
    return std::exchange(at_, at_ + count);
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, document_.text.data() + take_bytes(width), width);
    return value;
  }

  void push_string(uint64_t size) {
    stack_.push_back(
        document_.add({Kind::Scalar, static_cast<uint32_t>(take_bytes(size)), static_cast<uint32_t>(size)}));
  }
  void push_number(auto value) {
    char digits[32];
    stack_.push_back(document_.add_scalar({digits, std::to_chars(digits, std::end(digits), value).ptr}));
  }
  // Makes the value only the first time.
  void push_shared(uint32_t& known, const auto& text) {
    if (known == kNoValue) [[unlikely]]
      known = document_.add_scalar(fmt::to_string(text));
    stack_.push_back(known);
  }

  void push_signed(size_t width) {
    if (width == 0) return push_number(0);
    if (width > sizeof(int64_t)) {  // Nothing that we read is so large.
      const size_t first = take_bytes(width);
      return stack_.push_back(
          document_.add_scalar("0x" + to_hex(std::string_view(document_.text).substr(first, width))));
    }
    const size_t spare = 64 - 8 * width;
    push_number(static_cast<int64_t>(number(width) << spare) >> spare);
  }

  size_t above_mark() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }
  size_t counted_from_top(size_t count) const {
    if (count > above_mark()) fail();
    return count;
  }
  size_t take_mark() {
    if (marks_.empty()) fail();
    const size_t count = above_mark();
    marks_.pop_back();
    return count;
  }

  void move_top(uint32_t into, Kind kind, size_t count) {
    if (document_.nodes[into].kind != kind || (kind == Kind::Map && count % 2 != 0)) fail();
    document_.append(into, std::span(stack_).last(count));
    stack_.resize(stack_.size() - count);
  }
  void extend(Kind kind, size_t count) { move_top(stack_[stack_.size() - counted_from_top(count + 1)], kind, count); }
  void make(Kind kind, size_t count) {
    const uint32_t made = document_.add({kind});
    move_top(made, kind, counted_from_top(count));
    stack_.push_back(made);
  }

  // Every pickler numbers its keys from 0, so one beyond the bytes so far is damage.
  void remember(uint64_t key) {
    if (above_mark() == 0 || key > std::max<size_t>(at_, UINT16_MAX) || key > Document::kMaxValues) fail();
    if (key >= memo_.size()) memo_.resize(2 * key + 64, kNoValue);
    memo_count_ += std::exchange(memo_[key], stack_.back()) == kNoValue;
  }

  void recall(uint64_t key) {
    if (key >= memo_.size() || memo_[key] == kNoValue) fail();
    stack_.push_back(memo_[key]);
  }

  // The comments give each opcode's name in Python's pickletools.
  void execute(uint8_t opcode) {
    switch (opcode) {
      case 0x80:  // PROTO
        if (const auto protocol = number(1); protocol < 2 || protocol > 5)
          fail(fmt::format("has protocol {}, and not one of 2 to 5", protocol));
        return;
      case 0x95:  // FRAME
        return (void)number(8);
      case '(':  // MARK
        return marks_.push_back(static_cast<uint32_t>(stack_.size()));
      case '0':  // POP
        return stack_.resize(stack_.size() - counted_from_top(1));
      case 'N':  // NONE
        return push_shared(null_, "null");
      case 0x88:  // NEWTRUE
        return push_shared(true_, "true");
      case 0x89:  // NEWFALSE
        return push_shared(false_, "false");
      case 'K': {  // BININT1
        const uint64_t value = number(1);
        return push_shared(small_numbers_[value], value);
      }
      case 'M':  // BININT2
        return push_number(number(2));
      case 'J':  // BININT
        return push_signed(4);
      case 0x8a:  // LONG1
        return push_signed(number(1));
      case 'G':  // BINFLOAT
        return push_number(std::bit_cast<double>(__builtin_bswap64(number(8))));
      case 0x8c:  // SHORT_BINUNICODE
      case 'C':   // SHORT_BINBYTES
      case 'U':   // SHORT_BINSTRING
        return push_string(number(1));
      case 'X':  // BINUNICODE
      case 'B':  // BINBYTES
      case 'T':  // BINSTRING
        return push_string(number(4));
      case 0x8d:  // BINUNICODE8
      case 0x8e:  // BINBYTES8
        return push_string(number(8));
      case ']':   // EMPTY_LIST
      case ')':   // EMPTY_TUPLE
      case 0x8f:  // EMPTY_SET
        return stack_.push_back(document_.add({Kind::List}));
      case '}':  // EMPTY_DICT
        return stack_.push_back(document_.add({Kind::Map}));
      case 0x85:  // TUPLE1
      case 0x86:  // TUPLE2
      case 0x87:  // TUPLE3
        return make(Kind::List, size_t{1} + opcode - 0x85);
      case 't':   // TUPLE
      case 'l':   // LIST
      case 0x91:  // FROZENSET
        return make(Kind::List, take_mark());
      case 'd':  // DICT
        return make(Kind::Map, take_mark());
      case 'a':  // APPEND
        return extend(Kind::List, 1);
      case 'e':   // APPENDS
      case 0x90:  // ADDITEMS
        return extend(Kind::List, take_mark());
      case 's':  // SETITEM
        return extend(Kind::Map, 2);
      case 'u':  // SETITEMS
        return extend(Kind::Map, take_mark());
      case 0x94:  // MEMOIZE
        return remember(memo_count_);
      case 'q':  // BINPUT
        return remember(number(1));
      case 'r':  // LONG_BINPUT
        return remember(number(4));
      case 'h':  // BINGET
        return recall(number(1));
      case 'j':  // LONG_BINGET
        return recall(number(4));
      default:
        if (kObjectOpcodes.find(static_cast<char>(opcode)) == kObjectOpcodes.npos) fail();
        fail("would build an object or call a function, and gpuward reads only plain data");
    }
  }

  Document document_;
  size_t at_ = 0;
  const size_t end_;
  std::vector<uint32_t> stack_;
  std::vector<uint32_t> marks_;
  std::vector<uint32_t> memo_;
  size_t memo_count_ = 0;
  uint32_t null_ = kNoValue, true_ = kNoValue, false_ = kNoValue;
  std::array<uint32_t, 256> small_numbers_;
};

}  // namespace

Result<Document> read_pickle(std::string bytes) { return Unpickler(std::move(bytes)).run(); }

}  // namespace gpuward::traces
