// What the waits in each process group say of a fault.
#pragma once

#include <optional>
#include <string>

#include "analysis/workload.h"

namespace stepwatch::analysis {

// A sentence that follows a rank's `excess` seconds a step outwards: the groups in which others
// wait for it, and then those in which others wait for them. Nothing if no group's waits show it.
std::optional<std::string> describe_waits_for(const Workload& workload, size_t rank,
                                              const Indexes& steps, double excess);

// Within a group the last to arrive waits least, and the others wait for it.
struct GroupWait {
  std::string group;
  std::string members;  // as in schema::Layout
  int awaited_rank = 0;
  double seconds = 0;  // that the others wait longer than it, in a typical step
};

// For each group of ranks in which that is a visible part of a step, the longest first. A job that
// names no groups is one group.
std::vector<GroupWait> who_waits_for_whom(const Workload& workload);

// The group in which even the shortest wait has grown most.
std::optional<std::string> slowest_group(const Workload& workload, const Indexes& before,
                                         const Indexes& after);

}  // namespace stepwatch::analysis
