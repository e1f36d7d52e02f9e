#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "store/clickhouse/run_rows.h"

namespace stepwatch::store::clickhouse {

// The runs of one read, in the order in which they are listed.
struct RunOrder {
  std::vector<RunRow> rows;
  std::unordered_map<int64_t, size_t> places;  // by id
};

// One kind of knowledge about runs. A reader who goes from each run to the next gets more of them
// in each query, so that a question about all runs takes few.
template <typename T>
class ReadAhead {
 public:
  using ByRun = std::map<int64_t, T>;

  // `fetch` takes a condition on `run_id`, and fills a ByRun. The result lasts until the next call.
  const T& get(const RunOrder& order, int64_t run, const auto& fetch) {
    constexpr size_t kMaxRuns = 512;
    constexpr int64_t kMaxJournals = 2048;
    if (const auto known = known_.find(run); known != known_.end()) return known->second;
    const size_t first = order.places.at(run);
    const bool goes_on = first >= end_ && first <= end_ + known_.size();
    const size_t most = goes_on ? std::clamp<size_t>(4 * known_.size(), 1, kMaxRuns) : 1;
    ByRun fetched{{run, T()}};
    std::vector<int64_t> ids{run};
    int64_t journals = order.rows[first].journals;
    for (end_ = first + 1; end_ < order.rows.size() && ids.size() < most; ++end_) {
      journals += order.rows[end_].journals;
      if (journals > kMaxJournals) break;
      fetched[ids.emplace_back(order.rows[end_].id())];
    }
    fetch(fmt::format("run_id IN ({})", fmt::join(ids, ",")), fetched);
    known_ = std::move(fetched);
    return known_.at(run);
  }

 private:
  ByRun known_;
  size_t end_ = 0;
};

}  // namespace stepwatch::store::clickhouse
