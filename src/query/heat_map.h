#pragma once

#include "analysis/timings.h"
#include "base/json.h"
#include "query/parameters.h"
#include "query/run_view.h"

namespace stepwatch::query {

// For each rank and run of steps, its time beyond its peers' median, in percent of their own work.
// Takes `phase` (by default all own work), `from`, `to` and `columns`.
Json heat_map_of(store::Store& store, const RunView& run, const Parameters& parameters);

std::string label_of(const analysis::Phase& phase);

}  // namespace stepwatch::query
