#include "model/chart.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "model/rollup.h"

namespace stepwatch::model {
namespace {

constexpr size_t kMaxBuckets = 4000;

// The positions that are asked for, in steps or Unix nanoseconds.
struct View {
  int64_t from;
  int64_t to;
  size_t buckets;
  bool keeps_its_ends;  // otherwise it shrinks to the points that are in it
  int64_t least_width;
};

// Gives these buckets back with the key's points in them.
using Fill = std::function<std::vector<Bucket>(const Buckets&)>;

int64_t whole(double value) { return static_cast<int64_t>(std::clamp(value, -9.2e18, 9.2e18)); }

View view_for(const ChartRequest& request) {
  const double scale = request.by_time ? kNanosPerSecond : 1;
  return {request.from ? whole(std::ceil(*request.from * scale)) : Rollup::kStart,
          request.to ? whole(std::floor(*request.to * scale)) : INT64_MAX,
          std::clamp<size_t>(request.buckets, 4, kMaxBuckets),
          request.by_time && request.from && request.to,
          whole(std::round(request.least_width * scale))};
}

struct Drawing {
  std::vector<Bucket> buckets{};
  int64_t width = 0;
};

Drawing draw(View view, int64_t least_width, const Fill& fill) {
  if (view.from > view.to) return {};
  if (!view.keeps_its_ends) {
    const std::vector<Bucket> all = fill({view.from, view.to});
    if (all.empty()) return {};
    std::tie(view.from, view.to) = std::pair(all[0].first, all[0].last);
  }
  int64_t width = grid_width(view.from, view.to, view.buckets, least_width);
  while (width < view.least_width && width <= INT64_MAX / 2) width *= 2;
  if (least_width > 1 || width == 1 || view.from == view.to)
    return {fill({view.from, view.to, width}), width};
  // The last position gets a bucket to itself, so that the latest value is exact.
  std::vector<Bucket> buckets = fill({view.from, view.to - 1, width});
  std::ranges::copy(fill({view.to, view.to, 1}), std::back_inserter(buckets));
  return {std::move(buckets), width};
}

std::set<std::string> hosts_of_rank(const RunView& run, int64_t rank) {
  std::set<std::string> hosts;
  for (const Process& process : run.processes) {
    if (process.role == Process::Role::kRank && process.rank == rank)
      hosts.insert(process.header.machine.host);
  }
  return hosts;
}

// Rollups go by a key's own axis. On the other one, the points themselves are read.
Fill from_points(store::Store& store, const RunView& run, const ChartRequest& request,
                 const OwnerNumbers& numbers, const SeriesFilter& filter) {
  return [&, filter](Buckets buckets) {
    for (SeriesReader reader(store, run, request.key, filter); const auto series = reader.next();)
      buckets.add(*series, request.by_time, numbers.number_of(series->owner()));
    return buckets.take();
  };
}

// Each bucket of steps goes whole to the time of its first point, or to the start of the view.
Fill from_buckets_of_steps(std::vector<Bucket> by_step) {
  return [by_step = std::move(by_step)](Buckets buckets) {
    for (Bucket bucket : by_step) {
      if (bucket.first_unix_ns < buckets.from() || bucket.first_unix_ns > buckets.to()) continue;
      bucket.first = bucket.min.position = bucket.max.position = bucket.first_not_finite.position =
          bucket.first_unix_ns;
      bucket.last = bucket.last_unix_ns;
      buckets.add(bucket);
    }
    return buckets.take();
  };
}

// A key that goes by step, against time. If the view has too many points to read, finer buckets of
// steps stand in for them.
Fill by_time(store::Store& store, const RunView& run, const ChartRequest& request, const View& view,
             Rollup& rollup) {
  constexpr int64_t kMostPointsRead = 500'000;
  constexpr size_t kBucketsOfStepsInOne = 4;
  SeriesFilter filter{.rank = request.rank};
  const Bucket all = rollup.total();
  if (all.points() <= kMostPointsRead)
    return from_points(store, run, request, rollup.numbers(), filter);

  Bucket seen;
  for (const Bucket& bucket : rollup.outline(kMaxBuckets)) {
    if (bucket.last_unix_ns >= view.from && bucket.first_unix_ns <= view.to) seen.add(bucket);
  }
  std::tie(filter.min_step, filter.max_step) = std::pair(seen.first, seen.last);
  if (seen.points() <= kMostPointsRead)
    return from_points(store, run, request, rollup.numbers(), filter);
  const int64_t width = grid_width(seen.first, seen.last, kBucketsOfStepsInOne * view.buckets, 1);
  std::vector<Bucket> by_step = rollup.fill({seen.first, seen.last, width}, /*with_times=*/true);
  std::erase_if(by_step, [&](const Bucket& bucket) { return bucket.last_unix_ns < view.from; });
  for (Bucket& bucket : by_step) bucket.first_unix_ns = std::max(bucket.first_unix_ns, view.from);
  return from_buckets_of_steps(std::move(by_step));
}

std::vector<Chart::Restart> restarts_of(const RunView& run, bool by_time) {
  std::vector<Chart::Restart> restarts;
  for (const Attempt& attempt : std::span(run.attempts).subspan(1)) {
    if (!by_time && !attempt.first_step) continue;
    Chart::Restart& restart = restarts.emplace_back();
    restart.attempt = attempt.number;
    restart.position =
        by_time ? time_cell(attempt.start_unix_ns) : integer_cell(attempt.first_step);
  }
  return restarts;
}

Chart::Bucket describe(const Bucket& bucket, const OwnerNumbers& numbers, bool by_time) {
  const auto position = [&](int64_t at) { return by_time ? time_cell(at) : at; };
  const auto owner = [&](const Bucket::Point& point) {
    const Owner found = numbers.owner_of(point.owner);
    return found.is_host ? Cell(found.host) : integer_cell(found.rank);
  };
  Chart::Bucket out{position(bucket.first), position(bucket.last)};
  out.not_finite = bucket.not_finite;
  out.positive_infinities = bucket.positive_infinities;
  out.negative_infinities = bucket.negative_infinities;
  if (bucket.not_finite > 0) {
    out.not_finite_owner = owner(bucket.first_not_finite);
    out.not_finite_position = position(bucket.first_not_finite.position);
  }
  if (bucket.finite == 0) return out;
  out.min = bucket.min.value;
  out.max = bucket.max.value;
  out.mean = bucket.mean();
  out.min_owner = owner(bucket.min);
  out.max_owner = owner(bucket.max);
  out.min_position = position(bucket.min.position);
  out.max_position = position(bucket.max.position);
  return out;
}

}  // namespace

Chart chart_of(store::Store& store, const RunView& run, const ChartRequest& request) {
  Rollup rollup(store, run, request.key, request.rank);
  const View view = view_for(request);
  const bool is_of_hosts = request.rank && rollup.is_by_time() && rollup.count_owners() == 0;
  const std::set<std::string> hosts =
      is_of_hosts ? hosts_of_rank(run, *request.rank) : std::set<std::string>();
  Drawing drawing;
  if (!hosts.empty()) {
    drawing = draw(view, request.by_time ? rollup.least_width() : 1,
                   from_points(store, run, request, rollup.numbers(), {.hosts = hosts}));
  } else if (request.by_time == rollup.is_by_time()) {
    drawing =
        draw(view, rollup.least_width(), [&](const Buckets& empty) { return rollup.fill(empty); });
  } else if (request.by_time) {
    drawing = draw(view, 1, by_time(store, run, request, view, rollup));
  } else {
    drawing = draw(view, 1,
                   from_points(store, run, request, rollup.numbers(),
                               {.rank = request.rank, .min_step = view.from, .max_step = view.to}));
  }

  Chart chart{request.key,
              request.by_time,
              hosts.empty() ? rollup.count_owners() : hosts.size(),
              to_seconds(run.start_unix_ns()),
              {},
              restarts_of(run, request.by_time),
              request.by_time ? to_seconds(drawing.width) : static_cast<double>(drawing.width)};
  for (const Bucket& bucket : drawing.buckets)
    chart.buckets.push_back(describe(bucket, rollup.numbers(), request.by_time));
  return chart;
}

}  // namespace stepwatch::model
