#pragma once

#include <optional>

#include "analysis/cost.h"
#include "analysis/finding.h"

namespace stepwatch::analysis {

// Looks in `scenario`, whose slow ranks are repaired, for stages with more work than the others.
// If there are any, spreads the work evenly in `scenario`.
std::optional<Finding> find_stage_imbalance(const Workload& workload, const CostModel& model,
                                            Scenario& scenario);

}  // namespace stepwatch::analysis
