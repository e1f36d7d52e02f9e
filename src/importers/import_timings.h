#pragma once

#include "importers/import.h"

namespace stepwatch::importers {

// Writes a timing table as one journal for each rank.
ImportResult import_timings(const fs::path& file, const fs::path& directory,
                            const std::string& project, const std::string& name);

}  // namespace stepwatch::importers
