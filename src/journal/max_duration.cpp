#include "journal/max_duration.h"

#include <cmath>

#include "base/text.h"

namespace stepwatch::journal {

std::optional<MaxDuration> parse_max_duration(std::string_view text) {
  using enum MaxDuration::Unit;
  constexpr std::pair<std::string_view, MaxDuration::Unit> kSuffixes[] = {
      {"ep", kEpoch}, {"ba", kBatch}, {"tok", kToken}, {"sp", kSample}};
  std::string plain = lower(trim(text));
  std::erase(plain, '_');
  for (const auto& [suffix, unit] : kSuffixes) {
    if (!plain.ends_with(suffix)) continue;
    const auto amount = parse_number<double>(trim(plain.substr(0, plain.size() - suffix.size())));
    if (amount && *amount >= 1 && *amount < 9e18 && *amount == std::floor(*amount)) {
      return MaxDuration{static_cast<int64_t>(*amount), unit};
    }
  }
  return std::nullopt;
}

}  // namespace stepwatch::journal
