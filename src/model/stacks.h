// The stacks that were saved of a run's ranks.
#pragma once

#include "model/run_view.h"
#include "schema/frames.h"

namespace stepwatch::model {

struct SavedStack {
  int64_t unix_ns = 0;
  std::optional<int64_t> step{};
  schema::Frames frames{};                // all, of the main thread or of the one that crashed
  std::vector<schema::Frames> workers{};  // of its loader's
};

// The latest that was dumped while the rank lived.
std::optional<SavedStack> latest_dump_of(store::Store& store, const Process& rank);

// The data of the exception that ended the rank. Null if none did.
Json last_exception_of(store::Store& store, const Process& rank);

// Where the rank crashed or raised its last exception, if it did.
std::optional<SavedStack> stack_at_end_of(store::Store& store, const Process& rank);

// Ranks whose stacks are alike.
struct StackGroup {
  std::vector<int> ranks;
  std::vector<std::string> hosts;
  std::optional<int64_t> step;  // these two are of the oldest stack
  double time = 0;
  bool is_current = false;  // taken for this question, or the ranks have not moved since
  schema::Frames frames;    // the user's own
  schema::Frames stack;
  std::vector<schema::Frames> workers;  // those of their loaders' stacks that differ
};

struct Stacks {
  std::vector<StackGroup> groups;  // the smallest first, as those are the odd ones out
  std::vector<int> ranks_without;
  std::vector<std::string> notes;
};

// When each running rank of the latest attempt last dumped its stacks, by journal; 0 if never.
using DumpTimes = std::map<std::string, int64_t>;
DumpTimes dump_times_of(store::Store& store, const RunView& run, std::optional<int> only_rank);

// Dumps later than `before` count as current.
Stacks group_stacks(store::Store& store, const RunView& run, const Attempt& attempt,
                    std::optional<int> only_rank, const DumpTimes& before);

// The text of lines that stacks and profiles have cited, by file and by the line's number. It is as
// the agents on this rank's hosts read it, and a later attempt's wins.
Json source_lines_of(store::Store& store, const RunView& run, int rank, std::optional<int> attempt);

}  // namespace stepwatch::model
