// What an error from Cloud Monitoring means for the request that it answers.
#pragma once

#include "exporters/destination.h"

namespace stepwatch::exporters {

enum class Cure {
  kNone,
  kLuck,     // it may pass next time or never, so it is worth a few tries
  kWaiting,  // it will pass in the end
};

struct Refusal {
  Cure cure = Cure::kNone;
  Loss loss{};
};

// `points` is 0 for a descriptor.
Refusal refusal_in(const net::Reply& reply, uint64_t points);

}  // namespace stepwatch::exporters
