#include "query/chart.h"

#include <algorithm>

#include "base/clock.h"
#include "query/engine_points.h"
#include "query/questions.h"

namespace stepwatch::query {
namespace {

constexpr size_t kMaxBuckets = 4000;

struct Bucket {
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  int64_t numbers = 0;
  int64_t not_finite = 0;
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;
  uint32_t min_owner = 0;
  uint32_t max_owner = 0;
  uint32_t not_finite_owner = 0;

  void add(double value, uint32_t owner) {
    if (!std::isfinite(value)) [[unlikely]] {
      if (not_finite++ == 0) not_finite_owner = owner;
      return;
    }
    if (value < min) std::tie(min, min_owner) = std::pair(value, owner);
    if (value > max) std::tie(max, max_owner) = std::pair(value, owner);
    sum += value;
    ++numbers;
  }

  void add(std::span<const double> values, uint32_t owner) {
    double low = min;
    double high = max;
    double total = 0;
    for (const double value : values) {
      low = std::min(low, value);
      high = std::max(high, value);
      total += value;
    }
    if (!std::isfinite(total)) [[unlikely]] {
      for (const double value : values) add(value, owner);
      return;
    }
    if (low < min) std::tie(min, min_owner) = std::pair(low, owner);
    if (high > max) std::tie(max, max_owner) = std::pair(high, owner);
    sum += total;
    numbers += std::ssize(values);
  }
};

// Steps or Unix nanoseconds, cut at multiples of a width, so that buckets hold still as a run
// grows.
class Buckets {
 public:
  Buckets(int64_t from, int64_t to, size_t most, uint64_t least_width)
      : from_(from), to_(to), ends_alone_(least_width == 1) {
    const uint64_t span = static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
    for (width_ = least_width; span / width_ >= most;) width_ *= 2;
    lead_ = from >= 0 ? static_cast<uint64_t>(from) % width_ : 0;
    buckets_.resize(span / width_ + 3);
  }

  void add(std::span<const int64_t> places, std::span<const double> values, uint32_t owner) {
    for (size_t i = 0, end = 1; i < places.size(); i = end++) {
      if (places[i] < from_ || places[i] > to_) continue;
      const uint64_t distance =
          static_cast<uint64_t>(places[i]) - static_cast<uint64_t>(from_) + lead_;
      // Points that follow in order within the bucket are added with this one.
      const uint64_t room = std::min(width_ - distance % width_,
                                     static_cast<uint64_t>(to_) - static_cast<uint64_t>(places[i]));
      const auto limit = static_cast<int64_t>(static_cast<uint64_t>(places[i]) + room);
      while (end < places.size() && places[end] < limit && places[end] >= places[end - 1]) ++end;
      Bucket& bucket =
          places[i] == to_ && ends_alone_ ? buckets_.back() : buckets_[distance / width_];
      bucket.first = std::min(bucket.first, places[i]);
      bucket.last = std::max(bucket.last, places[end - 1]);
      bucket.add(values.subspan(i, end - i), owner);
    }
  }

  // The same as `add` does, for the engine.
  Grouping grouping(const char* place) const {
    const std::string from = integer_literal(from_);
    const std::string to = integer_literal(to_);
    return {place,
            fmt::format("if({0} = {1} AND {2:d}, toUInt64({3}), intDiv(toUInt64({0} - {4}) + {5}, "
                        "toUInt64({6})))",
                        place, to, ends_alone_, buckets_.size() - 1, from, lead_, width_),
            fmt::format("{0} >= {1} AND {0} <= {2}", place, from, to)};
  }

  void set(const Aggregate& group, const std::vector<SelectedPiece>& pieces) {
    const auto owner = [&](size_t piece) { return static_cast<uint32_t>(pieces.at(piece).owner); };
    buckets_.at(group.group) = {group.min,
                                group.max,
                                group.sum,
                                group.numbers,
                                group.others,
                                group.first_place,
                                group.last_place,
                                owner(group.min_piece),
                                owner(group.max_piece),
                                owner(group.first_other_piece)};
  }

  const std::vector<Bucket>& all() const { return buckets_; }

 private:
  int64_t from_;
  int64_t to_;
  bool ends_alone_;  // so that the latest value is exact
  uint64_t width_;
  uint64_t lead_;
  std::vector<Bucket> buckets_;
};

int64_t whole(double value) { return static_cast<int64_t>(std::clamp(value, -9.2e18, 9.2e18)); }

// Clocks can be set back, so a journal's first and last moments do not bound its points'.
std::pair<int64_t, int64_t> time_extent(store::Store& store, const RunView& run,
                                        const std::string& key) {
  std::pair extent(INT64_MAX, INT64_MIN);
  SeriesReader reader(store, run, key);
  if (auto* const engine = store.engine()) {
    const auto all = aggregate(*engine, run, key, reader.selection(), {"unix_ns"});
    return all.empty() ? extent : std::pair(all[0].first_place, all[0].last_place);
  }
  while (const auto series = reader.next()) {
    const auto [first, last] = std::ranges::minmax(series->unix_ns);
    extent = {std::min(extent.first, first), std::max(extent.second, last)};
  }
  return extent;
}

Json restarts_of(const RunView& run, bool by_time) {
  Json restarts = Json::array();
  for (const Attempt& attempt : std::span(run.attempts).subspan(1)) {
    if (!by_time && !attempt.first_step) continue;
    restarts.push_back(
        {{"attempt", attempt.number},
         {"x", by_time ? Json(to_seconds(attempt.start_unix_ns)) : Json(attempt.first_step)}});
  }
  return restarts;
}

Json columns_of(const Buckets& buckets, const std::vector<Json>& owners, bool by_time) {
  Json chart;
  for (const char* column :
       {"x", "x_last", "min", "max", "mean", "min_of", "max_of", "not_finite", "not_finite_of"}) {
    chart[column] = Json::array();
  }
  const auto place = [&](int64_t at) { return by_time ? Json(to_seconds(at)) : Json(at); };
  for (const Bucket& bucket : buckets.all()) {
    if (bucket.numbers + bucket.not_finite == 0) continue;
    const auto known = [&](Json value) { return bucket.numbers > 0 ? std::move(value) : Json(); };
    const double mean = bucket.sum / static_cast<double>(bucket.numbers);
    chart["x"].push_back(place(bucket.first));
    chart["x_last"].push_back(place(bucket.last));
    chart["min"].push_back(known(bucket.min));
    chart["max"].push_back(known(bucket.max));
    chart["mean"].push_back(known(std::fmin(std::fmax(mean, bucket.min), bucket.max)));
    chart["min_of"].push_back(known(owners[bucket.min_owner]));
    chart["max_of"].push_back(known(owners[bucket.max_owner]));
    chart["not_finite"].push_back(bucket.not_finite);
    chart["not_finite_of"].push_back(bucket.not_finite > 0 ? owners[bucket.not_finite_owner]
                                                           : Json());
  }
  return chart;
}

}  // namespace

Json chart_of(store::Store& store, const RunView& run, const Parameters& parameters) {
  const std::string key = known_key(store, run, parameters);
  const std::string axis =
      parameters.text("axis").value_or(is_keyed_by_time(key) ? "time" : "step");
  if (axis != "step" && axis != "time") fail("the axis is 'step' or 'time'");
  const bool by_time = axis == "time";
  const double scale = by_time ? kNanosPerSecond : 1;
  const auto given_from = parameters.number<double>("from");
  const auto given_to = parameters.number<double>("to");
  const int64_t lowest = given_from ? whole(std::ceil(*given_from * scale)) : journal::kAbsent + 1;
  const int64_t highest = given_to ? whole(std::floor(*given_to * scale)) : INT64_MAX;

  SeriesFilter filter{.rank = parameters.number<int64_t>("rank")};
  if (!by_time)
    filter = {.rank = filter.rank, .min_step = lowest, .max_step = highest, .with_times = false};
  SeriesReader reader(store, run, key, filter);
  const auto [first, last] = !by_time                 ? reader.step_extent()
                             : given_from && given_to ? std::pair(lowest, highest)
                                                      : time_extent(store, run, key);
  const int64_t from = std::max(first, lowest);
  const int64_t to = std::min(last, highest);
  // Hosts sample hardware once a second, each at its own moment.
  const uint64_t least_width = by_time && is_keyed_by_time(key) ? kNanosPerSecond : 1;
  Buckets buckets(
      from, std::max(from, to),
      std::clamp<size_t>(parameters.number<size_t>("buckets").value_or(1000), 4, kMaxBuckets),
      least_width);
  const auto pieces = from <= to ? reader.selection() : std::vector<SelectedPiece>();
  std::vector<Json> owners;
  for (const SelectedPiece& piece : pieces) {
    if (piece.owner == owners.size())
      owners.push_back(piece.rank ? Json(*piece.rank) : Json(piece.source->header.machine.host));
  }
  if (auto* const engine = store.engine()) {
    const Grouping grouping = buckets.grouping(by_time ? "unix_ns" : "step");
    for (const Aggregate& group : aggregate(*engine, run, key, pieces, grouping))
      buckets.set(group, pieces);
  } else {
    for (uint32_t owner = 0; const auto series = from <= to ? reader.next() : std::nullopt;) {
      while (owners.at(owner) != (series->rank ? Json(*series->rank) : Json(series->host))) ++owner;
      buckets.add(by_time ? series->unix_ns : series->steps, series->values, owner);
    }
  }
  Json chart = columns_of(buckets, owners, by_time);
  chart.update({{"key", key},
                {"axis", axis},
                {"sources", owners.size()},
                {"started_at", to_seconds(run.start_unix_ns())},
                {"restarts", restarts_of(run, by_time)}});
  return chart;
}

}  // namespace stepwatch::query
