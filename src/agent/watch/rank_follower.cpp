#include "agent/watch/rank_follower.h"

#include <fcntl.h>

#include <algorithm>

#include "base/clock.h"
#include "journal/layout.h"
#include "schema/events.h"
#include "schema/phases.h"

namespace stepwatch::agent {

using journal::SpanKind;

void RankFollower::follow(double now_seconds) {
  // Only the latest state matters, so a rank that logs in a tight loop is not read in full. The
  // last segment may be a spare.
  const std::vector<uint32_t> segments = journal::latest_segments(journal_);
  if (segments.size() >= 2 && segments[segments.size() - 2] > offset_.segment + 1) {
    offset_ = {segments[segments.size() - 2], 0};
    pause_depth_.reset();
  }
  const journal::Handlers handlers{
      .on_points =
          [&](const journal::Points& points) {
            if (!times_steps_) step_ = points.step;
          },
      .on_span_start =
          [&](const journal::SpanStart& start, const journal::Names* phase) {
            note_span_start(start, phase, now_seconds);
          },
      .on_span = [&](const journal::Span& span,
                     const journal::Names* phase) { note_span_end(span, phase, now_seconds); },
      .on_fields =
          [&](const journal::DocumentHead& head, const Json& fields) {
            if (head.kind == journal::DocumentKind::kSettings) settings_.set_recorded(fields);
            if (head.kind == journal::DocumentKind::kLayout) layout_.update(fields);
          },
      .on_event = [&](const journal::Event& event) { note_event(event); },
      .on_profile = [&](const journal::TextHead&,
                        std::string_view json) { note_profile(parse_json(json)); },
      .on_end = [&](const journal::End&) { ended_ = true; }};
  const journal::Visitor visitor = decoder_.visitor(handlers);
  for (int reads = 0;
       reads < 2 &&
       journal::read_segment(journal_, offset_, journal::WriterState::kMayBeAlive, visitor);) {
    ++reads;
  }
  flush_behind();
}

void RankFollower::note_event(const journal::Event& event) {
  if (event.name == schema::event::kException)
    stacks_.push_back(schema::frames_in_traceback(text_field(event.data, "traceback")));
  if (event.name != schema::event::kStack || !event.data.is_object()) return;
  stacks_.push_back(schema::frames_in_dump(text_field(event.data, "stack")));
  for (const Json& worker : event.data.value("workers", Json::array()))
    stacks_.push_back(schema::frames_in_worker_dump(text_field(worker, "stack")));
}

void RankFollower::note_profile(const Json& span) {
  if (!span.contains("stacks")) return;
  for (const Json& stack : span.at("stacks")) {
    schema::Frames& frames = stacks_.emplace_back();
    for (const Json& frame : stack.at("frames"))
      frames.push_back({frame.at(0), frame.at(1), frame.at(2)});
  }
}

// Returns false for a span of another thread, which says nothing of where the steps are.
bool RankFollower::note_move(const journal::SpanStart& start, double now_seconds) {
  if ((start.flags & journal::kBackground) != 0) return false;
  last_activity_seconds_ = now_seconds;
  has_moved_ = true;
  if (pause_depth_ && start.depth <= *pause_depth_) pause_depth_.reset();
  if (start.kind == SpanKind::kStep) {
    step_ = start.step;
    times_steps_ = true;
  }
  return true;
}

void RankFollower::note_span_start(const journal::SpanStart& start, const journal::Names* phase,
                                   double now_seconds) {
  if (!note_move(start, now_seconds)) return;
  if (start.kind == SpanKind::kStep) in_step_ = true;
  is_blocked_ = (start.flags & journal::kWait) != 0 ||
                (phase != nullptr && schema::is_input(phase->list[0], /*is_wait=*/false));
  if (!pause_depth_ && phase != nullptr && schema::is_pause(phase->list[0]))
    pause_depth_ = start.depth;
}

void RankFollower::note_span_end(const journal::Span& span, const journal::Names* phase,
                                 double now_seconds) {
  constexpr size_t kStepsRemembered = 32;
  // A long pause is forgotten by degrees, so that a short one in between does not erase it.
  constexpr double kFading = 0.8;
  if (phase != nullptr && schema::is_pause(phase->list[0]))
    usual_pause_seconds_ = std::max(kFading * usual_pause_seconds_, to_seconds(span.total.wall_ns));
  if (!note_move(span.start, now_seconds)) return;
  is_blocked_ = false;
  if (span.start.kind != SpanKind::kStep) return;
  in_step_ = false;
  if (step_seconds_.size() == kStepsRemembered) step_seconds_.pop_front();
  step_seconds_.push_back(to_seconds(span.total.wall_ns));
}

bool RankFollower::is_stalled(double now_seconds) const {
  constexpr double kLeastSeconds = 7;
  constexpr double kSecondsBetweenSteps = 60;
  constexpr double kSecondsOfStart = 30;
  // The stacks are to be there by the time that the user's own allowance is used up.
  constexpr double kShareOfGivenSeconds = 0.7;
  if (!has_moved_ || ended_) return false;
  double allowance = kSecondsOfStart;
  if (is_paused()) {
    allowance = std::max(kLeastSeconds, 2 * usual_pause_seconds_);
  } else if (!step_seconds_.empty()) {
    std::vector<double> sorted(step_seconds_.begin(), step_seconds_.end());
    std::ranges::sort(sorted);
    allowance = std::max(in_step_ || is_blocked_ ? kLeastSeconds : kSecondsBetweenSteps,
                         4 * sorted[sorted.size() / 2]);
    if (in_step_ && settings_.hang_seconds)
      allowance = kShareOfGivenSeconds * *settings_.hang_seconds;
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
