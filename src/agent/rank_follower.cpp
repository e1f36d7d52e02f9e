#include "agent/rank_follower.h"

#include <fcntl.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/clock.h"
#include "journal/layout.h"
#include "journal/names.h"
#include "journal/reader.h"

namespace stepwatch::agent {

using journal::RecordType;
using journal::SpanKind;

void RankFollower::follow(double now_seconds) {
  // Only the latest state matters, so a rank that logs in a tight loop is not read in full. The
  // last segment may be a spare.
  const std::vector<uint32_t> segments = journal::list_segments(journal_);
  if (segments.size() >= 2 && segments[segments.size() - 2] > offset_.segment + 1) {
    offset_ = {segments[segments.size() - 2], 0};
    pause_depth_.reset();
  }
  const journal::Visitor visitor{
      .on_record = [&](const journal::Record& record) { note(record, now_seconds); }};
  for (int reads = 0;
       reads < 2 &&
       journal::read_segment(journal_, offset_, journal::WriterState::kMayBeAlive, visitor);) {
    ++reads;
  }
  flush_behind();
}

void RankFollower::note(const journal::Record& record, double now_seconds) {
  constexpr size_t kStepsRemembered = 32;
  std::string_view payload = record.payload;
  if (record.type == RecordType::kEnd) ended_ = true;
  if (record.type == RecordType::kPoints && !times_steps_) {
    step_ = take<journal::PointsHead>(payload).value_or(journal::PointsHead{.step = step_}).step;
  }
  if (record.type == RecordType::kNames) {
    const auto names = journal::decode_names(payload);
    if (names && names->size() == 1 && journal::is_pause(names->front())) {
      pause_names_.insert(load<journal::NamesHead>(payload.data()).id);
    }
  }
  if (record.type != RecordType::kSpanStart && record.type != RecordType::kSpan) return;

  const bool begins = record.type == RecordType::kSpanStart;
  const auto start = take<journal::SpanStart>(payload);
  if (!start || (start->flags & journal::kBackground) != 0) return;
  last_activity_seconds_ = now_seconds;
  if (pause_depth_ && start->depth <= *pause_depth_) pause_depth_.reset();
  if (begins && !pause_depth_ && pause_names_.contains(start->names)) pause_depth_ = start->depth;
  if (start->kind != SpanKind::kStep) return;
  step_ = start->step;
  times_steps_ = true;
  in_step_ = begins;
  if (const auto total = take<journal::Durations>(payload)) {
    if (step_seconds_.size() == kStepsRemembered) step_seconds_.pop_front();
    step_seconds_.push_back(to_seconds(total->wall_ns));
  }
}

bool RankFollower::is_stalled(double now_seconds) const {
  constexpr double kLeastSeconds = 7;
  constexpr double kSecondsBetweenSteps = 60;
  constexpr double kSecondsOfStartOrPause = 480;
  if (!times_steps_ || ended_) return false;
  double allowance = kSecondsOfStartOrPause;
  if (!step_seconds_.empty() && !is_paused()) {
    std::vector<double> sorted(step_seconds_.begin(), step_seconds_.end());
    std::ranges::sort(sorted);
    allowance =
        std::max(in_step_ ? kLeastSeconds : kSecondsBetweenSteps, 4 * sorted[sorted.size() / 2]);
  }
  return now_seconds - last_activity_seconds_ >= allowance;
}

// Writing out a page makes the next store to it fault, so the writer's own page is left alone.
void RankFollower::flush_behind() {
  constexpr uint32_t kPageBytes = 4096;
  const journal::Offset behind{offset_.segment, offset_.byte / kPageBytes * kPageBytes};
  const uint32_t from = flushed_.segment == behind.segment ? flushed_.byte : 0;
  if (behind.byte <= from) return;
  if (const auto raw = File::open_existing(journal::raw_path(journal_, behind.segment))) {
    ::sync_file_range(raw->descriptor(), from, behind.byte - from, SYNC_FILE_RANGE_WRITE);
  }
  flushed_ = behind;
}

}  // namespace stepwatch::agent
