#include <algorithm>
#include <set>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/findings_text.h"
#include "cli/screen.h"
#include "cli/terminal.h"
#include "query/reader.h"
#include "query/wire.h"

namespace stepwatch::cli {
namespace {

query::Parameters choose_run(query::Reader& runs, const std::string& given) {
  if (!given.empty()) return {{"run", given}};
  const query::Table newest = runs.sql(
      "SELECT project, name FROM runs ORDER BY status = 'running' DESC, started_at DESC LIMIT 1");
  if (newest.rows.empty()) fail("there are no runs in {}", runs.place());
  return {{"project", std::get<std::string>(newest.rows[0][0])},
          {"run", std::get<std::string>(newest.rows[0][1])}};
}

double excess_of(const Json& rank) {
  const double peers = number_in(rank["peers_seconds"]).value_or(0);
  return peers > 0 ? number_in(rank["own_seconds"]).value_or(NAN) / peers - 1 : NAN;
}

query::Row row_of(const Json& rank) {
  const auto duration = [&](const char* field) {
    return rank[field].is_null() ? "" : format_duration(rank[field]);
  };
  const auto reading = [&](const char* key, double unit, const char* suffix) {
    const auto value = number_in(rank["hardware"].value(key, Json()));
    return value ? fmt::format("{:.{}f}{}", *value / unit, unit > 1 ? 1 : 0, suffix) : "";
  };
  constexpr double kGibibyte = 1 << 30;
  constexpr double kNoticeablyStill = 5;
  const bool is_running = rank["status"] == "running";
  std::string state = is_running && rank["phase"] != "" ? rank["phase"] : rank["status"];
  if (is_running && rank["quiet_seconds"] > kNoticeablyStill)
    state += " for " + duration("quiet_seconds");
  const double excess = excess_of(rank);
  return {query::cell_of(rank["rank"]),
          query::cell_of(rank["host"]),
          query::cell_of(rank["step"]),
          duration("step_seconds"),
          duration("own_seconds"),
          std::isnan(excess) ? "" : fmt::format("{:+.0f}%", 100 * excess),
          reading("gpu_percentage", 1, "%"),
          reading("gpu_memory_used_bytes", kGibibyte, " GiB"),
          reading("gpu_temperature_C", 1, " °C"),
          reading("process_cpu_percentage", 1, "%"),
          reading("process_memory_bytes", kGibibyte, " GiB"),
          state};
}

void drop_empty_columns(query::Table& table) {
  for (auto column = std::ssize(table.columns) - 1; column >= 0; --column) {
    if (std::ranges::any_of(table.rows, [&](auto& row) { return row[column] != query::Cell(""); }))
      continue;
    table.columns.erase(table.columns.begin() + column);
    for (query::Row& row : table.rows) row.erase(row.begin() + column);
  }
}

// Where not all fit, those that are blamed come first, and then the slowest.
void keep_most_notable(std::vector<Json>& ranks, const Json& findings, size_t most) {
  if (ranks.size() <= most) return;
  std::set<int> blamed;
  for (const Json& finding : findings) blamed.merge(finding["ranks"].get<std::set<int>>());
  std::ranges::stable_sort(ranks, std::greater{}, [&](const Json& rank) {
    return std::pair(blamed.contains(rank["rank"]), std::fmax(excess_of(rank), -1));
  });
  ranks.resize(most);
}

void print_view(const Json& diagnosis, std::vector<Json> ranks, size_t most_rows) {
  constexpr size_t kFindingsShown = 2;
  const Json& goodput = diagnosis["goodput"]["percent"];
  print_heading(fmt::format(
      "{}/{}: {}, {}{}", format_value(diagnosis["project"]), format_value(diagnosis["run"]),
      format_value(diagnosis["status"]), counted(ranks.size(), "rank"),
      goodput.is_null() ? "" : fmt::format(", goodput {:.0f}%", goodput.get<double>())));
  print_line(verdict_of(diagnosis));
  const Json& findings = diagnosis["findings"];
  for (size_t i = 0; i < std::min(findings.size(), kFindingsShown); ++i)
    print_wrapped(format_value(findings[i]["kind"]) + ": ",
                  findings[i]["summary"].get<std::string>());
  print_line();
  const size_t count = ranks.size();
  keep_most_notable(ranks, findings, most_rows);
  query::Table table{{"rank", "host", "step", "step time", "own work", "to peers", "GPU",
                      "GPU memory", "heat", "CPU", "memory", "now"},
                     {}};
  std::ranges::transform(ranks, std::back_inserter(table.rows), row_of);
  drop_empty_columns(table);
  print_table(table);
  if (count > ranks.size())
    print_line(fmt::format("The slowest {} of {} ranks; --once lists all.", ranks.size(), count));
}

}  // namespace

int show_top(query::Reader& runs, const Arguments& arguments) {
  constexpr size_t kOtherLines = 12;
  const query::Parameters run = choose_run(runs, arguments.run);
  Json diagnosis = runs.report("diagnosis", run);
  Json ranks = runs.report("ranks", run)["ranks"];
  if (arguments.json) {
    print_json(Json{{"diagnosis", diagnosis}, {"ranks", ranks}});
    return 0;
  }
  if (arguments.once || !Screen::is_available()) {
    print_view(diagnosis, ranks, SIZE_MAX);
    return 0;
  }
  Screen screen;
  std::string footer = "q quits";
  for (double seconds_taken = 0;;) {
    screen.draw([&] {
      print_view(diagnosis, ranks, std::max(Screen::height(), kOtherLines + 1) - kOtherLines);
      print_line();
      print_line(footer);
    });
    if (!screen.wait(std::max(1.0, 2 * seconds_taken))) return 0;
    const int64_t start_ns = monotonic_ns();
    try {
      diagnosis = runs.report("diagnosis", run);
      ranks = runs.report("ranks", run)["ranks"];
      footer = "q quits";
    } catch (const Error& error) {
      footer = fmt::format("Not up to date: {}", error.what());
    }
    seconds_taken = to_seconds(monotonic_ns() - start_ns);
  }
}

}  // namespace stepwatch::cli
