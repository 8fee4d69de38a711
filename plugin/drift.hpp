#pragma once

#include "plugin/abi.hpp"
#include "plugin/state.hpp"

// NCCL's host and GPU each count the work of every channel, and an operation gets the stamps that bear its number.
// Where one of them miscounts, that channel's stamps belong to other operations for good. These are the known causes.
namespace gpuward::plugin::drift {

constexpr uint32_t kGroupCountMask = (1U << 28) - 1;

// The host does not count a send to self. That runs on the first channels, and the others stay right.
inline void note_send_to_self(Communicator& communicator, uint8_t channels) {
  if (channels == 0) channels = abi::kMostChannels;
  if (channels > get(communicator.drifted_channels)) put(communicator.drifted_channels, channels);
}

// From 2.29.2 a Broadcast raises no operation. It is then miscounted if it is captured, or grouped with one from
// another root. It also leaves no stamps, for which a channel that already lags would wait.
inline void note_broadcast_call(Communicator& communicator, int root, bool is_captured) {
  const uint32_t group = get(communicator.groups);
  const bool has_two_roots = get(communicator.broadcast_group) == group && get(communicator.broadcast_root) != root;
  put(communicator.broadcast_group, group);
  put(communicator.broadcast_root, root);
  if ((has_two_roots || is_captured || get(communicator.drifted_channels) > 0) && get(communicator.risky_group) == 0) {
    put(communicator.risky_group, group);
  }
}

// Whether no stamp can be believed from this operation on. `call` is the call that raised it; version 4 has none.
inline bool begins_at(const Communicator& communicator, Handle call) {
  if (!(get(*get(state.mask)) & abi::kKernelCh)) return true;  // Something else has switched the stamps off.
  if (kind_of(call) != Kind::EagerCall && kind_of(call) != Kind::CapturedCall) return false;
  // NCCL counts by whether the communicator's latest call was captured, and not by whether this one was.
  if ((kind_of(call) == Kind::CapturedCall) != get(communicator.is_capturing)) return true;
  // An NCCL that shows Broadcasts would have shown the risky one before any operation of a later group.
  const uint32_t risky = get(communicator.risky_group);
  const uint32_t groups_since = (static_cast<uint32_t>(call >> 32) - risky) & kGroupCountMask;
  return risky != 0 && groups_since != 0 && groups_since < kGroupCountMask / 2 && !get(state.shows_broadcasts);
}

// A stamp reaches us after it was taken, so the least of (host time - stamp) is the best guess at the clocks' offset.
// The guess is let rise faster than any two clocks run apart.
inline uint64_t note_stamp(Communicator& communicator, uint64_t stamp_ns, uint64_t time) {
  uint64_t offset = time - stamp_ns;
  if (const uint64_t since = get(communicator.clock_offset_at); since != 0) {
    const uint64_t risen = get(communicator.clock_offset) + (time - since) / 2048;
    if (static_cast<int64_t>(risen - offset) < 0) offset = risen;
  }
  put(communicator.clock_offset, offset);
  put(communicator.clock_offset_at, time);
  return offset;
}

// Catches the causes that we cannot see, such as graphs under version 4: no kernel starts before it is called for.
inline bool is_stale(uint64_t stamp_ns, uint64_t clock_offset, uint64_t called_at) {
  constexpr int64_t kSlackNs = 100'000'000;
  return stamp_ns == 0 || static_cast<int64_t>(called_at - (stamp_ns + clock_offset)) > kSlackNs;
}

}  // namespace gpuward::plugin::drift
