#include <algorithm>

#include "base/table_json.h"
#include "diagnosis/report.h"
#include "model/config_values.h"
#include "model/facts.h"
#include "model/fields.h"
#include "model/rollup.h"
#include "schema/facts.h"
#include "sql/view.h"

namespace stepwatch::sql {
namespace {

using journal::DocumentKind;
using RowList = std::vector<Row>;

class ListedRows final : public Rows {
 public:
  ListedRows(std::shared_ptr<const RowList> rows, bool keyed)
      : rows_(std::move(rows)), keyed_(keyed) {}

  bool next() override { return ++seen_ <= rows_->size(); }
  Cell cell(size_t column) override { return (*rows_)[seen_ - 1][column]; }

  // A row's position depends on which keys were asked for, so a keyed row is known by its key.
  std::string identity() override {
    return keyed_ ? std::get<std::string>(cell(0)) : std::to_string(seen_);
  }

 private:
  std::shared_ptr<const RowList> rows_;
  bool keyed_;
  size_t seen_ = 0;
};

// For views whose rows are few enough to list for one run at a time. Only a `keyed` one heeds
// the request, and only its key.
auto listed(RowList (*list)(Catalog&, const model::RunView&, const Request&), bool keyed = false) {
  return [list, keyed](Catalog& catalog) -> Scanner {
    constexpr size_t kMaxKeptRows = 100'000;
    using Scan = std::pair<int64_t, std::optional<std::string>>;
    return [list, keyed, &catalog, kept = std::map<Scan, std::shared_ptr<const RowList>>(),
            kept_rows = size_t{0}](const store::RunEntry& run, const Request& request) mutable {
      if (kept_rows > kMaxKeptRows) {
        kept.clear();
        kept_rows = 0;
      }
      auto& rows = kept[{run.id, keyed ? request.key : std::nullopt}];
      if (!rows) {
        rows = std::make_shared<const RowList>(list(catalog, catalog.run(run), request));
        kept_rows += rows->size() + 1;
      }
      return std::make_unique<ListedRows>(rows, keyed);
    };
  };
}

Cell text_or_null(const Json& object, const char* key) {
  const auto field = object.find(key);
  return field != object.end() && field->is_string() ? field->get<std::string>() : Cell();
}

RowList list_summaries(Catalog& catalog, const model::RunView& run, const Request& request) {
  const Json definitions = model::merged_fields(catalog.store(), run, DocumentKind::kDefinition);
  RowList rows;
  for (const std::string& key : catalog.keys(run, request)) {
    const model::Summary summary = model::summarize(catalog.store(), run, key);
    if (summary.count == 0) continue;
    const Json definition = definitions.value(key, Json::object());
    const Cell goal = text_or_null(definition, "best");
    const double best = goal == Cell("min") ? summary.min : goal == Cell("max") ? summary.max : NAN;
    rows.push_back({key, real_cell(summary.last), real_cell(summary.min), real_cell(summary.max),
                    integer_cell(summary.count), integer_cell(std::isnan(summary.last)),
                    real_cell(best), text_or_null(definition, "unit"),
                    text_or_null(definition, "description")});
  }
  return rows;
}

Row config_row(const std::string& key, const Json& value) {
  const Json spelt = model::config_number(value);
  Cell number;
  if (value.is_boolean()) {
    number = integer_cell(value.get<bool>());
  } else if (spelt.is_number_float() ||
             (spelt.is_number_unsigned() && spelt.get<uint64_t>() > INT64_MAX)) {
    number = spelt.get<double>();
  } else if (spelt.is_number()) {
    number = spelt.get<int64_t>();
  }
  const Cell text = value.is_null()     ? Cell()
                    : value.is_string() ? value.get<std::string>()
                                        : to_text(value);
  return {key, number, text};
}

RowList list_config(Catalog& catalog, const model::RunView& run, const Request& /*request*/) {
  RowList rows;
  const Json config = model::merged_fields(catalog.store(), run, DocumentKind::kConfig);
  for (const auto& [key, value] : leaves_of(config)) rows.push_back(config_row(key, *value));
  return rows;
}

RowList list_events(Catalog& catalog, const model::RunView& run, const Request& /*request*/) {
  RowList rows;
  for (const model::Process& process : run.processes) {
    for (store::Event& event : catalog.store().events(process.id)) {
      const int rank = event.about == journal::kAboutWriter ? process.rank : event.about;
      rows.push_back({rank >= 0 ? integer_cell(rank) : Cell(), model::step_cell(event.step),
                      time_cell(event.unix_ns), std::move(event.name), std::move(event.data),
                      process.header.machine.host, integer_cell(process.attempt)});
    }
  }
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return std::get<double>(row[2]); });
  return rows;
}

std::string shares_as_json(const diagnosis::Finding& finding) {
  Json shares = Json::array();
  for (const auto& [rank, host, lost_seconds] : finding.shares)
    shares.push_back({{"rank", rank}, {"host", host}, {"lost_seconds", lost_seconds}});
  return to_text(shares);
}

RowList list_ranks(Catalog& /*catalog*/, const model::RunView& run, const Request& /*request*/) {
  RowList rows;
  for (const model::Attempt& attempt : run.attempts) {
    for (const size_t index : attempt.ranks) {
      const model::Process& process = run.processes[index];
      const auto& layout = process.state.layout;
      rows.push_back({integer_cell(attempt.number), integer_cell(process.rank), process.place.host,
                      to_text(process.coordinates), to_text(process.place.groups),
                      layout && !layout->gpu_uuid.empty() ? layout->gpu_uuid : Cell(),
                      std::string(name_of(process.status))});
    }
  }
  return rows;
}

RowList list_findings(Catalog& catalog, const model::RunView& run, const Request& /*request*/) {
  RowList rows;
  for (const diagnosis::Finding& finding : diagnosis::diagnose(catalog.store(), run).findings) {
    rows.push_back({finding.kind, to_text(finding.ranks), finding.slowdown, finding.lost_seconds,
                    finding.summary, finding.phase ? *finding.phase : Cell(),
                    integer_cell(finding.since_step), to_text(finding.hosts),
                    finding.cause ? *finding.cause : Cell(), shares_as_json(finding),
                    integer_cell(finding.blames_host)});
  }
  return rows;
}

RowList list_facts(Catalog& catalog, const model::RunView& run, const Request& /*request*/) {
  const Json facts = model::facts_of(catalog.store(), run);
  Row row;
  for (const std::string_view column : schema::kFactColumns) {
    row.push_back(cell_of(facts.value(std::string(column.substr(0, column.find(' '))), Json())));
  }
  return {row};
}

RowList list_goodput(Catalog& catalog, const model::RunView& run, const Request& /*request*/) {
  const diagnosis::Goodput goodput = diagnosis::diagnose(catalog.store(), run).goodput;
  if (!goodput.percent) return {};
  const diagnosis::Goodput::Seconds& seconds = goodput.seconds;
  return {{*goodput.percent, seconds.total(), seconds.productive, seconds.startup,
           seconds.checkpoint, seconds.wasted_progress, seconds.recovery, seconds.other,
           real_cell(goodput.lost_gpu_hours.value_or(NAN))}};
}

View facts_view() {
  View view{{"run_facts", {"project TEXT", "run TEXT"}}, listed(list_facts)};
  std::ranges::copy(schema::kFactColumns, std::back_inserter(view.columns));
  return view;
}

View metrics_view(std::string_view name) {
  return {{name,
           {"project TEXT", "run TEXT", "key TEXT", "rank INTEGER", "host TEXT", "step INTEGER",
            "time REAL", "value REAL", "is_nan INTEGER", "attempt INTEGER"},
           /*is_of_points=*/true},
          [=](Catalog& catalog) { return scan_metrics(catalog, name == kAllMetricsView); }};
}

}  // namespace

const std::vector<View>& all_views() {
  static const std::vector<View> kViews{
      {{"runs",
        {"project TEXT", "name TEXT", "status TEXT", "started_at REAL", "ended_at REAL",
         "world_size INTEGER", "attempts INTEGER", "dropped INTEGER", "step INTEGER", "tags TEXT",
         "config TEXT", "metadata TEXT", "summary TEXT", "group_name TEXT", "note TEXT"}},
       scan_runs},
      metrics_view("metrics"),
      metrics_view(kAllMetricsView),
      {{"summaries",
        {"project TEXT", "run TEXT", "key TEXT", "last REAL", "min REAL", "max REAL",
         "count INTEGER", "is_nan INTEGER", "best REAL", "unit TEXT", "description TEXT"}},
       listed(list_summaries, /*keyed=*/true)},
      {{"config", {"project TEXT", "run TEXT", "key TEXT", "number NUMERIC", "text TEXT"}},
       listed(list_config)},
      {{"events",
        {"project TEXT", "run TEXT", "rank INTEGER", "step INTEGER", "time REAL", "name TEXT",
         "data TEXT", "host TEXT", "attempt INTEGER"}},
       listed(list_events)},
      {{"findings",
        {"project TEXT", "run TEXT", "kind TEXT", "ranks TEXT", "slowdown REAL",
         "lost_seconds REAL", "summary TEXT", "phase TEXT", "since_step INTEGER", "hosts TEXT",
         "cause TEXT", "shares TEXT", "blames_host INTEGER"}},
       listed(list_findings)},
      {{"goodput",
        {"project TEXT", "run TEXT", "percent REAL", "total_seconds REAL",
         "productive_seconds REAL", "startup_seconds REAL", "checkpoint_seconds REAL",
         "wasted_progress_seconds REAL", "recovery_seconds REAL", "other_seconds REAL",
         "lost_gpu_hours REAL"}},
       listed(list_goodput)},
      facts_view(),
      {{"ranks",
        {"project TEXT", "run TEXT", "attempt INTEGER", "rank INTEGER", "host TEXT",
         "coordinates TEXT", "members TEXT", "gpu_uuid TEXT", "status TEXT"}},
       listed(list_ranks)},
      {{"logs",
        {"project TEXT", "run TEXT", "rank INTEGER", "attempt INTEGER", "step INTEGER", "time REAL",
         "stream TEXT", "text TEXT"}},
       scan_logs}};
  return kViews;
}

const std::vector<store::ViewDefinition>& view_definitions() {
  static const std::vector<store::ViewDefinition> kDefinitions(all_views().begin(),
                                                               all_views().end());
  return kDefinitions;
}

}  // namespace stepwatch::sql
