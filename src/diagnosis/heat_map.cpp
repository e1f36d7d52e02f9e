#include "diagnosis/heat_map.h"

#include <algorithm>

#include "analysis/thresholds.h"
#include "diagnosis/chapters.h"
#include "diagnosis/heat_columns.h"
#include "diagnosis/timed_steps.h"
#include "model/series.h"

namespace stepwatch::diagnosis {
namespace {

using analysis::Phase;

size_t columns_for(const HeatMapRequest& request, size_t ranks) {
  constexpr size_t kMaxCells = 300'000;
  return std::clamp<size_t>(request.columns, 1, std::max<size_t>(kMaxCells / ranks, 1));
}

// A range of up to two chapters is worked out from its steps, and a longer one from what is kept.
HeatColumns columns_of(store::Store& store, const model::RunView& run,
                       const HeatMapRequest& request) {
  const store::Range range{request.steps.first, request.steps.last};
  Chapters chapters(store, run);
  const size_t most_steps = 2 * chapters.steps_in_chapter();
  if (const auto steps = timed_steps_from(store, run, range.first, most_steps);
      steps.size() == most_steps && steps.back() < range.last) {
    const size_t most = columns_for(request, run.latest().ranks.size());
    return join_columns(chapters.heat(range, most), range, most);
  }
  const analysis::Timings timings = load_timings_with_baseline(store, run, request.steps);
  const size_t steps = timings.steps.size() - timings.reference_steps;
  if (steps == 0) return {};
  const size_t most = columns_for(request, timings.ranks.size());
  return heat_columns_of(timings, timings.reference_steps, (steps + most - 1) / most,
                         request.phase.value_or(std::string(HeatColumns::kOwnWork)));
}

void add_places(const model::RunView& run, std::vector<HeatMap::Rank>& ranks) {
  const std::vector<int64_t> last_steps = model::last_current_steps(run);
  std::map<int, std::vector<const model::Process*>> by_rank;
  for (const model::Attempt& attempt : run.attempts) {
    for (const size_t index : attempt.ranks)
      by_rank[run.processes[index].rank].push_back(&run.processes[index]);
  }
  for (HeatMap::Rank& rank : ranks) {
    const auto& processes = by_rank[rank.rank];
    for (size_t i = 0; i < processes.size(); ++i) {
      const model::Process& process = *processes[i];
      if (!process.coordinates.empty()) rank.coordinates = process.coordinates;
      rank.host = process.place.host;
      if (i + 1 < processes.size() && processes[i + 1]->place.host != rank.host)
        rank.earlier_hosts.emplace_back(last_steps[process.attempt - 1], rank.host);
    }
  }
}

}  // namespace

analysis::Timings load_timings_with_baseline(store::Store& store, const model::RunView& run,
                                             const StepRange& steps) {
  // Enough to leave the early steps, once warm-up and pauses are taken out.
  const size_t count = 3 * analysis::kDefaultThresholds.expectation.early_steps;
  const auto first = timed_steps_from(store, run, INT64_MIN, count);
  if (first.empty()) return {};
  return load_timings(store, run, steps, store::Range{first.front(), first.back()});
}

std::string label_of(const Phase& phase) {
  if (!phase.name.empty()) return phase.name;
  return phase.role == Phase::Role::kBetweenSteps ? "between steps"
         : phase.role == Phase::Role::kWait       ? "other waits"
                                                  : "rest of step";
}

HeatMap heat_map_of(store::Store& store, const model::RunView& run, const HeatMapRequest& request) {
  const HeatColumns heat = columns_of(store, run, request);
  HeatMap map{.ranks = heat.ranks, .phases = heat.phases};
  add_places(run, map.ranks);
  for (const HeatColumns::Column& column : heat.columns)
    map.columns.emplace_back(column.first, column.last);
  const auto excess = heat.excess.find(request.phase.value_or(std::string(HeatColumns::kOwnWork)));
  for (size_t rank = 0; rank < heat.ranks.size(); ++rank) {
    auto& row = map.percent.emplace_back(heat.columns.size());
    for (size_t column = 0; column < row.size(); ++column) {
      const double seconds = excess == heat.excess.end() ? 0 : excess->second(rank, column);
      if (const double base = heat.expected(rank, column); base > 0)
        row[column] = std::lround(std::clamp(100 * seconds / base, -1e6, 1e6));
    }
  }
  return map;
}

}  // namespace stepwatch::diagnosis
