#include "model/config_values.h"

#include <cmath>

#include "base/text.h"

namespace stepwatch::model {

Json config_number(const Json& value) {
  if (!value.is_string()) return value.is_number() ? value : Json();
  std::string_view text = trim(value.get_ref<const std::string&>());
  if (text.starts_with('+')) text.remove_prefix(1);
  if (const auto integer = parse_number<int64_t>(text)) return *integer;
  if (const auto large = parse_number<uint64_t>(text)) return *large;
  const auto real = parse_number<double>(text);
  return real && std::isfinite(*real) ? Json(*real) : Json();
}

}  // namespace stepwatch::model
