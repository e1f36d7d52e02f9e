#include <algorithm>
#include <map>

#include "base/clock.h"
#include "base/json.h"
#include "diagnosis/attempt_steps.h"
#include "diagnosis/record_loader.h"
#include "model/events.h"
#include "model/job_layout.h"
#include "model/series.h"
#include "model/status.h"
#include "schema/events.h"

namespace stepwatch::diagnosis {
namespace {

using analysis::AttemptRecord;
using journal::kAbsent;

void add_standstill(const Json& report, schema::RankState& rank) try {
  report.at("out_of_data").get_to(rank.out_of_data);
  if (const Json& device = report.at("device"); !device.is_null()) {
    rank.device = {device.at("is_idle"), device.at("phase"), device.at("is_wait"),
                   device.at("step").get<std::optional<int64_t>>(), device.at("marks_waits")};
  }
} catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch)
  // In an older journal, a program's own event of this name is not marked as such.
}

// A program may record on some of its ranks only. That is ruled out under `stepwatch run`, and
// unlikely where most ranks record.
std::vector<int> missing_ranks_of(const model::RunView& run, const model::Attempt& attempt) {
  const bool on_every_rank = std::ranges::any_of(attempt.ranks, [&](size_t i) {
    const auto& layout = run.processes[i].state.layout;
    return layout && layout->on_every_rank;
  });
  const bool most_record = 2 * std::ssize(attempt.ranks) > attempt.world_size;
  return on_every_rank || most_record ? model::unrecorded_ranks(run, attempt) : std::vector<int>();
}

void add_last_reports(store::Store& store, const model::RunView& run, const model::Attempt& attempt,
                      const analysis::Thresholds::Crash& thresholds, AttemptRecord& record) {
  for (size_t i = 0; i < attempt.ranks.size(); ++i) {
    const model::Process& process = run.processes[attempt.ranks[i]];
    if (process.status == schema::Status::kFinished) continue;
    if (const auto dump = model::last_own_event(store, process, schema::event::kStack);
        dump && dump->unix_ns >= process.state.last_move_unix_ns)
      record.ranks[i].stack = text_field(parse_json(dump->data), "stack");
    for (const store::Event& event :
         model::own_events(store, process, schema::event::kStandstill)) {
      if (event.unix_ns >= process.state.last_move_unix_ns)
        add_standstill(parse_json(event.data), record.ranks[i]);
    }
  }
  for (const model::Process& agent : run.processes) {
    if (agent.role != model::Process::Role::kAgent) continue;
    for (const store::Event& event : model::own_events(store, agent, schema::event::kXid)) {
      const auto rank =
          std::ranges::find(record.ranks, event.about, [](auto& one) { return one.rank.number; });
      const Json code = parse_json(event.data).value("code", Json());
      if (rank == record.ranks.end() || !code.is_number_integer()) continue;
      const double before_end = rank->end_seconds - to_seconds(event.unix_ns);
      if (before_end < thresholds.xid_before_end_seconds &&
          before_end > -thresholds.xid_after_end_seconds &&
          std::ranges::count(rank->last_xids, code.get<int64_t>()) == 0) {
        rank->last_xids.push_back(code);
      }
    }
  }
}

// When an attempt began and ended. Hosts' clocks differ, so only one is used: its lead's.
struct Lifetime {
  const model::Process* lead;
  int64_t start_unix_ns;
  int64_t end_unix_ns;
};

Lifetime lifetime_of(const model::RunView& run, const model::Attempt& attempt) {
  const model::Process& lead = lead_of(run, attempt);
  Lifetime life{&lead, lead.header.start_unix_ns, lead.end_unix_ns()};
  for (const size_t i : attempt.ranks) {
    const model::Process& process = run.processes[i];
    if (process.header.machine.boot_id != lead.header.machine.boot_id) continue;
    life.start_unix_ns = std::min(life.start_unix_ns, process.header.start_unix_ns);
    // What a server has of a process ends where its agent last got through.
    const bool is_here = process.status == schema::Status::kRunning &&
                         process.header.destination.empty() &&
                         process.header.machine.shares_pids_with(this_machine());
    life.end_unix_ns =
        std::max(life.end_unix_ns, is_here ? run.read_at_unix_ns : process.end_unix_ns());
  }
  return life;
}

void add_steps(AttemptSteps& steps, const Lifetime& life, AttemptRecord& record) {
  steps.fill(record);
  const store::JournalState& state = life.lead->state;
  const int64_t first_start =
      state.first_step == kAbsent ? life.start_unix_ns : state.first_step_unix_ns;
  record.seconds_before_steps = seconds_between(life.start_unix_ns, first_start);
  record.seconds_after_steps = seconds_between(
      record.steps.empty() ? first_start : state.last_completed_unix_ns, life.end_unix_ns);
}

}  // namespace

std::vector<AttemptRecord> load_attempts(store::Store& store, const model::RunView& run,
                                         const analysis::Thresholds::Crash& thresholds) {
  std::vector<Lifetime> lives;
  for (const model::Attempt& attempt : run.attempts) lives.push_back(lifetime_of(run, attempt));

  std::vector<AttemptRecord> records(run.attempts.size());
  for (size_t i = 0; i < records.size(); ++i) {
    for (const size_t index : run.attempts[i].ranks)
      records[i].ranks.push_back(model::state_of(run.processes[index], run.read_at_unix_ns));
    add_last_reports(store, run, run.attempts[i], thresholds, records[i]);
    records[i].missing_ranks = missing_ranks_of(run, run.attempts[i]);

    if (i + 1 < records.size()) {
      lives[i].end_unix_ns = std::min(lives[i].end_unix_ns, lives[i + 1].start_unix_ns);
      records[i].downtime_seconds =
          seconds_between(lives[i].end_unix_ns, lives[i + 1].start_unix_ns);
    }
    AttemptSteps steps(store, run, run.attempts[i]);
    add_steps(steps, lives[i], records[i]);
  }
  return records;
}

}  // namespace stepwatch::diagnosis
