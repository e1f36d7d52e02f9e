#include <algorithm>

#include "query/facts.h"
#include "query/fields.h"
#include "query/report.h"
#include "query/series.h"
#include "query/view.h"
#include "query/wire.h"

namespace stepwatch::query {
namespace {

using journal::DocumentKind;
using RowList = std::vector<Row>;

class ListedRows final : public Rows {
 public:
  ListedRows(std::shared_ptr<const RowList> rows, bool keyed)
      : rows_(std::move(rows)), keyed_(keyed) {}

  bool next() override { return ++seen_ <= rows_->size(); }
  Cell cell(size_t column) override { return (*rows_)[seen_ - 1][column]; }

  // A key's one row is listed alone when it is asked for, so its place would not do.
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
auto listed(RowList (*list)(Catalog&, const RunView&, const Request&), bool keyed = false) {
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

RowList list_summaries(Catalog& catalog, const RunView& run, const Request& request) {
  const Json definitions = merged_fields(catalog.store(), run, DocumentKind::kDefinition);
  RowList rows;
  for (const std::string& key : catalog.keys(run, request)) {
    const Summary summary = SeriesReader(catalog.store(), run, key).summarize();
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
  Cell number;
  if (value.is_boolean()) {
    number = integer_cell(value.get<bool>());
  } else if (value.is_number_float() ||
             (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX)) {
    number = value.get<double>();
  } else if (value.is_number()) {
    number = value.get<int64_t>();
  }
  const Cell text = value.is_null()     ? Cell()
                    : value.is_string() ? value.get<std::string>()
                                        : to_text(value);
  return {key, number, text};
}

RowList list_config(Catalog& catalog, const RunView& run, const Request& /*request*/) {
  RowList rows;
  const Json config = merged_fields(catalog.store(), run, DocumentKind::kConfig);
  for (const auto& [key, value] : leaves_of(config)) rows.push_back(config_row(key, *value));
  return rows;
}

RowList list_events(Catalog& catalog, const RunView& run, const Request& /*request*/) {
  RowList rows;
  for (const Member& member : run.members) {
    for (store::Event& event : catalog.store().events(member.id)) {
      const int rank = event.about == journal::kAboutWriter ? member.rank : event.about;
      rows.push_back({rank >= 0 ? integer_cell(rank) : Cell(), step_cell(event.step),
                      time_cell(event.unix_ns), std::move(event.name), std::move(event.data),
                      member.header.machine.host, integer_cell(member.attempt)});
    }
  }
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return std::get<double>(row[2]); });
  return rows;
}

RowList list_findings(Catalog& catalog, const RunView& run, const Request& /*request*/) {
  RowList rows;
  const Json diagnosis = diagnosis_of(catalog.store(), run);
  for (const Json& finding : diagnosis["findings"]) {
    rows.push_back({finding["kind"].get<std::string>(), to_text(finding["ranks"]),
                    finding["slowdown"].get<double>(), finding["lost_seconds"].get<double>(),
                    finding["summary"].get<std::string>(), text_or_null(finding, "phase"),
                    integer_cell(finding["since_step"].get<std::optional<int64_t>>()),
                    to_text(finding["hosts"])});
  }
  return rows;
}

RowList list_facts(Catalog& catalog, const RunView& run, const Request& /*request*/) {
  const Json facts = facts_of(catalog.store(), run);
  Row row;
  for (const std::string_view column : fact_columns()) {
    row.push_back(cell_of(facts.value(std::string(column.substr(0, column.find(' '))), Json())));
  }
  return {row};
}

RowList list_goodput(Catalog& catalog, const RunView& run, const Request& /*request*/) {
  const Json goodput = diagnosis_of(catalog.store(), run)["goodput"];
  if (goodput["percent"].is_null()) return {};
  double total = 0;
  for (const Json& seconds : goodput["seconds"]) total += seconds.get<double>();
  Row row{cell_of(goodput["percent"]), total};
  for (const char* kind :
       {"productive", "startup", "checkpoint", "wasted_progress", "recovery", "other"}) {
    row.push_back(cell_of(goodput["seconds"][kind]));
  }
  row.push_back(cell_of(goodput["lost_gpu_hours"]));
  return {row};
}

View facts_view() {
  View view{"run_facts", {"project TEXT", "run TEXT"}, listed(list_facts)};
  std::ranges::copy(fact_columns(), std::back_inserter(view.columns));
  return view;
}

View metrics_view(const char* name, bool with_superseded) {
  return {name,
          {"project TEXT", "run TEXT", "key TEXT", "rank INTEGER", "host TEXT", "step INTEGER",
           "time REAL", "value REAL", "is_nan INTEGER", "attempt INTEGER"},
          [=](Catalog& catalog) { return scan_metrics(catalog, with_superseded); }};
}

}  // namespace

const std::vector<View>& all_views() {
  static const std::vector<View> kViews{
      {"runs",
       {"project TEXT", "name TEXT", "status TEXT", "started_at REAL", "ended_at REAL",
        "world_size INTEGER", "attempts INTEGER", "dropped INTEGER", "step INTEGER", "tags TEXT",
        "config TEXT", "metadata TEXT", "summary TEXT"},
       scan_runs},
      metrics_view("metrics", false),
      metrics_view("all_metrics", true),
      {"summaries",
       {"project TEXT", "run TEXT", "key TEXT", "last REAL", "min REAL", "max REAL",
        "count INTEGER", "is_nan INTEGER", "best REAL", "unit TEXT", "description TEXT"},
       listed(list_summaries, /*keyed=*/true)},
      {"config",
       {"project TEXT", "run TEXT", "key TEXT", "number NUMERIC", "text TEXT"},
       listed(list_config)},
      {"events",
       {"project TEXT", "run TEXT", "rank INTEGER", "step INTEGER", "time REAL", "name TEXT",
        "data TEXT", "host TEXT", "attempt INTEGER"},
       listed(list_events)},
      {"findings",
       {"project TEXT", "run TEXT", "kind TEXT", "ranks TEXT", "slowdown REAL", "lost_seconds REAL",
        "summary TEXT", "phase TEXT", "since_step INTEGER", "hosts TEXT"},
       listed(list_findings)},
      {"goodput",
       {"project TEXT", "run TEXT", "percent REAL", "total_seconds REAL", "productive_seconds REAL",
        "startup_seconds REAL", "checkpoint_seconds REAL", "wasted_progress_seconds REAL",
        "recovery_seconds REAL", "other_seconds REAL", "lost_gpu_hours REAL"},
       listed(list_goodput)},
      facts_view()};
  return kViews;
}

}  // namespace stepwatch::query
