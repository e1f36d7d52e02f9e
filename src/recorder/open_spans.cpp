#include "recorder/open_spans.h"

#include <algorithm>
#include <atomic>

namespace stepwatch::recorder {
namespace {

using journal::kAbsent;
using journal::SpanKind;

// Process-wide, so that a span left open across a fork is unknown to the child's journal.
std::atomic<SpanId> next_span_id{1};

int64_t elapsed(int64_t from, int64_t to) {
  return from == kAbsent || to == kAbsent ? kAbsent : std::max<int64_t>(to - from, 0);
}

}  // namespace

journal::Durations time_in(const OpenSpan& span, const journal::Durations& now) {
  const bool same_thread = span.thread == std::this_thread::get_id();
  return {
      .wall_ns = elapsed(span.started.wall_ns, now.wall_ns),
      .cpu_ns = same_thread ? elapsed(span.started.cpu_ns, now.cpu_ns) : kAbsent,
      .run_queue_ns = same_thread ? elapsed(span.started.run_queue_ns, now.run_queue_ns) : kAbsent};
}

void accumulate(journal::Durations& sum, const journal::Durations& part) {
  sum.wall_ns += part.wall_ns;
  sum.cpu_ns += std::max<int64_t>(part.cpu_ns, 0);
  sum.run_queue_ns += std::max<int64_t>(part.run_queue_ns, 0);
}

OpenSpan* OpenSpans::find(SpanId id) {
  const auto found = std::ranges::find(spans_, id, &OpenSpan::id);
  return found == spans_.end() ? nullptr : &*found;
}

OpenSpan* OpenSpans::innermost(std::thread::id thread, SpanId before) {
  const auto found = std::find_if(spans_.rbegin(), spans_.rend(), [&](const OpenSpan& span) {
    return span.thread == thread && span.id < before;
  });
  return found == spans_.rend() ? nullptr : &*found;
}

const OpenSpan* OpenSpans::open(OpenSpan span) {
  if (spans_.size() >= kMaxOpen) return nullptr;
  span.id = next_span_id.fetch_add(1, std::memory_order_relaxed);
  span.thread = std::this_thread::get_id();
  journal::SpanStart& start = span.record.start;
  if (start.kind == SpanKind::kStep) step_thread_ = span.thread;
  if (span.thread != step_thread_) start.flags |= journal::kBackground;
  if (const OpenSpan* parent = innermost(span.thread, span.id)) {
    start.depth = parent->record.start.depth + 1;
    start.flags |= parent->record.start.flags & journal::kWait;
  }
  return &spans_.emplace_back(span);
}

std::optional<OpenSpan> OpenSpans::close(SpanId id, const journal::Durations& now) {
  const auto found = std::ranges::find(spans_, id, &OpenSpan::id);
  if (found == spans_.end()) return std::nullopt;
  OpenSpan span = *found;
  spans_.erase(found);

  span.record.total = time_in(span, now);
  if (OpenSpan* parent = innermost(span.thread, span.id)) {
    accumulate(parent->record.nested, span.record.total);
  }
  return span;
}

}  // namespace stepwatch::recorder
