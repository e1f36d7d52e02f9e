#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stepwatch::journal {

// A limit on training, such as "3ep".
struct MaxDuration {
  enum class Unit { kEpoch, kBatch, kToken, kSample };
  int64_t amount;
  Unit unit;
};

std::optional<MaxDuration> parse_max_duration(std::string_view text);

}  // namespace stepwatch::journal
