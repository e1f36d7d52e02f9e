// Finds, creates and discards the SQLite file that indexes a run directory.
#pragma once

#include <memory>

#include "base/file.h"
#include "store/sqlite/database.h"

namespace stepwatch::store {

// Inside the run directory if that is local and writable, else in the user's cache. Empty, for a
// temporary index, if neither will do or the run directory holds no runs yet.
fs::path choose_index_path(const fs::path& directory);

std::unique_ptr<Database> open_index(const fs::path& path);

void discard_index(const fs::path& path);

}  // namespace stepwatch::store
