#include "analysis/crash.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "analysis/statistics.h"
#include "analysis/wording.h"
#include "analysis/xid.h"
#include "base/text.h"

namespace stepwatch::analysis {
namespace {

// The errors with which collectives fail when another rank has gone.
bool reports_a_lost_peer(const RankState& rank) {
  constexpr std::string_view kSigns[] = {"connection reset",  "connection closed",
                                         "broken pipe",       "brokenpipeerror",
                                         "brokenbarrier",     "remote process",
                                         "ncclremoteerror",   "distnetworkerror",
                                         "diststoreerror",    "collective operation timeout",
                                         "timed out waiting", "communicator was aborted"};
  const std::string text = lower(rank.exception);
  return std::ranges::any_of(kSigns, [&](auto sign) { return text.find(sign) != text.npos; });
}

constexpr double kSecondsToNotice = 0.1;

enum class Blame { kOwnFault, kToldToStop, kSilent, kVictim, kNone };

// Where waits are marked, a rank outside one was not talking to its peers, whatever its error says.
Blame blame_of(const RankState& rank, bool marks_waits) {
  switch (rank.status) {
    case Status::kFailed:
      return rank.waiting || (!marks_waits && reports_a_lost_peer(rank)) ? Blame::kVictim
                                                                         : Blame::kOwnFault;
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

// An agent sees a death a little late. Without one, a rank that died waiting may have lived on for
// a heartbeat after its last record.
double time_of_end(const RankState& rank) {
  constexpr double kHeartbeatSeconds = 2.5;
  if (rank.status != Status::kKilled) return rank.end_seconds;
  if (rank.end_is_exact) return rank.end_seconds - (rank.waiting ? 0 : kSecondsToNotice);
  return rank.end_seconds + (rank.waiting ? kHeartbeatSeconds : 0);
}

// Ranks begin a step together, so where their clocks put that far apart, it is the clocks that
// differ.
std::vector<RankState> on_one_clock(std::span<const RankState> ranks) {
  constexpr double kSkewSeconds = 2;
  std::map<std::optional<int64_t>, size_t> ranks_at;
  for (const RankState& rank : ranks) ++ranks_at[rank.step];
  const auto step =
      std::ranges::max_element(ranks_at, {}, [](auto& entry) { return entry.second; })->first;
  std::map<std::string, Sample> starts;
  for (const RankState& rank : ranks) {
    if (step && rank.step == step)
      starts[rank.clock].push_back(rank.end_seconds - rank.in_step_seconds);
  }
  std::map<std::string, double> skews;
  for (const auto& [clock, of_clock] : starts)
    skews[clock] = median(of_clock) - median(starts.begin()->second);
  std::vector<RankState> aligned(ranks.begin(), ranks.end());
  for (RankState& rank : aligned) {
    if (std::abs(skews[rank.clock]) > kSkewSeconds) rank.end_seconds -= skews[rank.clock];
  }
  return aligned;
}

bool ran_out_of_memory(const RankState& rank) {
  const std::string text = lower(rank.exception);
  return rank.out_of_memory || text.find("out of memory") != text.npos ||
         text.starts_with("memoryerror") || text.starts_with("outofmemory") ||
         text.starts_with("std::bad_alloc");
}

std::string what_happened(const RankState& rank) {
  if (rank.status == Status::kLost) return "went silent";
  if (rank.out_of_memory) return "was killed for running out of memory";
  if (!rank.exception.empty() && rank.status == Status::kFailed) return "raised an exception";
  if (rank.signal) {
    const char* const name = sigabbrev_np(*rank.signal);
    return name != nullptr ? fmt::format("was killed by SIG{}", name)
                           : fmt::format("was killed by signal {}", *rank.signal);
  }
  if (rank.exit_code) return fmt::format("exited with code {}", *rank.exit_code);
  return rank.status == Status::kTerminated ? "was terminated" : "died without a word";
}

std::string advise(const RankState& rank) {
  const std::string host = host_name(rank.rank);
  if (std::ranges::any_of(rank.last_xids, is_hardware_xid)) {
    return fmt::format("Drain {}, have its GPU checked, and resume from a checkpoint elsewhere.",
                       host);
  }
  if (ran_out_of_memory(rank)) {
    return "Use less memory (a smaller batch, fewer loader workers, activation checkpointing) or "
           "ask "
           "for more. The `system/` series show how it grew.";
  }
  if (!rank.exception.empty())
    return "The traceback is in the `events` view, under the name 'exception'.";
  if (rank.status == Status::kLost)
    return fmt::format("Check that {} is up and can reach the run directory.", host);
  return fmt::format(
      "Look in the rank's own output, and in the kernel's and the scheduler's logs on {}.", host);
}

// The same error names a different device or rank on each.
std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

// One fault of the program, or one blow from outside, rather than one rank's.
bool all_ended_alike(std::span<const RankState> ranks, const RankState& first) {
  constexpr double kAtOnceSeconds = 0.05;
  if (ranks.size() < 2 || first.status == Status::kTerminated) return false;
  const auto alike = [&](const RankState& other) {
    if (other.status != first.status ||
        without_digits(other.exception) != without_digits(first.exception))
      return false;
    if (first.status != Status::kKilled) return other.exit_code == first.exit_code;
    return other.clock != first.clock || !other.end_is_exact || !first.end_is_exact ||
           std::abs(other.end_seconds - first.end_seconds) < kAtOnceSeconds;
  };
  return !first.out_of_memory && first.last_xids.empty() && std::ranges::all_of(ranks, alike);
}

// A signal to one rank is a crash; a signal to the job is not.
bool was_singled_out(std::span<const RankState> ranks, const RankState& first) {
  constexpr double kSignalsArriveWithin = 2;
  // The launcher then ended the others, which had come to wait for it.
  const auto followed = [&](const RankState& other) {
    return &other == &first ||
           (other.waiting && other.in_step_seconds > first.in_step_seconds + kSecondsToNotice);
  };
  if (ranks.size() > 1 && !first.waiting && std::ranges::all_of(ranks, followed)) return true;
  return std::ranges::count(ranks, Status::kTerminated, &RankState::status) * 2 <=
             std::ssize(ranks) &&
         std::ranges::any_of(ranks, [&](const RankState& other) {
           return other.status == Status::kFailed ||
                  (other.status == Status::kRunning &&
                   other.quiet_seconds > first.quiet_seconds + kSignalsArriveWithin);
         });
}

std::string describe_followers(std::span<const RankState> ranks, const std::vector<int>& causes) {
  std::map<std::string, std::vector<int>> by_fate;
  for (const RankState& rank : ranks) {
    if (rank.status == Status::kFinished || std::ranges::binary_search(causes, rank.rank.number))
      continue;
    by_fate[rank.status == Status::kRunning      ? "still running"
            : rank.status == Status::kFailed     ? "failed"
            : rank.status == Status::kTerminated ? "terminated"
                                                 : "killed or lost"]
        .push_back(rank.rank.number);
  }
  std::vector<std::string> parts;
  for (const auto& [fate, numbers] : by_fate) parts.push_back(format_ranks(numbers) + " " + fate);
  return parts.empty() ? "" : fmt::format("After it: {}.", fmt::join(parts, "; "));
}

}  // namespace

std::optional<size_t> find_first_cause(std::span<const RankState> as_recorded) {
  constexpr double kLongBeforeSeconds = 10;
  if (as_recorded.empty()) return std::nullopt;
  const std::vector<RankState> ranks = on_one_clock(as_recorded);
  const bool marks_waits = std::ranges::any_of(ranks, &RankState::waiting);
  const auto blame = [&](const RankState& rank) { return blame_of(rank, marks_waits); };
  const auto first = std::ranges::min_element(
      ranks, {}, [&](const RankState& rank) { return std::pair(blame(rank), time_of_end(rank)); });
  if (blame(*first) == Blame::kNone) return std::nullopt;
  const bool may_have_followed =
      first->status == Status::kTerminated || (first->waiting && first->end_is_exact);

  auto cause = first;
  for (auto other = ranks.begin(); other != ranks.end(); ++other) {
    const double lead = time_of_end(*cause) - time_of_end(*other);
    const bool stopped_first =
        other->status == Status::kTerminated && other->clock == first->clock && lead > 0;
    const bool silent_first = other->status == Status::kLost && blame(*first) != Blame::kOwnFault &&
                              lead > kLongBeforeSeconds;
    // An error of its own can strike a rank within a wait too.
    const bool failed_first = other->status == Status::kFailed && may_have_followed &&
                              !reports_a_lost_peer(*other) &&
                              lead > (first->status == Status::kKilled ? kSecondsToNotice : 0);
    if (stopped_first || silent_first || failed_first) cause = other;
  }
  return cause - ranks.begin();
}

std::optional<Finding> find_crash(const AttemptRecord& attempt) {
  const auto index = find_first_cause(attempt.ranks);
  if (!index) return std::nullopt;
  const RankState& first = attempt.ranks[*index];
  if (first.status == Status::kTerminated && !was_singled_out(attempt.ranks, first))
    return std::nullopt;

  Finding finding{.kind = kind::kCrash, .since_step = first.step, .advice = advise(first)};
  if (!first.phase.empty()) finding.phase = first.phase;
  std::string who = "Every rank";
  if (blame_of(first, std::ranges::any_of(attempt.ranks, &RankState::waiting)) == Blame::kVictim &&
      attempt.ranks.size() > 1 && reports_a_lost_peer(first)) {
    who = fmt::format("A peer was lost, but no rank has recorded a fault of its own. Rank {}",
                      first.rank.number);
  } else if (!all_ended_alike(attempt.ranks, first)) {
    for (const RankState& rank : attempt.ranks) {
      const bool on_lost_host = first.status == Status::kLost && rank.status == Status::kLost &&
                                rank.rank.host == first.rank.host;
      if (&rank == &first || on_lost_host) finding.ranks.push_back(rank.rank.number);
    }
    who = capitalized(format_ranks(finding.ranks));
    if (const std::string rest = describe_followers(attempt.ranks, finding.ranks); !rest.empty()) {
      finding.evidence.push_back(rest);
    }
  }
  finding.summary = fmt::format("{} {}{}{}{}", who, what_happened(first), in_phase(finding.phase),
                                first.step ? fmt::format(" at step {}", *first.step) : "",
                                first.exception.empty() ? "." : ": " + first.exception);
  for (const int64_t code : first.last_xids) {
    finding.evidence.insert(finding.evidence.begin(),
                            fmt::format("Just before, its GPU reported {}.", describe_xid(code)));
  }
  if (!first.rank.host.empty()) {
    finding.evidence.push_back(
        fmt::format("Rank {} ran on {}.", first.rank.number, host_name(first.rank)));
  }
  return finding;
}

}  // namespace stepwatch::analysis
