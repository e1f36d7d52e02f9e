// Faults that slow all ranks alike. Each is looked for in `scenario`, and repaired there.
#pragma once

#include <optional>

#include "analysis/cost.h"
#include "analysis/finding.h"

namespace stepwatch::analysis {

std::optional<Finding> find_input_bound(const Workload& workload, const CostModel& model,
                                        Scenario& scenario);

// Even the rank that waits least has come to wait longer.
std::optional<Finding> find_slow_network(const Workload& workload, const CostModel& model,
                                         Scenario& scenario);

// Steps have become longer, and none of the `explained` findings says why.
std::optional<Finding> find_slowdown(const Workload& workload, const CostModel& model,
                                     const std::vector<Finding>& explained, Scenario& scenario);

}  // namespace stepwatch::analysis
