#include "plugin/events.hpp"

#include "plugin/drift.hpp"
#include "plugin/records.hpp"

namespace gpuward::plugin {

State state;

namespace {

constexpr Handle kInert = as(Kind::Inert, 0);
constexpr int kCallTimeShift = 20;  // A call's handle holds its time in units of about a millisecond.

Handle number_of(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }
void give(void** place, Handle handle) { *place = reinterpret_cast<void*>(handle); }
constexpr Handle recast(Handle handle, Kind from, Kind to) { return handle ^ as(from, 0) ^ as(to, 0); }

// The communicator that an event is about.
struct Subject {
  layout::File& file;
  Communicator& communicator;
  layout::Member& member;
  layout::Owner owner;
};

// Calls ------------------------------------------------------------------------------------------------------------

layout::Call* group_of(layout::File& file, Handle handle) {
  const uint32_t place = handle % layout::kGroups;
  return kind_of(handle) == Kind::Group && get(state.groups[place]) == handle ? &file.groups[place] : nullptr;
}

Handle start_group(const Subject& subject) {
  const uint32_t place = take_place(subject.file.groups_taken);
  if (place == layout::kGroups) return 0;
  const layout::Shape unknown{.function = static_cast<uint16_t>(Function::Other)};
  const Handle handle = put_call(subject.file.groups[place], Kind::Group, place, subject.owner, unknown, 0, now());
  put(state.groups[place], handle);
  return handle;
}

uint64_t unanswered_calls(const Communicator& communicator) {
  const uint64_t answered = get(communicator.answered_calls);
  const uint64_t calls = get(communicator.calls);
  return calls > answered ? calls - answered : 0;
}

[[gnu::noinline]] void stop_group(Handle handle) {
  layout::File* file = get(state.file);
  const uint32_t place = handle % layout::kGroups;
  if (!file || !replace(state.groups[place], handle, 0)) return;
  const layout::Owner owner = get(file->groups[place].owner);
  if (const Communicator* communicator = communicator_of(as(Kind::Context, state.tag | owner))) {
    put(member_of(*file, owner).unseen_calls, unanswered_calls(*communicator));
  }
  erase_group(*file, place);
}

[[gnu::noinline]] void enter_group_end(Handle handle) {
  layout::File* file = get(state.file);
  if (layout::Call* group = file ? group_of(*file, handle) : nullptr) put(group->started_at, now());
}

Handle start_call(const Subject& subject, Handle parent, const layout::Shape& shape, bool is_captured) {
  Communicator& communicator = subject.communicator;
  layout::Call* group = group_of(subject.file, parent);
  if (!group || get(communicator.last_group) != parent) {
    put(communicator.last_group, parent);
    put(communicator.groups, get(communicator.groups) + 1);
    // The group's end settles only the communicator that it began with.
    if (group && get(group->owner) == subject.owner) {
      put_shape(group->shape, as_enqueued(shape));
    } else {
      put(subject.member.unseen_calls, unanswered_calls(communicator));
    }
  }
  put(communicator.calls, get(communicator.calls) + 1);
  put(communicator.is_capturing, is_captured);
  if (function_of(shape) == Function::Broadcast) drift::note_broadcast_call(communicator, shape.peer, is_captured);
  // With no stamps asked for, NCCL tells of a replay only on the ranks that use the network.
  if (is_captured && !state.is_timing) put(subject.member.is_lossy, 1);
  const uint64_t time = group ? get(group->enqueued_at) : now();
  return as(is_captured ? Kind::CapturedCall : Kind::EagerCall,
            uint64_t{get(communicator.groups)} << 32 | static_cast<uint32_t>(time >> kCallTimeShift));
}

// Operations -------------------------------------------------------------------------------------------------------

void note_answer(const Subject& subject, Handle call) {
  if (kind_of(call) != Kind::EagerCall) return;
  put(subject.communicator.answered_calls, get(subject.communicator.answered_calls) + 1);
  // A communicator that does not block raises its operations after the call has returned.
  const uint64_t unanswered = unanswered_calls(subject.communicator);
  if (unanswered < get(subject.member.unseen_calls)) put(subject.member.unseen_calls, unanswered);
}

// NCCL launches an eager kernel before it tells of the operation, but after the call.
uint64_t time_of_call(Handle call, uint64_t time) {
  if (kind_of(call) != Kind::EagerCall) return time;
  const uint32_t ticks = static_cast<uint32_t>(time >> kCallTimeShift) - static_cast<uint32_t>(call);
  return time - (uint64_t{ticks} << kCallTimeShift);
}

// Follows the operation to its end or, where that cannot be done, gives it up at once.
Handle follow(const Subject& subject, Handle call, const layout::Shape& shape, uint64_t position, uint8_t channels) {
  auto& [file, communicator, member, owner] = subject;
  if (state.is_timing && drift::begins_at(communicator, call)) put(member.is_adrift, 1);
  if (state.is_timing && !get(member.is_adrift)) {
    const uint64_t launch = get(communicator.launches);
    if (const uint32_t place = take_place(file.calls_taken); place < layout::kCalls) {
      const uint64_t time = now();
      const Handle handle = put_call(file.calls[place], Kind::Operation, place, owner, shape, position, time);
      Flight& flight = state.flights[place];
      put(flight.launch, launch);
      put(flight.called_at, time_of_call(call, time));
      put(flight.start_ns, UINT64_MAX);
      put(flight.end_ns, 0);
      put(flight.channels, channels > abi::kMostChannels ? 0 : channels);
      put(flight.drifted_channels, get(communicator.drifted_channels));
      put(flight.begun, 0);
      put(flight.ended, 0);
      put(flight.handle, handle);
      return handle;
    }
    put(member.lost_launch, launch);
  }
  put_finish(file, member, shape, 0, 0);
  return kInert;
}

// Version 4 shows a graph only in this: with no stamps asked for, a replay does not advance the sequence number.
void note_untimed_sequence(const Subject& subject, const layout::Shape& shape, uint64_t sequence) {
  if (function_of(shape) > Function::Reduce) return;
  uint8_t& last = subject.communicator.last_sequence[shape.function];
  const auto mark = static_cast<uint8_t>(sequence % 255 + 1);
  if (get(last) == mark) put(subject.member.is_lossy, 1);
  put(last, mark);
}

Handle start_collective(const Subject& subject, Handle call, const abi::Coll& coll) {
  const layout::Shape shape = shape_of(coll.function, coll.datatype, coll.count, coll.root);
  note_answer(subject, call);
  if (function_of(shape) == Function::Broadcast) put(state.shows_broadcasts, true);
  if (!state.is_timing) note_untimed_sequence(subject, shape, coll.sequence);
  const uint64_t position = get(subject.member.collectives);
  const Handle handle = follow(subject, call, shape, position, coll.channels);
  put_last_collective(subject.member, shape, position);
  if (const uint64_t counted = add(subject.member.collectives, 1); counted != position) {  // Another thread was first.
    if (handle != kInert) put(subject.file.calls[handle % layout::kCalls].position, counted);
    put_last_collective(subject.member, shape, counted);
  }
  return handle;
}

Handle start_transfer(const Subject& subject, Handle call, const abi::P2p& p2p) {
  const layout::Shape shape = shape_of(p2p.function, p2p.datatype, p2p.count, p2p.peer);
  note_answer(subject, call);
  const bool is_to_self = p2p.peer == get(subject.member.rank);
  if (is_to_self) drift::note_send_to_self(subject.communicator, p2p.channels);
  const bool is_known = is_p2p(function_of(shape)) && p2p.peer >= 0 && p2p.peer < get(subject.member.size);
  layout::Peer* peer = is_known ? find_peer(subject.file, subject.communicator, subject.owner, p2p.peer) : nullptr;
  if (!peer) {
    put(subject.member.is_lossy, 1);
    put_finish(subject.file, subject.member, shape, 0, 0);
    return 0;
  }
  uint64_t& count = function_of(shape) == Function::Send ? peer->sends : peer->receives;
  const uint64_t position = get(count);
  // A copy within the GPU gets no stamps, and waits for nobody.
  const Handle handle = is_to_self ? kInert : follow(subject, call, shape, position, p2p.channels);
  if (const uint64_t counted = add(count, 1); counted != position && handle != kInert) {
    put(subject.file.calls[handle % layout::kCalls].position, counted);
  }
  return handle;
}

[[gnu::noinline]] Handle start_on_host(Handle context, uint64_t type, const abi::Event& event) {
  layout::File* file = get(state.file);
  Communicator* communicator = communicator_of(context);
  if (!file || !communicator) return 0;
  const auto owner = static_cast<layout::Owner>(context);
  const Subject subject{*file, *communicator, member_of(*file, owner), owner};
  const Handle parent = number_of(event.parent);
  switch (type) {
    case abi::kGroupApi:
      return start_group(subject);
    case abi::kCollApi: {
      const abi::CollApi& call = event.coll_api;
      return start_call(subject, parent, shape_of(call.function, call.datatype, call.count, call.root),
                        call.is_captured);
    }
    case abi::kP2pApi: {
      const abi::P2pApi& call = event.p2p_api;
      return start_call(subject, parent, shape_of(call.function, call.datatype, call.count, -1), call.is_captured);
    }
    case abi::kGroup:  // One kernel launch. Without a handle for it, NCCL 2.27 tells of no operation.
      put(communicator->launches, get(communicator->launches) + 1);
      return kInert;
    case abi::kColl:
      return start_collective(subject, parent, event.coll);
    case abi::kP2p:
      return start_transfer(subject, parent, event.p2p);
    default:
      return 0;
  }
}

// Channels ---------------------------------------------------------------------------------------------------------

Flight* flight_of(Handle operation) {
  Flight* flight = &state.flights[operation % layout::kCalls];
  asm("" : "+r"(flight));  // Or GCC works the address out anew for each atomic field.
  if (!flight) __builtin_unreachable();
  return get(flight->handle) == operation ? flight : nullptr;
}

[[gnu::noinline]] void note_earliest_start(Handle operation, Flight& flight, uint64_t start_ns) {
  layout::File* file = get(state.file);
  if (!file) return;
  layout::Call& call = file->calls[operation % layout::kCalls];
  const layout::Owner owner = get(call.owner);
  layout::Member& member = member_of(*file, owner);
  const uint64_t time = now();
  const uint64_t offset = drift::note_stamp(state.communicators[owner % layout::kMembers], start_ns, time);
  if (drift::is_stale(start_ns, offset, get(flight.called_at))) return put(member.is_adrift, 1);
  put(flight.start_ns, start_ns);
  put(file->header.clock_offset, offset | 1);
  put(call.start_ns, start_ns);
  if (get(call.started_at) == 0) put(call.started_at, time);
  if (get(flight.launch) > get(member.started_launch)) put(member.started_launch, get(flight.launch));
}

void start_channel(Handle operation, const abi::KernelCh& kernel, void** handle) {
  Flight* flight = kind_of(operation) == Kind::Operation ? flight_of(operation) : nullptr;
  if (!flight) return give(handle, 0);
  put(flight->begun, get(flight->begun) + 1);
  if (kernel.channel < get(flight->drifted_channels))
    return give(handle, recast(operation, Kind::Operation, Kind::DriftedChannel));
  give(handle, recast(operation, Kind::Operation, Kind::Channel));
  if (kernel.start_ns < get(flight->start_ns)) note_earliest_start(operation, *flight, kernel.start_ns);
}

[[gnu::noinline]] void finish(Handle operation, Flight& flight) {
  layout::File* file = get(state.file);
  if (!file || !replace(flight.handle, operation, 0)) return;
  const uint32_t place = operation % layout::kCalls;
  const layout::Call& call = file->calls[place];
  layout::Member& member = member_of(*file, get(call.owner));
  const uint64_t start_ns = get(flight.start_ns);
  const uint64_t end_ns = get(flight.end_ns);
  // This also holds back an operation that ran on drifted channels alone, since it has no start.
  const bool is_believed = start_ns <= end_ns && !get(member.is_adrift);
  if (!is_believed && get(flight.launch) > get(member.doubted_launch)) put(member.doubted_launch, get(flight.launch));
  put_finish(*file, member, get_shape(call.shape), is_believed ? start_ns : 0, is_believed ? end_ns : 0);
  erase_call(*file, place);
}

void end_channel(Handle operation, uint64_t end_ns) {
  Flight* flight = flight_of(operation);
  if (!flight) return;
  if (end_ns > get(flight->end_ns)) put(flight->end_ns, end_ns);
  const uint8_t ended = get(flight->ended) + 1;
  put(flight->ended, ended);
  // NCCL gives no number of channels for a collective that the switches reduce.
  if (ended >= get(flight->channels) && ended >= get(flight->begun)) finish(operation, *flight);
}

int start_event(void* context, void** handle, uint64_t type, const abi::Event& event) {
  if (type == abi::kKernelCh) [[likely]] {
    start_channel(number_of(event.parent), event.kernel, handle);
  } else {
    give(handle, start_on_host(number_of(context), type, event));
  }
  return 0;
}

}  // namespace

[[gnu::flatten]] int start_event_v4(void* context, void** handle, const abi::Event* event) {
  return start_event(context, handle, event->type_v4, *event);
}

[[gnu::flatten]] int start_event_v5(void* context, void** handle, const abi::Event* event) {
  return start_event(context, handle, event->type, *event);
}

int stop_event(void* handle) {
  if (kind_of(number_of(handle)) == Kind::Group) stop_group(number_of(handle));
  return 0;
}

[[gnu::flatten]] int record_event(void* handle, int new_state, const uint64_t* argument) {
  const Handle number = number_of(handle);
  if (new_state == abi::kKernelChEnded) [[likely]] {
    if (kind_of(number) == Kind::Channel) [[likely]] {
      end_channel(recast(number, Kind::Channel, Kind::Operation), argument ? *argument : 0);
    } else if (kind_of(number) == Kind::DriftedChannel) {
      end_channel(recast(number, Kind::DriftedChannel, Kind::Operation), 0);
    }
  } else if (new_state == abi::kGroupEndEntered) {
    enter_group_end(number);
  }
  return 0;
}

}  // namespace gpuward::plugin
