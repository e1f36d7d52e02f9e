#pragma once

#include "base/file.h"
#include "base/json.h"

namespace stepwatch::journal {

// Reads every journal of the runs, and returns what `check --json` prints.
Json check_runs(const fs::path& directory, const std::vector<std::string>& run_folders);

}  // namespace stepwatch::journal
