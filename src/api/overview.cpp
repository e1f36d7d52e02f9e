#include "api/overview.h"

#include "base/clock.h"
#include "model/facts.h"
#include "model/fields.h"
#include "model/labels.h"
#include "model/progress.h"
#include "schema/keys.h"

namespace stepwatch::api {
namespace {

std::optional<double> in_seconds(std::optional<int64_t> unix_ns) {
  return unix_ns ? std::optional(to_seconds(*unix_ns)) : std::nullopt;
}

AttemptOverview describe(const model::Attempt& attempt, const model::RunView& run) {
  int64_t last_step = journal::kAbsent;
  for (const size_t i : attempt.ranks)
    last_step = std::max(last_step, run.processes[i].state.last_step);
  AttemptOverview overview{.attempt = attempt.number,
                           .status = attempt.status,
                           .started_at = to_seconds(attempt.start_unix_ns),
                           .ended_at = in_seconds(attempt.end_unix_ns),
                           .world_size = attempt.world_size,
                           .first_step = attempt.first_step,
                           .last_step = journal::unless_absent(last_step)};
  if (attempt.first_cause) {
    const model::Process& cause = run.processes[*attempt.first_cause];
    overview.cause_rank = cause.rank;
    if (!cause.state.exception.empty()) overview.exception = cause.state.exception;
  }
  return overview;
}

}  // namespace

Overview overview_of(store::Store& store, const model::RunView& run, bool with_summary) {
  constexpr size_t kLatestEvents = 20;
  diagnosis::Report report = diagnosis::diagnose(store, run);
  const model::Labels labels = model::labels_of(store, run);
  Overview overview{.project = run.project,
                    .name = run.name,
                    .status = run.latest().status,
                    .started_at = to_seconds(run.start_unix_ns()),
                    .ended_at = in_seconds(run.end_unix_ns()),
                    .world_size = run.latest().world_size,
                    .attempts = run.attempts.size(),
                    .dropped = run.dropped(),
                    .tags = labels.tags,
                    .group = labels.group,
                    .note = labels.note,
                    .step = model::latest_step(store, run),
                    .fraction_done = model::progress_of(store, run).fraction,
                    .config = model::merged_fields(store, run, journal::DocumentKind::kConfig),
                    .facts = model::facts_of(store, run),
                    .metadata = model::metadata_of(store, run),
                    .events = model::events_of(store, run, {.limit = kLatestEvents}).events,
                    .verdict = std::move(report.verdict),
                    .slowdown = report.slowdown,
                    .compared_ranks = report.compared_ranks,
                    .findings = std::move(report.findings),
                    .hidden_findings = report.hidden_findings,
                    .goodput = report.goodput,
                    .notes = std::move(report.notes)};
  for (const model::Attempt& attempt : run.attempts)
    overview.lifecycle.push_back(describe(attempt, run));
  if (with_summary) {
    overview.summary = model::summary_of(store, run);
    overview.gpu_extremes = model::gpu_extremes_of(store, run);
  }
  return overview;
}

Pulse pulse_of(store::Store& store, const model::RunView& run) {
  Pulse pulse{.status = run.latest().status,
              .step = model::latest_step(store, run),
              .source = run.processes.back().header.source};
  uint64_t records = run.edits.size();
  int64_t heard_unix_ns = 0;
  for (const model::Process& process : run.processes) {
    records += process.state.records;
    heard_unix_ns = std::max(heard_unix_ns, process.state.grew_at_reader_unix_ns);
    if (process.role == model::Process::Role::kRank && process.rank == 0 &&
        process.state.last_completed_step != journal::kAbsent) {
      pulse.last_completed_step = process.state.last_completed_step;
      pulse.finished_attempt_began = process.status == schema::Status::kFinished
                                         ? in_seconds(process.header.start_unix_ns)
                                         : std::nullopt;
    }
  }
  pulse.version = fmt::format("{}-{}-{}", run.id, records, name_of(pulse.status));
  if (!run.end_unix_ns()) pulse.silent_seconds = to_seconds(run.read_at_unix_ns - heard_unix_ns);
  return pulse;
}

Keys keys_of(store::Store& store, const model::RunView& run) {
  Keys keys{store.keys(run.id),
            model::merged_fields(store, run, journal::DocumentKind::kDefinition),
            model::settings_of(store, run).loss_key};
  if (!keys.headline_key) keys.headline_key = schema::choose_headline_key(keys.keys);
  return keys;
}

}  // namespace stepwatch::api
