#include "model/gpu_extremes.h"

#include <numeric>

#include "base/clock.h"
#include "model/series.h"
#include "schema/hardware.h"

namespace stepwatch::model {

std::vector<Extremes> gpu_extremes_of(store::Store& store, const RunView& run) {
  namespace hardware = schema::hardware;
  int64_t end_unix_ns = 0;
  for (const size_t i : run.latest().ranks)
    end_unix_ns = std::max(end_unix_ns, run.processes[i].end_unix_ns());
  const SeriesFilter last_minute{
      .min_unix_ns = std::max(end_unix_ns - 60 * kNanosPerSecond, run.latest().start_unix_ns)};
  std::vector<Extremes> all;
  for (const std::string_view name : {hardware::kGpuPercentage, hardware::kMemoryPercentage,
                                      hardware::kGpuTemperatureC, hardware::kGpuPowerUsageW}) {
    const std::string key = std::string(schema::key::kHardwarePrefix).append(name);
    std::optional<Extremes> found;
    SeriesReader reader(store, run, key, last_minute);
    while (const auto series = reader.next()) {
      const double mean = std::reduce(series->values.begin(), series->values.end()) /
                          static_cast<double>(series->size());
      if (!series->rank || !std::isfinite(mean)) continue;
      if (!found) found = {key, mean, *series->rank, mean, *series->rank};
      if (mean < found->min) std::tie(found->min, found->min_rank) = std::pair(mean, *series->rank);
      if (mean > found->max) std::tie(found->max, found->max_rank) = std::pair(mean, *series->rank);
    }
    if (found) all.push_back(*found);
  }
  return all;
}

}  // namespace stepwatch::model
