#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/file.h"
#include "store/sqlite.h"

namespace stepwatch::store {

// A journal that could not be read. It is tried again at every catch-up.
struct Unreadable {
  std::string run_folder;
  std::string reason;
};

using FolderFilter = std::function<bool(const std::string& run_folder)>;

// Called between the transactions of a run that takes several, with no lock held.
using Interlude = std::function<void(const std::string& run_folder)>;

// Makes the index agree with the journals of the chosen runs, and seals what dead writers left.
// Any number of processes may do so at once.
std::vector<Unreadable> catch_up(Database& database, const fs::path& directory,
                                 const FolderFilter& wanted, const Interlude& interlude = {});

}  // namespace stepwatch::store
