#include "recorder/fatal_signals.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "recorder/capture/capture.h"
#include "recorder/guarded_mapping.h"
#include "recorder/process_hooks.h"
#include "recorder/signal_chain.h"
#include "recorder/stack_dump.h"

namespace stepwatch::recorder {
namespace {

std::array<struct sigaction, NSIG> predecessors{};

void on_fatal_signal(int number, siginfo_t* info, void* context) {
  // A runtime such as the JVM raises these in its normal work, and its own handler mends them.
  constexpr int kMostReports = 3;
  static std::atomic<int> reports{0};
  static std::atomic<bool> is_reporting{false};
  const int saved_errno = errno;
  if (reports < kMostReports && !is_reporting.exchange(true)) {
    ++reports;
    report_crash_to_agents(dump_stacks_after_crash());
    await_forwarding();
    is_reporting = false;
  }
  errno = saved_errno;
  pass_on_fault(predecessors[number], number, info, context);
}

}  // namespace

void watch_fatal_signals() {
  static std::atomic<bool> is_watching{false};
  if (is_watching.exchange(true)) return;
  for (const int number : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL}) {
    struct sigaction action{};
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    predecessors[number] = action;
    // After a stack overflow there is room only on the alternate stack, which faulthandler sets up.
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    action.sa_sigaction = on_fatal_signal;
    ::sigaction(number, &action, nullptr);
  }
  GuardedMapping::stay_first();
}

}  // namespace stepwatch::recorder
