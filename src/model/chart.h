// One key across ranks, reduced to as many buckets as a chart can show. Each bucket keeps its
// extremes and counts what is not finite, so no spike and no NaN is lost.
#pragma once

#include "base/table.h"
#include "model/run_view.h"

namespace stepwatch::model {

struct ChartRequest {
  std::string key;
  bool by_time = false;
  // Steps, or Unix seconds if `by_time`.
  std::optional<double> from{};
  std::optional<double> to{};
  size_t buckets = 1000;
  std::optional<int64_t> rank{};  // of a host's key, this gives the rank's hosts
  // No bucket is narrower, in steps or seconds. It puts several runs' charts on one grid.
  double least_width = 0;
};

// A position is a step, or Unix seconds. An owner is a rank's number or, for a host's series, the
// host's name.
struct Chart {
  struct Bucket {
    Cell first_position;
    Cell last_position;
    // These five are null if no value in the bucket is finite.
    Cell min{};
    Cell max{};
    Cell mean{};
    Cell min_owner{};
    Cell max_owner{};
    int64_t not_finite = 0;
    Cell not_finite_owner{};  // of the earliest
    // Where the extremes and the earliest value that is not finite lie.
    Cell min_position{};
    Cell max_position{};
    Cell not_finite_position{};
    int64_t positive_infinities = 0;
    int64_t negative_infinities = 0;
  };

  struct Restart {
    int attempt;
    Cell position;
  };

  std::string key;
  bool by_time;
  size_t owners;
  double started_at;
  std::vector<Bucket> buckets;
  std::vector<Restart> restarts;
  double width = 0;  // of the buckets, in steps or seconds; 0 if there are none
};

Chart chart_of(store::Store& store, const RunView& run, const ChartRequest& request);

}  // namespace stepwatch::model
