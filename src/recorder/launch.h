// What a process can learn about its launch without talking to the other ranks.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "journal/header.h"

namespace stepwatch::recorder {

using Variables = std::map<std::string, std::string>;

// The launchers' variables that are set. No others are ever recorded.
Variables launcher_variables();

struct Placement {
  std::optional<int> rank;
  std::optional<int> world_size;
  std::optional<int> local_rank;
};

// From torchrun or Composer, else Open MPI, else Slurm.
Placement placement_from(const Variables& variables);

struct DerivedName {
  std::string name;
  bool reliable;  // the same on all ranks of this launch, and on no other launch
};

// For a header that has everything but its name.
DerivedName derive_run_name(const journal::Header& header);

}  // namespace stepwatch::recorder
