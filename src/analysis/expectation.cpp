#include "analysis/expectation.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace stepwatch::analysis {
namespace {

// Each rank's median over its early steps.
Sample early_medians(const Workload& workload, const Grid& grid) {
  const auto early =
      std::span(workload.judged)
          .first(std::min(workload.thresholds.expectation.early_steps, workload.judged.size()));
  Sample medians(workload.rank_count());
  for (size_t rank = 0; rank < medians.size(); ++rank)
    medians[rank] = median(sample_of(workload, grid, {&rank, 1}, early));
  return medians;
}

// For ranks that have no peers: their own early steps, scaled by how much the rest of the job has
// drifted since. So a slowdown of everyone is not held against one rank.
void expect_from_history(const Workload& workload, const Grid& seconds, Grid& expected) {
  const Sample baseline = early_medians(workload, workload.own);
  const Sample usual = early_medians(workload, seconds);
  std::vector<float> drifts;
  for (size_t step = 0; step < workload.step_count(); ++step) {
    const auto drift_of = [&](size_t rank) {
      return static_cast<float>(workload.own(rank, step) / baseline[rank]);
    };
    drifts.clear();
    for (size_t rank = 0; rank < baseline.size(); ++rank) {
      if (std::isfinite(drift_of(rank))) drifts.push_back(drift_of(rank));
    }
    if (drifts.size() < 2) continue;
    const MedianOfOthers others(drifts);
    for (const Stage& stage : workload.stages) {
      const size_t rank = stage.ranks[0];
      if (stage.ranks.size() == 1 && std::isfinite(drift_of(rank))) {
        expected(rank, step) = static_cast<float>(usual[rank]) * others.without(drift_of(rank));
      }
    }
  }
}

// The exponent with which own work follows work units, from how both vary within each rank.
std::optional<double> fit_exponent(const Workload& workload, const Grid& expected,
                                   const Grid& peer_units) {
  double covariance = 0;
  double variance = 0;
  size_t count = 0;
  const Indexes steps = subsample(workload.judged, 500);
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    Sample units;
    Sample times;
    for (const size_t step : steps) {
      const float x = score(workload.timings.work_units(rank, step), peer_units(rank, step));
      const float y = score(workload.own(rank, step), expected(rank, step));
      if (std::isnan(x + y)) continue;
      units.push_back(x);
      times.push_back(y);
    }
    const double centre = mean(units);
    for (size_t i = 0; i < units.size(); ++i, ++count) {
      covariance += (units[i] - centre) * times[i];
      variance += (units[i] - centre) * (units[i] - centre);
    }
  }
  if (variance <=
      workload.thresholds.expectation.least_work_unit_variance * static_cast<double>(count))
    return std::nullopt;
  return std::clamp(covariance / variance, 0.0,
                    workload.thresholds.expectation.most_work_unit_exponent);
}

void allow_for_work_units(const Workload& workload, Grid& expected) {
  const Grid peer_units = median_of_peers(workload, workload.timings.work_units);
  const auto exponent = fit_exponent(workload, expected, peer_units);
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    for (size_t step = 0; step < workload.step_count(); ++step) {
      const float share = score(workload.timings.work_units(rank, step), peer_units(rank, step));
      if (std::isnan(share)) continue;
      // With nothing to fit, more units excuse a rank, and fewer do not accuse it.
      expected(rank, step) *=
          std::exp(exponent ? static_cast<float>(*exponent) * share : std::max(share, 0.0F));
    }
  }
}

// Each token that a rank's experts get costs the same time. That time is fitted to how tokens and
// own work vary within each rank. A rank with a popular expert lies far outside that variation, so
// the fit's error is counted in the rank's favour.
void allow_for_expert_load(const Workload& workload, Grid& expected) {
  const Grid& tokens = workload.timings.work_units;
  const Grid peer_tokens = median_of_peers(workload, tokens);
  Sample loads;
  Sample times;
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    const size_t first = loads.size();
    for (const size_t step : subsample(workload.judged, 500)) {
      const double load = tokens(rank, step) - peer_tokens(rank, step);
      const double time = workload.own(rank, step) - expected(rank, step);
      if (!std::isfinite(load + time)) continue;
      loads.push_back(load);
      times.push_back(time);
    }
    for (Sample* sample : {&loads, &times}) {
      const auto own = std::span(*sample).subspan(first);
      const double centre = mean(own);
      for (double& value : own) value -= centre;
    }
  }
  const auto dot = [](const Sample& a, const Sample& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const double per_token = dot(loads, times) / dot(loads, loads);
  const double residual = std::max(dot(times, times) - per_token * dot(loads, times), 0.0);
  const double margin = workload.thresholds.expectation.expert_load_errors *
                        std::sqrt(residual / static_cast<double>(loads.size()) / dot(loads, loads));
  const bool is_fitted = std::isfinite(per_token + margin);
  const double most = is_fitted ? std::max(per_token + margin, 0.0) : INFINITY;
  const double least = is_fitted ? std::max(per_token - margin, 0.0) : 0;
  for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
    for (size_t step = 0; step < workload.step_count(); ++step) {
      const double extra = tokens(rank, step) - peer_tokens(rank, step);
      const double if_all_were_experts = expected(rank, step) / peer_tokens(rank, step);
      const double seconds = extra * std::min(extra > 0 ? most : least, if_all_were_experts);
      if (std::isfinite(seconds)) expected(rank, step) += static_cast<float>(seconds);
    }
  }
}

}  // namespace

Grid baseline_of(const Workload& workload, const Grid& seconds) {
  Grid expected = median_of_peers(workload, seconds);
  if (std::ranges::any_of(workload.stages, [](auto& stage) { return stage.ranks.size() == 1; }))
    expect_from_history(workload, seconds, expected);
  return expected;
}

Grid expected_own_work(const Workload& workload) {
  Grid expected = baseline_of(workload, workload.own);
  if (workload.timings.work_units.empty()) return expected;
  workload.timings.units_are_expert_tokens ? allow_for_expert_load(workload, expected)
                                           : allow_for_work_units(workload, expected);
  return expected;
}

float score(float actual, float expected) {
  // Keeps the ratio finite where there is next to no work.
  constexpr float kFloor = 1e-6F;
  return std::log((actual + kFloor) / (expected + kFloor));
}

}  // namespace stepwatch::analysis
