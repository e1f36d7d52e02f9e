#pragma once

#include "base/json.h"

namespace stepwatch::model {

// A config value as a number, or null. Text that spells a finite number counts as one, since YAML
// readers and command lines give "3e-4" as text.
Json config_number(const Json& value);

}  // namespace stepwatch::model
