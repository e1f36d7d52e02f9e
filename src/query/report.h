// What `diagnose --json` and `show --json` print.
#pragma once

#include "base/json.h"
#include "query/run_view.h"

namespace stepwatch::query {

Json diagnosis_of(store::Store& store, const RunView& run,
                  std::optional<double> gpu_hour_price = {});

// Without the summary, which takes long where there are many keys.
Json overview_of(store::Store& store, const RunView& run);

// Damage that was met while indexing the run, a sentence each.
std::vector<std::string> damage_in(const RunView& run);

// The highest step that the latest attempt has begun or, if it times none, logged.
std::optional<int64_t> latest_step(store::Store& store, const RunView& run);

}  // namespace stepwatch::query
