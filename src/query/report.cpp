#include "query/report.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/diagnose.h"
#include "base/clock.h"
#include "base/text.h"
#include "query/events.h"
#include "query/facts.h"
#include "query/fields.h"
#include "query/progress.h"
#include "query/record_loader.h"
#include "query/speed.h"

namespace stepwatch::query {
namespace {

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

Json seconds_or_null(std::optional<int64_t> unix_ns) {
  return unix_ns ? Json(to_seconds(*unix_ns)) : Json();
}

Json step_or_null(int64_t step) { return step == journal::kAbsent ? Json() : Json(step); }

// Each rank is taken to hold one GPU.
void add_cost(Json& object, double lost_seconds, const RunView& run,
              std::optional<double> gpu_hour_price) {
  const double gpu_hours = lost_seconds * run.latest().world_size / 3600;
  object["lost_gpu_hours"] = gpu_hours;
  if (gpu_hour_price) object["lost_money"] = gpu_hours * *gpu_hour_price;
}

// Ranks may move between attempts: the latest attempt that had begun by the finding's onset counts.
std::set<std::string> hosts_of(const analysis::Finding& finding, const RunView& run) {
  const Attempt* attempt = &run.latest();
  if (finding.attempt) {
    attempt = &run.attempts[*finding.attempt];
  } else if (finding.since_step) {
    for (const Attempt& other : run.attempts) {
      if (other.first_step && *other.first_step <= *finding.since_step) attempt = &other;
    }
  }
  std::set<std::string> hosts;
  for (const size_t index : attempt->ranks) {
    const Member& member = run.members[index];
    if (std::ranges::count(finding.ranks, member.rank) > 0)
      hosts.insert(member.header.machine.host);
  }
  hosts.erase("");
  return hosts;
}

Json json_of(const analysis::Finding& finding) {
  return {{"kind", finding.kind},
          {"ranks", finding.ranks},
          {"phase", finding.phase},
          {"since_step", finding.since_step},
          {"slowdown", rounded(finding.slowdown)},
          {"lost_seconds", rounded(finding.lost_seconds)},
          {"summary", finding.summary},
          {"evidence", finding.evidence},
          {"advice", finding.advice}};
}

Json json_of(const analysis::Goodput& goodput) {
  const bool known = goodput.has_steps && goodput.total() > 0;
  return {{"percent", known ? Json(rounded(100 * goodput.productive / goodput.total())) : Json()},
          {"seconds",
           {{"productive", goodput.productive},
            {"startup", goodput.startup},
            {"checkpoint", goodput.checkpoint},
            {"wasted_progress", goodput.wasted_progress},
            {"recovery", goodput.recovery},
            {"other", goodput.other()}}},
          {"other_seconds",
           {{"eval", goodput.eval},
            {"slow_steps", goodput.slow_steps},
            {"stalls", goodput.stalls},
            {"outside_steps", goodput.outside_steps}}}};
}

void note_gaps(const RunView& run, size_t timed_ranks, std::vector<std::string>& notes) {
  const auto world_size = static_cast<size_t>(run.latest().world_size);
  const bool imported = run.members[0].header.writer == journal::kImportWriter;
  if (timed_ranks > 0 && timed_ranks < run.latest().ranks.size() && !imported) {
    notes.push_back(
        fmt::format("Only {} of {} ranks timed their steps; the others cannot be judged.",
                    timed_ranks, world_size));
  }
  if (run.latest().ranks.size() < world_size && !imported) {
    std::vector<int> recorded;
    for (const size_t index : run.latest().ranks) recorded.push_back(run.members[index].rank);
    std::vector<int> all(world_size);
    std::iota(all.begin(), all.end(), 0);
    std::vector<int> missing;
    std::ranges::set_difference(all, recorded, std::back_inserter(missing));
    notes.push_back(fmt::format(
        "Nothing was recorded by {}: `init` was not reached, or is called only on some ranks.",
        format_ranks(missing)));
  }
  if (run.dropped() > 0) {
    notes.push_back(fmt::format("{} could not be recorded.", counted(run.dropped(), "value")));
  }
  std::ranges::copy(damage_in(run), std::back_inserter(notes));
}

Json attempts_of(const RunView& run) {
  Json attempts = Json::array();
  for (const Attempt& attempt : run.attempts) {
    int64_t last_step = journal::kAbsent;
    for (const size_t i : attempt.ranks)
      last_step = std::max(last_step, run.members[i].state.last_step);
    const Member* cause = attempt.first_cause ? &run.members[*attempt.first_cause] : nullptr;
    attempts.push_back({{"attempt", attempt.number},
                        {"status", name_of(attempt.status)},
                        {"started_at", to_seconds(attempt.start_unix_ns)},
                        {"ended_at", seconds_or_null(attempt.end_unix_ns)},
                        {"world_size", attempt.world_size},
                        {"first_step", attempt.first_step},
                        {"last_step", step_or_null(last_step)},
                        {"cause_rank", cause != nullptr ? Json(cause->rank) : Json()},
                        {"exception", cause != nullptr && !cause->state.exception.empty()
                                          ? Json(cause->state.exception)
                                          : Json()}});
  }
  return attempts;
}

}  // namespace

Json diagnosis_of(store::Store& store, const RunView& run, std::optional<double> gpu_hour_price) {
  const analysis::Diagnosis speed = speed_of(store, run);
  analysis::Diagnosis diagnosis = analysis::diagnose(load_record(store, run), speed);
  note_gaps(run, speed.ranks, diagnosis.notes);
  Json findings = Json::array();
  for (const analysis::Finding& finding : diagnosis.findings) {
    add_cost(findings.emplace_back(json_of(finding)), finding.lost_seconds, run, gpu_hour_price);
    const size_t attempt = finding.attempt.value_or(run.attempts.size() - 1) + 1;
    findings.back().update({{"hosts", hosts_of(finding, run)},
                            {"attempt", finding.attempt ? Json(attempt) : Json()},
                            {"is_over", finding.is_over || attempt < run.attempts.size()}});
  }
  Json goodput = json_of(diagnosis.goodput);
  if (diagnosis.goodput.has_steps) {
    add_cost(goodput, diagnosis.goodput.total() - diagnosis.goodput.productive, run,
             gpu_hour_price);
  }
  return {{"project", run.project},
          {"run", run.name},
          {"status", name_of(run.latest().status)},
          {"timed_ranks", diagnosis.ranks},
          {"timed_steps", diagnosis.steps},
          {"compared_ranks", diagnosis.compared_ranks},
          {"slowdown", rounded(diagnosis.slowdown)},
          {"findings", std::move(findings)},
          {"goodput", std::move(goodput)},
          {"notes", diagnosis.notes}};
}

Json overview_of(store::Store& store, const RunView& run) {
  const ProgressReport progress = progress_of(store, run);
  Json diagnosis = diagnosis_of(store, run);
  return {{"project", run.project},
          {"name", run.name},
          {"status", name_of(run.latest().status)},
          {"started_at", to_seconds(run.start_unix_ns())},
          {"ended_at", seconds_or_null(run.end_unix_ns())},
          {"world_size", run.latest().world_size},
          {"attempts", run.attempts.size()},
          {"dropped", run.dropped()},
          {"tags", tags_of(run)},
          {"step", latest_step(store, run)},
          {"fraction_done", progress.fraction},
          {"config", merged_fields(store, run, journal::DocumentKind::kConfig)},
          {"facts", facts_of(store, run)},
          {"metadata", metadata_of(store, run)},
          {"lifecycle", attempts_of(run)},
          {"events", events_of(store, run, {{"limit", "20"}})["events"]},
          {"slowdown", diagnosis["slowdown"]},
          {"compared_ranks", diagnosis["compared_ranks"]},
          {"findings", diagnosis["findings"]},
          {"goodput", diagnosis["goodput"]},
          {"notes", diagnosis["notes"]}};
}

std::vector<std::string> damage_in(const RunView& run) {
  std::vector<std::string> sentences;
  for (const Member& member : run.members) {
    std::ranges::copy(member.state.damage, std::back_inserter(sentences));
    if (member.state.damaged_places > member.state.damage.size()) {
      sentences.push_back(
          fmt::format("rank {} has more damage: `stepwatch check` lists it", member.rank));
    }
    if (const uint64_t unreadable = member.state.unreadable_records; unreadable > 0) {
      sentences.push_back(fmt::format("rank {} has {} whose keys were lost to damage", member.rank,
                                      counted(unreadable, "record")));
    }
  }
  return sentences;
}

std::optional<int64_t> latest_step(store::Store& store, const RunView& run) {
  int64_t step = journal::kAbsent;
  for (const size_t i : run.latest().ranks) step = std::max(step, run.members[i].state.last_step);
  if (step == journal::kAbsent) {
    for (const size_t i : run.latest().ranks)
      step = std::max(step, store.highest_step(run.members[i].id));
  }
  return step == journal::kAbsent ? std::nullopt : std::optional(step);
}

}  // namespace stepwatch::query
