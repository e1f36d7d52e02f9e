#include "diagnosis/report.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/diagnose.h"
#include "base/suggestions.h"
#include "base/text.h"
#include "diagnosis/attempt_steps.h"
#include "diagnosis/chapters.h"
#include "diagnosis/evidence_loader.h"
#include "diagnosis/record_loader.h"
#include "diagnosis/speed.h"
#include "model/fields.h"
#include "model/job_layout.h"

namespace stepwatch::diagnosis {
namespace {

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

// What the job's time costs.
struct Rate {
  int gpus;
  std::optional<double> gpu_hour_price;

  std::optional<double> gpu_hours_in(double seconds) const {
    return gpus > 0 ? std::optional(seconds * gpus / 3600) : std::nullopt;
  }

  std::optional<double> price_of(double seconds) const {
    return gpu_hour_price ? std::optional(*gpu_hour_price * seconds * gpus / 3600) : std::nullopt;
  }
};

// Whoever gives a price says that the run was on GPUs, even if its journals do not show that.
Rate rate_of(store::Store& store, const model::RunView& run, const Options& options) {
  const int gpus = model::count_gpus(store, run);
  return {gpus == 0 && options.gpu_hour_price ? run.latest().world_size : gpus,
          options.gpu_hour_price};
}

// Ranks may move between attempts: the latest attempt that had begun by the finding's onset counts.
const model::Attempt& attempt_of(const analysis::Finding& finding, const model::RunView& run) {
  if (finding.attempt) return run.attempts[*finding.attempt];
  const model::Attempt* attempt = &run.latest();
  for (const model::Attempt& other : run.attempts) {
    if (other.first_step && finding.since_step && *other.first_step <= *finding.since_step)
      attempt = &other;
  }
  return *attempt;
}

std::vector<Share> shares_of(const analysis::Finding& finding, const model::RunView& run) {
  std::vector<Share> shares;
  for (const analysis::Share& share : finding.shares)
    shares.push_back({share.rank, share.host, rounded(share.lost_seconds)});
  if (!shares.empty()) return shares;
  std::map<int, std::string> hosts;
  for (const size_t index : attempt_of(finding, run).ranks)
    hosts[run.processes[index].rank] = run.processes[index].header.machine.host;
  for (const int rank : finding.ranks)
    shares.push_back({rank, hosts[rank],
                      rounded(finding.lost_seconds / static_cast<double>(finding.ranks.size()))});
  return shares;
}

Finding describe(const analysis::Finding& finding, const model::RunView& run, const Rate& rate) {
  const size_t attempt = finding.attempt.value_or(run.attempts.size() - 1) + 1;
  std::vector<Share> shares = shares_of(finding, run);
  std::set<std::string> hosts;
  for (const Share& share : shares) hosts.insert(share.host);
  hosts.erase("");
  std::vector<Frame> frames;
  for (const auto& [file, line, function] : finding.frames)
    frames.push_back({finding.witness.value_or(0), file, line, function});
  return {.kind = std::string(finding.kind),
          .cause = finding.cause.empty() ? std::nullopt : std::optional(finding.cause),
          .ranks = finding.ranks,
          .hosts = {hosts.begin(), hosts.end()},
          .phase = finding.phase,
          .since_step = finding.since_step,
          .attempt = finding.attempt ? std::optional<int>(attempt) : std::nullopt,
          .is_over = finding.is_over || attempt < run.attempts.size(),
          .slowdown = rounded(finding.slowdown),
          .lost_seconds = rounded(finding.lost_seconds),
          .lost_gpu_hours = rate.gpu_hours_in(finding.lost_seconds),
          .lost_money = rate.price_of(finding.lost_seconds),
          .shares = std::move(shares),
          .summary = finding.summary,
          .evidence = finding.evidence,
          .advice = finding.advice,
          .frames = std::move(frames),
          .log_lines = finding.log_lines,
          .blames_host = finding.blames_host && !hosts.empty(),
          .is_certain = finding.is_certain};
}

Goodput describe(const analysis::Goodput& time, const Rate& rate) {
  Goodput goodput{.seconds = {time.productive, time.startup, time.checkpoint, time.wasted_progress,
                              time.recovery, time.other()},
                  .other_seconds = {time.eval, time.slow_steps, time.stalls, time.outside_steps}};
  if (!time.has_steps) return goodput;
  if (time.total() > 0) goodput.percent = rounded(100 * time.productive / time.total());
  goodput.lost_gpu_hours = rate.gpu_hours_in(time.total() - time.productive);
  goodput.lost_money = rate.price_of(time.total() - time.productive);
  return goodput;
}

void note_gaps(const model::RunView& run, analysis::Diagnosis& found) {
  const model::Attempt& latest = run.latest();
  const bool imported = run.processes[0].header.writer == journal::kImportWriter;
  if (found.ranks > 0 && found.ranks < latest.ranks.size() && !imported) {
    found.doubt(
        fmt::format("Only {} of {} ranks timed their steps; the others cannot be judged. Time them "
                    "on every rank.",
                    found.ranks, latest.world_size));
  }
  if (std::ssize(latest.ranks) < latest.world_size && !imported) {
    found.doubt(
        fmt::format("Nothing was recorded by {}: `init` was not reached, or is called only on some "
                    "ranks. Under "
                    "`stepwatch run`, the launcher must pass PYTHONPATH and the STEPWATCH_ "
                    "variables to every node.",
                    format_ranks(model::unrecorded_ranks(run, latest))));
  }
  const auto misses_waits = [&](size_t i) {
    const auto& layout = run.processes[i].state.layout;
    return layout && layout->misses_waits;
  };
  if (latest.world_size > 1 && std::ranges::any_of(latest.ranks, misses_waits)) {
    found.doubt(
        "Some kinds of collective cannot be timed on this release of PyTorch, so a slow rank could "
        "hide behind them. Upgrade stepwatch.");
  }
  if (run.dropped() > 0) {
    found.notes.push_back(
        fmt::format("{} could not be recorded.", counted(run.dropped(), "value")));
  }
  std::ranges::copy(model::damage_in(run), std::back_inserter(found.notes));
}

// Jobs on different nodes that send to a server cannot see that they share a name.
void note_namesakes(const model::RunView& run, analysis::Diagnosis& found) {
  constexpr int64_t kClockAllowanceNs = 60 * kNanosPerSecond;
  for (const model::Process& process : run.processes) {
    if (process.role != model::Process::Role::kRank || process.attempt >= std::ssize(run.attempts))
      continue;
    if (process.state.last_completed_unix_ns - kClockAllowanceNs <
        run.attempts[process.attempt].start_unix_ns)
      continue;
    return found.doubt(
        fmt::format("Attempts {} and {} trained at the same time, so they may be two jobs under "
                    "one name. The later hides the "
                    "earlier one's points, which the SQL view all_metrics still has. Give each job "
                    "a name of its own.",
                    process.attempt, process.attempt + 1));
  }
}

std::string_view verdict_of(const analysis::Diagnosis& found) {
  if (!found.findings.empty()) return schema::verdict::kFindings;
  return found.doubts > 0 ? schema::verdict::kInconclusive : schema::verdict::kHealthy;
}

}  // namespace

Report diagnose(store::Store& store, const model::RunView& run, const Options& options) {
  if (const auto price = options.gpu_hour_price; price && !(*price >= 0 && std::isfinite(*price)))
    fail("a price is a number, 0 or more");
  schema::Settings settings = model::settings_of(store, run);
  for (const auto& [name, text] : options.settings) settings.set(name, text);
  const analysis::Thresholds thresholds = analysis::thresholds_for(settings);

  const analysis::Diagnosis speed = speed_of(store, run);
  const analysis::RunRecord record = load_record(store, run, speed, settings.loss_key, thresholds);
  analysis::Diagnosis found = analysis::diagnose(record, speed, thresholds);
  add_evidence_of_code(store, run, record, thresholds, found.findings);
  note_gaps(run, found);
  note_namesakes(run, found);
  if (const auto& key = settings.loss_key; key && !store.has_key(run.id, *key)) {
    found.notes.push_back(fmt::format("No loss was judged, as the run has no key '{}'{}", *key,
                                      suggest(*key, store.keys(run.id))));
  }

  const Rate rate = rate_of(store, run, options);
  Report report{.project = run.project,
                .run = run.name,
                .status = run.latest().status,
                .verdict = std::string(verdict_of(found)),
                .timed_ranks = found.ranks,
                .timed_steps = found.steps,
                .compared_ranks = found.compared_ranks,
                .slowdown = rounded(found.slowdown),
                .goodput = describe(found.goodput, rate),
                .notes = std::move(found.notes)};
  for (const analysis::Finding& finding : found.findings)
    report.findings.push_back(describe(finding, run, rate));
  if (found.hidden_findings > 0) report.hidden_findings = found.hidden_findings;
  return report;
}

std::vector<Finding> find_incidents(store::Store& store, const model::RunView& run) {
  const schema::Settings settings = model::settings_of(store, run);
  const analysis::Thresholds thresholds = analysis::thresholds_for(settings);
  const analysis::RunRecord record = load_incidents(store, run, thresholds);
  analysis::Diagnosis found = analysis::diagnose(record, {}, thresholds);
  add_evidence_of_code(store, run, record, thresholds, found.findings);
  const Rate rate = rate_of(store, run, {});
  // The store need not have all the steps, so the run's length is taken from the clock.
  const double seconds =
      seconds_between(run.start_unix_ns(), run.end_unix_ns().value_or(run.read_at_unix_ns));
  std::vector<Finding> incidents;
  for (analysis::Finding& finding : found.findings) {
    if (seconds > finding.lost_seconds)
      finding.slowdown = seconds / (seconds - finding.lost_seconds);
    incidents.push_back(describe(finding, run, rate));
  }
  return incidents;
}

bool prepare_diagnosis(store::Store& store, const model::RunView& run, int64_t deadline_ns) {
  return Chapters(store, run).catch_up(deadline_ns) &&
         std::ranges::all_of(run.attempts, [&](const model::Attempt& attempt) {
           return AttemptSteps(store, run, attempt).catch_up(deadline_ns);
         });
}

}  // namespace stepwatch::diagnosis
