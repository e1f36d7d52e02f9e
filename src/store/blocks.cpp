#include "store/blocks.h"

#include <cmath>

namespace stepwatch::store {

std::pair<double, double> range_of(BlockKind kind, std::span<const uint64_t> words) {
  double min = INFINITY;
  double max = -INFINITY;
  for (const uint64_t word : words) {
    const double value = value_of(kind, word);
    min = value < min ? value : min;
    max = value > max ? value : max;
  }
  return min <= max ? std::pair(min, max) : std::pair<double, double>(NAN, NAN);
}

}  // namespace stepwatch::store
