#pragma once

#include "analysis/run_record.h"
#include "query/run_view.h"

namespace stepwatch::query {

// All that the analysis takes, but for the timings.
analysis::RunRecord load_record(store::Store& store, const RunView& run);

std::vector<analysis::AttemptRecord> load_attempts(store::Store& store, const RunView& run);

}  // namespace stepwatch::query
