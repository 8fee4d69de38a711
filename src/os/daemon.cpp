#include "os/daemon.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "os/channel.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

namespace gpuward::os {

DaemonSignals::DaemonSignals(CheckConfig check_config)
    : check_config_(std::move(check_config)), program_(install_prefix() + "/bin/gpuward") {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  signals_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC));
  reap_inherited_children();
}

bool DaemonSignals::should_end(Deadline deadline) {
  signalfd_siginfo received{};
  if (!wait_readable(signals_.get(), deadline) || read(signals_.get(), &received, sizeof received) <= 0) return false;
  if (received.ssi_signo != SIGHUP) return true;
  const auto config = check_config_();
  if (!config) log("not reloading, and going on as before: {}", config.error());
  return reloads_ = config.has_value();
}

// Starting again in the same process applies every setting, and takes the path that each crash already tests.
void DaemonSignals::end() const {
  log("{}", reloads_ ? "reloading" : "stopped");
  if (!reloads_) _exit(0);
  std::string line = read_file("/proc/self/cmdline").value_or("");
  std::vector<char*> argv;
  for (size_t at = 0; at < line.size(); at = line.find('\0', at) + 1) argv.push_back(&line[at]);
  argv.push_back(nullptr);
  // Asio's sockets would outlive the exec, and keep the ports.
  for (const auto& name : list_directory("/proc/self/fd").value_or(Strings{})) {
    if (const int fd = to_number<int>(name).value_or(0); fd > STDERR_FILENO) fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  execv(program_.c_str(), argv.data());
  log("cannot run {}: {}", program_, last_error());
  _exit(1);
}

}  // namespace gpuward::os
