#include "api/questions.h"

#include <algorithm>

#include "api/answer_json.h"
#include "api/curves.h"
#include "api/reader.h"
#include "base/suggestions.h"
#include "base/unicode.h"
#include "diagnosis/heat_map.h"
#include "diagnosis/rank_details.h"
#include "diagnosis/report.h"
#include "model/chart.h"
#include "model/errors.h"
#include "model/events.h"
#include "model/logged_tables.h"
#include "model/output_window.h"
#include "schema/layout.h"
#include "sql/sandbox.h"

namespace stepwatch::api {
namespace {

using model::RunView;
using store::Store;

// The parameter `key`. Throws a NotFound that suggests the nearest keys.
std::string known_key(Store& store, const RunView& run, const Parameters& parameters) {
  std::string key = parameters.required("key");
  if (!store.has_key(run.id, key)) key = composed_utf8(key);
  if (!store.has_key(run.id, key)) {
    throw NotFound(
        fmt::format("run '{}' has no key '{}'{}", run.name, key, suggest(key, store.keys(run.id))));
  }
  return key;
}

diagnosis::StepRange steps_in(const Parameters& parameters) {
  return {.first = parameters.number<int64_t>("from").value_or(INT64_MIN),
          .last = parameters.number<int64_t>("to").value_or(INT64_MAX)};
}

Json diagnose(Store& store, const RunView& run, const Parameters& parameters) {
  diagnosis::Options options;
  if (const auto price = parameters.text("gpu_hour_price"))
    options.gpu_hour_price = parse_number<double>(*price).value_or(NAN);
  for (const std::string_view name : schema::setting::kAll) {
    if (const auto text = parameters.text(std::string(name))) options.settings.emplace(name, *text);
  }
  return encode(diagnosis::diagnose(store, run, options));
}

Json overview(Store& store, const RunView& run, const Parameters& parameters) {
  return encode(overview_of(store, run, parameters.flag("summary", true)));
}

Json pulse(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return encode(pulse_of(store, run));
}

Json keys(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return encode(keys_of(store, run));
}

Json chart(Store& store, const RunView& run, const Parameters& parameters) {
  model::ChartRequest request{.key = known_key(store, run, parameters)};
  const std::string axis =
      parameters.text("axis").value_or(schema::is_hardware_key(request.key) ? "time" : "step");
  if (axis != "step" && axis != "time") fail("the axis is 'step' or 'time'");
  request.by_time = axis == "time";
  request.from = parameters.number<double>("from");
  request.to = parameters.number<double>("to");
  request.buckets = parameters.number<size_t>("buckets").value_or(request.buckets);
  request.rank = parameters.number<int64_t>("rank");
  request.least_width = parameters.number<double>("width").value_or(0);
  return encode(model::chart_of(store, run, request));
}

Json heat_map(Store& store, const RunView& run, const Parameters& parameters) {
  diagnosis::HeatMapRequest request{steps_in(parameters), parameters.text("phase")};
  request.columns = parameters.number<size_t>("columns").value_or(request.columns);
  return encode(diagnosis::heat_map_of(store, run, request));
}

Json heat_map_cell(Store& store, const RunView& run, const Parameters& parameters) {
  parameters.required("rank");
  const diagnosis::StepRange steps = steps_in(parameters);
  const auto comparison = diagnosis::compare_with_peers(
      store, run, *parameters.number<int64_t>("rank"), steps.first, steps.last);
  if (!comparison) throw NotFound("that rank timed none of those steps");
  return encode(*comparison);
}

Json ranks(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return {{"ranks", encode(diagnosis::ranks_now(store, run))}};
}

Json events(Store& store, const RunView& run, const Parameters& parameters) {
  model::EventFilter filter{.name = parameters.text("name")};
  for (const std::string except = parameters.text("except").value_or("");
       const std::string_view name : split(except, ","))
    filter.except.emplace_back(name);
  filter.limit = parameters.number<size_t>("limit").value_or(filter.limit);
  filter.rank = parameters.number<int>("rank");
  filter.search = parameters.text("search").value_or("");
  filter.with_first_incidents = parameters.flag("incidents");
  return encode(model::events_of(store, run, filter));
}

Json waits(Store& store, const RunView& run, const Parameters& parameters) {
  const diagnosis::StepRange steps = steps_in(parameters);
  return encode(diagnosis::waits_of(store, run, steps.first, steps.last));
}

Json errors(Store& store, const RunView& run, const Parameters& parameters) {
  return encode(model::errors_of(store, run, parameters.number<int>("attempt")));
}

Json source_lines(Store& store, const RunView& run, const Parameters& parameters) {
  return {{"files", model::source_lines_of(store, run, parameters.number<int>("rank").value_or(0),
                                           parameters.number<int>("attempt"))}};
}

Json table_names(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return {{"names", model::table_names(store, run)}};
}

Json logged_table(Store& store, const RunView& run, const Parameters& parameters) {
  return encode(
      model::logged_table(store, run, parameters.required("name"), parameters.text("version")));
}

// As people type them: "5, 0-3".
std::vector<int> ranks_in(const std::string& text) {
  std::set<int> ranks;
  for (const std::string_view part : split(text, ", ")) {
    const std::vector<int> members = schema::parse_members(part);
    if (members.empty()) fail("'{}' is no rank. Give numbers or ranges, such as 0-3, 8", part);
    ranks.insert(members.begin(), members.end());
  }
  return {ranks.begin(), ranks.end()};
}

Json output(Store& store, const RunView& run, const Parameters& parameters) {
  model::OutputRequest request{
      ranks_in(parameters.text("ranks").value_or("")), parameters.number<int>("attempt"),
      parameters.text("search").value_or(""), parameters.number<int64_t>("step")};
  request.limit = parameters.number<size_t>("limit").value_or(request.limit);
  request.folds = parameters.flag("fold", true);
  return encode(model::output_window(store, run, request));
}

Table summaries(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return sql::run_in_sandbox(store, {"SELECT key, last, min, max, count, is_nan, best, unit, "
                                     "description FROM summaries WHERE project = ? AND run = ?",
                                     {run.project, run.name}});
}

Table curves(Store& store, const RunView& run, const Parameters& parameters) {
  return key_curves(store, run, parameters.flag("hardware"));
}

Table across_ranks(Store& store, const RunView& run, const Parameters& parameters) {
  constexpr size_t kMostRows = 4000;
  const std::string key = known_key(store, run, parameters);
  const auto rows = parameters.number<size_t>("rows");
  return rows ? model::outline_ranks(store, run, key, std::clamp<size_t>(*rows, 4, kMostRows))
              : model::combine_ranks(store, run, key);
}

template <Table (*kAnswer)(Store&, const RunView&, const std::string&)>
Table about_key(Store& store, const RunView& run, const Parameters& parameters) {
  return kAnswer(store, run, known_key(store, run, parameters));
}

}  // namespace

const Questions<Json>& reports() {
  static const Questions<Json> kReports{
      {"run", overview},       {"diagnosis", diagnose}, {"pulse", pulse},
      {"keys", keys},          {"chart", chart},        {"heat-map", heat_map},
      {"cell", heat_map_cell}, {"ranks", ranks},        {"events", events},
      {"waits", waits},        {"errors", errors},      {"source", source_lines},
      {"tables", table_names}, {"table", logged_table}, {"output", output}};
  return kReports;
}

const Questions<Table>& tables() {
  static const Questions<Table> kTables{{"summaries", summaries},
                                        {"across-ranks", across_ranks},
                                        {"points", about_key<model::list_points>},
                                        {"key-curves", curves},
                                        {"rank-curves", about_key<rank_curves>}};
  return kTables;
}

}  // namespace stepwatch::api
