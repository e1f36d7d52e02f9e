// Synchronous training jobs with known faults.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/run_record.h"

namespace stepwatch::test {

struct SlowRankFault {
  int rank;
  double factor;  // on all own work or, if a phase is named, on that phase
  size_t from = 0;
  size_t until = SIZE_MAX;
  std::string phase{};
};

// Something that all ranks get more of from some step on.
struct SharedFault {
  double seconds_or_factor = 0;
  size_t from = SIZE_MAX;
};

struct Job {
  uint64_t seed = 1;
  size_t ranks = 8;
  size_t stages = 1;
  size_t microbatches = 1;
  size_t steps = 200;

  double noise = 0.02;         // of each phase, log-normal
  double spike_rate = 0.005;   // of pauses with a Pareto tail
  double rank_spread = 0.004;  // lasting differences between healthy devices
  size_t warm_up_steps = 3;
  size_t checkpoint_every = 0;  // by rank 0, while the others wait
  bool marks_waits = true;      // else the collective is part of backward
  bool gives_work_units = false;

  std::vector<SlowRankFault> slow_ranks{};
  double last_stage_factor = 1;
  double length_spread = 0;  // of each microbatch's size, log-normal
  size_t lengths_from = 0;
  SharedFault extra_input_seconds{};
  SharedFault extra_network_seconds{};
  SharedFault everyone_slower{};  // a factor on compute

  // These are for `simulate_run`. The first two end the job after its last step.
  std::optional<int> hung_rank{};
  std::optional<int> crashed_rank{};
  std::optional<int> faulty_gpu{};
  std::optional<size_t> diverges_at{};
};

// Phases: data, forward, backward, sync (a wait), optimizer and checkpoint. A healthy rank's own
// work is about a second a step.
analysis::Timings simulate(const Job& job);

// The same, with a loss curve, GPU readings and the ranks' last states.
analysis::RunRecord simulate_run(const Job& job);

}  // namespace stepwatch::test
