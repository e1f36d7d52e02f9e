#include "analysis/diagnose.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/cost.h"
#include "analysis/crash.h"
#include "analysis/detectors.h"
#include "analysis/flight_hang.h"
#include "analysis/goodput.h"
#include "analysis/hang.h"
#include "analysis/hardware.h"
#include "analysis/last_words.h"
#include "analysis/memory_growth.h"
#include "analysis/speed.h"
#include "base/text.h"

namespace stepwatch::analysis {
namespace {

// A hang usually ends in timeouts or a kill, which are then not reported as a crash. If a node has
// gone it is the other way round: that is a crash, and the others' waiting is not reported as a
// hang.
std::optional<Finding> find_incident(const AttemptRecord& attempt, const Thresholds& thresholds) {
  const auto& cause = attempt.first_cause;
  const bool node_has_gone = cause && attempt.ranks[cause->index].status == Status::kLost;
  auto hang = node_has_gone ? std::nullopt : find_hang(attempt, thresholds.hang);
  return hang ? hang : find_crash(attempt, thresholds.crash);
}

// The ranks' positions have shown that there is a hang. Their flight-recorder dumps may name its
// cause where the positions do not, or add evidence.
void consult_flight_records(const FlightRecords& records, const AttemptRecord& attempt,
                            Finding& hang) {
  Diagnosis dumped;
  find_flight_hang(records, dumped);
  if (dumped.findings.empty()) return;
  Finding& theirs = dumped.findings[0];
  // A dump shows that a collective was queued, and not that the GPU has reached it.
  const auto may_be_anywhere = [](const RankState& rank) {
    return rank.device && !rank.device->is_idle && !rank.device->marks_waits;
  };
  if (theirs.cause == schema::cause::kNetwork &&
      std::ranges::any_of(attempt.ranks, may_be_anywhere)) {
    theirs.cause.clear();
    theirs.advice =
        "One of these ranks' GPUs has stopped, or the network between them has. The step's "
        "collectives were not timed, so which cannot be told. Look for XIDs first, and then at the "
        "links.";
  }
  if (hang.ranks.empty() && (!theirs.ranks.empty() || hang.cause.empty())) {
    hang.ranks = theirs.ranks;
    hang.cause = theirs.cause;
    if (!hang.ranks.empty()) hang.witness = hang.ranks[0];
    hang.summary = theirs.summary;
    hang.advice = theirs.advice;
  }
  if (hang.ranks != theirs.ranks) return;
  for (const std::string& line : theirs.evidence)
    hang.evidence.push_back("Flight recorder: " + line);
}

bool shows_positions(const AttemptRecord& attempt) {
  return std::ranges::any_of(attempt.ranks,
                             [](const auto& rank) { return rank.step || !rank.phase.empty(); });
}

void add_incidents(const RunRecord& run, const Thresholds& thresholds, Diagnosis& diagnosis) {
  const double total = diagnosis.goodput.total();
  double lost = 0;
  for (size_t i = 0; i < run.attempts.size(); ++i) {
    auto finding = find_incident(run.attempts[i], thresholds);
    if (auto note = finding || i + 1 < run.attempts.size()
                        ? std::nullopt
                        : note_standstill(run.attempts[i], thresholds.hang)) {
      diagnosis.notes.insert(diagnosis.notes.begin(), std::move(*note));
      ++diagnosis.doubts;
    }
    if (const auto note = note_scheduler(run.attempts[i])) {
      diagnosis.notes.push_back(
          run.attempts.size() == 1 ? *note : fmt::format("In attempt {}: {}", i + 1, *note));
    }
    if (!finding) continue;
    if (finding->kind == schema::kind::kHang && i + 1 == run.attempts.size()) {
      consult_flight_records(run.flight, run.attempts[i], *finding);
      diagnosis.goodput.stalls += std::exchange(diagnosis.goodput.outside_steps, 0);
    }
    finding->attempt = i;
    if (finding->kind == schema::kind::kCrash) cite_memory_growth(run, thresholds, *finding);
    finding->lost_seconds =
        std::max(finding->lost_seconds, seconds_lost_after(run.attempts, i, thresholds.goodput));
    finding->slowdown = slowdown_from(finding->lost_seconds, total);
    if (run.attempts.size() > 1) {
      finding->evidence.push_back(
          fmt::format("This was in attempt {} of {}.", i + 1, run.attempts.size()));
    }
    lost += finding->lost_seconds;
    diagnosis.findings.push_back(std::move(*finding));
  }
  diagnosis.slowdown *= slowdown_from(lost, total);
}

// The goodput and the whole run's slowdown still count what is hidden here.
void hide_minor_findings(double least_slowdown, Diagnosis& speed) {
  speed.hidden_findings = std::erase_if(
      speed.findings, [&](const Finding& finding) { return finding.slowdown < least_slowdown; });
  if (speed.hidden_findings == 0) return;
  speed.doubt(
      fmt::format("Not shown: {} with a slowdown of less than {:g}%, which is what {} asks for.",
                  counted(speed.hidden_findings, "finding"), 100 * (least_slowdown - 1),
                  schema::setting::kMinSlowdownPercent));
}

void drop_ignored_findings(std::span<const std::string_view> ignored_kinds, Diagnosis& diagnosis) {
  for (const std::string_view kind : ignored_kinds) {
    bool blames_a_rank = false;
    const size_t dropped = std::erase_if(diagnosis.findings, [&](const Finding& finding) {
      blames_a_rank |= finding.kind == kind && !finding.ranks.empty();
      return finding.kind == kind;
    });
    if (dropped == 0) continue;
    std::string note =
        fmt::format("Not shown: {} of the kind {}, which is what {} asks for.",
                    counted(dropped, "finding"), kind, schema::setting::kIgnoreFindings);
    blames_a_rank ? diagnosis.doubt(std::move(note)) : diagnosis.notes.push_back(std::move(note));
  }
}

}  // namespace

Diagnosis diagnose(const RunRecord& run, const Thresholds& thresholds) {
  return diagnose(run, diagnose_speed(run.timings, thresholds), thresholds);
}

Diagnosis diagnose(const RunRecord& run, Diagnosis speed, const Thresholds& thresholds) {
  const bool has_only_dumps =
      !run.flight.dumps.empty() && std::ranges::none_of(run.attempts, shows_positions);
  Diagnosis diagnosis = has_only_dumps ? Diagnosis{} : std::move(speed);
  hide_minor_findings(thresholds.least_reported_slowdown, diagnosis);
  for (Finding& finding : diagnosis.findings) {
    if (finding.kind == schema::kind::kSlowRank)
      add_hardware_evidence(run.hardware, finding, thresholds.hardware);
  }
  diagnosis.goodput = measure_goodput(run.attempts, diagnosis.slowdown, thresholds.goodput);
  add_incidents(run, thresholds, diagnosis);
  if (has_only_dumps) find_flight_hang(run.flight, diagnosis);
  for (RunDetector* const detect : kRunDetectors)
    std::ranges::move(detect(run, thresholds), std::back_inserter(diagnosis.findings));
  drop_ignored_findings(thresholds.ignored_kinds, diagnosis);
  std::ranges::stable_sort(diagnosis.findings, std::greater{}, &Finding::lost_seconds);
  return diagnosis;
}

}  // namespace stepwatch::analysis
