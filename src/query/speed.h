#pragma once

#include "analysis/finding.h"
#include "query/run_view.h"

namespace stepwatch::query {

// A million timed steps, over all ranks, take a fraction of a second to judge.
inline constexpr size_t kLargeRunCells = 1'000'000;

// What makes the run's steps slow. The answer for a large run is remembered. While that run is
// live, only its latest steps are read, and all of them again once those tell another story or
// the run has grown by a twentieth.
analysis::Diagnosis speed_of(store::Store& store, const RunView& run,
                             size_t large_from_cells = kLargeRunCells);

}  // namespace stepwatch::query
