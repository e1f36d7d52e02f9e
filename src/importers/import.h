#pragma once

#include <string>

#include "base/file.h"

namespace stepwatch::importers {

struct ImportResult {
  size_t ranks = 0;
  size_t steps = 0;
  size_t rows = 0;
  bool already_there = false;
};

// Makes a run of a timing table, or of a folder of flight-recorder dumps. Throws Error, and then
// leaves nothing behind.
ImportResult import_file(const fs::path& file, const fs::path& directory,
                         const std::string& project, const std::string& name);

}  // namespace stepwatch::importers
