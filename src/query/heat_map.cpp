#include "query/heat_map.h"

#include <algorithm>

#include "analysis/expectation.h"
#include "query/timings_loader.h"

namespace stepwatch::query {
namespace {

using analysis::Grid;
using analysis::Phase;

constexpr size_t kMaxCells = 300'000;

Grid seconds_in(const analysis::Timings& timings, const std::string& label) {
  Grid sum(timings.ranks.size(), timings.steps.size(), 0);
  for (size_t rank = 0; rank < timings.ranks.size(); ++rank) {
    for (const Phase& phase : timings.phases) {
      if (label_of(phase) != label) continue;
      for (size_t step = 0; step < timings.steps.size(); ++step)
        sum(rank, step) += timings.has(rank, step) ? phase.seconds(rank, step) : NAN;
    }
  }
  return sum;
}

Json phases_of(const analysis::Workload& workload) {
  Json phases = Json::array();
  for (size_t i = 0; i < workload.timings.phases.size(); ++i) {
    const Json entry{{"name", label_of(workload.timings.phases[i])},
                     {"is_wait", std::ranges::count(workload.wait_phases, i) > 0}};
    if (std::ranges::none_of(phases,
                             [&](const Json& other) { return other["name"] == entry["name"]; }))
      phases.push_back(entry);
  }
  return phases;
}

}  // namespace

std::string label_of(const Phase& phase) {
  if (!phase.name.empty()) return phase.name;
  return phase.role == Phase::Role::kBetweenSteps ? "between steps"
         : phase.role == Phase::Role::kWait       ? "other waits"
                                                  : "rest of step";
}

Json heat_map_of(store::Store& store, const RunView& run, const Parameters& parameters) {
  const analysis::Timings timings =
      load_timings(store, run,
                   {.first = parameters.number<int64_t>("from").value_or(INT64_MIN),
                    .last = parameters.number<int64_t>("to").value_or(INT64_MAX)});
  Json map{{"ranks", Json::array()},
           {"columns", Json::array()},
           {"phases", Json::array()},
           {"percent", Json::array()}};
  if (timings.steps.empty()) return map;
  const analysis::Workload workload(timings);
  const Grid expected = analysis::expected_own_work(workload);
  const auto phase = parameters.text("phase");
  const Grid of_phase = phase ? seconds_in(timings, *phase) : Grid();
  const Grid of_peers = phase ? median_of_peers(workload, of_phase) : Grid();
  const Grid& own = phase ? of_phase : workload.own;
  const Grid& peers = phase ? of_peers : expected;

  const size_t steps = timings.steps.size();
  const size_t most = std::clamp<size_t>(parameters.number<size_t>("columns").value_or(200), 1,
                                         std::max<size_t>(kMaxCells / timings.ranks.size(), 1));
  const size_t width = (steps + most - 1) / most;
  for (size_t first = 0; first < steps; first += width) {
    map["columns"].push_back(
        {timings.steps[first].number, timings.steps[std::min(first + width, steps) - 1].number});
  }
  for (size_t rank = 0; rank < timings.ranks.size(); ++rank) {
    const analysis::Rank& about = timings.ranks[rank];
    map["ranks"].push_back({{"rank", about.number}, {"host", about.host}, {"stage", about.stage}});
    Json& row = map["percent"].emplace_back(Json::array());
    for (size_t first = 0; first < steps; first += width) {
      double excess = 0;
      double base = 0;
      for (size_t step = first; step < std::min(first + width, steps); ++step) {
        if (std::isnan(own(rank, step) + peers(rank, step) + expected(rank, step))) continue;
        excess += own(rank, step) - peers(rank, step);
        base += expected(rank, step);
      }
      row.push_back(base > 0 ? Json(std::lround(std::clamp(100 * excess / base, -1e6, 1e6)))
                             : Json());
    }
  }
  map["phases"] = phases_of(workload);
  return map;
}

}  // namespace stepwatch::query
