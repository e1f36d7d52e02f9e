#pragma once

#include "analysis/timings.h"
#include "query/run_view.h"

namespace stepwatch::query {

// Where a GPU's own timeline was recorded, puts it in the place of the host's. A host that drives a
// GPU runs ahead of it and then waits wherever it happens to need a result.
void apply_device_times(store::Store& store, const RunView& run, analysis::Timings& timings);

}  // namespace stepwatch::query
