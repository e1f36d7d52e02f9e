// Puts a handler of stepwatch's in front of the program's own.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <utility>

namespace stepwatch::recorder {

using SignalHandler = void (*)(int, siginfo_t*, void*);

struct Predecessor {
  struct sigaction action;
  SignalHandler wrapper;  // which has taken its place
};

// For an action that is a function.
inline void call_handler(const struct sigaction& action, int number, siginfo_t* info,
                         void* context) {
  (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(number, info, context)
                                      : action.sa_handler(number);
}

// Does what would have happened without stepwatch, on a signal such as SIGSEGV.
inline void pass_on_fault(const struct sigaction& action, int number, siginfo_t* info,
                          void* context) {
  if (action.sa_handler != SIG_DFL) return call_handler(action, number, info, context);
  ::signal(number, SIG_DFL);
  // A fault comes again when this returns, with its true address for a core dump.
  if (info == nullptr || info->si_code <= 0) ::raise(number);
}

// A program's handler may call the one that it replaced, which can be a wrapper from here. With a
// single wrapper that would loop for ever, so each wrapped handler gets a wrapper of its own.
template <void (*kHandle)(const Predecessor&, int, siginfo_t*, void*)>
class SignalChain {
 public:
  // Leaves a signal alone that is ignored, or while another thread is in here.
  static void put_first(int number, int flags = 0) {
    struct sigaction action{};
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN ||
        std::ranges::contains(kWrappers, action.sa_sigaction) || is_busy_.exchange(true))
      return;
    size_t index = 0;
    while (index < used_ && predecessors_[index].sa_handler != action.sa_handler) ++index;
    if (index < kWrappers.size()) {
      if (index == used_) predecessors_[used_++] = action;
      if (action.sa_handler == SIG_DFL) action.sa_flags = SA_RESTART;
      action.sa_flags |= SA_SIGINFO | flags;
      action.sa_sigaction = kWrappers[index];
      struct sigaction replaced{};
      ::sigaction(number, &action, &replaced);
      // The program has installed another handler at this very moment, and that must stay.
      if (replaced.sa_handler != predecessors_[index].sa_handler)
        ::sigaction(number, &replaced, nullptr);
    }
    is_busy_ = false;
  }

 private:
  static constexpr size_t kMostWrappers = 16;

  template <size_t kIndex>
  static void wrap(int number, siginfo_t* info, void* context) {
    kHandle({predecessors_[kIndex], wrap<kIndex>}, number, info, context);
  }

  static constexpr auto kWrappers = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array<SignalHandler, kMostWrappers>{wrap<kIndex>...};
  }(std::make_index_sequence<kMostWrappers>{});

  static inline std::array<struct sigaction, kMostWrappers> predecessors_{};
  static inline size_t used_ = 0;
  static inline std::atomic<bool> is_busy_{false};
};

}  // namespace stepwatch::recorder
