#pragma once

#include "model/run_view.h"

namespace stepwatch::model {

// The lowest and the highest of the ranks' means. A tie goes to the lowest rank.
struct Extremes {
  std::string key;
  double min = 0;
  int min_rank = 0;
  double max = 0;
  int max_rank = 0;
};

// For each GPU reading that Composer's SystemMetricsMonitor compares, over the run's last minute.
std::vector<Extremes> gpu_extremes_of(store::Store& store, const RunView& run);

}  // namespace stepwatch::model
