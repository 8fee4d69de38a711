// The tables that NCCL looks up, and the life of the plugin in a process. The library is never unloaded, so one file
// serves however often NCCL closes and reopens it.

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>

#include "nccl/mode.hpp"
#include "plugin/events.hpp"
#include "plugin/file.hpp"
#include "plugin/members.hpp"
#include "plugin/toggle.hpp"

namespace gpuward::plugin {
namespace {

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // For `init` and `finalize`; no event takes it.
pid_t started_in = 0;
Settings settings;

// Holds the mutex, and leaves the job's errno as it was.
class Turn {
 public:
  Turn() { pthread_mutex_lock(&mutex); }
  Turn(const Turn&) = delete;
  ~Turn() {
    pthread_mutex_unlock(&mutex);
    errno = errno_;
  }

 private:
  int errno_ = errno;
};

[[gnu::format(printf, 2, 3)]] void say(Verbosity level, const char* format, ...) {
  if (settings.verbosity < level) return;
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "gpuward[%d]: %s\n", getpid(), text);
}

// `error` is why there is no file, if there should be one.
void announce(abi::Logger logger, int error) {
  char outcome[640];
  const char* mode = nccl::kModeNames[static_cast<size_t>(settings.mode())];
  if (settings.asked == layout::Mode::Off) {
    snprintf(outcome, sizeof outcome, "mode off");
  } else if (!*settings.directory) {
    snprintf(outcome, sizeof outcome, "not recording: neither GPUWARD_NCCL_DIR nor SLURM_JOB_ID is set");
  } else if (error != 0) {
    snprintf(outcome, sizeof outcome, "not recording: cannot make a file in %.400s: %s", settings.directory,
             strerror(error));
  } else if (settings.fallback != layout::Fallback::None) {
    snprintf(outcome, sizeof outcome, "mode %s, in %.400s, because %s", mode, settings.directory,
             nccl::describe(settings.fallback));
  } else {
    snprintf(outcome, sizeof outcome, "mode %s, in %.400s", mode, settings.directory);
  }
  char line[800];
  snprintf(line, sizeof line, "NCCL plugin " GPUWARD_VERSION " loaded, %s%s%s", outcome,
           settings.bad_variable ? "; there is no such mode as that in " : "",
           settings.bad_variable ? settings.bad_variable : "");
  // Never as a warning, which NCCL would keep as the job's last error.
  if (logger) logger(abi::kLogInfo, abi::kLogInit, "gpuward", 0, "gpuward: %s", line);
  say(Verbosity::Version, "%s", line);
}

// Data loaders fork. The file is the parent's, and the thread that held the mutex is not there to release it.
void leave_file_to_parent() {
  put(state.file, nullptr);
  mutex = PTHREAD_MUTEX_INITIALIZER;
}

// A failure is final: a file that began later would lack the communicators before it.
void start(abi::Logger logger) {
  if (started_in == 0) {
    pthread_atfork(nullptr, nullptr, leave_file_to_parent);
  } else {
    forget_members();
  }
  put(started_in, getpid());
  read_settings(settings);
  // Even with no file, because whoever chose this mode will send the signals.
  if (settings.asked == layout::Mode::Toggle) install_toggle();
  const bool is_wanted = settings.asked != layout::Mode::Off && *settings.directory;
  layout::File* file = is_wanted ? create_file(settings) : nullptr;
  announce(logger, file ? 0 : errno);
  if (!file) return;
  state.tag = file->header.key >> 36 << 32;
  state.tickets = (file->header.key & UINT32_MAX) + 1;
  state.is_timing = settings.mode() != layout::Mode::Light;
  put(state.file, file);
}

// It never fails: NCCL goes on calling a plugin whose `init` did, and some releases then unload it twice.
int init_v5(void** context, uint64_t id, int* mask, const char*, int, int size, int rank, abi::Logger logger) {
  const Turn turn;
  if (started_in != getpid()) start(logger);
  layout::File* file = get(state.file);
  put(state.mask, mask);
  put(*mask, !file ? 0 : static_cast<int>(abi::kColl | abi::kP2p | (state.is_timing ? uint64_t{abi::kKernelCh} : 0)));
  const Handle opened = file ? open_member(*file, id, size, rank) : as(Kind::Inert, 0);
  *context = reinterpret_cast<void*>(opened);
  say(Verbosity::Info, "communicator %016" PRIx64 " opened, as rank %d of %d%s", id, rank, size,
      kind_of(opened) == Kind::Context ? "" : "; it is not recorded");
  return 0;
}

int init_v4(void** context, int* mask, const char* name, uint64_t id, int nodes, int size, int rank,
            abi::Logger logger) {
  return init_v5(context, id, mask, name, nodes, size, rank, logger);
}

int finalize(void* context) {
  const Turn turn;
  layout::File* file = started_in == getpid() ? get(state.file) : nullptr;
  const layout::Member* member = file ? close_member(*file, reinterpret_cast<uintptr_t>(context)) : nullptr;
  if (!member) return 0;
  say(Verbosity::Info, "communicator %016" PRIx64 " closed", get(member->communicator));
  say(Verbosity::Trace, "it had %" PRIu64 " collectives and %" PRIu64 " calls that raised no operation%s%s",
      get(member->collectives), get(member->unseen_calls), get(member->is_adrift) ? "; its stamps drifted" : "",
      get(member->is_lossy) ? "; some operations went unrecorded" : "");
  return 0;
}

// Other threads may still be running, so nothing is taken down.
[[gnu::destructor]] void mark_exit() {
  layout::File* file = get(state.file);
  if (file && get(started_in) == getpid()) put(file->header.has_exited, 1);
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit abi::Table<abi::InitV4> ncclProfiler_v4{
    "gpuward", init_v4, start_event_v4, stop_event, record_event, finalize};
[[gnu::visibility("default")]] constinit abi::Table<abi::InitV5> ncclProfiler_v5{
    "gpuward", init_v5, start_event_v5, stop_event, record_event, finalize};
}

}  // namespace gpuward::plugin
