#pragma once

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// The method is described in docs/diagnosis.md.
Diagnosis diagnose(const RunRecord& run);

}  // namespace stepwatch::analysis
