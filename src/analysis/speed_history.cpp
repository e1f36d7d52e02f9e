#include "analysis/speed_history.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/cost.h"
#include "analysis/summary.h"

namespace stepwatch::analysis {
namespace {

using Fault = SpeedHistory::Fault;

double sum_from(const std::vector<double>& by_step, size_t first) {
  return first < by_step.size()
             ? std::accumulate(by_step.begin() + static_cast<ptrdiff_t>(first), by_step.end(), 0.0)
             : 0;
}

// The finding with only what it has cost in the new steps, and one for each slow rank.
std::vector<Finding> new_parts_of(Finding finding, size_t first_new) {
  const double lost = std::max(sum_from(std::exchange(finding.lost_by_step, {}), first_new), 0.0);
  for (Share& share : finding.shares)
    share.lost_seconds *= finding.lost_seconds > 0 ? lost / finding.lost_seconds : 0;
  finding.lost_seconds = lost;
  if (finding.kind != schema::kind::kSlowRank) return {std::move(finding)};

  const std::vector<int> ranks = std::exchange(finding.ranks, {});
  const std::vector<Share> shares = std::exchange(finding.shares, {});
  const std::map<int, int64_t> recovered = std::exchange(finding.recovered, {});
  finding.lost_seconds = 0;
  std::vector<Finding> parts;
  for (const int rank : ranks) {
    Finding& part = parts.emplace_back(finding);
    part.ranks = {rank};
    part.is_over = recovered.contains(rank);
    if (part.is_over) part.until_step = recovered.at(rank);
    std::ranges::copy_if(shares, std::back_inserter(part.shares),
                         [&](const Share& share) { return share.rank == rank; });
    for (const Share& share : part.shares) part.lost_seconds += share.lost_seconds;
  }
  return parts;
}

void add_costs(const Finding& more, Finding& finding) {
  finding.lost_seconds += more.lost_seconds;
  for (const Share& share : more.shares) {
    const auto same = std::ranges::find_if(finding.shares, [&](const Share& other) {
      return other.rank == share.rank && other.host == share.host;
    });
    same == finding.shares.end() ? finding.shares.push_back(share)
                                 : void(same->lost_seconds += share.lost_seconds);
  }
}

// A later chapter does not see the onset, so its words are taken only where they do not depend on
// it.
void continue_with(Finding later, Finding& finding) {
  const bool can_be_reworded =
      !later.wording.state.empty() ||
      (!later.wording.before_date.empty() && !finding.wording.before_date.empty());
  if (can_be_reworded) {
    std::swap(later, finding);
    finding.since_step = later.since_step;
  } else {
    std::tie(finding.is_over, finding.until_step) = std::pair(later.is_over, later.until_step);
  }
  add_costs(later, finding);
}

bool is_minor(const Finding& finding, double run_seconds, const Thresholds& thresholds) {
  return finding.is_over &&
         finding.lost_seconds < thresholds.slow_rank.least_share_of_run_once_over * run_seconds;
}

void forget_the_least(std::vector<Fault>& faults, size_t most_over) {
  const auto is_over = [](const Fault& fault) { return fault.finding.is_over; };
  while (std::cmp_greater(std::ranges::count_if(faults, is_over), most_over)) {
    faults.erase(std::ranges::min_element(faults, {}, [&](const Fault& fault) {
      return std::pair(!is_over(fault), fault.finding.lost_seconds);
    }));
  }
}

// Slow ranks are one finding again if they were one when they were first and last seen.
std::vector<Fault> regrouped(const std::vector<Fault>& faults) {
  std::map<std::tuple<size_t, size_t, size_t, bool>, Fault> groups;
  for (const Fault& fault : faults) {
    const auto [entry, is_first] = groups.try_emplace(
        {fault.first_chapter, fault.last_chapter, fault.place, fault.finding.is_over}, fault);
    if (is_first) continue;
    Finding& finding = entry->second.finding;
    finding.ranks.insert(std::ranges::upper_bound(finding.ranks, fault.finding.ranks[0]),
                         fault.finding.ranks[0]);
    finding.since_step = std::min(finding.since_step, fault.finding.since_step);
    finding.until_step = std::max(finding.until_step, fault.finding.until_step);
    entry->second.seconds_before = std::min(entry->second.seconds_before, fault.seconds_before);
    add_costs(fault.finding, finding);
  }
  const auto all = groups | std::views::values;
  return {all.begin(), all.end()};
}

}  // namespace

void SpeedHistory::add_chapter(const Timings& timings, size_t first_new, const Diagnosis& seen,
                               const Thresholds& thresholds) {
  if (timings.steps.empty()) return;
  ++chapters;
  steps += timings.steps.size() - first_new;
  if (!seen.compared_ranks && timings.ranks.size() > 1)
    steps_not_compared += timings.steps.size() - first_new;
  const double seconds_before =
      std::exchange(seconds, seconds + sum_from(seen.seconds_by_step, first_new));
  lost_seconds += std::max(sum_from(seen.lost_by_step, first_new), 0.0);

  for (size_t place = 0; place < seen.findings.size(); ++place) {
    for (Finding& part : new_parts_of(seen.findings[place], first_new)) {
      const auto known = std::ranges::find_if(faults, [&](const Fault& fault) {
        const bool is_recent =
            fault.last_chapter + thresholds.chapters.most_between_sightings >= chapters;
        return fault.finding.kind == part.kind && fault.finding.ranks == part.ranks &&
               (is_recent || (part.kind == schema::kind::kSlowRank &&
                              !is_minor(fault.finding, seconds, thresholds)));
      });
      const int64_t last_step = part.until_step.value_or(timings.steps.back().number);
      // What was over before the new steps has been counted with an earlier chapter.
      if (part.is_over &&
          (first_new == timings.steps.size() || last_step < timings.steps[first_new].number)) {
        continue;
      }
      if (known != faults.end()) {
        continue_with(std::move(part), known->finding);
        std::tie(known->last_chapter, known->place, known->last_step) =
            std::tuple(chapters, place, last_step);
        continue;
      }
      const auto onset = static_cast<size_t>(
          std::ranges::lower_bound(timings.steps, part.since_step, {}, &Step::number) -
          timings.steps.begin());
      const double before_onset =
          onset > first_new ? seconds - sum_from(seen.seconds_by_step, onset) : seconds_before;
      faults.push_back({std::move(part), before_onset, chapters, chapters, place, last_step});
    }
  }

  for (Fault& fault : faults) {
    const bool would_be_seen = seen.compared_ranks || fault.finding.ranks.empty();
    if (fault.last_chapter == chapters || fault.finding.is_over || !would_be_seen) continue;
    fault.finding.is_over = true;
    fault.finding.until_step = fault.last_step;
  }
  forget_the_least(faults, thresholds.chapters.most_faults_over);
}

Diagnosis SpeedHistory::conclude(Diagnosis latest, const Thresholds& thresholds) const {
  latest.findings.clear();
  latest.steps = steps;
  latest.seconds_by_step = latest.lost_by_step = {};
  double lost = lost_seconds;
  for (Fault& fault : regrouped(faults)) {
    Finding& finding = fault.finding;
    if (is_minor(finding, seconds, thresholds)) {
      lost -= finding.lost_seconds;
      continue;
    }
    std::ranges::sort(finding.shares, {},
                      [](const Share& share) { return std::tie(share.rank, share.host); });
    finding.slowdown = slowdown_from(finding.lost_seconds, seconds - fault.seconds_before);
    finding.summary = summary_of(finding);
    latest.findings.push_back(std::move(finding));
  }
  latest.slowdown = latest.findings.empty() ? 1 : slowdown_from(lost, seconds);

  if (latest.compared_ranks && steps_not_compared > 0) {
    latest.notes.push_back(
        fmt::format("Ranks could not be compared in {} of the earlier steps.", steps_not_compared));
  }
  return latest;
}

}  // namespace stepwatch::analysis
