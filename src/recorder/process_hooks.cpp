#include "recorder/process_hooks.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "recorder/capture/capture.h"
#include "recorder/recorder.h"
#include "recorder/signal_chain.h"
#include "recorder/thread_clocks.h"

namespace stepwatch::recorder {

std::atomic<int> detail::deferred_signal{0};

namespace {

// Never destroyed: exit handlers and other threads use it while statics are torn down.
struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<Recorder>> recorders;
};

Registry& registry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

// Signal handlers cannot lock the registry, so they read this copy of it.
std::array<std::atomic<Recorder*>, 256> signal_targets{};
std::atomic<int> handlers_running{0};

void replace_signal_target(const Recorder* old_target, Recorder* new_target) {
  const auto slot = std::ranges::find(signal_targets, old_target);
  if (slot != signal_targets.end()) *slot = new_target;
}

// Returns whether every open run took note.
bool note_signal(int number, bool is_fatal) {
  ++handlers_running;
  bool all_noted = true;
  for (const auto& target : signal_targets) {
    if (Recorder* recorder = target.load())
      all_noted &= recorder->try_note_signal(number, is_fatal);
  }
  --handlers_running;
  return all_noted;
}

std::atomic<int> deferrals{0};

void die_of(int number) {
  constexpr int kMaxDeferrals = 100;
  await_forwarding();
  detail::deferred_signal = number;
  if (!note_signal(number, true) && ++deferrals < kMaxDeferrals) return;
  ::signal(number, SIG_DFL);
  ::raise(number);
  // Still here, since the signal is pending until the handler returns.
  detail::deferred_signal = 0;
}

void on_stop_signal(const Predecessor& predecessor, int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool is_default = predecessor.action.sa_handler == SIG_DFL;
  // The kernel does not let such a signal end a container's first process.
  if (is_default && ::getpid() == 1) return;
  struct sigaction installed{};
  ::sigaction(number, nullptr, &installed);
  if (is_default && installed.sa_sigaction == predecessor.wrapper) {
    die_of(number);
  } else {
    note_signal(number, false);
  }
  errno = saved_errno;
  if (!is_default) call_handler(predecessor.action, number, info, context);
}

void before_fork() {
  registry().mutex.lock();
  for (const auto& recorder : registry().recorders) recorder->before_fork();
}

void after_fork(bool in_child) {
  if (in_child) {
    forget_thread_clocks();
    handlers_running = 0;
    detail::deferred_signal = 0;
  }
  for (const auto& recorder : registry().recorders) recorder->after_fork(in_child);
  registry().mutex.unlock();
  resume_deferred_signal();
}

void install_hooks() {
  // Unlike atexit, on_exit is told the exit code.
  ::on_exit([](int exit_code, void*) { finish_all(exit_code & 0xFF); }, nullptr);
  ::pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
}

}  // namespace

void detail::raise_deferred_signal() {
  if (const int number = deferred_signal.exchange(0)) ::kill(::getpid(), number);
}

void watch_process_for(const std::shared_ptr<Recorder>& recorder) {
  static std::once_flag installed;
  std::call_once(installed, install_hooks);
  for (const auto& earlier : open_recorders()) {
    constexpr long kHeldByRegistryAndThisLoop = 2;
    if (earlier.use_count() == kHeldByRegistryAndThisLoop) {
      earlier->finish(0);
    }
  }
  {
    const std::scoped_lock lock(registry().mutex);
    registry().recorders.push_back(recorder);
    replace_signal_target(nullptr, recorder.get());
  }
  watch_signals();
}

void stop_watching_process_for(const Recorder& recorder) {
  const std::scoped_lock lock(registry().mutex);
  replace_signal_target(&recorder, nullptr);
  // A handler on another thread may still hold the pointer; its waits have a deadline.
  while (handlers_running > 0) std::this_thread::yield();
  std::erase_if(registry().recorders, [&](const auto& open) { return open.get() == &recorder; });
}

std::vector<std::shared_ptr<Recorder>> open_recorders() {
  const std::scoped_lock lock(registry().mutex);
  return registry().recorders;
}

void finish_all(int exit_code) {
  for (const auto& recorder : open_recorders()) recorder->finish(exit_code);
}

void report_crash_to_agents(std::string_view stacks) {
  ++handlers_running;
  for (const auto& target : signal_targets) {
    if (Recorder* recorder = target.load(); recorder != nullptr && !stacks.empty())
      recorder->try_report_crash(stacks);
  }
  --handlers_running;
}

void watch_signals() {
  const std::scoped_lock lock(registry().mutex);
  if (registry().recorders.empty()) return;
  for (const int number : {SIGTERM, SIGINT}) SignalChain<on_stop_signal>::put_first(number);
}

}  // namespace stepwatch::recorder
