#include "diagnosis/evidence_loader.h"

#include <algorithm>
#include <ranges>

#include "analysis/last_words.h"
#include "analysis/slow_code.h"
#include "model/output.h"
#include "model/stacks.h"
#include "schema/phases.h"

namespace stepwatch::diagnosis {
namespace {

using model::Process;

const Process* find_rank(const model::RunView& run, const model::Attempt& attempt, int number) {
  const auto found = std::ranges::find(attempt.ranks, number,
                                       [&](size_t index) { return run.processes[index].rank; });
  return found == attempt.ranks.end() ? nullptr : &run.processes[*found];
}

analysis::LastWords load_last_words(store::Store& store, const model::RunView& run,
                                    const Process& rank, bool of_hang) {
  constexpr size_t kLinesRead = 100;  // enough to see past a traceback
  analysis::LastWords words;
  const auto dump = model::latest_dump_of(store, rank);
  const bool has_dump = dump && dump->unix_ns >= rank.state.last_move_unix_ns;
  if (const auto last = model::stack_at_end_of(store, rank); last && !(of_hang && has_dump)) {
    words.frames = last->frames;
  } else if (has_dump) {
    std::tie(words.frames, words.workers) = std::tie(dump->frames, dump->workers);
  }

  const Json exception = model::last_exception_of(store, rank);
  if (exception.is_object())
    words.exception = text_field(exception, "class") + ": " + text_field(exception, "message");
  if (const Json& memory = exception.contains("memory") ? exception["memory"] : rank.seen.memory;
      memory.contains("held_bytes") && memory.contains("limit_bytes")) {
    words.memory = {number_in(memory["held_bytes"]).value_or(0), text_field(memory, "limit"),
                    number_in(memory["limit_bytes"]).value_or(0)};
  }
  for (model::Line& line : model::last_lines(store, run, rank, kLinesRead))
    words.lines.push_back({line.rank, line.time, std::move(line.stream), std::move(line.text)});
  return words;
}

// Leaves out a span that began before the step.
void add_profile(const Json& span, int64_t from_step, analysis::Profile& profile) try {
  if (span.at("first_step") < from_step) return;
  const double seconds = span.at("seconds");
  double paused = 0;
  for (const Json& stack : span.at("stacks")) {
    if (schema::is_pause(text_field(stack, "phase"))) {
      paused += stack.at("seconds").get<double>();
      continue;
    }
    schema::Frames frames;
    for (const Json& frame : stack.at("frames"))
      frames.push_back({frame.at(0), frame.at(1), frame.at(2)});
    analysis::Profile::Time& time = profile.stacks[frames];
    time.seconds += stack.at("seconds").get<double>();
    time.cpu_seconds += stack.at("cpu_seconds").get<double>();
  }
  if (seconds > paused) {
    profile.seconds += seconds - paused;
    profile.samples += span.at("samples").get<double>() * (1 - paused / seconds);
  }
} catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch)
  // A later release may write them differently.
}

// The latest spans that lie within these steps.
void add_profiles(store::Store& store, const Process& rank, const store::Range& steps,
                  analysis::Profile& profile) {
  constexpr size_t kMostSpans = 40;
  for (const store::Text& text : store.texts(rank.id, {.of_profiles = true,
                                                       .min_step = steps.first,
                                                       .max_step = steps.last,
                                                       .most = kMostSpans,
                                                       .from_end = true}))
    add_profile(parse_json(text.text), steps.first, profile);
}

analysis::ProfileComparison compare_profiles(store::Store& store, const model::RunView& run,
                                             const model::Attempt& attempt, const Process& slow,
                                             const analysis::Finding& finding) {
  constexpr size_t kMostPeers = 6;
  const store::Range steps{finding.since_step.value_or(0), finding.until_step.value_or(INT64_MAX)};
  analysis::ProfileComparison profiles{slow.rank};
  add_profiles(store, slow, steps, profiles.slow);
  size_t peers = 0;
  for (const size_t index : attempt.ranks) {
    const Process& other = run.processes[index];
    if (profiles.slow.stacks.empty() || other.place.stage != slow.place.stage ||
        other.place.role != slow.place.role ||
        std::ranges::binary_search(finding.ranks, other.rank))
      continue;
    add_profiles(store, other, steps, profiles.usual);
    if (++peers == kMostPeers) break;
  }
  profiles.is_of_peers = peers > 0;
  // The first step compiles and warms up.
  if (peers == 0 && slow.state.first_step < steps.first)
    add_profiles(store, slow, {slow.state.first_step + 1, steps.first - 1}, profiles.usual);
  return profiles;
}

void add_slow_code(store::Store& store, const model::RunView& run,
                   const analysis::Thresholds& thresholds, analysis::Finding& finding) {
  const int number =
      finding.shares.empty()
          ? finding.ranks.at(0)
          : std::ranges::max(finding.shares, {}, &analysis::Share::lost_seconds).rank;
  for (const model::Attempt& attempt : run.attempts | std::views::reverse) {
    const Process* const slow = find_rank(run, attempt, number);
    if (slow == nullptr) continue;
    const auto profiles = compare_profiles(store, run, attempt, *slow, finding);
    if (!profiles.slow.stacks.empty())
      return analysis::find_slow_code(profiles, thresholds, finding);
  }
}

}  // namespace

void add_evidence_of_code(store::Store& store, const model::RunView& run,
                          const analysis::RunRecord& record, const analysis::Thresholds& thresholds,
                          std::vector<analysis::Finding>& findings) {
  for (analysis::Finding& finding : findings) {
    const bool is_of_own_work =
        finding.kind == schema::kind::kSlowRank || finding.kind == schema::kind::kPauses;
    if (is_of_own_work && !finding.is_explained) add_slow_code(store, run, thresholds, finding);
    if (!finding.attempt || !finding.witness) continue;
    if (const Process* rank = find_rank(run, run.attempts[*finding.attempt], *finding.witness)) {
      analysis::add_last_words(
          record.attempts[*finding.attempt],
          load_last_words(store, run, *rank, finding.kind == schema::kind::kHang), finding);
    }
  }
}

}  // namespace stepwatch::diagnosis
