// How a run was set up, under the same names whatever the framework.
#pragma once

#include <span>

#include "base/json.h"
#include "query/run_view.h"

namespace stepwatch::query {

// "name TYPE", in the order of the view `run_facts`.
std::span<const std::string_view> fact_columns();

// What adapters recorded, and what every run's journals say. Unknown facts are left out.
Json facts_of(store::Store& store, const RunView& run);

}  // namespace stepwatch::query
