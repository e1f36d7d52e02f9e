#include "query/speed.h"

#include <algorithm>

#include "analysis/speed.h"
#include "query/memo.h"
#include "query/timings_loader.h"

namespace stepwatch::analysis {

void to_json(Json& out, const Finding& finding) {
  out = {std::ranges::find(kind::kAll, finding.kind) - kind::kAll,
         finding.ranks,
         finding.phase,
         finding.since_step,
         finding.slowdown,
         finding.lost_seconds,
         finding.summary,
         finding.evidence,
         finding.advice,
         finding.is_over};
}

void from_json(const Json& in, Finding& finding) {
  size_t kind = 0;
  auto fields = std::tie(kind, finding.ranks, finding.phase, finding.since_step, finding.slowdown,
                         finding.lost_seconds, finding.summary, finding.evidence, finding.advice,
                         finding.is_over);
  std::apply([&, i = 0](auto&... field) mutable { (in.at(i++).get_to(field), ...); }, fields);
  finding.kind = kind::kAll[kind % std::size(kind::kAll)];
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnosis, slowdown, findings, notes, ranks, steps,
                                   compared_ranks)

}  // namespace stepwatch::analysis

namespace stepwatch::query {
namespace {

using analysis::Diagnosis;
using analysis::Timings;

constexpr const char* kTopic = "speed";
// Enough steps before the new ones for a mild fault to stand out.
constexpr size_t kWindowSteps = 300;
constexpr size_t kGrowthShare = 20;
constexpr size_t kFirstPatience = 10;

// The latest diagnosis of all steps, and what has been looked at since.
struct Judged {
  Json cast{};
  uint64_t records = 0;
  Diagnosis diagnosis{};
  int64_t last_step = 0;
  Json story{};  // of the window at that time; null if there is no window
  int64_t window_start = 0;
  size_t later_steps = 0;
  bool is_exact = true;
  // Steps until the next full diagnosis, if the window shows a fault that the whole does not yet.
  size_t patience = 0;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Judged, cast, records, diagnosis, last_step, story, window_start,
                                   later_steps, is_exact, patience)

// Who has taken part. A restart changes which steps count.
Json cast_of(const RunView& run) {
  return {run.members.front().header.id, run.attempts.size(),
          std::ranges::count_if(run.members, [](const Member& member) {
            return member.role == Member::Role::kRank &&
                   member.state.first_step != journal::kAbsent;
          })};
}

uint64_t records_of(const RunView& run) {
  uint64_t records = 0;
  for (const Member& member : run.members) {
    if (member.role != Member::Role::kAgent) records += member.state.records;
  }
  return records;
}

Json story_of(const Timings& window) {
  std::vector<Json> story;
  for (const analysis::Finding& finding : analysis::diagnose_speed(window).findings)
    story.push_back({finding.kind, finding.ranks, finding.is_over});
  std::ranges::sort(story);
  return story;
}

bool lacks_ongoing_fault(const Diagnosis& diagnosis, const Json& story) {
  return std::ranges::any_of(story, [&](const Json& told) {
    return told[2] == false && std::ranges::none_of(diagnosis.findings, [&](const auto& finding) {
             return !finding.is_over && told[0] == finding.kind && told[1] == Json(finding.ranks);
           });
  });
}

int64_t window_start_of(const Timings& timings) {
  return timings.steps[timings.steps.size() - kWindowSteps].number;
}

// Whether the diagnosis still stands.
bool follow(store::Store& store, const RunView& run, Judged& judged) {
  const size_t growth = judged.diagnosis.steps / kGrowthShare;
  const size_t allowed = judged.patience == 0 ? growth : std::min(growth, judged.patience);
  const size_t most = kWindowSteps + allowed - judged.later_steps;
  const Timings window = load_timings(store, run, {.first = judged.window_start, .most = most + 1});
  const size_t steps = window.steps.size();
  if (steps < kWindowSteps || steps > most || story_of(window) != judged.story) return false;
  judged.later_steps += steps - kWindowSteps;
  judged.window_start = window_start_of(window);
  judged.records = records_of(run);
  judged.is_exact = false;
  return true;
}

Diagnosis up_to_date(Judged judged) {
  if (judged.later_steps > 0) {
    judged.diagnosis.steps += judged.later_steps;
    judged.diagnosis.notes.push_back(fmt::format(
        "The steps after {} show nothing new, and are not yet in what slow steps have cost.",
        judged.last_step));
  }
  return std::move(judged.diagnosis);
}

}  // namespace

Diagnosis speed_of(store::Store& store, const RunView& run, size_t large_from_cells) {
  const bool is_live = !run.end_unix_ns();
  size_t patience = 0;
  if (const Json memo = recall(store, run, kTopic); !memo.is_null()) {
    Judged judged = memo;
    patience = judged.patience;
    if (judged.cast == cast_of(run) && (is_live || judged.is_exact)) {
      if (judged.records == records_of(run)) return up_to_date(std::move(judged));
      if (is_live && !judged.story.is_null() && follow(store, run, judged)) {
        remember(store, run, kTopic, judged);
        return up_to_date(std::move(judged));
      }
    }
  }
  const Timings timings = load_timings(store, run);
  Judged judged{cast_of(run), records_of(run), analysis::diagnose_speed(timings)};
  if (timings.ranks.size() * timings.steps.size() < large_from_cells) return judged.diagnosis;
  if (is_live && timings.steps.size() > 2 * kWindowSteps) {
    judged.last_step = timings.steps.back().number;
    judged.window_start = window_start_of(timings);
    judged.story = story_of(load_timings(store, run, {.first = judged.window_start}));
    if (lacks_ongoing_fault(judged.diagnosis, judged.story))
      judged.patience = std::clamp(2 * patience, kFirstPatience, timings.steps.size());
  }
  remember(store, run, kTopic, judged);
  return judged.diagnosis;
}

}  // namespace stepwatch::query
