#pragma once

#include <span>
#include <string>

namespace stepwatch {

// Each character stands for the median of its share of the points, or for an outlier in it, so that
// no spike is lost; '!' marks a NaN or an infinity. The scale runs from `low` to `high`.
std::string sparkline(std::span<const double> values, double low, double high);
std::string sparkline(std::span<const double> values);

}  // namespace stepwatch
