#include "analysis/cost.h"

#include <algorithm>
#include <array>

#include "analysis/replay.h"

namespace stepwatch::analysis {
namespace {

struct PassTotals {
  std::array<double, 2> seconds{};  // forward, backward
  std::array<size_t, 2> count{};
};

}  // namespace

CostModel::CostModel(const Workload& workload) : workload_(workload) {
  const Sample paths = critical_paths({workload.own});
  for (size_t step = 0; step < workload.step_count(); ++step) {
    actual_.push_back(std::max(workload.step_seconds[step], paths[step]));
    overhead_.push_back(actual_.back() - paths[step]);
  }
}

Sample CostModel::step_seconds(const Scenario& scenario) const {
  Sample seconds = critical_paths(scenario);
  for (size_t step = 0; step < seconds.size(); ++step) {
    seconds[step] += overhead_[step];
    if (!scenario.saved_seconds.empty()) {
      seconds[step] = std::max(seconds[step] - scenario.saved_seconds[step], 0.01 * seconds[step]);
    }
  }
  return seconds;
}

Sample CostModel::critical_paths(const Scenario& scenario) const {
  const Timings& timings = workload_.timings;
  std::vector<float> last_arrivals(workload_.step_count());
  for (size_t rank = 0; rank < workload_.rank_count(); ++rank) {
    for (size_t step = 0; step < last_arrivals.size(); ++step) {
      const float arrival = scenario.own(rank, step);
      last_arrivals[step] = std::max(last_arrivals[step], timings.has(rank, step) ? arrival : 0);
    }
  }
  Sample paths(last_arrivals.begin(), last_arrivals.end());
  for (size_t step = 0; step < timings.passes.size(); ++step)
    paths[step] = replayed_path(scenario, step).value_or(paths[step]);
  return paths;
}

bool CostModel::replays_pipeline() const {
  const auto& passes = workload_.timings.passes;
  return !passes.empty() && replay_pipeline(workload_, passes[passes.size() / 2],
                                            [](const Pass& pass) { return pass.seconds; });
}

std::optional<double> CostModel::replayed_path(const Scenario& scenario, size_t step) const {
  const auto scale_of = [&](size_t rank) {
    const double actual = workload_.own(rank, step);
    return actual > 0 ? scenario.own(rank, step) / actual : 1.0;
  };
  const std::vector<Pass>& passes = workload_.timings.passes[step];
  std::vector<PassTotals> totals(workload_.rank_count());
  for (const Pass& pass : passes) {
    totals[pass.rank].seconds[pass.backward ? 1 : 0] += pass.seconds;
    ++totals[pass.rank].count[pass.backward ? 1 : 0];
  }
  const bool even = !scenario.even_microbatches.empty() && scenario.even_microbatches[step];
  const std::optional<Sample> done_at = replay_pipeline(workload_, passes, [&](const Pass& pass) {
    const PassTotals& total = totals[pass.rank];
    const size_t direction = pass.backward ? 1 : 0;
    const double average = total.seconds[direction] / static_cast<double>(total.count[direction]);
    return scale_of(pass.rank) * (even ? average : pass.seconds);
  });
  if (!done_at) return std::nullopt;

  double last_arrival = 0;
  for (size_t rank = 0; rank < workload_.rank_count(); ++rank) {
    if (!workload_.timings.has(rank, step)) continue;
    const double in_passes = scale_of(rank) * (totals[rank].seconds[0] + totals[rank].seconds[1]);
    const double besides = std::max(scenario.own(rank, step) - in_passes, 0.0);
    last_arrival = std::max(last_arrival, (*done_at)[rank] + besides);
  }
  return last_arrival;
}

Cost cost_between(const Sample& faulty, const Sample& repaired, size_t first_step) {
  double taken = 0;
  double needed = 0;
  Sample lost(faulty.size());
  for (size_t step = first_step; step < faulty.size(); ++step) {
    taken += faulty[step];
    needed += repaired[step];
    lost[step] = faulty[step] - repaired[step];
  }
  if (needed <= 0 || taken <= needed) return {};
  return {taken / needed, taken - needed, std::move(lost)};
}

double slowdown_from(double lost_seconds, double seconds) {
  return lost_seconds > 0 && seconds > lost_seconds ? seconds / (seconds - lost_seconds) : 1;
}

}  // namespace stepwatch::analysis
