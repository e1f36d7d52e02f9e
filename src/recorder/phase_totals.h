#pragma once

#include <thread>
#include <vector>

#include "recorder/open_spans.h"

namespace stepwatch::recorder {

// Time by phase, for a job that is in one phase at a time and may return to it hundreds of times
// a step, as a sharded model does to its waits. Not thread-safe.
class PhaseTotals {
 public:
  // Ends the current phase and begins `next`, which is none if it has no names.
  void switch_to(const OpenSpan& next);

  const OpenSpan& current() const { return current_; }

  // Hands over one span for each phase since the last call, with its time up to `now`.
  template <typename Consumer>
  void take(const journal::Durations& now, int64_t unix_ns, Consumer consume) {
    OpenSpan same = current_;
    same.started = now;
    same.record.start.unix_ns = unix_ns;
    switch_to(same);
    for (OpenSpan& total : totals_) consume(total);
    totals_.clear();
  }

 private:
  OpenSpan current_;
  std::vector<OpenSpan> totals_;
};

}  // namespace stepwatch::recorder
