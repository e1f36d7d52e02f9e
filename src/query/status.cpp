#include "query/status.h"

#include <algorithm>

#include "base/clock.h"
#include "journal/names.h"

namespace stepwatch::query {
namespace {

constexpr int64_t kSilenceNs = 60 * kNanosPerSecond;
constexpr int64_t kRelaySilenceNs = 1800 * kNanosPerSecond;
constexpr int64_t kClockAllowanceNs = 900 * kNanosPerSecond;

// By the reader's clock alone where it has watched the journal. On first sight there is only the
// writer's clock to go by, which may be minutes off.
bool has_gone_silent(const store::JournalState& state, int64_t now_unix_ns) {
  return now_unix_ns - state.grew_at_reader_unix_ns > kSilenceNs ||
         (!state.seen_growing && state.last_unix_ns < now_unix_ns - kClockAllowanceNs);
}

Liveness liveness_of(const Member& member) {
  return liveness(member.header.machine, member.header.process, member.state.last_unix_ns);
}

void fill_position(const store::JournalState& state, analysis::RankState& rank) {
  if (state.last_step != journal::kAbsent) rank.step = state.last_step;
  rank.moves_in_step = state.moves_in_step;
  for (const store::OpenSpan& span : state.open_spans) {
    rank.in_step |= span.kind == journal::SpanKind::kStep;
    rank.waiting |= span.wait;
    rank.paused |= journal::is_pause(span.name);
    rank.phase = span.name;
  }
}

}  // namespace

Status status_of(const Member& member, int64_t now_unix_ns) {
  const store::JournalState& state = member.state;
  if (state.end) {
    return state.end->outcome == journal::Outcome::kFinished     ? Status::kFinished
           : state.end->outcome == journal::Outcome::kTerminated ? Status::kTerminated
                                                                 : Status::kFailed;
  }
  // mcli's clients have no heartbeat, and send once a minute at best.
  if (member.header.writer == journal::kRelayWriter)
    return now_unix_ns - state.last_unix_ns > kRelaySilenceNs ? Status::kLost : Status::kRunning;
  const bool signalled = state.signal && state.last_unix_ns - kSilenceNs < state.signal->unix_ns;
  if (state.writer_gone || member.seen.died_unix_ns)
    return signalled ? Status::kTerminated : Status::kKilled;
  const int64_t heard_at =
      std::max(state.grew_at_reader_unix_ns, member.seen.agent_heard_at_reader_unix_ns);
  const bool silent =
      member.seen.node_silent || (has_gone_silent(state, now_unix_ns) &&
                                  !(member.seen.stopped && now_unix_ns - heard_at <= kSilenceNs));
  if (!silent || liveness_of(member) != Liveness::kUnknown) return Status::kRunning;
  return signalled ? Status::kTerminated : Status::kLost;
}

analysis::RankState state_of(const Member& member, int64_t now_unix_ns) {
  // Three heartbeats, which a thread of the recorder writes whatever the job's threads do.
  constexpr double kUnscheduledSeconds = 6;
  const store::JournalState& state = member.state;
  analysis::RankState rank{
      .rank = {member.rank, member.header.stage.value_or(""), member.header.machine.host},
      .status = member.status,
      .clock = member.header.machine.boot_id,
      .exception = state.exception,
      .signal = member.seen.signal,
      .exit_code = member.seen.exit_code,
      .out_of_memory = member.seen.out_of_memory};
  if (member.status != Status::kFinished) fill_position(state, rank);
  if (state.last_step != journal::kAbsent) rank.step = state.last_step;
  if (state.end && state.end->exit_code != 0) rank.exit_code = state.end->exit_code;

  const bool told_to_stop = member.status == Status::kTerminated && state.signal;
  if (told_to_stop) rank.signal = static_cast<int>(state.signal->number);
  int64_t observed_until = told_to_stop ? state.signal->unix_ns : member.end_unix_ns();
  rank.end_is_exact = state.end || member.seen.died_unix_ns;
  if (member.status == Status::kRunning) {
    rank.observed_now = liveness_of(member) == Liveness::kAlive;
    observed_until =
        std::max(observed_until, rank.observed_now ? now_unix_ns : member.seen.alive_unix_ns);
    const bool in_spool = !member.header.destination.empty();
    // What lies in a spool may only be late.
    if (in_spool) observed_until = std::max(state.last_unix_ns, member.seen.alive_unix_ns);
    rank.stopped =
        !in_spool && rank.observed_now &&
        seconds_between(state.last_unix_ns, now_unix_ns) > kUnscheduledSeconds &&
        read_process_stat(member.header.process.pid).value_or(ProcessStat{}).is_stopped();
  }
  rank.end_seconds = to_seconds(observed_until);
  rank.stopped |= member.seen.stopped && member.status != Status::kFinished;
  rank.quiet_seconds = seconds_between(
      std::max(state.last_move_unix_ns, member.header.start_unix_ns), observed_until);
  if (rank.step) rank.in_step_seconds = seconds_between(state.last_step_unix_ns, observed_until);
  return rank;
}

}  // namespace stepwatch::query
