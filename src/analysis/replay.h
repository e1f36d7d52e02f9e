#pragma once

#include <functional>
#include <optional>

#include "analysis/workload.h"

namespace stepwatch::analysis {

// Replays one step of a pipeline: each rank runs its passes in the recorded order, a forward
// waiting for the stage before and a backward for the stage after. The n-th ranks of all stages
// form one pipeline. Returns when each rank is done, or nothing if the passes form no pipeline.
std::optional<Sample> replay_pipeline(const Workload& workload, std::span<const Pass> passes,
                                      const std::function<double(const Pass&)>& seconds_of);

}  // namespace stepwatch::analysis
