#pragma once

#include "sim/parallel/program.hpp"

namespace gpuward::sim::parallel {

constexpr double kNever = HUGE_VAL;

// What became of one instruction, in true seconds.
struct Event {
  const Instruction* instruction = nullptr;
  double ready = kNever;  // From when its CPU could enqueue it.
  double start = kNever;
  double end = kNever;
};

// Plays a plan. Each rank has one stream, and no operation ends before all its members have started it.
class Job {
 public:
  struct Rank {
    std::vector<Event> events;  // Whoever has seen the first ones end may drop them between steps.
    Liveness fate = Liveness::Running;
    double fate_at = kNever;
  };

  explicit Job(Plan plan);

  // Plays whole steps until nothing more can happen before `time`.
  void play_until(double time);
  // False if the job has hung.
  bool play_step();

  const Plan& plan() const { return plan_; }
  double time() const { return time_; }
  double fault_at() const { return fault_at_; }
  std::vector<Rank> ranks;

 private:
  struct Runner {
    double clock = 0;
    double speed = 1;
    size_t next = 0;  // In its events.
  };
  struct Meeting {
    std::vector<int> present;
    double latest = 0;
    bool is_broken = false;
    bool is_slow = false;
  };

  void begin(int rank, const Program& program, double pause_s);
  void plant_fault(int rank, const Program& program);
  void run(int rank);
  bool strike(int rank, Event& event, Meeting& meeting);
  std::pair<Meeting&, size_t> meeting_of(int rank, Circle circle);
  bool is_slow() const;

  Plan plan_;
  Random random_;
  std::vector<Program> training_;
  std::vector<Program> forward_;
  Program faulty_;
  std::vector<Runner> runners_;
  std::vector<Meeting> meetings_;
  std::vector<double> data_;  // The work of each replica's microbatches in this step.
  std::vector<int> runnable_;
  const Instruction* struck_ = nullptr;
  int step_ = 0;
  int forward_steps_ = 0;
  double time_ = 0;
  double fault_at_ = kNever;
  bool has_hung_ = false;
};

// How much longer a step takes with the plan's slowness than without.
double true_slowdown(Plan plan);

}  // namespace gpuward::sim::parallel
