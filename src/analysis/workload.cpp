#include "analysis/workload.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>

#include "base/text.h"

namespace stepwatch::analysis {
namespace {

void group_stages(Workload& workload) {
  // Numbered stages follow their numbers; named ones, their lowest ranks.
  std::map<std::pair<std::string, std::string>, size_t> known;
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    const Rank& place = workload.timings.ranks[rank];
    workload.has_roles |= place.role != workload.timings.ranks[0].role;
    const auto [entry, added] =
        known.try_emplace({place.role, place.stage}, workload.stages.size());
    if (added) workload.stages.push_back({place.stage, {}});
    workload.stages[entry->second].ranks.push_back(rank);
  }
  std::ranges::stable_sort(workload.stages, {},
                           [](const Stage& stage) { return parse_number<int64_t>(stage.name); });
  workload.stage_index.resize(workload.rank_count());
  for (size_t i = 0; i < workload.stages.size(); ++i) {
    for (const size_t rank : workload.stages[i].ranks) workload.stage_index[rank] = i;
  }
}

Sample median_step_seconds(const Workload& workload) {
  Indexes all(workload.rank_count());
  std::iota(all.begin(), all.end(), 0);
  const Indexes some = subsample(all, 63);
  Sample seconds(workload.step_count());
  for (size_t step = 0; step < seconds.size(); ++step) {
    Sample sample = sample_of(workload, workload.timings.step_seconds, some, {&step, 1});
    if (sample.empty())
      sample = sample_of(workload, workload.timings.step_seconds, all, {&step, 1});
    seconds[step] = sample.empty() ? 0 : median(std::move(sample));
  }
  return seconds;
}

std::vector<bool> paused_steps(const Workload& workload) {
  std::vector<bool> paused(workload.step_count());
  for (const Phase& phase : workload.timings.phases) {
    if (phase.role != Phase::Role::kPause) continue;
    for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
      for (size_t step = 0; step < paused.size(); ++step) {
        if (phase.seconds(rank, step) > 0) paused[step] = true;
      }
    }
  }
  return paused;
}

Indexes choose_steps(const Workload& workload) {
  const auto& thresholds = workload.thresholds.steps;
  const size_t count = workload.step_count();
  const std::vector<bool> paused = paused_steps(workload);
  // The other ranks wait for a checkpoint in the step after it. Where pauses are so common that
  // few steps would be left, their own time is still left out of each step.
  const auto pauses = static_cast<double>(std::ranges::count(paused, true));
  const bool skip_paused = pauses <= thresholds.most_paused_to_skip * static_cast<double>(count);
  const bool skip_next = pauses <= thresholds.most_paused_to_skip_next * static_cast<double>(count);

  Indexes judged;
  size_t warm_up_end = 0;
  for (size_t step = 0; step < count; ++step) {
    if (step == 0 || workload.timings.steps[step].opens_attempt) {
      const size_t horizon = std::min(count, step + 3 * thresholds.most_warm_up);
      const double later_seconds =
          median({workload.step_seconds.begin() + static_cast<ptrdiff_t>(step),
                  workload.step_seconds.begin() + static_cast<ptrdiff_t>(horizon)});
      warm_up_end = step + std::min(thresholds.least_warm_up, count / 10);
      while (warm_up_end < std::min(count, step + thresholds.most_warm_up) &&
             workload.step_seconds[warm_up_end] > thresholds.warm_up_ratio * later_seconds) {
        ++warm_up_end;
      }
    }
    const bool near_pause =
        (skip_paused && paused[step]) || (skip_next && step > 0 && paused[step - 1]);
    if (step >= warm_up_end && !near_pause && !workload.timings.steps[step].waits_unseen)
      judged.push_back(step);
  }
  return judged;
}

// How far the ranks of a stage are apart in the sum of `phases`, as a share of a step.
double disagreement(const Workload& workload, const Indexes& phases, const Indexes& steps) {
  Sample shares;
  for (const size_t step : steps) {
    double widest = 0;
    for (const Stage& stage : workload.stages) {
      double least = INFINITY;
      double most = 0;
      for (const size_t rank : stage.ranks) {
        if (!workload.timings.has(rank, step)) continue;
        double sum = 0;
        for (const size_t phase : phases) sum += workload.timings.phases[phase].seconds(rank, step);
        least = std::min(least, sum);
        most = std::max(most, sum);
      }
      widest = std::max(widest, most - least);
    }
    if (workload.step_seconds[step] > 0) {
      shares.push_back(std::min(widest / workload.step_seconds[step], 1.0));
    }
  }
  return shares.empty() ? 0 : mean(shares);
}

// A collective that nobody marked shows as a phase that evens out the ranks' totals: it is short on
// just those ranks whose other phases are long. The phases are tried from the last to the first,
// because a wait comes after its cause.
std::optional<size_t> find_hidden_wait(const Workload& workload) {
  const auto& thresholds = workload.thresholds.steps;
  const Indexes steps = subsample(workload.judged, 200);
  const double with_all = disagreement(workload, workload.own_phases, steps);
  for (auto phase = workload.own_phases.rbegin(); phase != workload.own_phases.rend(); ++phase) {
    Indexes others = workload.own_phases;
    std::erase(others, *phase);
    const double without = disagreement(workload, others, steps);
    if (without > thresholds.hidden_wait_difference &&
        with_all < thresholds.hidden_wait_evens_out * without)
      return *phase;
  }
  return std::nullopt;
}

void sort_phases(Workload& workload) {
  const std::vector<Phase>& phases = workload.timings.phases;
  const bool marks_waits = std::ranges::count(phases, Phase::Role::kWait, &Phase::role) > 0;
  for (size_t i = 0; i < phases.size(); ++i) {
    if (phases[i].role == Phase::Role::kPause) continue;
    // If no wait is marked, the collectives are probably in the time that has no phase.
    const bool own = phases[i].role == Phase::Role::kWork ||
                     (phases[i].role != Phase::Role::kWait && marks_waits);
    (own ? workload.own_phases : workload.wait_phases).push_back(i);
  }
  if (const auto hidden = find_hidden_wait(workload)) {
    std::erase(workload.own_phases, *hidden);
    workload.wait_phases.push_back(*hidden);
    workload.hidden_waits.push_back(*hidden);
  }
}

Grid sum_own_work(const Workload& workload) {
  Grid own(workload.rank_count(), workload.step_count(), 0);
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    for (const size_t phase : workload.own_phases) {
      const Grid& seconds = workload.timings.phases[phase].seconds;
      for (size_t step = 0; step < workload.step_count(); ++step) {
        own(rank, step) += seconds(rank, step);
      }
    }
    for (size_t step = 0; step < workload.step_count(); ++step) {
      if (!workload.timings.has(rank, step)) own(rank, step) = NAN;
    }
  }
  return own;
}

bool waits_for_cpus(const Workload& workload) {
  const Timings& timings = workload.timings;
  if (timings.run_queue_seconds.empty()) return false;
  const Indexes steps = subsample(workload.judged, 200);
  Sample shares;
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    const auto average = [&](const Grid& grid) {
      return mean(sample_of(workload, grid, {&rank, 1}, steps));
    };
    const double share =
        (average(timings.run_queue_seconds) + average(timings.wait_run_queue_seconds)) /
        average(workload.own);
    if (std::isfinite(share)) shares.push_back(share);
  }
  return median(shares) > workload.thresholds.steps.shared_cpu_run_queue;
}

}  // namespace

Workload::Workload(const Timings& timings, const Thresholds& thresholds)
    : timings(timings), thresholds(thresholds) {
  group_stages(*this);
  step_seconds = median_step_seconds(*this);
  judged = choose_steps(*this);
  sort_phases(*this);
  own = sum_own_work(*this);
  shares_cpus = waits_for_cpus(*this);
}

bool Workload::is_noisy() const {
  Sample seconds;
  for (const size_t step : subsample(judged, 200)) seconds.push_back(step_seconds[step]);
  return shares_cpus || (!timings.cpu_seconds.empty() &&
                         median(std::move(seconds)) < thresholds.shared_faults.short_step_seconds);
}

Indexes subsample(std::span<const size_t> indexes, size_t limit) {
  if (indexes.size() <= limit) return {indexes.begin(), indexes.end()};
  Indexes chosen(limit);
  for (size_t i = 0; i < limit; ++i) {
    // Each pick is shifted by a different amount, so that the picks cannot coincide with something
    // periodic, such as a checkpoint every 100 steps.
    const size_t first = i * indexes.size() / limit;
    chosen[i] = indexes[first + i * 7919 % ((i + 1) * indexes.size() / limit - first)];
  }
  return chosen;
}

Sample sample_of(const Workload& workload, const Grid& grid, std::span<const size_t> ranks,
                 std::span<const size_t> steps) {
  Sample sample;
  for (const size_t rank : ranks) {
    for (const size_t step : steps) {
      if (workload.timings.has(rank, step) && !std::isnan(grid(rank, step))) {
        sample.push_back(grid(rank, step));
      }
    }
  }
  return sample;
}

Grid median_of_peers(const Workload& workload, const Grid& grid) {
  Grid peers(workload.rank_count(), workload.step_count(), NAN);
  // A grid holds each rank's steps together, so it is read a few steps at a time.
  constexpr size_t kTileSteps = 32;
  std::array<std::vector<float>, kTileSteps> values;
  std::array<std::optional<MedianOfOthers>, kTileSteps> medians;
  for (const Stage& stage : workload.stages) {
    for (size_t first = 0; first < workload.step_count(); first += kTileSteps) {
      const size_t count = std::min(kTileSteps, workload.step_count() - first);
      const auto each_value = [&](const auto& visit) {
        for (const size_t rank : stage.ranks) {
          for (size_t i = 0; i < count; ++i) {
            if (const float value = grid(rank, first + i); !std::isnan(value))
              visit(rank, i, value);
          }
        }
      };
      each_value([&](size_t /*rank*/, size_t i, float value) { values[i].push_back(value); });
      for (size_t i = 0; i < count; ++i) {
        medians[i] = values[i].size() < 2 ? std::nullopt : std::optional(MedianOfOthers(values[i]));
        values[i].clear();
      }
      each_value([&](size_t rank, size_t i, float value) {
        if (const auto& others = medians[i]) peers(rank, first + i) = others->without(value);
      });
    }
  }
  return peers;
}

}  // namespace stepwatch::analysis
