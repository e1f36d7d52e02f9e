// Single ranks beside their peers.
#pragma once

#include "base/json.h"
#include "query/parameters.h"
#include "query/run_view.h"

namespace stepwatch::query {

// The phases and hardware of `rank` over the steps `from` to `to`.
Json heat_map_cell(store::Store& store, const RunView& run, const Parameters& parameters);

// Where each rank of the latest attempt is, and how its latest steps went.
Json ranks_now(store::Store& store, const RunView& run, const Parameters& parameters);

}  // namespace stepwatch::query
