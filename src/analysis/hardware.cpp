#include "analysis/hardware.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analysis/detectors.h"
#include "analysis/wording.h"
#include "analysis/xid.h"
#include "base/statistics.h"
#include "base/text.h"
#include "schema/hardware.h"

namespace stepwatch::analysis {
namespace {

constexpr size_t kRanksShown = 4;
constexpr int64_t kNoStep = INT64_MIN;

// A busy GPU at its power cap is normal, so that reason for throttling is only ever evidence.
constexpr uint64_t kPowerCap = 0x4;

uint64_t reasons_in(double reading) {
  return reading > 0 && reading < 1e9 ? static_cast<uint64_t>(reading) : 0;
}

const Samples& series_of(const RankHardware& rank, std::string_view key) {
  static const Samples kNone;
  const auto found = rank.series.find(key);
  return found == rank.series.end() ? kNone : found->second;
}

double typical_since(const RankHardware& rank, std::string_view key, int64_t step) {
  const Samples& samples = series_of(rank, key);
  Sample values;
  for (size_t i = 0; i < samples.values.size(); ++i) {
    if (samples.steps[i] >= step && std::isfinite(samples.values[i]))
      values.push_back(samples.values[i]);
  }
  return median(std::move(values));
}

struct HardwareFault {
  int64_t step;
  std::string evidence;
};

std::optional<HardwareFault> throttling(const Samples& samples, uint64_t reasons, int64_t from_step,
                                        const Thresholds::Hardware& thresholds) {
  const auto reasons_at = [&](size_t i) {
    return samples.steps[i] >= from_step ? reasons_in(samples.values[i]) & reasons : 0;
  };
  // The earliest sample from which on it has been throttled often.
  std::optional<HardwareFault> fault;
  uint64_t seen = 0;
  size_t throttled = 0;
  size_t since = 0;
  for (size_t i = samples.values.size(); i-- > 0;) {
    const size_t count = samples.counts.empty() ? 1 : samples.counts[i];
    since += count;
    if (reasons_at(i) == 0) continue;
    seen |= reasons_at(i);
    throttled += count;
    if (throttled < thresholds.least_throttled_samples ||
        static_cast<double>(throttled) <
            thresholds.least_throttled_share * static_cast<double>(since))
      continue;
    const char* const cause = (seen & 0x60) != 0   ? "for heat"
                              : (seen & 0x80) != 0 ? "by a power brake"
                              : (seen & 0x8) != 0  ? "by its hardware"
                                                   : "at its power cap";
    fault = {samples.steps[i],
             fmt::format("throttled {} in {} of samples", cause,
                         percent(static_cast<double>(throttled) / static_cast<double>(since)))};
  }
  return fault;
}

// Errors from before the run are not its concern, and a reset is no error.
std::optional<HardwareFault> new_errors(const RankHardware& rank, std::string_view key,
                                        double least, std::string_view what) {
  const Samples& samples = series_of(rank, key);
  std::optional<int64_t> first;
  double errors = 0;
  for (size_t i = 1; i < samples.values.size(); ++i) {
    if (!(samples.values[i] > samples.values[i - 1])) continue;
    errors += samples.values[i] - samples.values[i - 1];
    if (!first) first = samples.steps[i];
  }
  if (!first || errors < least) return std::nullopt;
  return HardwareFault{
      *first, fmt::format("hit by {:.0f} {} ECC error{}", errors, what, errors > 1 ? "s" : "")};
}

std::optional<HardwareFault> memory_errors(const RankHardware& rank,
                                           const Thresholds::Hardware& thresholds) {
  const auto fatal = new_errors(rank, schema::hardware::kGpuEccUncorrected, 1, "uncorrected");
  return fatal ? fatal
               : new_errors(rank, schema::hardware::kGpuEccCorrected,
                            thresholds.many_corrected_errors, "corrected");
}

std::optional<HardwareFault> xid_errors(const RankHardware& rank) {
  std::map<int64_t, size_t> counts;
  std::optional<int64_t> first;
  for (const auto& [step, code] : rank.xids) {
    if (!is_hardware_xid(code)) continue;
    ++counts[code];
    if (!first) first = step.value_or(kNoStep);
  }
  if (!first) return std::nullopt;
  std::vector<std::string> parts;
  for (const auto& [code, count] : counts)
    parts.push_back(describe_xid(code) + (count > 1 ? fmt::format(" {} times", count) : ""));
  return HardwareFault{*first, fmt::format("hit by {}", fmt::join(parts, ", "))};
}

void collect(std::span<const RankHardware> hardware,
             const std::function<std::optional<HardwareFault>(const RankHardware&)>& test,
             std::string_view what, std::string_view advice, std::vector<Finding>& findings) {
  Finding finding{.kind = schema::kind::kHardware, .advice = std::string(advice)};
  for (const RankHardware& rank : hardware) {
    const auto fault = test(rank);
    if (!fault) continue;
    if (finding.ranks.empty() || finding.ranks.back() != rank.rank.number)
      finding.ranks.push_back(rank.rank.number);
    finding.shares.push_back({rank.rank.number, rank.rank.host});
    if (fault->step != kNoStep)
      finding.since_step = std::min(finding.since_step.value_or(fault->step), fault->step);
    if (finding.evidence.size() < kRanksShown) {
      finding.evidence.push_back(fmt::format("Rank {}'s GPU on {} was {}.", rank.rank.number,
                                             host_name(rank.rank), fault->evidence));
    }
  }
  if (finding.ranks.empty()) return;
  finding.summary =
      fmt::format("{} {} on {}{}.", finding.ranks.size() == 1 ? "A GPU" : "GPUs", what,
                  format_ranks(finding.ranks),
                  finding.since_step ? fmt::format(", from step {}", *finding.since_step) : "");
  findings.push_back(std::move(finding));
}

}  // namespace

void note_throttling(int64_t step, double reasons, Samples& history) {
  constexpr size_t kMostStretches = 256;
  const auto add = [](int64_t first_step, uint64_t bits, size_t count, Samples& to, size_t at) {
    if (at == to.steps.size()) {
      to.steps.push_back(first_step);
      to.values.push_back(0);
      to.counts.push_back(0);
    }
    to.values[at] = static_cast<double>(reasons_in(to.values[at]) | bits);
    to.counts[at] += count;
  };
  // The stretches alternate, and the first is a throttled one.
  const uint64_t bits = reasons_in(reasons) & kFaultyThrottling;
  const size_t size = history.steps.size();
  if (size == 0 && bits == 0) return;
  add(step, bits, 1, history, (size % 2 == 1) == (bits != 0) ? size - 1 : size);
  if (history.steps.size() <= kMostStretches) return;

  Samples joined;
  for (size_t i = 0; i < history.steps.size(); ++i) {
    const size_t at = i < kMostStretches / 2 ? i / 4 * 2 + i % 2 : i - kMostStretches / 4;
    add(history.steps[i], reasons_in(history.values[i]), history.counts[i], joined, at);
  }
  history = std::move(joined);
}

void note_new_errors(int64_t step, double errors, Samples& history) {
  if (history.steps.empty()) history = {{step, step}, {0, 0}};
  history.values.back() += errors;
}

std::vector<Finding> find_hardware_faults(const RunRecord& run, const Thresholds& thresholds) {
  const std::vector<RankHardware>& hardware = run.hardware;
  std::vector<Finding> findings;
  collect(
      hardware,
      [&](auto& rank) {
        return throttling(rank.faulty_throttling, kFaultyThrottling, kNoStep, thresholds.hardware);
      },
      "throttled",
      "Have the host's cooling and power supply checked, and drain it if that goes on.", findings);
  collect(
      hardware, [&](auto& rank) { return memory_errors(rank, thresholds.hardware); },
      "had memory errors",
      "Drain the host and have the GPU checked. After an uncorrected error, resume from a "
      "checkpoint older than it.",
      findings);
  collect(hardware, xid_errors, "reported XID errors",
          "Read the host's kernel log, drain it, and have the GPU checked.", findings);
  for (Finding& finding : findings) finding.blames_host = true;
  return findings;
}

void add_hardware_evidence(std::span<const RankHardware> hardware, Finding& finding,
                           const Thresholds::Hardware& thresholds) {
  const int64_t since = finding.since_step.value_or(kNoStep);
  const auto is_blamed = [&](const RankHardware& rank) {
    return std::ranges::any_of(finding.shares, [&](const Share& share) {
      return share.rank == rank.rank.number && share.host == rank.rank.host;
    });
  };
  const auto of_peers = [&](std::string_view key) {
    Sample values;
    for (const RankHardware& rank : hardware) {
      if (const double value = typical_since(rank, key, since);
          !is_blamed(rank) && !std::isnan(value))
        values.push_back(value);
    }
    return median(std::move(values));
  };
  const double peers_clock = of_peers(schema::hardware::kGpuSmClockMhz);
  const double peers_heat = of_peers(schema::hardware::kGpuTemperatureC);

  size_t shown = 0;
  for (const RankHardware& rank : hardware) {
    if (!is_blamed(rank) || ++shown > kRanksShown) continue;
    std::vector<std::string> parts;
    const double clock = typical_since(rank, schema::hardware::kGpuSmClockMhz, since);
    const bool slow_clock = clock < thresholds.lower_clock_ratio * peers_clock;
    if (slow_clock)
      parts.push_back(fmt::format("runs at {:.0f} MHz against {:.0f} MHz", clock, peers_clock));
    if (const double heat = typical_since(rank, schema::hardware::kGpuTemperatureC, since);
        heat >= peers_heat + thresholds.hotter_celsius) {
      parts.push_back(fmt::format("is at {:.0f} °C against {:.0f} °C", heat, peers_heat));
    }
    if (const auto fault =
            throttling(series_of(rank, schema::hardware::kGpuThrottleReasons),
                       kFaultyThrottling | (slow_clock ? kPowerCap : 0), since, thresholds))
      parts.push_back("is " + fault->evidence);
    if (!parts.empty()) {
      finding.blames_host = finding.is_explained = true;
      finding.evidence.push_back(
          fmt::format("Rank {}'s GPU {}.", rank.rank.number, fmt::join(parts, ", and ")));
    }
    if (const double share = typical_since(rank, schema::hardware::kJobCpuThrottledPercent, since);
        share >= thresholds.cpu_throttled_percent) {
      finding.evidence.push_back(fmt::format("On {} the job hits its CPU limit in {} of periods.",
                                             host_name(rank.rank), percent(share / 100)));
    }
  }
}

}  // namespace stepwatch::analysis
