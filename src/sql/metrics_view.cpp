#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/series.h"
#include "sql/view.h"

namespace stepwatch::sql {
namespace {

using AllRanks = std::shared_ptr<const std::vector<model::Series>>;

// A join on step asks for the same key again for each of its rows. From the second time on, the
// key's points are kept decoded.
class SeriesCache {
 public:
  SeriesCache(store::Store& store, bool with_superseded)
      : store_(store), with_superseded_(with_superseded) {}

  // Null if the caller should read the key itself.
  AllRanks find(const model::RunView& run, const std::string& key) {
    constexpr size_t kMaxPoints = 20'000'000;
    constexpr size_t kMaxEntries = 10'000;
    if (entries_.size() > kMaxEntries || points_ > kMaxPoints) {
      entries_.clear();
      points_ = 0;
    }
    Entry& entry = entries_[{run.id, key}];
    if (++entry.requests != 2) return entry.series;
    std::vector<model::Series> all;
    size_t points = 0;
    model::SeriesReader reader(store_, run, key, {.with_superseded = with_superseded_});
    while (auto series = reader.next()) {
      points += series->size();
      if (points > kMaxPoints / 2) return nullptr;
      all.push_back(std::move(*series));
    }
    points_ += points;
    return entry.series = std::make_shared<const std::vector<model::Series>>(std::move(all));
  }

 private:
  struct Entry {
    size_t requests = 0;
    AllRanks series;
  };

  store::Store& store_;
  bool with_superseded_;
  std::map<std::pair<int64_t, std::string>, Entry> entries_;
  size_t points_ = 0;
};

class MetricRows final : public Rows {
 public:
  MetricRows(Catalog& catalog, SeriesCache& cache, const model::RunView& run,
             const Request& request, bool with_superseded)
      : store_(catalog.store()),
        cache_(cache),
        run_(run),
        keys_(catalog.keys(run, request)),
        filter_{with_superseded, request.rank, request.min_step, request.max_step} {}

  bool next() override {
    for (++point_; point_ >= end_;) {
      if (next_series()) continue;
      if (keys_begun_ == keys_.size()) return false;
      cached_ = cache_.find(run_, keys_[keys_begun_++]);
      cached_begun_ = 0;
      reader_ =
          cached_ ? nullptr : std::make_unique<model::SeriesReader>(store_, run_, key(), filter_);
    }
    return true;
  }

  Cell cell(size_t column) override {
    enum Column { kKey, kRank, kHost, kStep, kTime, kValue, kIsNan };
    switch (column) {
      case kKey:
        return key();
      case kRank:
        return integer_cell(series_->rank);
      case kHost:
        return series_->sources[point_]->header.machine.host;
      case kStep:
        return model::step_cell(series_->steps[point_]);
      case kTime:
        return time_cell(series_->unix_ns[point_]);
      case kValue:
        return real_cell(series_->values[point_]);
      case kIsNan:
        return integer_cell(std::isnan(series_->values[point_]));
      default:
        return integer_cell(series_->sources[point_]->attempt);
    }
  }

  std::string identity() override {
    // Points at one step stay in one order, and a request takes all of them or none.
    const std::vector<int64_t>& steps = series_->steps;
    size_t first = point_;
    while (!schema::is_hardware_key(key()) && first > 0 && steps[first - 1] == steps[point_])
      --first;
    return fmt::format("{} {} {} {} {} {}", series_->rank.value_or(-1),
                       series_->sources[point_]->id, steps[point_], series_->unix_ns[point_],
                       point_ - first, key());
  }

 private:
  const std::string& key() const { return keys_[keys_begun_ - 1]; }

  bool next_series() {
    point_ = end_ = 0;
    read_ = reader_ ? reader_->next() : std::nullopt;
    if (read_) {
      series_ = &*read_;
      end_ = series_->size();
      return true;
    }
    if (!cached_ || cached_begun_ == cached_->size()) return false;
    series_ = &(*cached_)[cached_begun_++];
    if (filter_.rank && series_->rank != filter_.rank) return true;
    end_ = series_->size();
    if (!schema::is_hardware_key(key())) {
      const auto& steps = series_->steps;
      point_ = std::ranges::lower_bound(steps, filter_.min_step) - steps.begin();
      end_ = std::ranges::upper_bound(steps, filter_.max_step) - steps.begin();
    }
    return true;
  }

  store::Store& store_;
  SeriesCache& cache_;
  const model::RunView& run_;
  const std::vector<std::string> keys_;
  const model::SeriesFilter filter_;
  size_t keys_begun_ = 0;

  // The current key comes from one or the other.
  std::unique_ptr<model::SeriesReader> reader_;
  std::optional<model::Series> read_;
  AllRanks cached_;
  size_t cached_begun_ = 0;

  const model::Series* series_ = nullptr;
  size_t point_ = 0;
  size_t end_ = 0;
};

}  // namespace

Scanner scan_metrics(Catalog& catalog, bool with_superseded) {
  return [&catalog, with_superseded, cache = SeriesCache(catalog.store(), with_superseded)](
             const store::RunEntry& run, const Request& request) mutable {
    return std::make_unique<MetricRows>(catalog, cache, catalog.run(run), request, with_superseded);
  };
}

}  // namespace stepwatch::sql
