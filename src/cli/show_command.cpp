#include "api/answer_json.h"
#include "api/reader.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/findings_text.h"
#include "cli/terminal.h"
#include "schema/events.h"
#include "schema/findings.h"

namespace stepwatch::cli {
namespace {

constexpr size_t kFieldsShown = 60;

std::string format_field(const std::string& key, const Json& value) {
  const bool is_time = key.ends_with("_time") && value.is_number() && value > 1e9 && value < 1e10;
  return is_time ? format_time(value) : format_value(value);
}

void print_section(std::string_view title, const Table& table, bool with_header) {
  if (table.rows.empty()) return;
  print_line();
  print_heading(title);
  print_table(table, "  ", with_header);
}

void print_fields(std::string_view title, const Json& object) {
  Table table{{"key", "value"}, {}};
  for (const auto& [key, value] : leaves_of(object))
    table.rows.push_back({key, format_field(key, *value)});
  if (const size_t count = table.rows.size(); count > kFieldsShown) {
    table.rows.resize(kFieldsShown);
    table.rows.push_back({"…", fmt::format("{} more, with --json", count - kFieldsShown)});
  }
  print_section(title, table, false);
}

std::string format_span(double started_at, std::optional<double> ended_at) {
  return format_duration(std::max(ended_at.value_or(to_seconds(unix_ns())) - started_at, 0.0));
}

std::string describe_progress(const api::Overview& run) {
  std::vector<std::string> parts;
  if (run.step) parts.push_back(fmt::format("step {}", *run.step));
  for (const std::string_view key : {schema::metadata::kProgress, schema::metadata::kSubProgress}) {
    if (run.metadata.contains(key)) parts.push_back(format_value(run.metadata[key]));
  }
  if (run.fraction_done)
    parts.push_back(fmt::format("{:.0f}% done", std::floor(100 * *run.fraction_done)));
  if (const auto left = run.metadata.find(schema::metadata::kSecondsRemaining);
      left != run.metadata.end() && left->is_number()) {
    parts.push_back("about " + format_duration(*left) + " remaining");
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print_head(const api::Overview& run) {
  print_heading(fmt::format("{}/{}: {}", format_value(run.project), run.name, name_of(run.status)));
  Table table{{"key", "value"},
              {{"started", format_time(run.started_at)},
               {"duration", format_span(run.started_at, run.ended_at)},
               {"ranks", fmt::to_string(run.world_size)}}};
  if (const std::string progress = describe_progress(run); !progress.empty())
    table.rows.push_back({"progress", progress});
  if (run.goodput.percent)
    table.rows.push_back({"goodput", fmt::format("{:.1f}%", *run.goodput.percent)});
  if (!run.tags.empty())
    table.rows.push_back({"tags", fmt::format("{}", fmt::join(run.tags, ", "))});
  if (run.group) table.rows.push_back({"group", *run.group});
  if (run.note) table.rows.push_back({"note", *run.note});
  if (run.dropped != 0) table.rows.push_back({"dropped", counted(run.dropped, "value")});
  print_table(table, "  ", false);
}

void print_attempts(const std::vector<api::AttemptOverview>& attempts) {
  Table table{{"attempt", "status", "started", "duration", "ranks", "steps", "first cause"}, {}};
  for (const api::AttemptOverview& attempt : attempts) {
    const std::string steps = attempt.first_step && attempt.last_step
                                  ? fmt::format("{} to {}", *attempt.first_step, *attempt.last_step)
                                  : "";
    std::string cause = attempt.cause_rank ? fmt::format("rank {}", *attempt.cause_rank) : "";
    if (attempt.exception) cause += ": " + format_value(*attempt.exception);
    table.rows.push_back({integer_cell(attempt.attempt), std::string(name_of(attempt.status)),
                          format_time(attempt.started_at),
                          format_span(attempt.started_at, attempt.ended_at),
                          integer_cell(attempt.world_size), steps, cause});
  }
  print_section("Lifecycle", table, true);
}

void print_gpu_extremes(const std::vector<model::Extremes>& all) {
  Table table{{"key", "min", "on rank", "max", "on rank"}, {}};
  for (const auto& [key, min, min_rank, max, max_rank] : all)
    table.rows.push_back({key, min, int64_t{min_rank}, max, int64_t{max_rank}});
  print_section("GPUs in the last minute", table, true);
}

std::string describe_event(const model::Event& event) {
  const Json& data = event.data;
  if (event.name == schema::event::kTable && data.contains("rows")) {
    return format_value(data.value("name", Json())) + ", " + counted(data["rows"].size(), "row");
  }
  if (event.name == schema::event::kException && !event.by_user && data.contains("class")) {
    return format_value(data["class"]) + ": " + format_value(data.value("message", Json("")));
  }
  return data.empty() ? "" : format_value(data, 60);
}

void print_events(const std::vector<model::Event>& events) {
  Table table{{"time", "rank", "step", "name", "data"}, {}};
  for (const model::Event& event : events) {
    table.rows.push_back({format_time(event.time), integer_cell(event.rank),
                          integer_cell(event.step), format_value(event.name),
                          describe_event(event)});
  }
  print_section("Latest events", table, true);
}

Json as_fields(const std::map<std::string, double>& summary) {
  Json fields = Json::object();
  for (const auto& [key, value] : summary) fields[key] = json_number(value);
  return fields;
}

}  // namespace

int show_run(api::Reader& runs, const Arguments& arguments) {
  const api::Overview run = runs.overview({arguments.run});
  if (arguments.json) {
    print_json(api::encode(run));
    return 0;
  }
  print_head(run);
  print_line();
  print_heading("Findings");
  for (const diagnosis::Finding& finding : run.findings) print_finding(finding, false);
  print_line(run.verdict == schema::verdict::kInconclusive
                 ? "  None, but that is inconclusive. `stepwatch diagnose` says why."
             : run.findings.empty() ? "  None."
                                    : "  `stepwatch diagnose` has the evidence and the cost.");
  print_attempts(run.lifecycle);
  if (run.summary) print_fields("Summary", as_fields(*run.summary));
  print_gpu_extremes(run.gpu_extremes);
  print_fields("Config", run.config);
  print_fields("Facts", run.facts);
  print_fields("Metadata", run.metadata);
  print_events(run.events);
  return 0;
}

}  // namespace stepwatch::cli
