#include "api/answer_json.h"

#include "api/comparison.h"
#include "api/edit.h"
#include "api/overview.h"
#include "api/run_list.h"
#include "base/table_json.h"
#include "diagnosis/heat_map.h"
#include "diagnosis/rank_details.h"
#include "journal/check.h"
#include "model/chart.h"
#include "model/errors.h"
#include "model/logged_tables.h"
#include "model/output_window.h"
#include "model/stacks.h"

// Both directions, and only the way out.
#define FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
#define FIELDS_OUT(Type, ...)                                                \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__)) \
  }

namespace stepwatch::schema {

void to_json(Json& json, Status value) { json = name_of(value); }

void from_json(const Json& json, Status& value) {
  const auto* const name = std::ranges::find(status::kAll, json.get<std::string>());
  if (name == status::kAll.end())
    fail("the status {} is from a later release of stepwatch", to_text(json));
  value = static_cast<Status>(name - status::kAll.begin());
}

FIELDS(Frame, file, line, function)
FIELDS(LogLine, rank, time, stream, text)

}  // namespace stepwatch::schema

namespace stepwatch::journal {
FIELDS(CheckRemark, file, offset, message)
FIELDS(CheckResult, journals, records, problems, notes)
}  // namespace stepwatch::journal

namespace stepwatch::model {
FIELDS(Event, time, rank, step, name, data, host, attempt, by_user)
FIELDS(Extremes, key, min, min_rank, max, max_rank)
FIELDS_OUT(EventList, events, total)
FIELDS(Line, rank, attempt, step, time, stream, text)
FIELDS(LineRequest, rank, grep, tail, cursor)
FIELDS(LinePage, lines, cursor, has_more, has_ended, ranks_by_attempt)
FIELDS(StackGroup, ranks, hosts, step, time, is_current, frames, stack, workers)
FIELDS(Stacks, groups, ranks_without, notes)
FIELDS_OUT(ExceptionGroup, ranks, count, is_first_cause, rank, host, step, time, type, message,
           traceback, frames)
FIELDS_OUT(AttemptErrors, attempt, cause_rank, exceptions, exceptions_left_out, stacks,
           stacks_left_out)
FIELDS_OUT(Errors, attempts, attempts_left_out)
FIELDS_OUT(TableVersion, label, step, rank, attempt, time, is_superseded)
FIELDS_OUT(LoggedTable, versions, versions_left_out, version, data)

// A line that a thousand ranks share still takes a few bytes.
void to_json(Json& json, const SharedLine& shared) {
  json = shared.line;
  json["ranks"] = schema::format_members(shared.ranks);
}

FIELDS_OUT(OutputWindow, lines, has_earlier, has_later, is_cut_short)
}  // namespace stepwatch::model

namespace stepwatch::analysis {
FIELDS_OUT(GroupWait, group, members, awaited_rank, seconds)
}  // namespace stepwatch::analysis

namespace stepwatch::diagnosis {
FIELDS(Share, rank, host, lost_seconds)
FIELDS(Frame, rank, file, line, function)
FIELDS(Finding, kind, cause, shares, ranks, hosts, phase, since_step, attempt, is_over, slowdown,
       lost_seconds, lost_gpu_hours, lost_money, summary, evidence, advice, frames, log_lines,
       blames_host, is_certain)
FIELDS(Goodput::Seconds, productive, startup, checkpoint, wasted_progress, recovery, other)
FIELDS(Goodput::OtherSeconds, eval, slow_steps, stalls, outside_steps)
FIELDS(Goodput, percent, lost_gpu_hours, lost_money, seconds, other_seconds)
FIELDS(Report, project, run, status, verdict, timed_ranks, timed_steps, compared_ranks, slowdown,
       findings, hidden_findings, goodput, notes)
FIELDS(RankNow, rank, host, status, step, phase, quiet_seconds, step_seconds, own_seconds,
       peers_seconds, hardware)
FIELDS_OUT(Waits, first_step, last_step, groups, groups_left_out)
FIELDS_OUT(HeatMap::Rank, rank, host, stage, coordinates, earlier_hosts)
FIELDS_OUT(HeatMap::Phase, name, is_wait)
FIELDS_OUT(HeatMap, ranks, columns, phases, percent)
FIELDS_OUT(RankComparison::Phase, name, is_wait, seconds, peers)
FIELDS_OUT(RankComparison::Reading, key, value, peers)
FIELDS_OUT(RankComparison, rank, host, stage, peers, phases, hardware)
}  // namespace stepwatch::diagnosis

namespace stepwatch::api {

FIELDS(AttemptOverview, attempt, status, started_at, ended_at, world_size, first_step, last_step,
       cause_rank, exception)
FIELDS(Overview, project, name, status, started_at, ended_at, world_size, attempts, dropped, tags,
       group, note, step, fraction_done, config, facts, metadata, lifecycle, events, verdict,
       slowdown, compared_ranks, findings, hidden_findings, goodput, notes, gpu_extremes)
FIELDS(Pulse, version, status, step, silent_seconds, source, last_completed_step,
       finished_attempt_began)
FIELDS(Keys, keys, definitions, headline_key)
FIELDS(Comparison::Difference, section, key, values)
FIELDS(Comparison::Metric, key, step, last, best)
FIELDS(Comparison::Phase, name, seconds)
FIELDS(Comparison::Speed, step_seconds, steps, slower_percent, is_beyond_noise, phase)
FIELDS(Comparison, runs, differences, metrics, phases, speed, notes)
FIELDS(RunOutline, project, name, status, started_at, duration, world_size, attempts, step,
       fraction_done, seconds_remaining, tags, group)
FIELDS(Edit, name, tags, removed_tags, group, note)
FIELDS_OUT(RunVerdict, verdict, goodput, compared_ranks, findings, hidden_findings, kind, summary,
           is_hanging)
FIELDS_OUT(RunPage::Choices, projects, tags, config_keys, metric_keys, headline_key)
FIELDS_OUT(ColumnChoices, config_keys, metric_keys, left_out)

void to_json(Json& json, const RunPage::Run& run) {
  json = run.outline;
  json.update({{"verdict", run.verdict}, {"values", run.values}});
}

FIELDS_OUT(RunPage, runs, matching, total, choices, best, not_understood)

namespace {

// Most fields that have no value are null. These few are left out instead.
void erase_if_null(Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (object[key].is_null()) object.erase(key);
  }
}

Json without_unset_costs(Json diagnosis) {
  erase_if_null(diagnosis, {"hidden_findings"});
  erase_if_null(diagnosis["goodput"], {"lost_gpu_hours", "lost_money"});
  for (Json& finding : diagnosis["findings"]) erase_if_null(finding, {"lost_money"});
  return diagnosis;
}

}  // namespace

template <typename Answer>
Json encode(const Answer& answer) {
  return answer;
}

template <typename Answer>
Answer decode(const Json& json) {
  return json.get<Answer>();
}

template <>
Json encode(const diagnosis::Finding& answer) {
  Json json = answer;
  erase_if_null(json, {"lost_money"});
  return json;
}

template <>
Json encode(const diagnosis::Report& answer) {
  return without_unset_costs(answer);
}

// A summary may hold NaN and the infinities, which travel as text.
template <>
Json encode(const Overview& answer) {
  Json json = without_unset_costs(answer);
  if (!answer.summary) return json;
  Json& summary = json["summary"] = Json::object();
  for (const auto& [key, value] : *answer.summary) summary[key] = json_number(value);
  return json;
}

template <>
Overview decode(const Json& json) {
  auto overview = json.get<Overview>();
  if (!json.contains("summary")) return overview;
  auto& summary = overview.summary.emplace();
  for (const auto& [key, value] : json["summary"].items())
    summary[key] = number_in(value).value_or(NAN);
  return overview;
}

template <>
Json encode(const journal::CheckResult& answer) {
  Json json = answer;
  json["ok"] = answer.problems.empty();
  return json;
}

// A chart travels by column, which is how a plotting library takes it.
template <>
Json encode(const model::Chart& answer) {
  using Bucket = model::Chart::Bucket;
  const auto column = [&](auto field) {
    Json values = Json::array();
    for (const Bucket& bucket : answer.buckets) values.push_back(json_of(bucket.*field));
    return values;
  };
  Json restarts = Json::array();
  for (const auto& [attempt, position] : answer.restarts)
    restarts.push_back({{"attempt", attempt}, {"x", json_of(position)}});
  return {{"key", answer.key},
          {"axis", answer.by_time ? "time" : "step"},
          {"sources", answer.owners},
          {"started_at", answer.started_at},
          {"restarts", std::move(restarts)},
          {"width", answer.width},
          {"x", column(&Bucket::first_position)},
          {"x_last", column(&Bucket::last_position)},
          {"min", column(&Bucket::min)},
          {"max", column(&Bucket::max)},
          {"mean", column(&Bucket::mean)},
          {"min_of", column(&Bucket::min_owner)},
          {"max_of", column(&Bucket::max_owner)},
          {"not_finite", column(&Bucket::not_finite)},
          {"not_finite_of", column(&Bucket::not_finite_owner)},
          {"positive_infinities", column(&Bucket::positive_infinities)},
          {"negative_infinities", column(&Bucket::negative_infinities)},
          {"min_at", column(&Bucket::min_position)},
          {"max_at", column(&Bucket::max_position)},
          {"not_finite_at", column(&Bucket::not_finite_position)}};
}

template Json encode(const diagnosis::HeatMap&);
template Json encode(const diagnosis::RankComparison&);
template Json encode(const std::vector<diagnosis::RankNow>&);
template Json encode(const diagnosis::Waits&);
template Json encode(const model::Errors&);
template Json encode(const model::LoggedTable&);
template Json encode(const model::OutputWindow&);
template Json encode(const ColumnChoices&);
template Json encode(const model::EventList&);
template Json encode(const model::Line&);
template Json encode(const model::LineRequest&);
template Json encode(const model::LinePage&);
template Json encode(const model::Stacks&);
template Json encode(const Comparison&);
template Json encode(const Edit&);
template Json encode(const Keys&);
template Json encode(const Pulse&);
template Json encode(const RunOutline&);
template Json encode(const RunPage&);

template diagnosis::Finding decode(const Json&);
template diagnosis::Report decode(const Json&);
template std::vector<diagnosis::RankNow> decode(const Json&);
template journal::CheckResult decode(const Json&);
template model::LineRequest decode(const Json&);
template model::LinePage decode(const Json&);
template model::Stacks decode(const Json&);
template Comparison decode(const Json&);
template Keys decode(const Json&);
template Pulse decode(const Json&);
template RunOutline decode(const Json&);

}  // namespace stepwatch::api
