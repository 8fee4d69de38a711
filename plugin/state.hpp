#pragma once

#include <ctime>
#include <type_traits>

#include "nccl/layout.hpp"

// What the plugin remembers. Any thread may call it, so whatever two of them can reach goes through `get` and `put`.
namespace gpuward::plugin {

namespace layout = nccl::layout;

template <class T>
T get(const T& place) {
  return __atomic_load_n(&place, __ATOMIC_ACQUIRE);
}

template <class T>
void put(T& place, std::type_identity_t<T> value) {
  __atomic_store_n(&place, value, __ATOMIC_RELEASE);
}

// Gives the value before.
template <class T>
T add(T& place, std::type_identity_t<T> amount) {
  return __atomic_fetch_add(&place, amount, __ATOMIC_ACQ_REL);
}

template <class T>
bool replace(T& place, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return __atomic_compare_exchange_n(&place, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

// The lowest free place, or `Places` if there is none.
template <uint32_t Places>
uint32_t take_place(layout::Taken<Places>& taken) {
  for (uint32_t index = 0; index < Places / 64; ++index) {
    for (uint64_t word; (word = get(taken.words[index])) != UINT64_MAX;) {
      if (replace(taken.words[index], word, word | (word + 1))) return index * 64 + __builtin_ctzll(~word);
    }
  }
  return Places;
}

template <uint32_t Places>
void free_place(layout::Taken<Places>& taken, uint32_t place) {
  __atomic_fetch_and(&taken.words[place / 64], ~(uint64_t{1} << place % 64), __ATOMIC_RELEASE);
}

// This clock never makes a system call, whatever the machine's clock source.
inline uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec);
}

// NCCL never says that it is done with a handle, and may pass us those of another process. So a handle is a number:
// its kind in the top 4 bits, and below them what must match the table that it points into.
using Handle = uint64_t;
enum class Kind : uint8_t {
  Inert = 1,
  Context,         // A tag of the process, then the owner in 32 bits.
  Unrecorded,      // The same for a communicator for which there was no room.
  Group,           // These four have a ticket, then a place in 16 bits.
  Operation,       //
  Channel,         //
  DriftedChannel,  //
  EagerCall,       // These two have the communicator's count of group calls, then the time in 32 bits.
  CapturedCall,
};

constexpr Kind kind_of(Handle handle) { return static_cast<Kind>(handle >> 60); }
constexpr Handle as(Kind kind, uint64_t bits) { return uint64_t{static_cast<uint8_t>(kind)} << 60 | bits << 4 >> 4; }

// The private side of a layout::Member.
struct Communicator {
  static constexpr uint32_t kChains = 16;

  Handle context;  // 0 unless it is live.
  uint64_t launches;
  uint64_t calls;
  uint64_t answered_calls;  // Those that raised an operation.
  Handle last_group;
  uint64_t clock_offset;
  uint64_t clock_offset_at;
  uint32_t groups;
  uint32_t broadcast_group;
  int32_t broadcast_root;
  uint32_t risky_group;  // The first with a Broadcast that causes drift if NCCL hides it, or 0.
  uint32_t generation;
  uint8_t last_sequence[5];  // By function: a digest that is never 0.
  bool is_capturing;
  uint8_t drifted_channels;       // Those below this number.
  uint16_t peer_chains[kChains];  // A place among the peers plus 1, or 0.
};

// The private side of an operation's layout::Call. Once it is enqueued, only its communicator's proxy thread writes it.
struct Flight {
  Handle handle;  // 0 unless it is in flight.
  uint64_t launch;
  uint64_t called_at;
  uint64_t start_ns;
  uint64_t end_ns;
  uint8_t channels;  // 0 if NCCL did not say.
  uint8_t drifted_channels;
  uint8_t begun;
  uint8_t ended;
};

struct State {
  layout::File* file;  // Null if nothing is recorded, as in a child after fork().
  const int* mask;
  uint64_t tag;
  bool is_timing;
  bool shows_broadcasts;  // This NCCL has raised an operation for one.
  alignas(64) uint64_t tickets;
  alignas(64) Handle groups[layout::kGroups];
  Communicator communicators[layout::kMembers];
  Flight flights[layout::kCalls];
  uint16_t next_peers[layout::kPeers];
};

// Pages of it that are never used take no memory.
extern State state;

inline Communicator* communicator_of(Handle context) {
  Communicator& communicator = state.communicators[context % layout::kMembers];
  return context != 0 && get(communicator.context) == context ? &communicator : nullptr;
}

}  // namespace gpuward::plugin
