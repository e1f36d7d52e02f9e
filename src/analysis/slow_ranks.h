// Decides which ranks are to blame.
#pragma once

#include <vector>

#include "analysis/workload.h"

namespace stepwatch::analysis {

struct SlowRank {
  size_t rank;
  Indexes steps;  // the judged steps in which it was slow
  // The same as ranges [first, last) of all steps, reaching over the unjudged ones.
  std::vector<std::pair<size_t, size_t>> stretches;
  bool ongoing = false;
};

// A false accusation drains a healthy node, so an episode must also be large, long and costly
// enough to act on.
std::vector<SlowRank> find_slow_ranks(const Workload& workload, const Grid& expected);

// Adds run-queue delay to the own work of ranks that suffer it while their peers do not, and
// returns those ranks. Delay that all ranks share says nothing about any of them.
Indexes count_starvation_as_work(Workload& workload);

}  // namespace stepwatch::analysis
