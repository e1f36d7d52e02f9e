#pragma once

#include <cstdint>
#include <ctime>

namespace stepwatch {

inline constexpr int64_t kNanosPerSecond = 1'000'000'000;

inline int64_t clock_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kNanosPerSecond + now.tv_nsec;
}

inline int64_t unix_ns() { return clock_ns(CLOCK_REALTIME); }
inline int64_t monotonic_ns() { return clock_ns(CLOCK_MONOTONIC); }

constexpr double to_seconds(int64_t ns) { return static_cast<double>(ns) / kNanosPerSecond; }
constexpr int64_t to_ns(double seconds) {
  return static_cast<int64_t>(seconds * kNanosPerSecond + (seconds < 0 ? -0.5 : 0.5));
}

// Never negative.
constexpr double seconds_between(int64_t from_ns, int64_t to_ns) {
  // Subtracted before converting, as a double holds a date only to a fraction of a microsecond.
  return to_ns > from_ns
             ? static_cast<double>(static_cast<uint64_t>(to_ns) - static_cast<uint64_t>(from_ns)) /
                   1e9
             : 0;
}

}  // namespace stepwatch
