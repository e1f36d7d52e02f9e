#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/findings_text.h"
#include "cli/terminal.h"
#include "query/reader.h"

namespace stepwatch::cli {
namespace {

constexpr size_t kFieldsShown = 60;

std::string format_field(const std::string& key, const Json& value) {
  const bool is_time = key.ends_with("_time") && value.is_number() && value > 1e9 && value < 1e10;
  return is_time ? format_time(value) : format_value(value);
}

void print_section(std::string_view title, const query::Table& table, bool with_header) {
  if (table.rows.empty()) return;
  print_line();
  print_heading(title);
  print_table(table, "  ", with_header);
}

void print_fields(std::string_view title, const Json& object) {
  query::Table table{{"key", "value"}, {}};
  for (const auto& [key, value] : leaves_of(object))
    table.rows.push_back({key, format_field(key, *value)});
  if (const size_t count = table.rows.size(); count > kFieldsShown) {
    table.rows.resize(kFieldsShown);
    table.rows.push_back({"…", fmt::format("{} more, with --json", count - kFieldsShown)});
  }
  print_section(title, table, false);
}

query::Cell integer_or_null(const Json& value) {
  return query::integer_cell(value.get<std::optional<int64_t>>());
}

std::string duration_of(const Json& span) {
  const double end =
      span["ended_at"].is_null() ? to_seconds(unix_ns()) : span["ended_at"].get<double>();
  return format_duration(std::max(end - span["started_at"].get<double>(), 0.0));
}

std::string describe_progress(const Json& run) {
  const Json& metadata = run["metadata"];
  std::vector<std::string> parts;
  if (!run["step"].is_null()) parts.push_back("step " + to_text(run["step"]));
  for (const char* key : {"training_progress", "training_sub_progress"}) {
    if (metadata.contains(key)) parts.push_back(format_value(metadata[key]));
  }
  if (!run["fraction_done"].is_null()) {
    parts.push_back(
        fmt::format("{:.0f}% done", std::floor(100 * run["fraction_done"].get<double>())));
  }
  if (const Json left = metadata.value("time_remaining_seconds", Json()); left.is_number()) {
    parts.push_back("about " + format_duration(left) + " remaining");
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print_head(const Json& run) {
  print_heading(fmt::format("{}/{}: {}", format_value(run["project"]),
                            format_value(run["name"], 1024), format_value(run["status"])));
  query::Table table{{"key", "value"},
                     {{"started", format_time(run["started_at"])},
                      {"duration", duration_of(run)},
                      {"ranks", to_text(run["world_size"])}}};
  if (const std::string progress = describe_progress(run); !progress.empty())
    table.rows.push_back({"progress", progress});
  if (const Json& percent = run["goodput"]["percent"]; !percent.is_null()) {
    table.rows.push_back({"goodput", fmt::format("{:.1f}%", percent.get<double>())});
  }
  if (!run["tags"].empty()) {
    table.rows.push_back(
        {"tags", fmt::format("{}", fmt::join(run["tags"].get<std::vector<std::string>>(), ", "))});
  }
  if (run["dropped"] != 0) table.rows.push_back({"dropped", counted(run["dropped"], "value")});
  print_table(table, "  ", false);
}

void print_attempts(const Json& attempts) {
  query::Table table{{"attempt", "status", "started", "duration", "ranks", "steps", "first cause"},
                     {}};
  for (const Json& attempt : attempts) {
    const std::string steps =
        attempt["first_step"].is_null()
            ? ""
            : to_text(attempt["first_step"]) + " to " + to_text(attempt["last_step"]);
    std::string cause =
        attempt["cause_rank"].is_null() ? "" : "rank " + to_text(attempt["cause_rank"]);
    if (!attempt["exception"].is_null()) cause += ": " + format_value(attempt["exception"]);
    table.rows.push_back({integer_or_null(attempt["attempt"]), format_value(attempt["status"]),
                          format_time(attempt["started_at"]), duration_of(attempt),
                          integer_or_null(attempt["world_size"]), steps, cause});
  }
  print_section("Lifecycle", table, true);
}

std::string describe_event(const Json& event) {
  const Json& data = event["data"];
  if (event["name"] == "table" && data.contains("rows")) {
    return format_value(data.value("name", Json())) + ", " + counted(data["rows"].size(), "row");
  }
  if (event["name"] == "exception" && data.contains("class")) {
    return format_value(data["class"]) + ": " + format_value(data.value("message", Json("")));
  }
  return data.empty() ? "" : format_value(data, 60);
}

void print_events(const Json& events) {
  query::Table table{{"time", "rank", "step", "name", "data"}, {}};
  for (const Json& event : events) {
    table.rows.push_back({format_time(event["time"]), integer_or_null(event["rank"]),
                          integer_or_null(event["step"]), format_value(event["name"]),
                          describe_event(event)});
  }
  print_section("Latest events", table, true);
}

}  // namespace

int show_run(query::Reader& runs, const Arguments& arguments) {
  const Json run = runs.report("run", {{"run", arguments.run}});
  if (arguments.json) {
    print_json(run);
    return 0;
  }
  print_head(run);
  print_line();
  print_heading("Findings");
  for (const Json& finding : run["findings"]) print_finding(finding, false);
  print_line(run["findings"].empty() ? "  None."
                                     : "  `stepwatch diagnose` has the evidence and the cost.");
  print_attempts(run["lifecycle"]);
  print_fields("Summary", run["summary"]);
  print_fields("Config", run["config"]);
  print_fields("Facts", run["facts"]);
  print_fields("Metadata", run["metadata"]);
  print_events(run["events"]);
  return 0;
}

}  // namespace stepwatch::cli
