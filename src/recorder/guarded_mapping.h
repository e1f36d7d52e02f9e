#pragma once

#include <cstddef>

#include "base/file.h"

namespace stepwatch::recorder {

// A file in shared memory that survives the file being cut, as `cp` does to one that it overwrites.
// Touching such a page would kill the process with SIGBUS. Here the rest of the mapping turns into
// private memory, whose contents are lost. Failures throw.
class GuardedMapping {
 public:
  GuardedMapping(const File& file, size_t size);
  GuardedMapping(const GuardedMapping&) = delete;
  GuardedMapping& operator=(const GuardedMapping&) = delete;
  ~GuardedMapping();

  char* memory() const;

  // How much of it still leads to the file.
  size_t shared_size() const;

  // Puts the guard in front of a handler that the program has installed since. Call it now and
  // then.
  static void stay_first();

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace stepwatch::recorder
