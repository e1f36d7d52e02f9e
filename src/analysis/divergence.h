#pragma once

#include <optional>

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// The place from which a curve is nearly all NaN or infinite, if it ends so.
std::optional<size_t> find_break(const std::vector<double>& values);

// A loss that has become NaN or infinite, or has jumped and stayed up. A spike that passes is none.
std::optional<Finding> find_divergence(const LossCurve& loss);

}  // namespace stepwatch::analysis
