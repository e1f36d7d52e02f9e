// Words and costs for the ranks that were found slow.
#pragma once

#include <vector>

#include "analysis/cost.h"
#include "analysis/finding.h"
#include "analysis/slow_ranks.h"

namespace stepwatch::analysis {

// Ranks that slowed at the same time in the same phase share a finding. Gives each of them its
// expected own work in `scenario`.
std::vector<Finding> explain_slow_ranks(const Workload& workload, const Grid& expected,
                                        const std::vector<SlowRank>& slow_ranks,
                                        const Indexes& starved, const CostModel& model,
                                        Scenario& scenario);

}  // namespace stepwatch::analysis
