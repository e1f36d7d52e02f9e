#pragma once

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// The method is described in docs/diagnosis.md.
Diagnosis diagnose(const RunRecord& run);

// The same, given what `diagnose_speed` says. The record's timings are not used.
Diagnosis diagnose(const RunRecord& run, Diagnosis speed);

}  // namespace stepwatch::analysis
