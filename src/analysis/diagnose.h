#pragma once

#include "analysis/finding.h"
#include "analysis/timings.h"

namespace stepwatch::analysis {

// The method is described in docs/diagnosis.md.
Diagnosis diagnose(const Timings& timings);

}  // namespace stepwatch::analysis
