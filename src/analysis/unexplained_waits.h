#pragma once

#include <optional>
#include <string>

#include "analysis/cost.h"

namespace stepwatch::analysis {

// A note on ranks' work that is uneven enough to cost `slowdown`, though no finding explains it.
std::optional<std::string> note_unexplained_waits(const Workload& workload,
                                                  const Scenario& scenario, double slowdown);

}  // namespace stepwatch::analysis
