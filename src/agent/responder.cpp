#include "agent/responder.hpp"

#include "os/log.hpp"
#include "remediation/policy.hpp"

namespace gpuward::agent {
namespace {

constexpr double kLookInterval = kMinute;
constexpr double kFirstRetry = 2;
constexpr double kTurnLimit = 30;

}  // namespace

Responder::Responder(remediation::Actor actor) : actor_(std::move(actor)), thread_([this] { serve(); }) {}

Responder::~Responder() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  offered_.notify_one();
  thread_.join();
}

void Responder::offer(const Assessment& assessment) {
  // The first quiet assessment is passed on too, so that a fault that comes back is seen as a change.
  const bool quiet = assessment.verdict() != Verdict::Critical && !actor_.state.read().drain;
  if (std::exchange(was_quiet_, quiet) && quiet) return;
  std::unique_lock lock(mutex_);
  waiting_ = assessment;
  lock.unlock();
  offered_.notify_one();
}

void Responder::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    offered_.wait(lock, [this] { return waiting_ || stopping_; });
    if (stopping_) return;
    const Assessment assessment = *std::exchange(waiting_, std::nullopt);
    lock.unlock();
    respond(assessment);
    lock.lock();
  }
}

void Responder::respond(const Assessment& assessment) {
  const auto situation = [&] {
    const auto state = actor_.state.read();
    std::string text = state.drain ? fmt::format("{} {} {}", state.drain->confirmed, state.drain->hook_failed,
                                                 resume_obstacle(*state.drain, state, assessment).value_or(""))
                                   : "";
    for (const auto& fault : due_faults(assessment, state, remediation::Occasion::Agent, actor_.settings)) {
      text += fmt::format("\n{} {}", fault.id, fault.recurrences);
    }
    return text;
  };
  const std::string before = situation();
  if (before == last_situation_ && os::uptime() < next_look_) return;
  if (before.empty()) last_said_.clear();

  const auto outcome = actor_.act(assessment, remediation::Occasion::Agent, os::Deadline::in(kTurnLimit));
  last_situation_ = before;
  retry_delay_ = outcome.retry_soon ? std::clamp(2 * retry_delay_, kFirstRetry, kLookInterval) : 0;
  next_look_ = os::uptime() + (outcome.retry_soon ? retry_delay_ : kLookInterval);
  for (const auto& entry : outcome.entries) {
    if (std::exchange(last_said_, entry.summary) != entry.summary) os::log("{}", entry.summary);
  }
}

}  // namespace gpuward::agent
