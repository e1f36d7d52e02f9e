#include "recorder/thread_clocks.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/clock.h"
#include "base/file.h"

namespace stepwatch::recorder {
namespace {

class RunQueueClock {
 public:
  // The file holds: time on a CPU, time waiting for one, time slices.
  int64_t read() {
    char text[96];
    ssize_t size = is_missing_ ? 0 : ::pread(file_.get(), text, sizeof text, 0);
    if (size < 0) {  // it is not open yet, or the job has closed it
      file_ = Descriptor(::open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC));
      size = ::pread(file_.get(), text, sizeof text, 0);
      is_missing_ = size < 0;
    }
    const char* const end = text + std::max<ssize_t>(size, 0);
    const char* const space = std::find(static_cast<const char*>(text), end, ' ');
    int64_t waited_ns = journal::kAbsent;
    if (space != end) std::from_chars(space + 1, end, waited_ns);
    return waited_ns;
  }

 private:
  Descriptor file_;
  bool is_missing_ = false;
};

thread_local RunQueueClock run_queue_clock;

// What the system calls last said.
struct Readings {
  journal::Durations latest{.wall_ns = INT64_MIN / 2};
  int64_t off_cpu_ns = INT64_MIN / 2;  // when the run queue was last read
  int64_t given_cpu_ns = 0;
};

thread_local Readings readings;

// Reading the clocks again sooner than this is not worth the system calls. The small error goes to
// the next span.
constexpr int64_t kNegligibleNs = 50'000;

void read_run_queue(journal::Durations& now) {
  // Losing the CPU between two readings would put the delay in one span by one clock and in the
  // next span by the other, so a reading that took long is taken again.
  constexpr int kMaxTries = 3;
  for (int tries = 0; tries < kMaxTries; ++tries) {
    const int64_t before = now.wall_ns;
    now.run_queue_ns = run_queue_clock.read();
    now.wall_ns = monotonic_ns();
    if (now.wall_ns - before < kNegligibleNs) break;
  }
}

}  // namespace

journal::Durations read_thread_clocks() {
  Readings& known = readings;
  journal::Durations now = known.latest;
  now.wall_ns = monotonic_ns();
  if (now.wall_ns - known.latest.wall_ns < kNegligibleNs) {
    now.cpu_ns += now.wall_ns - known.latest.wall_ns;
  } else {
    now.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    now.wall_ns = monotonic_ns();
    // A thread that has stayed on its CPU has not waited for one.
    if (now.wall_ns - now.cpu_ns - known.off_cpu_ns >= kNegligibleNs) {
      read_run_queue(now);
      known.off_cpu_ns = now.wall_ns - now.cpu_ns;
    }
    known.latest = now;
  }
  now.cpu_ns = known.given_cpu_ns = std::max(now.cpu_ns, known.given_cpu_ns);
  return now;
}

void forget_thread_clocks() {
  run_queue_clock = {};
  readings = {};
}

}  // namespace stepwatch::recorder
