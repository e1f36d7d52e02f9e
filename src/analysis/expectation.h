#pragma once

#include "analysis/workload.h"

namespace stepwatch::analysis {

// The own work that each rank would have had in each step, had it been healthy: its peers' median,
// scaled for its work units. A rank alone in its stage is held to its own early steps.
Grid expected_own_work(const Workload& workload);

// log(actual / expected), or NaN where either is unknown.
float score(float actual, float expected);

}  // namespace stepwatch::analysis
