#pragma once

#include "analysis/cost.h"
#include "analysis/finding.h"

namespace stepwatch::analysis {

// Looks in `scenario`, whose slow ranks are repaired, for a slowest rank that changes from step to
// step. Uneven data is a finding, and is evened out in `scenario`; other causes get a note.
void find_data_imbalance(const Workload& workload, const CostModel& model, Scenario& scenario,
                         Diagnosis& diagnosis);

}  // namespace stepwatch::analysis
