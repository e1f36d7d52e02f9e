#pragma once

#include <vector>

#include "query/run_view.h"

namespace stepwatch::query {

// Fills in `Member::seen` from the events and heartbeats of the run's agents.
void apply_agent_reports(store::Store& store, std::vector<Member>& members);

}  // namespace stepwatch::query
