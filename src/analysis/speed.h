#pragma once

#include "analysis/finding.h"
#include "analysis/timings.h"

namespace stepwatch::analysis {

// The faults that make steps slow.
Diagnosis diagnose_speed(const Timings& timings);

}  // namespace stepwatch::analysis
