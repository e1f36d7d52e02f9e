#pragma once

#include "base/json.h"
#include "query/parameters.h"
#include "query/run_view.h"

namespace stepwatch::query {

// One key across ranks, in buckets that keep each extreme and count what is not finite. Takes
// `key`, `axis` (step or time), `from`, `to`, `buckets` and `rank`.
Json chart_of(store::Store& store, const RunView& run, const Parameters& parameters);

}  // namespace stepwatch::query
