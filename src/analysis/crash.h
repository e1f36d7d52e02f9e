#pragma once

#include <optional>
#include <span>

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// Of the ranks that did not finish, the one that the others followed.
std::optional<size_t> find_first_cause(std::span<const RankState> as_recorded);

// Nothing if the attempt is well, or was stopped from outside. Leaves the cost unset.
std::optional<Finding> find_crash(const AttemptRecord& attempt);

}  // namespace stepwatch::analysis
