// Summaries with a sparkline each, for a terminal.
#pragma once

#include "query/parameters.h"
#include "query/run_view.h"
#include "query/table.h"

namespace stepwatch::query {

// A row for each of the job's keys or, with `hardware`, for each `system/` key.
Table key_curves(store::Store& store, const RunView& run, const Parameters& parameters);

Table rank_curves(store::Store& store, const RunView& run, const std::string& key);

}  // namespace stepwatch::query
