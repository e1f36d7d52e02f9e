#pragma once

#include "base/json.h"
#include "query/parameters.h"
#include "query/run_view.h"

namespace stepwatch::query {

// The latest events, oldest first, and how many there are. Takes `name`, `except` (names with
// commas between them) and `limit`; fewer come if they are large.
Json events_of(store::Store& store, const RunView& run, const Parameters& parameters);

}  // namespace stepwatch::query
