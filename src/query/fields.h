// A run's config, metadata and summary, merged across its journals.
#pragma once

#include "base/json.h"
#include "query/run_view.h"

namespace stepwatch::query {

// The last value of each key wins; within an attempt, the lowest rank's.
Json merged_fields(store::Store& store, const RunView& run, journal::DocumentKind kind);

// What was logged, and beneath it what follows from progress, steps and lifecycle events.
Json metadata_of(store::Store& store, const RunView& run);

// The last value of each key that the job logged.
Json summary_of(store::Store& store, const RunView& run);

Json tags_of(const RunView& run);

}  // namespace stepwatch::query
