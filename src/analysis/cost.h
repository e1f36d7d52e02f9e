// What a fault costs: the job as it ran, against the job with that fault repaired.
#pragma once

#include <optional>

#include "analysis/finding.h"
#include "analysis/workload.h"

namespace stepwatch::analysis {

// The job with other amounts of own work.
struct Scenario {
  Grid own;
  // In these steps all of a rank's microbatches take the same time.
  std::vector<bool> even_microbatches{};
  Sample saved_seconds{};  // taken out of each step as a whole
};

class CostModel {
 public:
  explicit CostModel(const Workload& workload);

  // How long each step takes. A step ends when its slowest rank arrives or, under a pipeline, when
  // the replay does; whatever else the real step held stays as it was.
  Sample step_seconds(const Scenario& scenario) const;

  // The steps as they ran.
  const Sample& actual_step_seconds() const { return actual_; }

  // What each step held besides the ranks' work and their waiting for each other's.
  const Sample& overhead_seconds() const { return overhead_; }
  bool replays_pipeline() const;

 private:
  Sample critical_paths(const Scenario& scenario) const;
  std::optional<double> replayed_path(const Scenario& scenario, size_t step) const;

  const Workload& workload_;
  Sample actual_;
  Sample overhead_;
};

// Over the steps from `first_step` on.
Cost cost_between(const Sample& faulty, const Sample& repaired, size_t first_step = 0);

// How many times longer the job took for losing `lost_seconds` out of `seconds`.
double slowdown_from(double lost_seconds, double seconds);

}  // namespace stepwatch::analysis
