#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace stepwatch::recorder {

// A lock that is nearly always free and held for nanoseconds. It takes one atomic operation where
// a mutex takes two, and a signal handler may try it. Waiters poll, since nothing wakes them.
class LightLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() { held_.store(false, std::memory_order_release); }

  void lock() {
    constexpr int kSpins = 200;
    for (int spins = 0; !try_lock();) {
      while (held_.load(std::memory_order_relaxed)) {
        if (spins < kSpins) {
          ++spins;
        } else {
          std::this_thread::sleep_for(std::chrono::microseconds(20));
        }
      }
    }
  }

 private:
  std::atomic<bool> held_{false};
};

}  // namespace stepwatch::recorder
