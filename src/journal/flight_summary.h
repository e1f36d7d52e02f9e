#pragma once

#include "base/json.h"

namespace stepwatch::journal {

// The data of a `flight_recorder` event, from a dump of PyTorch's flight recorder. Throws
// Json::exception if an entry is not as PyTorch writes it.
Json summarize_flight_dump(const Json& dump);

}  // namespace stepwatch::journal
