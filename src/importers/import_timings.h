#pragma once

#include "importers/import.h"

namespace stepwatch::importers {

// Writes a timing table as one journal for each rank.
ImportResult import_timings(const ImportRequest& request);

}  // namespace stepwatch::importers
