#include "analysis/pauses.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "analysis/phase_shares.h"
#include "analysis/summary.h"
#include "analysis/wording.h"
#include "base/text.h"

namespace stepwatch::analysis {
namespace {

struct Pause {
  size_t step;
  size_t rank;
  double seconds;
};

using PauseList = std::vector<Pause>;  // by step

double seconds_of(const PauseList& pauses) {
  return std::accumulate(pauses.begin(), pauses.end(), 0.0,
                         [](double sum, const Pause& pause) { return sum + pause.seconds; });
}

// The lower median, since a rank may pause in nearly half of its steps.
double usual(const Workload& workload, const Grid& grid, size_t rank, const Indexes& steps) {
  return quantile(sample_of(workload, grid, {&rank, 1}, steps), 0.4);
}

PauseList list_pauses(const Workload& workload, const Grid& own, const Indexes& some_steps) {
  const auto& thresholds = workload.thresholds.pauses;
  const Grid& units = workload.timings.work_units;
  Sample lengths;
  for (const size_t step : some_steps) lengths.push_back(workload.step_seconds[step]);
  const double least = std::max(thresholds.least_seconds,
                                thresholds.share_of_step * quantile(std::move(lengths), 0.25));
  Sample usual_own;
  for (size_t rank = 0; rank < workload.rank_count(); ++rank)
    usual_own.push_back(usual(workload, own, rank, some_steps));
  Indexes all(workload.rank_count());
  std::iota(all.begin(), all.end(), 0);
  const Indexes some_ranks = subsample(all, 15);

  PauseList pauses;
  for (const size_t rank : all) {
    std::optional<double> noise;
    std::optional<double> usual_units;
    for (const size_t step : workload.judged) {
      double excess = own(rank, step) - usual_own[rank];
      if (!(excess >= least)) continue;
      Sample of_others;
      for (const size_t other : some_ranks) {
        const double theirs = own(other, step) - usual_own[other];
        if (other != rank && !std::isnan(theirs)) of_others.push_back(std::max(theirs, 0.0));
      }
      if (of_others.empty()) continue;
      excess -= quantile(std::move(of_others), 0.4);
      if (!noise) noise = robust_spread(sample_of(workload, own, {&rank, 1}, some_steps));
      if (!units.empty() && !usual_units) usual_units = usual(workload, units, rank, some_steps);
      // A step with more work in it is no pause.
      const bool has_more_work =
          usual_units && units(rank, step) > (1 + thresholds.share_of_step / 2) * *usual_units;
      if (excess >= std::max(least, thresholds.deviations * *noise) && !has_more_work)
        pauses.push_back({step, rank, excess});
    }
  }
  std::ranges::stable_sort(pauses, {}, &Pause::step);
  return pauses;
}

// The share of the pauses' time that each phase has, the largest first.
std::vector<std::pair<double, const Phase*>> shares_of_phases(const Workload& workload,
                                                              const PauseList& pauses,
                                                              const Indexes& some_steps) {
  std::vector<std::pair<double, const Phase*>> shares;
  for (const size_t index : workload.own_phases) {
    const Phase& phase = workload.timings.phases[index];
    std::map<size_t, double> usual_of;
    double seconds = 0;
    for (const auto& [step, rank, length] : pauses) {
      if (!usual_of.contains(rank))
        usual_of[rank] = usual(workload, phase.seconds, rank, some_steps);
      seconds += std::clamp(phase.seconds(rank, step) - usual_of[rank], 0.0, length);
    }
    shares.emplace_back(seconds / seconds_of(pauses), &phase);
  }
  std::ranges::stable_sort(shares, std::greater{}, [](const auto& one) { return one.first; });
  return shares;
}

double share_of_collections(const Timings& timings, const PauseList& pauses) {
  double seconds = 0;
  for (const auto& [step, rank, length] : timings.collection_seconds.empty() ? PauseList() : pauses)
    seconds += std::min<double>(timings.collection_seconds(rank, step), length);
  return seconds / seconds_of(pauses);
}

// For the pauses of one rank.
double share_off_cpu(const Workload& workload, const PauseList& pauses, const Indexes& some_steps) {
  const Grid& cpu = workload.timings.cpu_seconds;
  if (cpu.empty()) return 0;
  const double usual_cpu = usual(workload, cpu, pauses[0].rank, some_steps);
  double seconds = 0;
  for (const auto& [step, rank, length] : pauses)
    seconds += std::clamp(cpu(rank, step) - usual_cpu, 0.0, length);
  return 1 - seconds / seconds_of(pauses);
}

// The rank that has most of the pauses' time, if one has.
std::optional<size_t> usual_culprit(const PauseList& pauses, double least_share) {
  std::map<size_t, double> by_rank;
  for (const Pause& pause : pauses) by_rank[pause.rank] += pause.seconds;
  const auto [rank, seconds] =
      *std::ranges::max_element(by_rank, {}, [](auto& one) { return one.second; });
  return seconds >= least_share * seconds_of(pauses) ? std::optional(rank) : std::nullopt;
}

// Whether they have come to most ranks or, in a large job, hardly twice to any.
bool do_rotate(const Workload& workload, const PauseList& pauses) {
  std::set<size_t> ranks;
  for (const Pause& pause : pauses) ranks.insert(pause.rank);
  return 2 * ranks.size() > std::min(workload.rank_count(), pauses.size());
}

// Pauses of one rank in consecutive steps are one episode.
size_t count_episodes(const PauseList& pauses) {
  std::map<size_t, size_t> last_step;
  return std::ranges::count_if(pauses, [&](const Pause& pause) {
    const auto [last, is_first] = last_step.try_emplace(pause.rank, pause.step);
    return std::exchange(last->second, pause.step) + 1 < pause.step || is_first;
  });
}

Scenario without(std::span<const Pause> pauses, Scenario scenario) {
  for (const Pause& pause : pauses)
    scenario.own(pause.rank, pause.step) -= static_cast<float>(pause.seconds);
  return scenario;
}

void set_dates(const Workload& workload, const PauseList& pauses, Finding& finding) {
  size_t longest_gap = workload.thresholds.steps.least_judged;
  for (size_t i = 1; i < pauses.size(); ++i)
    longest_gap = std::max(longest_gap, pauses[i].step - pauses[i - 1].step);
  finding.since_step = workload.timings.steps[pauses.front().step].number;
  finding.is_over = static_cast<double>(workload.judged.back() - pauses.back().step) >
                    workload.thresholds.pauses.times_longest_gap * static_cast<double>(longest_gap);
  if (finding.is_over) finding.until_step = workload.timings.steps[pauses.back().step].number;
}

void put_into_words(const Workload& workload, const PauseList& pauses, Finding& finding) {
  const bool of_collections = finding.cause == schema::cause::kGarbageCollection;
  const std::string why = of_collections ? " to collect garbage" : in_phase(finding.phase);
  const bool rotates = finding.ranks.empty();
  const std::string who = rotates ? "Ranks" : capitalized(format_ranks(finding.ranks));
  const char* const when = rotates ? "in turn" : "now and then";
  finding.wording.before_date =
      fmt::format("{} {} paused {}{}", who, rotates ? "have" : "has", when, why);
  finding.wording.before_dates_once_over = fmt::format("{} paused {}{}", who, when, why);
  finding.wording.after_date =
      rotates ? ", and all wait for each. No rank is at fault." : ", and the others wait for it.";
  finding.summary = summary_of(finding);

  Sample lengths;
  std::ranges::transform(pauses, std::back_inserter(lengths), &Pause::seconds);
  finding.evidence.push_back(
      fmt::format("There were {} in {}, typically of {}.", counted(pauses.size(), "pause"),
                  counted(workload.judged.size(), "step"), format_duration(median(lengths))));
  if (of_collections && rotates) {
    const double together = seconds_of(pauses) / static_cast<double>(workload.rank_count());
    const double saved = std::max(finding.lost_seconds - together, 0.0);
    finding.evidence.push_back(
        fmt::format("Collecting on the same step would save {}, or {} of the cost.",
                    format_duration(saved), percent(saved / finding.lost_seconds)));
  }
  finding.advice =
      of_collections ? "Call `gc.disable()`, and `gc.collect()` on all ranks in the same step. "
                       "`gc.freeze()` after start-up makes each collection shorter."
      : finding.cause == schema::cause::kLoader ? "Some batches come late. Let the loader prefetch "
                                                  "more, and look for slow samples or shards."
      : rotates ? "Look for something that each rank does on a schedule of its own, such as "
                  "flushing, logging or freeing memory, and have all do it in the same step."
                : "Look for what only this rank does in those steps, such as logging or uploading. "
                  "If it saves or evaluates, mark that as a `checkpoint` or `eval` phase.";
}

// Whether they fall in a minority of the steps over which they spread. The first and the last tenth
// may be strays, far from the rest.
bool are_sparse(const Workload& workload, const PauseList& pauses) {
  const size_t strays = pauses.size() / 10;
  const auto place = [&](const Pause& pause) {
    return std::ranges::lower_bound(workload.judged, pause.step);
  };
  return std::cmp_less(2 * (pauses.size() - 2 * strays),
                       place(pauses[pauses.size() - 1 - strays]) - place(pauses[strays]) + 1);
}

}  // namespace

std::vector<SlowRank> take_those_that_pause(const Workload& workload, const Grid& expected,
                                            std::vector<SlowRank>& slow_ranks) {
  if (slow_ranks.empty()) return {};
  const auto& thresholds = workload.thresholds.pauses;
  std::map<size_t, PauseList> by_rank;
  for (const Pause& pause : list_pauses(workload, workload.own, subsample(workload.judged, 200)))
    by_rank[pause.rank].push_back(pause);
  const auto is_steady = [&](const SlowRank& slow) {
    PauseList& pauses = by_rank[slow.rank];
    if (count_episodes(pauses) < thresholds.least_episodes || !are_sparse(workload, pauses))
      return true;
    double excess = 0;
    for (const size_t step : slow.steps) {
      const float more = workload.own(slow.rank, step) - expected(slow.rank, step);
      excess += std::isnan(more) ? 0 : more;
    }
    std::erase_if(pauses, [&](const Pause& pause) {
      return !std::ranges::binary_search(slow.steps, pause.step);
    });
    return seconds_of(pauses) < thresholds.named_share * excess;
  };
  const auto others = std::ranges::stable_partition(slow_ranks, is_steady);
  std::vector<SlowRank> pausing(others.begin(), others.end());
  slow_ranks.erase(others.begin(), others.end());
  return pausing;
}

std::optional<Finding> find_pauses(const Workload& workload, const CostModel& model,
                                   Scenario& scenario, Diagnosis& diagnosis) {
  const auto& thresholds = workload.thresholds.pauses;
  const Indexes some_steps = subsample(workload.judged, 200);
  PauseList pauses = list_pauses(workload, scenario.own, some_steps);
  if (pauses.empty()) return std::nullopt;
  const auto culprit = usual_culprit(pauses, thresholds.named_share);
  if (culprit) std::erase_if(pauses, [&](const Pause& pause) { return pause.rank != *culprit; });
  if (count_episodes(pauses) < thresholds.least_episodes) return std::nullopt;

  const auto phases = shares_of_phases(workload, pauses, some_steps);
  const Phase* const phase =
      !phases.empty() && phases[0].first >= thresholds.named_share ? phases[0].second : nullptr;
  const bool of_collections =
      share_of_collections(workload.timings, pauses) >= thresholds.named_share ||
      (phase != nullptr && phase->name == schema::phase::kGarbageCollection);
  // What comes to each rank in turn and lengthens several phases is a long batch.
  if (!culprit && !of_collections && (phase == nullptr || workload.own_phases.size() == 1))
    return std::nullopt;
  // Pauses that keep to a few ranks do not rotate, and must not clear them.
  if (!culprit && !do_rotate(workload, pauses)) return std::nullopt;

  const Sample faulty = model.step_seconds(scenario);
  PauseList shorter = pauses;
  shorter.erase(std::ranges::max_element(shorter, {}, &Pause::seconds));
  const size_t onset = pauses.front().step;
  const double slowdown =
      cost_between(faulty, model.step_seconds(without(shorter, scenario))).slowdown;
  if (slowdown <
      (of_collections ? thresholds.least_slowdown_of_collections : thresholds.least_slowdown))
    return std::nullopt;
  // A busy machine slows a rank's computing and its loader, but does not put one rank to sleep.
  const bool is_certain =
      of_collections || (culprit && !(phase != nullptr && phase->is_input()) &&
                         share_off_cpu(workload, pauses, some_steps) >= thresholds.named_share);
  if (!is_certain && workload.is_noisy() && slowdown < thresholds.least_slowdown_if_noisy) {
    if (culprit) {
      diagnosis.doubt(
          fmt::format("Rank {} pauses now and then, which costs {}. Other programs on its host "
                      "could cause as much. Give each rank a core of its own.",
                      workload.timings.ranks[*culprit].number, percent(slowdown - 1)));
    }
    return std::nullopt;
  }

  Finding finding{.kind = schema::kind::kPauses};
  if (phase != nullptr && phase->role != Phase::Role::kRestOfStep) finding.phase = name_of(*phase);
  if (phase != nullptr && phase->is_input()) finding.cause = schema::cause::kLoader;
  if (of_collections) finding.cause = schema::cause::kGarbageCollection;
  finding.is_explained = of_collections || !culprit;
  if (culprit) {
    finding.ranks = {workload.timings.ranks[*culprit].number};
    const auto steps =
        std::ranges::count_if(workload.judged, [&](size_t step) { return step >= onset; });
    finding.wording.excess = seconds_of(pauses) / static_cast<double>(steps) /
                             usual(workload, scenario.own, *culprit, some_steps);
  }
  scenario = without(pauses, std::move(scenario));
  finding.set_cost(cost_between(faulty, model.step_seconds(scenario), onset));
  set_dates(workload, pauses, finding);
  put_into_words(workload, pauses, finding);
  return finding;
}

}  // namespace stepwatch::analysis
