// Lets processes on several hosts agree on who holds something, without locks. Those fail on some
// network filesystems, and on others hold only within one node. Creating a file that must not exist
// yet works on all of them.
#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace stepwatch::journal {

// A folder of files named 1, 2, 3 and so on. Whoever made the highest holds the turn. Failures
// throw.
class Turns {
 public:
  struct Turn {
    uint64_t number = 0;  // 0 if nobody has taken one
    std::string note{};   // what its holder wrote; empty for a moment after it was taken
  };

  // `folder` lies within the run directory.
  Turns(fs::path directory, fs::path folder)
      : directory_(std::move(directory)), folder_(std::move(folder)) {}

  Turn latest() const;

  // Takes the turn after the one with this number. Returns false if someone else has been quicker.
  bool take_after(uint64_t number, std::string_view note) const;

 private:
  uint64_t highest() const;

  fs::path directory_;
  fs::path folder_;
};

}  // namespace stepwatch::journal
