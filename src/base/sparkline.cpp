#include "base/sparkline.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace stepwatch {

std::string sparkline(std::span<const double> values, double low, double high) {
  constexpr size_t kWidth = 40;
  constexpr std::string_view kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const size_t width = std::min(kWidth, values.size());
  std::string line;
  for (size_t i = 0; i < width; ++i) {
    const size_t first = i * values.size() / width;
    const auto share = values.subspan(first, (i + 1) * values.size() / width - first);
    if (!std::ranges::all_of(share, [](double value) { return std::isfinite(value); })) {
      line += '!';
      continue;
    }
    std::vector<double> sorted(share.begin(), share.end());
    std::ranges::sort(sorted);
    const auto height = [&](double value) {
      return high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
    };
    const double middle = height(sorted[sorted.size() / 2]);
    const double above = height(sorted.back()) - middle;
    const double below = middle - height(sorted.front());
    // The middle, unless one side has an outlier.
    const double shown = above > 3 * below + 0.25   ? middle + above
                         : below > 3 * above + 0.25 ? middle - below
                                                    : middle;
    line += kBars[static_cast<size_t>(std::clamp(shown * 8, 0.0, 7.0))];
  }
  return line;
}

std::string sparkline(std::span<const double> values) {
  double low = INFINITY;
  double high = -INFINITY;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return sparkline(values, low, high);
}

}  // namespace stepwatch
