#include "diagnosis/rank_details.h"

#include <algorithm>

#include "analysis/expectation.h"
#include "diagnosis/chapters.h"
#include "diagnosis/heat_map.h"
#include "diagnosis/timed_steps.h"
#include "diagnosis/timings_loader.h"
#include "model/series.h"
#include "model/status.h"
#include "schema/hardware.h"

namespace stepwatch::diagnosis {
namespace {

using analysis::Grid;

using analysis::Workload;

std::optional<double> if_finite(double value) {
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

double median_of_numbers(Sample sample) {
  std::erase_if(sample, [](double value) { return std::isnan(value); });
  return sample.empty() ? NAN : median(std::move(sample));
}

Sample over_steps(const Workload& workload, const Grid& grid, size_t rank) {
  Sample sample;
  for (size_t step = workload.timings.reference_steps; step < workload.step_count(); ++step) {
    if (workload.timings.has(rank, step)) sample.push_back(grid(rank, step));
  }
  return sample;
}

double mean_over_steps(const Workload& workload, const Grid& grid, size_t rank) {
  const Sample sample = over_steps(workload, grid, rank);
  return sample.empty() ? NAN : mean(sample);
}

std::optional<size_t> index_of(const analysis::Timings& timings, int64_t rank) {
  const auto found = std::ranges::lower_bound(timings.ranks, rank, {}, &analysis::Rank::number);
  if (found == timings.ranks.end() || found->number != rank ||
      timings.steps.size() == timings.reference_steps)
    return std::nullopt;
  return found - timings.ranks.begin();
}

// The mean over the steps or, as samples are a second apart and steps may be quicker, the last
// before.
double reading_during(const model::Series& series, int64_t from, int64_t to) {
  Sample during;
  double before = NAN;
  for (size_t i = 0; i < series.size(); ++i) {
    if (series.steps[i] < from) before = series.values[i];
    if (series.steps[i] >= from && series.steps[i] <= to) during.push_back(series.values[i]);
  }
  return during.empty() ? before : mean(during);
}

int64_t some_way_before(int64_t step) {
  constexpr int64_t kSteps = 5000;
  return std::max(step, INT64_MIN + kSteps) - kSteps;
}

std::vector<RankComparison::Reading> hardware_of(store::Store& store, const model::RunView& run,
                                                 const Workload& workload, size_t rank,
                                                 int64_t from, int64_t to) {
  const analysis::Rank& own = workload.timings.ranks[rank];
  std::vector<RankComparison::Reading> rows;
  for (const std::string& key : store.keys(run.id)) {
    if (!schema::is_hardware_key(key)) continue;
    double value = NAN;
    Sample peers;
    model::SeriesReader reader(store, run, key,
                               {.min_step = some_way_before(from), .max_step = to});
    while (const auto series = reader.next()) {
      const auto other = series->rank ? index_of(workload.timings, *series->rank) : std::nullopt;
      if (series->rank ? series->rank == own.number : series->host == own.host_at(from)) {
        value = reading_during(*series, from, to);
      } else if (!series->rank || (other && workload.timings.ranks[*other].stage == own.stage)) {
        peers.push_back(reading_during(*series, from, to));
      }
    }
    if (!std::isfinite(value)) continue;
    rows.push_back({key, value, if_finite(median_of_numbers(peers))});
  }
  return rows;
}

}  // namespace

std::optional<RankComparison> compare_with_peers(store::Store& store, const model::RunView& run,
                                                 int64_t rank_number, int64_t from, int64_t to) {
  // A cell of a long run's heat map is compared on its first steps.
  const size_t most = Chapters(store, run).steps_in_chapter();
  if (const auto steps = timed_steps_from(store, run, from, most); steps.size() == most)
    to = std::min(to, steps.back());
  const analysis::Timings timings =
      load_timings_with_baseline(store, run, {.first = from, .last = to});
  const auto rank = index_of(timings, rank_number);
  if (!rank) return std::nullopt;
  const Workload workload(timings);
  const analysis::Indexes& stage = workload.stage_of(*rank).ranks;
  std::vector<RankComparison::Phase> phases;
  for (const analysis::Phase& phase : timings.phases) {
    Sample peers;
    for (const size_t other : stage) {
      if (other != *rank) peers.push_back(mean_over_steps(workload, phase.seconds, other));
    }
    if (stage.size() == 1)
      peers = over_steps(workload, analysis::baseline_of(workload, phase.seconds), *rank);
    phases.push_back({label_of(phase), phase.role == analysis::Phase::Role::kWait,
                      if_finite(mean_over_steps(workload, phase.seconds, *rank)),
                      if_finite(median_of_numbers(peers))});
  }
  const analysis::Rank& about = timings.ranks[*rank];
  return RankComparison{about.number,      about.host_at(from),
                        about.stage,       stage.size() - 1,
                        std::move(phases), hardware_of(store, run, workload, *rank, from, to)};
}

Waits waits_of(store::Store& store, const model::RunView& run, int64_t from, int64_t to) {
  constexpr size_t kSteps = 30;
  constexpr size_t kMostGroups = 10;
  const StepRange range = to == INT64_MAX ? latest_steps(run, kSteps)
                                          : StepRange{.first = some_way_before(to), .most = kSteps};
  const analysis::Timings timings =
      load_timings(store, run, {.first = std::max(from, range.first), .last = to, .most = kSteps});
  if (timings.steps.empty()) return {};
  Waits waits{timings.steps.front().number, timings.steps.back().number,
              analysis::who_waits_for_whom(Workload(timings))};
  waits.groups_left_out = waits.groups.size() - std::min(waits.groups.size(), kMostGroups);
  waits.groups.resize(waits.groups.size() - waits.groups_left_out);
  return waits;
}

std::vector<RankNow> ranks_now(store::Store& store, const model::RunView& run) {
  constexpr size_t kRecentSteps = 20;
  const analysis::Timings timings = load_timings(store, run, latest_steps(run, kRecentSteps));
  std::optional<Workload> workload;
  if (!timings.steps.empty()) workload.emplace(timings);
  const Grid expected = workload ? analysis::expected_own_work(*workload) : Grid();

  std::map<int, decltype(RankNow::hardware)> hardware;
  const int64_t recently = some_way_before(model::latest_step(store, run).value_or(INT64_MIN));
  for (const std::string_view key :
       {schema::hardware::kGpuPercentage, schema::hardware::kGpuMemoryUsedBytes,
        schema::hardware::kGpuTemperatureC, schema::hardware::kProcessCpuPercentage,
        schema::hardware::kProcessMemoryBytes}) {
    model::SeriesReader reader(store, run, schema::key_of_hardware(key), {.min_step = recently});
    while (const auto series = reader.next()) {
      if (series->rank)
        hardware[*series->rank][std::string(key)] = if_finite(series->values.back());
    }
  }
  std::vector<RankNow> ranks;
  for (const size_t place : run.latest().ranks) {
    const model::Process& process = run.processes[place];
    const schema::RankState state = model::state_of(process, run.read_at_unix_ns);
    const auto index = index_of(timings, process.rank);
    const auto typical = [&](const Grid* grid) {
      return index ? if_finite(median_of_numbers(over_steps(*workload, *grid, *index)))
                   : std::nullopt;
    };
    ranks.push_back(
        {process.rank, process.header.machine.host,
         std::string(state.stopped ? schema::status::kStopped : name_of(process.status)),
         state.step, state.phase, state.quiet_seconds, typical(&timings.step_seconds),
         typical(workload ? &workload->own : nullptr), typical(&expected), hardware[process.rank]});
  }
  return ranks;
}

}  // namespace stepwatch::diagnosis
