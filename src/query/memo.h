// What is costly to work out about a run, kept in the store.
#pragma once

#include "base/json.h"
#include "query/run_view.h"

namespace stepwatch::query {

// Null if there is none, or if another release made it.
Json recall(store::Store& store, const store::RunEntry& run, const std::string& topic);
void remember(store::Store& store, const store::RunEntry& run, const std::string& topic,
              const Json& memo);

// The same for what holds as long as the run does not change. Of a run that may, nothing is kept.
Json recall_settled(store::Store& store, const store::RunEntry& run, const std::string& topic);
void remember_settled(store::Store& store, const RunView& run, const std::string& topic,
                      const Json& memo);

}  // namespace stepwatch::query
