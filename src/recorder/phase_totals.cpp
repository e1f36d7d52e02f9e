#include "recorder/phase_totals.h"

#include <algorithm>

namespace stepwatch::recorder {

void PhaseTotals::switch_to(const OpenSpan& next) {
  if (current_.names != nullptr) {
    auto total = std::ranges::find_if(totals_, [&](const OpenSpan& span) {
      return span.names == current_.names && span.record.start.flags == current_.record.start.flags;
    });
    if (total == totals_.end()) total = totals_.insert(total, current_);
    accumulate(total->record.total, time_in(current_, next.started));
  }
  current_ = next;
  current_.thread = std::this_thread::get_id();
}

}  // namespace stepwatch::recorder
