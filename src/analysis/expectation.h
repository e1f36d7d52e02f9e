#pragma once

#include "analysis/workload.h"

namespace stepwatch::analysis {

// What each rank's time in a phase is held against: its peers' median. A rank alone in its stage is
// held to its own early steps.
Grid baseline_of(const Workload& workload, const Grid& seconds);

// The own work that each rank would have had in each step, had it been healthy: its baseline,
// scaled for its work units.
Grid expected_own_work(const Workload& workload);

// log(actual / expected), or NaN where either is unknown.
float score(float actual, float expected);

}  // namespace stepwatch::analysis
