#include "query/questions.h"

#include <algorithm>

#include "base/clock.h"
#include "query/chart.h"
#include "query/curves.h"
#include "query/events.h"
#include "query/fields.h"
#include "query/heat_map.h"
#include "query/rank_details.h"
#include "query/reader.h"
#include "query/report.h"
#include "query/sql.h"
#include "query/suggestions.h"

namespace stepwatch::query {
namespace {

using store::Store;

Json diagnosis(Store& store, const RunView& run, const Parameters& parameters) {
  const auto price = parameters.text("gpu_hour_price");
  const auto number = price ? parse_number<double>(*price) : std::nullopt;
  if (price && !(number >= 0 && std::isfinite(*number))) fail("a price is a number, 0 or more");
  return diagnosis_of(store, run, number);
}

Json overview(Store& store, const RunView& run, const Parameters& parameters) {
  Json answer = overview_of(store, run);
  if (parameters.flag("summary", true)) answer["summary"] = summary_of(store, run);
  return answer;
}

// Cheap enough to poll. `version` changes whenever another answer may have.
Json pulse(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  uint64_t records = 0;
  int64_t heard_unix_ns = 0;
  std::optional<int64_t> completed;
  for (const Member& member : run.members) {
    records += member.state.records;
    heard_unix_ns = std::max(heard_unix_ns, member.state.grew_at_reader_unix_ns);
    if (member.role == Member::Role::kRank && member.rank == 0 &&
        member.state.last_completed_step != journal::kAbsent) {
      completed = member.state.last_completed_step;
    }
  }
  const std::string_view status = name_of(run.latest().status);
  return {{"version", fmt::format("{}-{}-{}", run.id, records, status)},
          {"status", status},
          {"step", latest_step(store, run)},
          {"silent_seconds",
           run.end_unix_ns() ? Json() : Json(to_seconds(run.read_at_unix_ns - heard_unix_ns))},
          {"source", run.members.front().header.source},
          {"last_completed_step", completed}};
}

Json keys(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return {{"keys", store.keys(run.id)},
          {"definitions", merged_fields(store, run, journal::DocumentKind::kDefinition)}};
}

Table summaries(Store& store, const RunView& run, const Parameters& /*parameters*/) {
  return run_sql(store,
                 "SELECT key, last, min, max, count, is_nan, best, unit, description"
                 " FROM summaries WHERE project = ? AND run = ?",
                 {run.project, run.name});
}

template <Table (*kAnswer)(Store&, const RunView&, const std::string&)>
Table about_key(Store& store, const RunView& run, const Parameters& parameters) {
  return kAnswer(store, run, known_key(store, run, parameters));
}

}  // namespace

const Questions<Json>& reports() {
  static const Questions<Json> kReports{
      {"run", overview},       {"diagnosis", diagnosis}, {"pulse", pulse},
      {"keys", keys},          {"chart", chart_of},      {"heat-map", heat_map_of},
      {"cell", heat_map_cell}, {"ranks", ranks_now},     {"events", events_of}};
  return kReports;
}

const Questions<Table>& tables() {
  static const Questions<Table> kTables{{"summaries", summaries},
                                        {"across-ranks", about_key<combine_ranks>},
                                        {"points", about_key<list_points>},
                                        {"key-curves", key_curves},
                                        {"rank-curves", about_key<rank_curves>}};
  return kTables;
}

std::string known_key(Store& store, const RunView& run, const Parameters& parameters) {
  std::string key = parameters.required("key");
  if (!store.has_key(run.id, key)) {
    throw NotFound(
        fmt::format("run '{}' has no key '{}'{}", run.name, key, suggest(key, store.keys(run.id))));
  }
  return key;
}

}  // namespace stepwatch::query
