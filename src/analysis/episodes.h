// Finds the stretches of steps in which a rank is slower than chance allows.
#pragma once

#include <vector>

#include "analysis/workload.h"

namespace stepwatch::analysis {

struct Episode {
  size_t rank;
  size_t first;  // places in Workload::judged
  size_t last;   // one past the end
  double evidence = 0;
};

// `scores` is log(own work / expected), and NaN outside the judged steps. The test assumes nothing
// about the shape of the noise: for each of several levels it compares how often the rank scores
// above that level with how often the other ranks do. Returns each rank's episodes, in which the
// levels overlap.
std::vector<std::vector<Episode>> find_episodes(const Workload& workload, const Grid& scores);

}  // namespace stepwatch::analysis
