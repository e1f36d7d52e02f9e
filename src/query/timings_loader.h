#pragma once

#include "analysis/timings.h"
#include "query/run_view.h"

namespace stepwatch::query {

// The current steps of all attempts, as the analysis takes them.
analysis::Timings load_timings(store::Store& store, const RunView& run);

}  // namespace stepwatch::query
