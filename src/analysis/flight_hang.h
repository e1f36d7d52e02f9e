#pragma once

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// The hang in a set of flight-recorder dumps. A rank is blocked on its oldest unfinished
// collective, and waits for the members that have not reached it; the causes are at the ends of
// those chains.
void find_flight_hang(const FlightRecords& records, Diagnosis& diagnosis);

}  // namespace stepwatch::analysis
