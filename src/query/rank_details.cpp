#include "query/rank_details.h"

#include <algorithm>

#include "analysis/expectation.h"
#include "query/heat_map.h"
#include "query/reader.h"
#include "query/report.h"
#include "query/series.h"
#include "query/status.h"
#include "query/timings_loader.h"

namespace stepwatch::query {
namespace {

using analysis::Grid;
using analysis::Sample;
using analysis::Workload;

Json number_or_null(double value) { return std::isfinite(value) ? Json(value) : Json(); }

double median_of_numbers(Sample sample) {
  std::erase_if(sample, [](double value) { return std::isnan(value); });
  return sample.empty() ? NAN : analysis::median(std::move(sample));
}

Sample over_steps(const Workload& workload, const Grid& grid, size_t rank) {
  Sample sample;
  for (size_t step = 0; step < workload.step_count(); ++step) {
    if (workload.timings.has(rank, step)) sample.push_back(grid(rank, step));
  }
  return sample;
}

double mean_over_steps(const Workload& workload, const Grid& grid, size_t rank) {
  const Sample sample = over_steps(workload, grid, rank);
  return sample.empty() ? NAN : analysis::mean(sample);
}

std::optional<size_t> index_of(const analysis::Timings& timings, int64_t rank) {
  const auto found = std::ranges::lower_bound(timings.ranks, rank, {}, &analysis::Rank::number);
  if (found == timings.ranks.end() || found->number != rank || timings.steps.empty())
    return std::nullopt;
  return found - timings.ranks.begin();
}

// The mean over the steps or, as samples are a second apart and steps may be quicker, the last
// before.
double reading_during(const Series& series, int64_t from, int64_t to) {
  Sample during;
  double before = NAN;
  for (size_t i = 0; i < series.size(); ++i) {
    if (series.steps[i] < from) before = series.values[i];
    if (series.steps[i] >= from && series.steps[i] <= to) during.push_back(series.values[i]);
  }
  return during.empty() ? before : analysis::mean(during);
}

int64_t some_way_before(int64_t step) {
  constexpr int64_t kSteps = 5000;
  return std::max(step, INT64_MIN + kSteps) - kSteps;
}

Json hardware_of(store::Store& store, const RunView& run, const Workload& workload, size_t rank,
                 int64_t from, int64_t to) {
  const analysis::Rank& own = workload.timings.ranks[rank];
  Json rows = Json::array();
  for (const std::string& key : store.keys(run.id)) {
    if (!is_keyed_by_time(key)) continue;
    double value = NAN;
    Sample peers;
    SeriesReader reader(store, run, key, {.min_step = some_way_before(from), .max_step = to});
    while (const auto series = reader.next()) {
      const auto other = series->rank ? index_of(workload.timings, *series->rank) : std::nullopt;
      if (series->rank ? series->rank == own.number : series->host == own.host) {
        value = reading_during(*series, from, to);
      } else if (!series->rank || (other && workload.timings.ranks[*other].stage == own.stage)) {
        peers.push_back(reading_during(*series, from, to));
      }
    }
    if (!std::isfinite(value)) continue;
    rows.push_back(
        {{"key", key}, {"value", value}, {"peers", number_or_null(median_of_numbers(peers))}});
  }
  return rows;
}

}  // namespace

Json heat_map_cell(store::Store& store, const RunView& run, const Parameters& parameters) {
  parameters.required("rank");
  const int64_t from = parameters.number<int64_t>("from").value_or(INT64_MIN);
  const int64_t to = parameters.number<int64_t>("to").value_or(INT64_MAX);
  const analysis::Timings timings = load_timings(store, run, {.first = from, .last = to});
  const auto rank = index_of(timings, *parameters.number<int64_t>("rank"));
  if (!rank) throw NotFound("that rank timed none of those steps");
  const Workload workload(timings);
  Json phases = Json::array();
  for (const analysis::Phase& phase : timings.phases) {
    Sample peers;
    for (const size_t other : workload.stage_of(*rank).ranks) {
      if (other != *rank) peers.push_back(mean_over_steps(workload, phase.seconds, other));
    }
    phases.push_back({{"name", label_of(phase)},
                      {"is_wait", phase.role == analysis::Phase::Role::kWait},
                      {"seconds", number_or_null(mean_over_steps(workload, phase.seconds, *rank))},
                      {"peers", number_or_null(median_of_numbers(peers))}});
  }
  const analysis::Rank& about = timings.ranks[*rank];
  return {{"rank", about.number},
          {"host", about.host},
          {"stage", about.stage},
          {"peers", workload.stage_of(*rank).ranks.size() - 1},
          {"phases", std::move(phases)},
          {"hardware", hardware_of(store, run, workload, *rank, from, to)}};
}

Json ranks_now(store::Store& store, const RunView& run, const Parameters& /*parameters*/) {
  constexpr size_t kRecentSteps = 20;
  const analysis::Timings timings = load_timings(store, run, {.most = kRecentSteps});
  std::optional<Workload> workload;
  if (!timings.steps.empty()) workload.emplace(timings);
  const Grid expected = workload ? analysis::expected_own_work(*workload) : Grid();

  std::map<int, Json> hardware;
  const int64_t recently = some_way_before(latest_step(store, run).value_or(INT64_MIN));
  for (const std::string key : {"gpu_percentage", "gpu_memory_used_bytes", "gpu_temperature_C",
                                "process_cpu_percentage", "process_memory_bytes"}) {
    SeriesReader reader(store, run, "system/" + key, {.min_step = recently});
    while (const auto series = reader.next()) {
      if (series->rank) hardware[*series->rank][key] = number_or_null(series->values.back());
    }
  }
  Json ranks = Json::array();
  for (const size_t place : run.latest().ranks) {
    const Member& member = run.members[place];
    const analysis::RankState state = state_of(member, run.read_at_unix_ns);
    const auto index = index_of(timings, member.rank);
    const auto typical = [&](const Grid* grid) {
      return index ? number_or_null(median_of_numbers(over_steps(*workload, *grid, *index)))
                   : Json();
    };
    ranks.push_back(
        {{"rank", member.rank},
         {"host", member.header.machine.host},
         {"status", state.stopped ? "stopped" : name_of(member.status)},
         {"step", state.step},
         {"phase", state.phase},
         {"quiet_seconds", state.quiet_seconds},
         {"step_seconds", typical(&timings.step_seconds)},
         {"own_seconds", typical(workload ? &workload->own : nullptr)},
         {"peers_seconds", typical(&expected)},
         {"hardware", hardware.contains(member.rank) ? hardware[member.rank] : Json::object()}});
  }
  return {{"ranks", std::move(ranks)}};
}

}  // namespace stepwatch::query
