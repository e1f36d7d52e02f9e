#include "analysis/group_waits.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/phase_shares.h"
#include "base/text.h"
#include "schema/layout.h"

namespace stepwatch::analysis {
namespace {

Indexes members_of(const Timings& timings, std::string_view text) {
  Indexes members;
  for (const int number : schema::parse_members(text)) {
    const auto member = std::ranges::lower_bound(timings.ranks, number, {}, &Rank::number);
    if (member != timings.ranks.end() && member->number == number)
      members.push_back(member - timings.ranks.begin());
  }
  return members;
}

std::string ranks_of(const Timings& timings, const std::set<size_t>& indexes) {
  std::vector<int> numbers;
  for (const size_t index : indexes) numbers.push_back(timings.ranks[index].number);
  return format_ranks(numbers);
}

void add_group_wait(const Workload& workload, const Grid& seconds, const Indexes& members,
                    const Indexes& steps, GroupWait wait, std::vector<GroupWait>& waits) {
  Sample by_member;
  for (const size_t member : members)
    by_member.push_back(median(sample_of(workload, seconds, {&member, 1}, steps)));
  if (by_member.size() < 2 ||
      std::ranges::any_of(by_member, [](double one) { return std::isnan(one); }))
    return;
  const auto least = std::ranges::min_element(by_member);
  const double least_seconds = *least;
  wait.awaited_rank = workload.timings.ranks[members[least - by_member.begin()]].number;
  by_member.erase(least);
  wait.seconds = median(std::move(by_member)) - least_seconds;
  waits.push_back(std::move(wait));
}

}  // namespace

std::vector<GroupWait> who_waits_for_whom(const Workload& workload) {
  const Timings& timings = workload.timings;
  const Indexes steps = subsample(workload.judged, 200);
  std::vector<GroupWait> waits;
  for (const GroupWaits& of_group : timings.group_waits) {
    std::set<std::string> groups;
    for (const Rank& rank : timings.ranks) {
      if (const auto own = rank.groups.find(of_group.group); own != rank.groups.end())
        groups.insert(own->second);
    }
    for (const std::string& members : groups)
      add_group_wait(workload, of_group.seconds, members_of(timings, members), steps,
                     {of_group.group, members}, waits);
  }
  if (waits.empty()) {
    Grid seconds(workload.rank_count(), workload.step_count(), 0);
    Indexes all;
    std::vector<int> numbers;
    for (size_t rank = 0; rank < workload.rank_count(); ++rank) {
      all.push_back(rank);
      numbers.push_back(timings.ranks[rank].number);
      for (const size_t phase : workload.wait_phases) {
        for (const size_t step : steps)
          seconds(rank, step) += timings.phases[phase].seconds(rank, step);
      }
    }
    add_group_wait(workload, seconds, all, steps,
                   {std::string(schema::dimension::kWorld), schema::format_members(numbers)},
                   waits);
  }
  const double least = workload.thresholds.evidence.visible_wait * median(workload.step_seconds);
  std::erase_if(waits, [&](const GroupWait& wait) { return !(wait.seconds > least); });
  std::ranges::stable_sort(waits, std::greater{}, &GroupWait::seconds);
  return waits;
}

std::optional<std::string> describe_waits_for(const Workload& workload, size_t rank,
                                              const Indexes& steps, double excess) {
  constexpr size_t kMostLinks = 4;
  const Timings& timings = workload.timings;
  std::vector<std::string> links;
  // Within a group the last to arrive waits least. Those that waited for it are late in turn.
  std::set<size_t> late{rank};
  for (std::set<size_t> sources = late; !sources.empty();) {
    std::set<size_t> next_sources;
    for (const GroupWaits& waits : timings.group_waits) {
      std::set<size_t> awaited;
      std::set<size_t> held_up;
      std::set<std::string_view> visited;
      for (const size_t source : sources) {
        const auto& groups = timings.ranks[source].groups;
        const auto group = groups.find(waits.group);
        if (group == groups.end() || !visited.insert(group->second).second) continue;
        for (const size_t member : members_of(timings, group->second)) {
          if (!late.contains(member) && held_up.insert(member).second) awaited.insert(source);
        }
      }
      const auto wait_of = [&](const std::set<size_t>& ranks) {
        return typical(workload, waits.seconds,
                       {subsample(Indexes(ranks.begin(), ranks.end()), 32), steps});
      };
      const double longer = wait_of(held_up) - wait_of(awaited);
      if (held_up.empty() || longer <= workload.thresholds.evidence.peers_wait * excess ||
          links.size() == kMostLinks)
        continue;
      links.push_back(fmt::format("in {}, {} {} {} a step longer than {}", waits.group,
                                  ranks_of(timings, held_up),
                                  held_up.size() == 1 ? "waits" : "wait", format_duration(longer),
                                  ranks_of(timings, awaited)));
      late.insert(held_up.begin(), held_up.end());
      next_sources.merge(held_up);
    }
    sources = std::move(next_sources);
  }
  if (links.empty()) return std::nullopt;
  return fmt::format("The waits lead to it: {}.", fmt::join(links, "; "));
}

std::optional<std::string> slowest_group(const Workload& workload, const Indexes& before,
                                         const Indexes& after) {
  Indexes all(workload.rank_count());
  std::iota(all.begin(), all.end(), 0);
  std::optional<std::string> slowest;
  double most = 0;
  for (const GroupWaits& waits : workload.timings.group_waits) {
    const auto shortest_in = [&](const Indexes& steps) {
      Sample shortest;
      for (const size_t step : steps)
        shortest.push_back(quantile(sample_of(workload, waits.seconds, all, {&step, 1}), 0));
      std::erase_if(shortest, [](double seconds) { return std::isnan(seconds); });
      return median(std::move(shortest));
    };
    const double growth = shortest_in(after) - shortest_in(before);
    if (growth > most) std::tie(most, slowest) = std::pair(growth, waits.group);
  }
  return slowest;
}

}  // namespace stepwatch::analysis
