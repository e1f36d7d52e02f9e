#pragma once

#include <optional>

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// A loss that has become NaN or infinite, or has jumped and stayed up. A spike that passes is none.
std::optional<Finding> find_divergence(const LossCurve& loss);

}  // namespace stepwatch::analysis
