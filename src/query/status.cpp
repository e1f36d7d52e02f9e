#include "query/status.h"

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"

namespace stepwatch::query {
namespace {

constexpr int64_t kSilenceNs = 60 * kNanosPerSecond;
constexpr int64_t kClockAllowanceNs = 900 * kNanosPerSecond;

// By the reader's clock alone where it has watched the journal. On first sight there is only the
// writer's clock to go by, which may be minutes off.
bool has_gone_silent(const store::JournalState& state, int64_t now_unix_ns) {
  return now_unix_ns - state.grew_at_reader_unix_ns > kSilenceNs ||
         (!state.seen_growing && state.last_unix_ns < now_unix_ns - kClockAllowanceNs);
}

// The errors with which collectives fail when another rank has gone.
bool reports_a_lost_peer(const Member& member) {
  constexpr std::string_view kSigns[] = {"connection reset",
                                         "connection closed",
                                         "broken pipe",
                                         "brokenpipeerror",
                                         "eoferror",
                                         "brokenbarrier",
                                         "remote process",
                                         "ncclremoteerror",
                                         "distnetworkerror",
                                         "diststoreerror",
                                         "collective operation timeout",
                                         "timed out waiting",
                                         "communicator was aborted"};
  const std::string text = lower(member.state.exception);
  return std::ranges::any_of(kSigns, [&](auto sign) { return text.find(sign) != text.npos; });
}

enum class Blame { kOwnFault, kToldToStop, kSilent, kVictim, kNone };

Blame blame_of(const Member& member) {
  switch (member.status) {
    case Status::kFailed:
      return reports_a_lost_peer(member) ? Blame::kVictim : Blame::kOwnFault;
    case Status::kKilled:
      return Blame::kOwnFault;
    case Status::kTerminated:
      return Blame::kToldToStop;
    case Status::kLost:
      return Blame::kSilent;
    default:
      return Blame::kNone;
  }
}

int64_t time_of_cause(const Member& member) {
  return member.status == Status::kTerminated && member.state.signal ? member.state.signal->unix_ns
                                                                     : member.end_unix_ns();
}

}  // namespace

Status status_of(const store::JournalEntry& journal, int64_t now_unix_ns) {
  const store::JournalState& state = journal.state;
  if (state.end) {
    return state.end->outcome == journal::Outcome::kFinished     ? Status::kFinished
           : state.end->outcome == journal::Outcome::kTerminated ? Status::kTerminated
                                                                 : Status::kFailed;
  }
  const bool signalled = state.signal && state.last_unix_ns - kSilenceNs < state.signal->unix_ns;
  if (state.writer_gone) return signalled ? Status::kTerminated : Status::kKilled;
  if (liveness(journal.header.machine, journal.header.process, state.last_unix_ns) !=
          Liveness::kUnknown ||
      !has_gone_silent(state, now_unix_ns)) {
    return Status::kRunning;
  }
  return signalled ? Status::kTerminated : Status::kLost;
}

std::optional<size_t> find_first_cause(const std::vector<Member>& members,
                                       std::span<const size_t> ranks) {
  const auto order = [&](size_t i) {
    return std::pair(blame_of(members[i]), time_of_cause(members[i]));
  };
  const auto first = std::ranges::min_element(ranks, {}, order);
  if (first == ranks.end() || blame_of(members[*first]) == Blame::kNone) return std::nullopt;
  const Member& candidate = members[*first];

  std::optional<size_t> cause = *first;
  for (const size_t i : ranks) {
    const Member& other = members[i];
    // A rank that was told to stop before the candidate fell, by the same clock, came first.
    if (other.status == Status::kTerminated &&
        other.header.machine.boot_id == candidate.header.machine.boot_id &&
        time_of_cause(other) < time_of_cause(members[*cause])) {
      cause = i;
    }
    // A node that went silent long before the rest were stopped is why they were.
    if (other.status == Status::kLost && blame_of(candidate) != Blame::kOwnFault &&
        time_of_cause(other) + kSilenceNs / 6 < time_of_cause(members[*cause])) {
      cause = i;
    }
  }
  return cause;
}

}  // namespace stepwatch::query
