// Single ranks beside their peers. A value that is missing or not finite is left unset.
#pragma once

#include <map>

#include "analysis/group_waits.h"
#include "model/run_view.h"

namespace stepwatch::diagnosis {

// What is behind one cell of the heat map. Each `peers` value is the median of the rank's peers.
// For a phase of a rank that has none, it is what its own early steps lead one to expect.
struct RankComparison {
  struct Phase {
    std::string name;
    bool is_wait;
    std::optional<double> seconds;  // in a mean step
    std::optional<double> peers;
  };

  struct Reading {
    std::string key;
    double value;
    std::optional<double> peers;
  };

  int rank;
  std::string host;
  std::string stage;
  size_t peers;  // how many there are
  std::vector<Phase> phases;
  std::vector<Reading> hardware;
};

// Over the steps `from` to `to`. Nothing if the rank timed none of them.
std::optional<RankComparison> compare_with_peers(store::Store& store, const model::RunView& run,
                                                 int64_t rank_number, int64_t from, int64_t to);

// Who waits for whom over the last of these steps, which the answer gives.
struct Waits {
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  std::vector<analysis::GroupWait> groups;
  size_t groups_left_out = 0;
};

Waits waits_of(store::Store& store, const model::RunView& run, int64_t from, int64_t to);

// Where a rank is, and the medians of its latest steps.
struct RankNow {
  int rank = 0;
  std::string host;
  std::string status;  // a schema::Status, or "stopped" for a process that is not being scheduled
  std::optional<int64_t> step;
  std::string phase;
  double quiet_seconds = 0;
  std::optional<double> step_seconds;
  std::optional<double> own_seconds;
  std::optional<double> peers_seconds;
  std::map<std::string, std::optional<double>> hardware;  // the latest of a few readings
};

// The ranks of the latest attempt.
std::vector<RankNow> ranks_now(store::Store& store, const model::RunView& run);

}  // namespace stepwatch::diagnosis
