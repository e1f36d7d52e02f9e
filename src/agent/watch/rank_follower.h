#pragma once

#include <deque>
#include <optional>

#include "base/file.h"
#include "journal/decoder.h"
#include "schema/frames.h"
#include "schema/layout.h"
#include "schema/settings.h"

namespace stepwatch::agent {

// Where a rank is, from the tail of its journal. That needs nothing of the rank, so it works while
// the rank is stopped or holds the GIL.
class RankFollower {
 public:
  explicit RankFollower(fs::path journal) : journal_(std::move(journal)) {}

  // Reads what is new, and starts writing out the pages behind it.
  void follow(double now_seconds);

  int64_t step() const { return step_; }
  bool has_ended() const { return ended_; }
  bool is_paused() const { return pause_depth_.has_value(); }
  const schema::Layout& layout() const { return layout_; }
  // The stacks in what has been read since the last call.
  std::vector<schema::Frames> take_stacks() { return std::exchange(stacks_, {}); }

  // Whether it has stood still for longer than its recent steps explain. Errs on the early side:
  // the answer only decides when stacks are saved.
  bool is_stalled(double now_seconds) const;
  double last_activity_seconds() const { return last_activity_seconds_; }

 private:
  void note_span_start(const journal::SpanStart& start, const journal::Names* phase,
                       double now_seconds);
  void note_span_end(const journal::Span& span, const journal::Names* phase, double now_seconds);
  bool note_move(const journal::SpanStart& start, double now_seconds);
  void note_event(const journal::Event& event);
  void note_profile(const Json& span);
  void flush_behind();

  fs::path journal_;
  journal::Decoder decoder_;
  journal::Offset offset_;
  journal::Offset flushed_;
  int64_t step_ = journal::kAbsent;
  bool in_step_ = false;
  bool is_blocked_ = false;  // in a wait for other ranks, or for its input
  bool times_steps_ = false;
  bool ended_ = false;

  schema::Settings settings_;
  schema::Layout layout_;
  std::vector<schema::Frames> stacks_;
  std::optional<uint16_t> pause_depth_;
  bool has_moved_ = false;
  double usual_pause_seconds_ = 0;
  std::deque<double> step_seconds_;
  double last_activity_seconds_ = 0;
};

}  // namespace stepwatch::agent
