#include "sim/parallel/job.hpp"

#include <algorithm>

namespace gpuward::sim::parallel {
namespace {

constexpr double kCollectionChance = 0.002;  // Of garbage, in a rank's step.
constexpr double kCollectionS = 0.2;
constexpr double kTransferJitter = 0.03;
constexpr int kMeasuredSteps = 24;

}  // namespace

Job::Job(Plan plan)
    : ranks(plan.ranks()),
      plan_(std::move(plan)),
      random_(~plan_.seed),
      runners_(ranks.size()),
      meetings_(4 * ranks.size()),
      data_(static_cast<size_t>(plan_.replicas) * plan_.microbatches, 1) {
  for (int stage = 0; stage < plan_.stages; ++stage) {
    training_.push_back(training_step(plan_, stage));
    forward_.push_back(forward_step(plan_, stage));
  }
  for (auto& runner : runners_) runner.speed = 1 + plan_.speed_spread * random_.bell();
}

bool Job::is_slow() const {
  return plan_.fault >= Fault::SlowRank && step_ >= plan_.fault_step && step_ - plan_.fault_step < plan_.fault_steps;
}

std::pair<Job::Meeting&, size_t> Job::meeting_of(int rank, Circle circle) {
  const int stage_size = plan_.tensor * plan_.replicas;
  const auto at = [&](size_t first, size_t kind, size_t size) {
    return std::pair<Meeting&, size_t>(meetings_[4 * first + kind], size);
  };
  if (circle == Circle::World) return at(0, 0, ranks.size());
  if (circle == Circle::Tensor) return at(rank - rank % plan_.tensor, 1, plan_.tensor);
  if (circle == Circle::Data) return at(rank - plan_.replica_of(rank) * plan_.tensor, 2, plan_.replicas);
  return at(circle == Circle::Earlier ? rank - stage_size : rank, 3, 2);
}

void Job::begin(int rank, const Program& program, double pause_s) {
  auto& runner = runners_[rank];
  auto& events = ranks[rank].events;
  runner.clock += pause_s + (random_.chance(kCollectionChance) ? std::min(kCollectionS, plan_.step_s / 2) : 0);
  runner.next = events.size();
  for (const auto& instruction : program) events.push_back({&instruction, runner.clock});
  runnable_.push_back(rank);
}

void Job::plant_fault(int rank, const Program& program) {
  faulty_ = program;
  size_t place = random_.below(static_cast<int>(faulty_.size()));
  if (plan_.fault == Fault::Mismatch) {
    while (faulty_[place].circle >= Circle::Earlier) place = (place + 1) % faulty_.size();
    if (random_.chance(0.5)) {
      faulty_[place].function = Function::Reduce;
    } else {
      ++faulty_[place].count;
    }
  } else if (plan_.fault == Fault::WrongOrder) {
    place = faulty_.size() - 2;
    std::swap(faulty_[place], faulty_[place + 1]);
  }
  struck_ = &faulty_[place];
  const bool never_calls = plan_.fault <= Fault::Stopped && !plan_.is_inside;
  auto& events = ranks[rank].events;
  for (size_t i = 0; i < faulty_.size(); ++i) {
    Event& event = events[runners_[rank].next + i];
    event.instruction = &faulty_[i];
    if (never_calls && i >= place) event.ready = kNever;
  }
}

// Whether the rank still starts the operation.
bool Job::strike(int rank, Event& event, Meeting& meeting) {
  const Fault fault = plan_.fault;
  fault_at_ = runners_[rank].clock;
  if (fault == Fault::Killed || fault == Fault::Exits || fault == Fault::Stopped) {
    ranks[rank].fate = fault == Fault::Killed  ? Liveness::Killed
                       : fault == Fault::Exits ? Liveness::Exited
                                               : Liveness::Stopped;
    ranks[rank].fate_at = fault_at_;
  }
  meeting.is_broken = plan_.is_inside || fault == Fault::Mismatch || fault == Fault::LinkDown;
  return event.ready != kNever && fault != Fault::StreamStuck && fault != Fault::NodeDown;
}

void Job::run(int rank) {
  auto& runner = runners_[rank];
  if (runner.next == ranks[rank].events.size()) return;
  Event& event = ranks[rank].events[runner.next];
  const Instruction& instruction = *event.instruction;
  const bool is_faulty = is_slow() && plan_.is_faulty(rank);
  if (instruction.work_s > 0) {
    const double data =
        instruction.microbatch < 0 ? 1 : data_[plan_.replica_of(rank) * plan_.microbatches + instruction.microbatch];
    runner.clock += instruction.work_s * data * runner.speed * (1 + plan_.jitter * random_.bell()) *
                    (is_faulty && is_straggler(plan_.fault) ? plan_.slow_factor : 1);
  }
  const auto [meeting, size] = meeting_of(rank, instruction.circle);
  if (&instruction == struck_ && !strike(rank, event, meeting)) return;
  event.start = runner.clock;
  meeting.latest = std::max(meeting.latest, runner.clock);
  meeting.is_slow |= is_faulty && plan_.fault >= Fault::SlowLink && instruction.circle != Circle::Tensor;
  meeting.present.push_back(rank);
  if (meeting.present.size() < size || meeting.is_broken) return;

  const double end = meeting.latest + instruction.transfer_s * (1 + kTransferJitter * random_.bell()) *
                                          (meeting.is_slow ? plan_.slow_factor : 1);
  for (const int member : meeting.present) {
    Event& met = ranks[member].events[runners_[member].next];
    if (met.instruction == struck_ && plan_.fault == Fault::LeftBehind) {
      fault_at_ = end;
      continue;
    }
    met.end = runners_[member].clock = end;
    ++runners_[member].next;
    runnable_.push_back(member);
  }
  meeting.present.clear();
  meeting.is_slow = false;
}

bool Job::play_step() {
  if (has_hung_) return false;
  // An evaluation's steps are not counted.
  const Break* pause = nullptr;
  const bool is_forward = forward_steps_ > 0;
  for (const auto& each : plan_.breaks) {
    if (each.step != step_ || is_forward) continue;
    if (each.kind != Break::Kind::ForwardOnly) pause = &each;
    if (each.kind == Break::Kind::ForwardOnly) forward_steps_ = 2 + static_cast<int>(2 * each.seconds / plan_.step_s);
  }
  if (plan_.data_spread > 0) {
    for (auto& work : data_) work = std::exp(plan_.data_spread * (random_.bell() - plan_.data_spread / 2));
  }
  for (int rank = 0; rank < plan_.ranks(); ++rank) {
    double pause_s = 0;
    if (pause && pause->kind == Break::Kind::FirstRank) pause_s = rank == 0 ? pause->seconds : 0;
    if (pause && (pause->kind == Break::Kind::Everyone ||
                  (pause->kind == Break::Kind::FirstReplica && plan_.replica_of(rank) == 0)))
      pause_s = pause->seconds * random_.between(0.5, 1);
    begin(rank, (is_forward ? forward_ : training_)[plan_.stage_of(rank)], pause_s);
  }
  if (!is_forward && step_ == plan_.fault_step && is_hang(plan_.fault))
    plant_fault(plan_.fault_rank, training_[plan_.stage_of(plan_.fault_rank)]);
  if (is_slow()) fault_at_ = std::min(fault_at_, time_);
  while (!runnable_.empty()) {
    const int rank = runnable_.back();
    runnable_.pop_back();
    run(rank);
  }
  // Some ranks may get through the step in which another hangs, and begin the next.
  for (size_t rank = 0; rank < ranks.size(); ++rank) has_hung_ |= runners_[rank].next < ranks[rank].events.size();
  if (has_hung_) {
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      if (runners_[rank].next == ranks[rank].events.size()) begin(rank, training_[plan_.stage_of(rank)], 0);
    }
    for (size_t i = 0; i < runnable_.size(); ++i) run(runnable_[i]);
  }
  forward_steps_ -= is_forward;
  step_ += !is_forward;
  time_ = std::ranges::min(runners_, {}, &Runner::clock).clock;
  return !has_hung_;
}

void Job::play_until(double time) {
  while (time_ <= time && play_step()) {
  }
}

double true_slowdown(Plan plan) {
  plan.breaks.clear();
  plan.fault_step = 0;
  const auto time_of = [](const Plan& played) {
    Job job(played);
    for (int step = 0; step < kMeasuredSteps; ++step) {
      job.play_step();
      for (auto& rank : job.ranks) rank.events.clear();
    }
    return job.time();
  };
  const double slow_s = time_of(plan);
  plan.fault = Fault::None;
  return slow_s / time_of(plan) - 1;
}

}  // namespace gpuward::sim::parallel
