#include "analysis/diagnose.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/crash.h"
#include "analysis/divergence.h"
#include "analysis/flight_hang.h"
#include "analysis/goodput.h"
#include "analysis/hang.h"
#include "analysis/hardware.h"
#include "analysis/speed.h"

namespace stepwatch::analysis {
namespace {

double slowdown_from(double lost_seconds, double total_seconds) {
  return lost_seconds > 0 && total_seconds > lost_seconds
             ? total_seconds / (total_seconds - lost_seconds)
             : 1;
}

// A hang usually ends in timeouts or a kill, which are then no crash of their own. A node that has
// gone is the reverse: the others' waiting is no hang.
std::optional<Finding> find_incident(const AttemptRecord& attempt) {
  const auto cause = find_first_cause(attempt.ranks);
  const bool node_has_gone = cause && attempt.ranks[*cause].status == Status::kLost;
  auto hang = node_has_gone ? std::nullopt : find_hang(attempt);
  return hang ? hang : find_crash(attempt);
}

// Ranks' positions say that there is a hang. Their dumps may say more of whose it is.
void consult_flight_records(const FlightRecords& records, Finding& hang) {
  Diagnosis dumped;
  find_flight_hang(records, dumped);
  if (dumped.findings.empty()) return;
  Finding& theirs = dumped.findings[0];
  if (hang.ranks.empty() && !theirs.ranks.empty()) {
    hang.ranks = theirs.ranks;
    hang.summary = theirs.summary;
    hang.advice = theirs.advice;
  }
  if (hang.ranks != theirs.ranks) return;
  for (const std::string& line : theirs.evidence)
    hang.evidence.push_back("Flight recorder: " + line);
}

bool has_begun_steps(const AttemptRecord& attempt) {
  return std::ranges::any_of(attempt.ranks, [](const auto& rank) { return rank.step.has_value(); });
}

void add_incidents(const RunRecord& run, Diagnosis& diagnosis) {
  const double total = diagnosis.goodput.total();
  double lost = 0;
  for (size_t i = 0; i < run.attempts.size(); ++i) {
    auto finding = find_incident(run.attempts[i]);
    if (auto note = finding || i + 1 < run.attempts.size() ? std::nullopt
                                                           : note_standstill(run.attempts[i])) {
      diagnosis.notes.insert(diagnosis.notes.begin(), std::move(*note));
    }
    if (!finding) continue;
    if (finding->kind == kind::kHang && i + 1 == run.attempts.size()) {
      consult_flight_records(run.flight, *finding);
      diagnosis.goodput.stalls += std::exchange(diagnosis.goodput.outside_steps, 0);
    }
    finding->attempt = i;
    finding->lost_seconds = std::max(finding->lost_seconds, seconds_lost_after(run.attempts, i));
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

}  // namespace

Diagnosis diagnose(const RunRecord& run) { return diagnose(run, diagnose_speed(run.timings)); }

Diagnosis diagnose(const RunRecord& run, Diagnosis speed) {
  const bool has_only_dumps = speed.steps == 0 && !run.flight.dumps.empty();
  Diagnosis diagnosis = has_only_dumps ? Diagnosis{} : std::move(speed);
  for (Finding& finding : diagnosis.findings) {
    if (finding.kind == kind::kSlowRank) add_hardware_evidence(run.hardware, finding);
  }
  diagnosis.goodput = measure_goodput(run.attempts, diagnosis.slowdown);
  add_incidents(run, diagnosis);
  if (std::ranges::none_of(run.attempts, has_begun_steps)) find_flight_hang(run.flight, diagnosis);
  if (auto finding = run.loss ? find_divergence(*run.loss) : std::nullopt)
    diagnosis.findings.push_back(std::move(*finding));
  std::ranges::move(find_hardware_faults(run.hardware), std::back_inserter(diagnosis.findings));
  std::ranges::stable_sort(diagnosis.findings, std::greater{}, &Finding::lost_seconds);
  return diagnosis;
}

}  // namespace stepwatch::analysis
