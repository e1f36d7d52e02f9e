#pragma once

#include <vector>

#include "query/run_view.h"

namespace stepwatch::query {

// Gives each member its role, rank and attempt, and sorts them by attempt and start. Returns the
// number of attempts, which is 1 at least.
size_t assign_attempts(std::vector<Member>& members);

}  // namespace stepwatch::query
