#include "diagnosis/heat_columns.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/expectation.h"
#include "analysis/workload.h"
#include "base/bytes.h"
#include "diagnosis/state_json.h"

namespace stepwatch::diagnosis {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeatColumns::Column, first, last, steps)

namespace {

using analysis::Grid;
using analysis::Timings;

Grid seconds_in(const Timings& timings, const std::string& label) {
  Grid sum(timings.ranks.size(), timings.steps.size(), 0);
  for (const analysis::Phase& phase : timings.phases) {
    if (label_of(phase) != label) continue;
    for (size_t rank = 0; rank < timings.ranks.size(); ++rank) {
      for (size_t step = 0; step < timings.steps.size(); ++step)
        sum(rank, step) += timings.has(rank, step) ? phase.seconds(rank, step) : NAN;
    }
  }
  return sum;
}

void add_phase(const HeatMap::Phase& phase, std::vector<HeatMap::Phase>& phases) {
  if (std::ranges::count(phases, phase.name, &HeatMap::Phase::name) == 0) phases.push_back(phase);
}

// Steps in which `seconds_at` is NaN are left out.
Grid sum_by_column(const HeatColumns& heat, size_t first, const auto& seconds_at) {
  Grid sums(heat.ranks.size(), heat.columns.size(), 0);
  for (size_t rank = 0; rank < heat.ranks.size(); ++rank) {
    size_t step = first;
    for (size_t column = 0; column < heat.columns.size(); ++column) {
      double sum = 0;
      for (const size_t end = step + heat.columns[column].steps; step < end; ++step) {
        if (const float seconds = seconds_at(rank, step); !std::isnan(seconds)) sum += seconds;
      }
      sums(rank, column) = static_cast<float>(sum);
    }
  }
  return sums;
}

constexpr size_t kLeftOut = SIZE_MAX;

// Where the ranks and the columns of a part go.
struct Places {
  std::vector<size_t> ranks;
  std::vector<size_t> columns;
};

void add_grid(const Grid& part, const Places& places, const HeatColumns& joined, Grid& sums) {
  if (sums.empty()) sums = Grid(joined.ranks.size(), joined.columns.size(), 0);
  for (size_t rank = 0; rank < places.ranks.size(); ++rank) {
    for (size_t column = 0; column < places.columns.size(); ++column) {
      if (places.columns[column] != kLeftOut)
        sums(places.ranks[rank], places.columns[column]) += part(rank, column);
    }
  }
}

}  // namespace

std::string HeatColumns::pack() const {
  Json head{{"columns", columns}, {"ranks", Json::array()}, {"phases", Json::array()}};
  for (const HeatMap::Rank& one : ranks)
    head["ranks"].push_back(std::tie(one.rank, one.host, one.stage));
  for (const auto& [name, is_wait] : phases) head["phases"].push_back(Json::array({name, is_wait}));
  for (const auto& [label, grid] : excess) head["labels"].push_back(label);
  const std::string bytes = to_bytes(head);

  journal::Packer packer;
  packer.add_bytes(bytes_of(uint64_t{bytes.size()}));
  packer.add_bytes(bytes);
  const auto pack_grid = [&](const Grid& grid) {
    journal::Column words;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      for (size_t column = 0; column < columns.size(); ++column)
        words.push_back(std::bit_cast<uint32_t>(grid(rank, column)));
    }
    packer.add_column(words);
  };
  pack_grid(expected);
  for (const auto& [label, grid] : excess) pack_grid(grid);
  return packer.finish();
}

HeatColumns HeatColumns::unpack(std::string_view packed) {
  journal::Unpacker unpacker(packed);
  const Json head = Json::from_msgpack(
      unpacker.take_bytes(load<uint64_t>(unpacker.take_bytes(sizeof(uint64_t)).data())));
  HeatColumns heat{.columns = head.at("columns").get<std::vector<Column>>()};
  for (const Json& rank : head.at("ranks"))
    heat.ranks.push_back({rank.at(0), rank.at(1), rank.at(2)});
  for (const Json& phase : head.at("phases")) heat.phases.push_back({phase.at(0), phase.at(1)});
  const auto unpack_grid = [&] {
    const size_t width = heat.columns.size();
    const journal::Column words = unpacker.take_column(heat.ranks.size() * width);
    Grid grid(heat.ranks.size(), width, 0);
    for (size_t rank = 0; rank < heat.ranks.size(); ++rank) {
      for (size_t column = 0; column < width; ++column)
        grid(rank, column) =
            std::bit_cast<float>(static_cast<uint32_t>(words[rank * width + column]));
    }
    return grid;
  };
  heat.expected = unpack_grid();
  for (const Json& label : head.at("labels")) heat.excess[label.get<std::string>()] = unpack_grid();
  return heat;
}

HeatColumns heat_columns_of(const Timings& timings, size_t first, size_t width,
                            std::optional<std::string_view> only) {
  const analysis::Workload workload(timings);
  HeatColumns heat;
  for (const analysis::Rank& rank : timings.ranks)
    heat.ranks.push_back({rank.number, rank.host, rank.stage});
  for (size_t i = 0; i < timings.phases.size(); ++i)
    add_phase({label_of(timings.phases[i]), std::ranges::count(workload.wait_phases, i) > 0},
              heat.phases);
  for (size_t step = first; step < timings.steps.size(); step += width) {
    const size_t steps = std::min(width, timings.steps.size() - step);
    heat.columns.push_back({timings.steps[step].number, timings.steps[step + steps - 1].number,
                            static_cast<int64_t>(steps)});
  }

  const Grid expected = analysis::expected_own_work(workload);
  const auto is_judged = [&](size_t rank, size_t step) {
    return !std::isnan(workload.own(rank, step) + expected(rank, step));
  };
  const auto excess_of = [&](const Grid& own, const Grid& peers) {
    return sum_by_column(heat, first, [&](size_t rank, size_t step) {
      return is_judged(rank, step) ? own(rank, step) - peers(rank, step) : NAN;
    });
  };
  heat.expected = sum_by_column(heat, first, [&](size_t rank, size_t step) {
    return is_judged(rank, step) ? expected(rank, step) : NAN;
  });
  heat.excess.emplace(HeatColumns::kOwnWork, excess_of(workload.own, expected));
  for (const HeatMap::Phase& phase : heat.phases) {
    if (only && only != phase.name) continue;
    const Grid seconds = seconds_in(timings, phase.name);
    heat.excess[phase.name] = excess_of(seconds, analysis::baseline_of(workload, seconds));
  }
  return heat;
}

HeatColumns join_columns(std::span<const HeatColumns> parts, const store::Range& steps,
                         size_t most) {
  const auto is_wanted = [&](const HeatColumns::Column& column) {
    return column.last >= steps.first && column.first <= steps.last;
  };
  HeatColumns joined;
  std::map<int, HeatMap::Rank> ranks;
  int64_t total = 0;
  for (const HeatColumns& part : parts) {
    for (const HeatMap::Rank& rank : part.ranks) ranks.insert_or_assign(rank.rank, rank);
    for (const HeatMap::Phase& phase : part.phases) add_phase(phase, joined.phases);
    for (const HeatColumns::Column& column : part.columns)
      total += is_wanted(column) ? column.steps : 0;
  }
  for (auto& [number, rank] : ranks) joined.ranks.push_back(std::move(rank));

  const int64_t width = (total + static_cast<int64_t>(most) - 1) / static_cast<int64_t>(most);
  std::vector<Places> places(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const HeatMap::Rank& rank : parts[i].ranks)
      places[i].ranks.push_back(
          std::ranges::lower_bound(joined.ranks, rank.rank, {}, &HeatMap::Rank::rank) -
          joined.ranks.begin());
    for (const HeatColumns::Column& column : parts[i].columns) {
      if (is_wanted(column)) {
        if (joined.columns.empty() || joined.columns.back().steps >= width)
          joined.columns.push_back({column.first, column.last, 0});
        joined.columns.back().last = column.last;
        joined.columns.back().steps += column.steps;
      }
      places[i].columns.push_back(is_wanted(column) ? joined.columns.size() - 1 : kLeftOut);
    }
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    add_grid(parts[i].expected, places[i], joined, joined.expected);
    for (const auto& [label, grid] : parts[i].excess)
      add_grid(grid, places[i], joined, joined.excess[label]);
  }
  return joined;
}

}  // namespace stepwatch::diagnosis
