// Synchronous training jobs with known faults.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/timings.h"

namespace stepwatch::test {

struct SlowRankFault {
  int rank;
  double factor;  // on all own work or, if a phase is named, on that phase
  size_t from = 0;
  size_t until = SIZE_MAX;
  std::string phase{};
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
};

// Phases: data, forward, backward, sync (a wait), optimizer and checkpoint. A healthy rank's own
// work is about a second a step.
analysis::Timings simulate(const Job& job);

}  // namespace stepwatch::test
